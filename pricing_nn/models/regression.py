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
from pricing_nn.markets import GBM
from pricing_nn.models.layout import architecture
from pricing_nn.models.path_model import PathModel, ResNetLayout, noisy_plan
from pricing_nn.models.sizes import normals_a_path, path_size
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_count, check_number, settings
from pricing_nn.simulation import Noise
from pricing_nn.surrogates import DiffusionRegressionSurrogate, RegressionSurrogate
from pricing_nn.surrogates.walk import Walk, walk

GROUP = 8  # paths that share a trade, so that their variance needs no price
DATES_A_PATH = 6  # on which the regression is trained, besides today
MOST_STORED_NORMALS = 2**28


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


class Paths(NamedTuple):
    trades: Trades
    walked: Walk
    dates: Tensor  # the columns of the grid on which to regress


def with_log_gradient(error: Tensor) -> Tensor:
    """The same value, with the gradient of its logarithm."""
    logarithm = error.log()
    return error.detach() + (logarithm - logarithm.detach())


class Regression(PathModel):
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
        one_asset = problem.n_assets == 1
        layout = architecture(ResNetLayout, "resnet", network, self.name, blocks=1 if one_asset else 2)
        own = {key: getattr(self.options, key) for key in ("control", "steps", "lookback", "observe")}
        self.path_size = path_size(problem, self.options.steps, self.name)
        form = RegressionSurrogate if type(problem.market) is GBM else DiffusionRegressionSurrogate
        self.surrogate = form(problem, asdict(layout) | own)
        # Fixed sets without a control keep their paths apart, as a plain data set does.
        self.paths_a_trade = GROUP if self.options.control else 1
        self.normals_a_path = normals_a_path(problem, self.surrogate.grid)
        most_stored = MOST_STORED_NORMALS // self.normals_a_path
        if (self.options.n_paths or 0) > most_stored:
            raise InvalidInput(f"model.n_paths is too many to store: at most {most_stored:,}. Leave it out.")
        batch_size = max(32, min(256, 2**18 // self.normals_a_path))
        self.stages = noisy_plan(self.name, optimizer, 2500 if one_asset else 1800, batch_size)

    def _trades_and_normals(self, n_trades: int, rng: np.random.Generator) -> tuple[Trades, Tensor]:
        """The normals are (n, drivers, paths a trade, substeps)."""
        trades = sample(self.problem, n_trades, rng, edges=True, device=self.device).to(torch.float32)
        noise = Noise(trades.n_drivers, self.surrogate.grid, trades.spot, rng)
        normals = noise.draw(n_trades * self.paths_a_trade)
        return trades, normals.unflatten(1, (n_trades, self.paths_a_trade)).transpose(0, 1)

    def simulate(self, n_trades: int, rng: np.random.Generator) -> tuple[Trades, Walk]:
        trades, normals = self._trades_and_normals(n_trades, rng)
        return trades, walk(trades, self.surrogate.grid, normals)

    @cached_property
    def _stored(self) -> tuple[Trades, Tensor, int]:
        """Trades and their normals, and how many of the first are held out."""
        options = self.options
        n_paths = options.n_paths or min(2048, 2**26 // max(self.path_size, self.normals_a_path))
        n_trades = max(2, n_paths // self.paths_a_trade)
        held_out = max(2, round(options.holdout * n_trades)) if options.n_paths else n_trades
        return *self._trades_and_normals(n_trades, stream(self.seed, "stored paths")), held_out

    def _stored_paths(self, rows: slice | Tensor, dates: Tensor) -> Paths:
        trades, normals, _ = self._stored
        return Paths(trades[rows], walk(trades[rows], self.surrogate.grid, normals[rows]), dates)

    def _dates(self, rng: np.random.Generator) -> Tensor:
        later = rng.integers(self.surrogate.grid.n_steps, size=DATES_A_PATH).tolist()
        dates = [self.options.observe] if self.options.observe else [0, *later]
        return torch.tensor(dates, device=self.device)

    def draw(self, size: int, rng: np.random.Generator) -> Paths:
        self.seed_dropout(rng)
        if self.options.n_paths is None:
            return Paths(*self.fresh_paths(size, rng), self._dates(rng))
        trades, _, held_out = self._stored
        rows = rng.integers(held_out, len(trades), max(2, size // self.paths_a_trade))
        return self._stored_paths(torch.from_numpy(rows).to(self.device), self._dates(rng))

    def _errors(self, batch: Paths) -> dict[str, Tensor]:
        trades, walked, dates = batch
        surrogate, errors = self.surrogate, {}
        path, steps = surrogate.read(trades, walked)
        payoff = trades.discounted_payoff(path)
        target = payoff[..., None]
        if self.options.control:
            increments = surrogate.increments(path, steps)
            errors["variance"] = (payoff - increments.sum(2)).var(0).mean()
            # Less the martingale still to come, the payoff has the same conditional mean and little noise.
            to_come = increments.detach().flip(2).cumsum(2).flip(2)
            target = target - to_come[..., dates]
        misses = (surrogate.regress(trades, path, steps, dates) - target).square()
        if steps.exposure is not None:
            misses = misses * ((steps.exposure[..., dates] > 0) | (dates == 0))
        # Today's is the one that users see.
        errors["regression"] = 0.8 * misses[..., 0].mean() + 0.2 * misses.mean()
        return {name: error / surrogate.payment**2 + 1e-20 for name, error in errors.items()}

    def losses(self, batch: Paths) -> Iterator[tuple[str, Tensor]]:
        for name, error in self._errors(batch).items():
            # With a control the errors fall ten thousandfold, and their own gradients would fade with them.
            yield name, with_log_gradient(error) if self.options.control else error

    def validation_loss(self) -> float:
        held_out = self._stored[2]
        dates = self._dates(stream(self.seed, "held out"))
        size = min(512, 2**23 // self.path_size) // self.paths_a_trade
        blocks = (slice(start, min(start + size, held_out)) for start in range(0, held_out, size))
        errors = (self._errors(self._stored_paths(rows, dates)).values() for rows in blocks)
        return float(np.mean([sum(error.item() for error in block) for block in errors]))
