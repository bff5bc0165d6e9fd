"""Where a supervised model's labels come from."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.labels import read_labels
from pricing_nn.engines import Effort, engine_names, reference_price
from pricing_nn.engines.monte_carlo import Sobol
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.evaluation.held_out import HeldOut, input_columns
from pricing_nn.markets import GBM
from pricing_nn.models.payoff_labels import payoff_misses
from pricing_nn.models.targets import misses
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.settings import check_count, check_number, settings
from pricing_nn.surrogates import Gated, PlainSurrogate
from pricing_nn.surrogates.gated import Residuals

MOST_HELD_OUT = 20_000  # more would slow every validation and tell nothing new


@dataclass(frozen=True)
class LabelOptions:
    labels: str = "engine"  # or "sobol", "payoffs", or the path of a file
    n_labels: int | None = None
    holdout: float = 0.1  # the share that validates; of a file, as many again judge the run
    label_tolerance: float = 0.5  # bp: the standard error of a simulated label
    derivative_weight: float = 1.0  # of the payoffs' derivatives

    def __post_init__(self) -> None:
        if self.n_labels is not None:
            check_count("model.n_labels", self.n_labels, high=10**7)
        check_number("model.holdout", self.holdout, high=1, strict=True)
        check_number("model.label_tolerance", self.label_tolerance)
        check_number("model.derivative_weight", self.derivative_weight)


class Labels:
    def __init__(self, surrogate: Gated, options: LabelOptions, seed: int) -> None:
        self.surrogate, self.options, self.seed = surrogate, options, seed

    def points(self, n: int, rng: np.random.Generator) -> Trades:
        if isinstance(self.surrogate, PlainSurrogate):
            return sample(self.surrogate.problem, n, rng, device=self.surrogate.device)
        return self.surrogate.training_points(n, rng)

    def draw(
        self, size: int, rng: np.random.Generator, device: torch.device, weight: float = 1.0
    ) -> Residuals:
        raise NotImplementedError

    def held_out(self, device: torch.device, weight: float = 1.0) -> Residuals:
        raise NotImplementedError


class Payoffs(Labels):
    """One fresh simulated payoff for each trade, with its derivative: noisy, but unbiased and nearly free."""

    def draw(
        self, size: int, rng: np.random.Generator, device: torch.device, weight: float = 1.0
    ) -> Residuals:
        trades = self.points(size, rng).to(device)
        return payoff_misses(self.surrogate, trades, rng, weight, weight * self.options.derivative_weight)

    def held_out(self, device: torch.device, weight: float = 1.0) -> Residuals:
        return self.draw(MOST_HELD_OUT, stream(self.seed, "held out"), device, weight)


class Prices(Labels):
    """A fixed set of priced trades. Those that judge the run, if any, come first, and then those that validate."""

    n_test = 0
    _moved: tuple[Trades, Tensor] | None = None  # `data` on the training device

    @cached_property
    def data(self) -> tuple[Trades, Tensor]:
        options, problem, rng = self.options, self.surrogate.problem, stream(self.seed, "labels")
        exact = options.labels == "engine" and engine_names(sample(problem, 8, rng)) in (
            "closed_form",
            "quadrature",
        )
        many = exact and problem.n_assets > 1 and bool({"vol", "corr"} & problem.ranges.keys())
        n = options.n_labels or (400_000 if many else 50_000)
        trades, prices = self.points(n, rng), []
        for part in trades.chunks(
            2048
        ):  # each with its own scrambles, so that the labels' errors average out
            effort = Effort(options.label_tolerance, 2**15, int(rng.integers(2**62)))
            forced = options.labels == "sobol" and not problem.contract.traits
            prices.append((Sobol().price(part, effort) if forced else reference_price(part, effort)).value)
        return trades, torch.cat(prices)

    @cached_property
    def n_held_out(self) -> int:
        n = len(self.data[1])
        return min(max(1, round(self.options.holdout * n)), n - 1, MOST_HELD_OUT)

    def _misses(self, rows: Tensor, device: torch.device, weight: float) -> Residuals:
        trades, prices = self._moved or self.data
        trades, prices = self._moved = trades.to(device), prices.to(device)
        rows = rows.to(device)
        return misses("labels", self.surrogate, trades[rows], prices[rows], weight)

    def draw(
        self, size: int, rng: np.random.Generator, device: torch.device, weight: float = 1.0
    ) -> Residuals:
        first = self.n_test + self.n_held_out
        available = len(self.data[1]) - first
        rows = torch.from_numpy(rng.choice(available, min(size, available), replace=False))
        return self._misses(first + rows, device, weight)

    def held_out(self, device: torch.device, weight: float = 1.0) -> Residuals:
        return self._misses(self.n_test + torch.arange(max(1, self.n_held_out)), device, weight)


class FilePrices(Prices):
    """A user's prices. No engine may know their model, so a second share is kept back to judge the run."""

    def __init__(self, surrogate: Gated, options: LabelOptions, seed: int) -> None:
        super().__init__(surrogate, options, seed)
        path = Path(str(options.labels))
        if not path.is_file():
            raise InvalidInput(
                f"model.labels is {str(path)!r}. Give engine, sobol, payoffs, or a file that exists."
            )
        trades, prices = read_labels(path, surrogate.problem)
        # A sum, and not a hash of the bytes, since a file that is saved anew holds the same labels.
        self.checksum = f"{len(prices)} {(prices * torch.arange(1, len(prices) + 1)).sum():.9g}"
        rows = torch.from_numpy(stream(seed, "labels").permutation(len(prices))[: options.n_labels])
        number = _number_trades(trades[rows], surrogate.problem)
        n_trades = int(number.max()) + 1
        if n_trades < 3:
            raise InvalidInput(
                f"{path.name} gives prices of {n_trades} different trade(s). Give at least three: two are held out."
            )
        share = min(max(1, round(options.holdout * n_trades)), (n_trades - 1) // 2, MOST_HELD_OUT)
        part = (number // share).clamp(max=2)  # 0 judges, 1 validates and 2 trains
        rows = rows[part.argsort(stable=True)]
        self.data = trades[rows], prices[rows]
        self.n_test = int((part == 0).sum())
        self.n_held_out = int((part == 1).sum())

    @property
    def split(self) -> HeldOut:
        return HeldOut(*self.data, self.n_test, self.n_held_out)


def _number_trades(trades: Trades, problem: Problem) -> Tensor:
    """(n,): numbers the trades as they first appear. Copies share a number, so that none is held out from itself."""
    inputs = torch.cat([input_columns(trades, name) for name in problem.ranges], 1)
    # In float32, a trade at another scale of money is the same trade.
    _, first, copy_of = np.unique(inputs.float().numpy(), axis=0, return_index=True, return_inverse=True)
    return torch.from_numpy(first.argsort().argsort()[copy_of.ravel()])


def label_source(surrogate: Gated, given: Mapping[str, Any], seed: int) -> Labels:
    costly = surrogate.problem.contract.traits
    options = settings(LabelOptions, "model", given, labels="payoffs" if costly else "engine")
    market = type(surrogate.problem.market)
    if options.labels in ("payoffs", "sobol") and market is not GBM:
        raise Unsupported(
            f"model.labels={options.labels} draws the paths of GBM, and the market is {market.__name__}. "
            "Use model.labels=engine, or a file."
        )
    if options.labels == "payoffs":
        if options.n_labels:
            raise InvalidInput(
                "model.n_labels has no meaning for payoffs, which are fresh in every batch. Remove it."
            )
        return Payoffs(surrogate, options, seed)
    source = Prices if options.labels in ("engine", "sobol") else FilePrices
    return source(surrogate, options, seed)
