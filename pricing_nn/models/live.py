"""model=mlp for a trade with events: one network for every day of its life, fitted to simulated legs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT
from pricing_nn.contracts.live import LIVE
from pricing_nn.errors import Unsupported, choose
from pricing_nn.markets import LocalVol
from pricing_nn.models.layout import OwnLayout, architecture, training_dtype
from pricing_nn.models.live_labels import LegLabels, simulated_labels
from pricing_nn.models.model import Model
from pricing_nn.models.warm_start import WarmStart
from pricing_nn.optim import plan
from pricing_nn.problem import Problem
from pricing_nn.problem.live.asians import AsianLegs
from pricing_nn.problem.live.notes import NoteLegs
from pricing_nn.problem.live.problem import LiveProblem, can_live, over_its_life
from pricing_nn.settings import check_count, settings
from pricing_nn.surrogates import LiveSurrogate

_HELD_OUT = 25  # one block in so many
_MOST_HELD_OUT = 8192  # trades
_MANY_EVENTS = 24
_WARM_DAYS = 5  # a warm start labels one day in so many,
_WARM_PATHS = 4  # with one path in so many, each in both markets,
_WARM_STEPS = 16  # and takes one step in so many


@dataclass(frozen=True)
class Architecture:
    width: int
    depth: int = 2
    activation: str = "swish"


@dataclass(frozen=True)
class LiveOptions:
    form: str = "auto"
    n_paths: int | None = None  # of all the labels
    start_from: Any = None  # a live pricer of the same trade, or its file

    def __post_init__(self) -> None:
        choose("form", self.form, dict.fromkeys(["auto", LiveSurrogate.form]))
        if self.n_paths is not None:
            check_count("model.n_paths", self.n_paths, low=1000, high=2 * 10**8)


@dataclass(frozen=True)
class Budget:
    width: int
    steps: int
    n_paths: int
    block_paths: int


def _budget(problem: LiveProblem) -> Budget:
    if not isinstance(problem.legs, NoteLegs):  # their payments are smooth, and need few of Sobol's points
        block_paths = 2048 if isinstance(problem.legs, AsianLegs) else 4096
        if isinstance(problem.market, LocalVol):
            return Budget(32, 8_000, 550 * block_paths, block_paths // 2)
        return Budget(32, 8_000 if problem.dividends else 4_000, 1500 * block_paths, block_paths)
    budget = _note_budget(problem)
    n_events = len(problem.legs.events(problem.contract))
    share = min(1, max(_MANY_EVENTS / n_events, 1 / 8))  # a path's cost goes by its events
    return replace(budget, n_paths=round(share * budget.n_paths))


def _note_budget(problem: LiveProblem) -> Budget:
    if problem.n_assets == 1:
        return Budget(32, 20_000, 72_000_000, 16_384)
    if problem.has_many_markets:
        return Budget(64, 18_000, 48_000_000, 4096)
    if isinstance(problem.market, LocalVol):
        return Budget(64, 34_000, 24_000_000, 8192)
    return Budget(48, 10_000, 32_000_000, 8192)


def takes_live_form(
    problem: Problem, options: Mapping[str, Any], network: Mapping[str, Any], optimizer: Mapping[str, Any]
) -> bool:
    """For model=mlp. It does by default, but not with labels, a network or an optimiser that only the plain form takes."""
    if isinstance(problem, LiveProblem):
        return True
    if not can_live(problem) or problem.n_assets > LiveSurrogate.max_assets:
        return False
    if options.get("form", "auto") != "auto":
        return bool(options["form"] == LiveSurrogate.form)
    is_plain = callable(network.get("name")) or "lm" in _stage_names(optimizer)
    return not is_plain and options.keys() <= vars(LiveOptions()).keys()


def _stage_names(optimizer: Any) -> list[Any]:
    if not isinstance(optimizer, Mapping):
        return [optimizer]
    return [optimizer.get("name"), *_stage_names(optimizer.get("then"))]


class Live(Model):
    """The loss is the mean squared miss of the price over the states of the memory, in (10 bp)^2."""

    name = "mlp"
    handles = frozenset([PATH_DEPENDENT, LIVE])
    problem: LiveProblem
    surrogate: LiveSurrogate

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        **options: Any,
    ) -> None:
        super().__init__(over_its_life(problem), seed)
        if problem.n_assets > LiveSurrogate.max_assets:
            raise Unsupported(
                f"n_assets is {problem.n_assets}, and a live pricer takes at most {LiveSurrogate.max_assets}. "
                "Use a classical engine."
            )
        chosen = settings(LiveOptions, "model", options)
        self.start = WarmStart(chosen.start_from, self.problem) if chosen.start_from else None
        budget = _budget(self.problem)
        usual = self.start.earlier.settings if self.start else {"width": budget.width}
        dtype = training_dtype(network, 32)
        layout = architecture(Architecture, "mlp", {**network, "precision": None}, self.name, **usual)
        if isinstance(layout, OwnLayout):
            raise Unsupported(
                "A live pricer has its own network, which is symmetric in the assets. Leave network out."
            )
        self.surrogate = LiveSurrogate(self.problem, dict(vars(layout)))
        self.surrogate.network.to(dtype)

        stage = {"steps": budget.steps, "batch_size": 1024, "check_every": 500, "lr": 5e-3}
        self.n_paths, self.block_paths = budget.n_paths, budget.block_paths
        if self.start:
            self.start.lend_weights(self.surrogate)
        if self.start and self.start.is_good:
            stage |= {"steps": budget.steps // _WARM_STEPS, "check_every": 100, "lr": 1e-4}
            self.n_paths //= _WARM_DAYS * _WARM_PATHS
            self.block_paths //= _WARM_PATHS
        self.n_paths = chosen.n_paths or self.n_paths
        self.stages = plan(optimizer, {"soap": stage})
        if any(stage.name == "lm" for stage in self.stages):
            raise Unsupported("A live pricer is too large for optimizer=lm. Use optimizer=soap, or adam.")

    @cached_property
    def _labels(self) -> tuple[LegLabels, LegLabels]:
        """Those that train, and those that validate. No paths serve both."""
        seed = self.seed ^ self.start.checksum if self.start else self.seed
        blocks = simulated_labels(self.surrogate, self.n_paths, self.block_paths, seed, self.start)
        count = min(len(blocks) // _HELD_OUT + 1, _MOST_HELD_OUT // len(blocks[0]))
        return LegLabels.joined(blocks[count:]), LegLabels.joined(blocks[:count])

    @cached_property
    def _mixing(self) -> Tensor:
        """M (legs, legs), where M M' is the mean of the weights' outer product: |misses M|^2 is the price's."""
        weights = self._labels[0].weights.double() / 10
        variances, axes = torch.linalg.eigh(weights.T @ weights / len(weights))
        return (axes * variances.relu().sqrt()).float()

    def prepare(self) -> None:
        self._mixing  # noqa: B018

    def draw(self, size: int, rng: np.random.Generator) -> LegLabels:
        labels = self._labels[0]
        return labels.rows(torch.from_numpy(rng.integers(len(labels), size=size)), self.device)

    def losses(self, batch: LegLabels) -> Iterator[tuple[str, Tensor]]:
        misses = self.surrogate.corrections(batch.gates, batch.features, batch.corr) - batch.targets
        yield "legs", (misses @ self._mixing.to(misses)).square().sum(1).mean()

    def validation_loss(self) -> float:
        labels = self._labels[1]
        [(_, loss)] = self.losses(labels.rows(torch.arange(len(labels)), self.device))
        return loss.item()
