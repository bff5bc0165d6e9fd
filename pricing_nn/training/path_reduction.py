"""The second half of `experiment=paper_monte_carlo`: the paper's network on its evaluation contract."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from pricing_nn.contracts import Contract
from pricing_nn.contracts.european import Call
from pricing_nn.evaluation.path_reduction import reduce_paths
from pricing_nn.evaluation.plotting import png
from pricing_nn.evaluation.report import write_page
from pricing_nn.files import write_json
from pricing_nn.markets import GBM
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem
from pricing_nn.training.recipe import Recipe
from pricing_nn.training.run import Run
from pricing_nn.values import Range


@dataclass(frozen=True)
class EvaluationCall:
    spot: float
    strike: float
    rate: float
    vol: float

    def problem(self, maturity: float) -> Problem:
        spots = Range(0.8 * self.spot, 1.2 * self.spot)
        return Problem(Contract(Call(self.strike)), GBM(self.vol, self.rate), spots, maturity)


def study(paper: Pricer, recipe: Recipe, call: EvaluationCall, folder: Path) -> dict[str, str]:
    """Trains our estimator for the call, writes the comparison, and returns its headline."""
    problem = call.problem(recipe.problem.longest)
    budget = min(recipe.trainer.max_steps or 1500, 1500)
    model = {"name": "resnet", "steps": recipe.model.get("steps")}
    ours = Run(
        Recipe(
            problem,
            model,
            trainer=replace(recipe.trainer, max_steps=budget, devices=1),
            optimizer={"steps": budget},
            seed=recipe.seed,
        )
    ).execute()
    assert ours is not None
    trade = problem.bind({"spot": torch.tensor([[call.spot]], dtype=torch.float64)})
    outcome = reduce_paths(paper, ours.pricer, trade, recipe.seed)
    content = {"true_price": outcome.true_price, "rows": outcome.rows()}
    pictures = {title: png(figure) for title, figure in outcome.figures().items()}
    write_page(
        folder / "path_reduction.html",
        "path_reduction.html",
        pictures,
        title="Fewer simulated paths",
        **content,
    )
    write_json(folder / "path_reduction.json", content)
    half = outcome.rows()[10]
    return {
        "evaluation call": f"true price {outcome.true_price:.4f}; from {half['paths']:,} simulated paths:",
        "the paper's mix": f"{half['paper_price']:.4f}",
        "plain Monte Carlo": f"{half['plain_price']:.4f} +- {half['plain_stderr']:.4f}",
        "with our control": f"{half['controlled_price']:.4f} +- {half['controlled_stderr']:.4f}",
        "its figures": "path_reduction.html",
    }
