"""The payoff regressor and its martingale control, fed by the simulator."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT, PAYOFFS
from pricing_nn.contracts.dates import MAX_DATES
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.models.model import Model, architecture
from pricing_nn.models.sizes import path_size
from pricing_nn.optim import Stage, plan
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_count, check_number, settings
from pricing_nn.simulation import Noise
from pricing_nn.surrogates import RegressionSurrogate

GROUP = 8  # paths that share a trade, so that their variance needs no price
DATES_A_PATH = 6  # on which the regression is trained, besides today


@dataclass(frozen=True)
class Residual:
    width: int = 32
    blocks: int = 1
    activation: str = "swish"
    batch_norm: bool = False
    dropout: float = 0.0


@dataclass(frozen=True)
class RegressionOptions:
    control: bool = True
    steps: int | None = None
    lookback: int = 1
    observe: int = 0
    n_paths: int | None = None  # a fixed set of paths; by default every batch is fresh
    holdout: float = 0.2

    def __post_init__(self) -> None:
        check_number("model.holdout", self.holdout, high=0.9, strict=True)
        if self.steps is not None:
            check_count("model.steps", self.steps, high=MAX_DATES)
        if self.n_paths is not None:
            check_count("model.n_paths", self.n_paths, low=20 * GROUP, high=10**6)


def noisy_plan(model: str, optimizer: Mapping[str, Any], steps: int, batch_size: int) -> list[Stage]:
    """The stages of a model that learns from random paths."""
    common = {"steps": steps, "batch_size": batch_size}
    stages = plan(optimizer, {"adam": common | {"lr": 1e-2}, "sgd": common | {"lr": 1e-3}, "rmsprop": common})
    if refused := {stage.name for stage in stages} & {"lm", "lbfgs"}:
        raise Unsupported(
            f"optimizer={refused.pop()} cannot follow the noisy loss of model={model}. Use adam."
        )
    return stages


class Paths(NamedTuple):
    trades: Trades
    normals: Tensor  # (n, d, GROUP, steps)
    dates: Tensor  # the columns of the grid on which to regress


class Regression(Model):
    name = "resnet"
    handles = frozenset([PATH_DEPENDENT])
    surrogate: RegressionSurrogate

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        **options: Any,
    ) -> None:
        super().__init__(problem, seed)
        self.options = settings(RegressionOptions, "model", options)
        payoff = problem.contract.payoff
        if self.options.steps and payoff.path_dependent and type(payoff) not in PAYOFFS.values():
            raise Unsupported(
                f"model.steps would add dates to the path that {payoff.product()} reads. Give it more dates instead."
            )
        layout = architecture(
            Residual, "resnet", network, self.name, blocks=1 if problem.n_assets == 1 else 2
        )
        own = {key: getattr(self.options, key) for key in ("control", "steps", "lookback", "observe")}
        self.path_size = path_size(problem, self.options.steps, self.name)
        self.surrogate = RegressionSurrogate(problem, asdict(layout) | own)
        # Fixed sets without a control keep their paths apart, as a plain data set does.
        self.group = GROUP if self.options.control else 1
        numbers = problem.n_assets * self.surrogate.grid.n_steps
        if numbers * (self.options.n_paths or 0) > 2**28:
            raise InvalidInput(
                f"model.n_paths is too many to store: at most {2**28 // numbers:,}. Leave it out."
            )
        self.stages = noisy_plan(
            self.name, optimizer, 2500 if problem.n_assets == 1 else 1800, max(32, min(256, 2**18 // numbers))
        )

    def _fresh(self, n_paths: int, rng: np.random.Generator) -> tuple[Trades, Tensor]:
        n, d = max(2, n_paths // self.group), self.problem.n_assets
        trades = sample(self.problem, n, rng, edges=True).to(self.device, torch.float32)
        normals = Noise(d, self.surrogate.grid, trades.spot, rng).draw(n * self.group)
        return trades, normals.unflatten(1, (n, self.group)).transpose(0, 1)

    @cached_property
    def _stored(self) -> tuple[Trades, Tensor, int]:
        """Trades and their normals, and how many of the first are held out."""
        options = self.options
        n_paths = options.n_paths or min(2048, 2**26 // self.path_size)
        trades, normals = self._fresh(n_paths, stream(self.seed, "stored paths"))
        return (
            trades,
            normals,
            max(2, round(options.holdout * len(trades))) if options.n_paths else len(trades),
        )

    def _dates(self, rng: np.random.Generator) -> Tensor:
        later = rng.integers(self.surrogate.grid.n_steps, size=DATES_A_PATH).tolist()
        return torch.tensor(
            [self.options.observe] if self.options.observe else [0, *later], device=self.device
        )

    def draw(self, size: int, rng: np.random.Generator) -> Paths:
        self.seed_dropout(rng)
        if self.options.n_paths is None:
            return Paths(*self._fresh(size, rng), self._dates(rng))
        trades, normals, held_out = self._stored
        rows = torch.from_numpy(rng.integers(held_out, len(trades), max(2, size // self.group))).to(
            self.device
        )
        return Paths(trades[rows], normals[rows], self._dates(rng))

    def _errors(self, batch: Paths) -> dict[str, Tensor]:
        surrogate, (trades, normals, dates) = self.surrogate, batch
        path, steps = surrogate.simulate(trades, normals)
        payoff = trades.discounted_payoff(path)
        target, errors = payoff[..., None], {}
        if self.options.control:
            increments = surrogate.increments(path, steps)
            errors["variance"] = (payoff - increments.sum(2)).var(0).mean()
            # Less the martingale still to come, the payoff has the same conditional mean and little noise.
            target = target - increments.detach().flip(2).cumsum(2).flip(2)[..., dates]
        misses = (surrogate.regress(trades, path, steps, dates) - target).square()
        if steps.exposure is not None:
            misses = misses * ((steps.exposure[..., dates] > 0) | (dates == 0))
        errors["regression"] = (
            0.8 * misses[..., 0].mean() + 0.2 * misses.mean()
        )  # today's is the one that users see
        return {name: error / surrogate.payment**2 + 1e-20 for name, error in errors.items()}

    def losses(self, batch: Paths) -> Iterator[tuple[str, Tensor]]:
        for name, error in self._errors(batch).items():
            # With a control the errors fall ten thousandfold, so they descend their logarithms' slopes.
            yield (
                name,
                error.detach() + (error.log() - error.log().detach()) if self.options.control else error,
            )

    def validation_loss(self) -> float:
        trades, normals, held_out = self._stored
        dates = self._dates(stream(self.seed, "held out"))
        size = min(512, 2**23 // self.path_size) // self.group
        blocks = (slice(start, min(start + size, held_out)) for start in range(0, held_out, size))
        errors = (self._errors(Paths(trades[rows], normals[rows], dates)).values() for rows in blocks)
        return float(np.mean([sum(error.item() for error in block) for block in errors]))
