"""From a trained model to a pricer whose errors are measured."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import torch

from pricing_nn.errors import Unsupported
from pricing_nn.evaluation.evidence import Evaluation, evaluate, evaluate_on_labels, evidence_of_bounds
from pricing_nn.evaluation.held_out import HeldOut
from pricing_nn.evaluation.live.references import live_validation
from pricing_nn.evaluation.points import Scored, default_count, has_reference, scored
from pricing_nn.models import Model
from pricing_nn.models.labels import FilePrices
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Domain, Problem
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.surrogates import StoppingSurrogate


def can_be_compared(problem: Problem) -> bool:
    """Whether its prices have a reference."""
    return isinstance(problem, LiveProblem) or has_reference(problem)


def validation_points(
    model: Model, labels: HeldOut | None, test_points: int | None, device: torch.device
) -> Scored | None:
    """What the progress bar and a sweep's ranking measure against."""
    problem = model.problem
    if isinstance(problem, LiveProblem):
        return live_validation(problem, test_points, model.seed)
    if not has_reference(problem):
        return None
    most = min(1000, 2**20 // model.surrogate.row_size + 32)
    if labels:
        return labels.validation.first(most)
    count = max(8, (test_points or default_count(problem)) // 4)
    return scored(problem, min(most, count), model.seed, "validation", device=device).on_host()


def check_measurable(model: Model) -> None:
    problem = model.problem
    Domain(problem)  # tries the payoff, so that a faulty one stops the run now
    if not can_be_compared(problem) and not isinstance(model.surrogate, StoppingSurrogate):
        raise Unsupported(
            f"No classical engine prices {problem.contract.product} under "
            f"{type(problem.market).__name__} over these ranges, so the run could not be judged."
        )


def foreign_labels(model: Model) -> HeldOut | None:
    """A file's labels if they are not the market's prices. They then judge the run in place of the engines."""
    labels = getattr(model, "labels", None)
    if not isinstance(labels, FilePrices) or labels.split.follows_its_market(model.problem, model.seed):
        return None
    return labels.split


def origin_of(model: Model, steps: int, planned: int, seconds: float) -> dict[str, Any]:
    reason = model.progress.stop_reason or ("all steps done" if steps >= planned else "stopped early")
    if model.progress.rollbacks:
        reason += f" ({model.progress.rollbacks} diverging steps were rolled back)"
    return {
        "model": model.name,
        "seed": model.seed,
        "steps": steps,
        "train_seconds": seconds,
        "stop_reason": reason,
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {name: version(name) for name in ("pricing_nn", "torch")},
    }


def measure(pricer: Pricer, labels: HeldOut | None, test_points: int | None, seed: int) -> Evaluation | None:
    """Gives the pricer its evidence. With no engine to compare it with, that is its own bounds."""
    if not can_be_compared(pricer.problem):
        pricer.evidence = evidence_of_bounds(pricer, test_points, seed)
        return None
    evaluation = evaluate_on_labels(pricer, labels) if labels else evaluate(pricer, test_points, seed)
    pricer.evidence = evaluation.evidence
    return evaluation
