"""What every classical engine is."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import Contract
from pricing_nn.markets import GBM, Market
from pricing_nn.parameters import by_row
from pricing_nn.problem import Trades
from pricing_nn.settings import check_count, check_number
from pricing_nn.values import GREEKS, Estimate


@dataclass(frozen=True)
class Effort:
    """How hard a random engine works: until the standard error is `tolerance` bp, or up to `max_paths`."""

    tolerance: float = 0.1
    max_paths: int = 2**22
    seed: int = 0
    greeks: tuple[str, ...] = tuple(GREEKS)  # those wanted; "gamma_diagonal" (n, d) spares the cross-gammas
    greek_tolerance: float = 1.0  # times the errors of `greek_aim`

    def __post_init__(self) -> None:
        check_number("tolerance_bp", self.tolerance)
        check_number("tolerance", self.greek_tolerance, strict=True)
        check_count("max_paths", self.max_paths, high=2**32)
        check_count("seed", self.seed, low=0)


def _narrowest_width(trades: Trades) -> Tensor:
    """(n,): the least standard deviation across a kink. Digits are lost as it shrinks."""
    market = trades.market
    yearly = market.ratio_variances().flatten(1) if isinstance(market, GBM) else trades.typical_vol().square()
    variances = yearly * trades.maturity[:, None]
    return torch.where(variances > 0, variances, 1.0).amin(1).sqrt().clamp(1e-6, 1)


def rounding(trades: Trades, price: Tensor) -> Tensor:
    """(n,): a standard error that stands for the last digits of float64."""
    size = 1e4 * trades.basis_point() * (1 + trades.spot.sum(1) / trades.level()) + 10 * price.abs()
    return 1e-15 * size * (1 + 0.1 / _narrowest_width(trades))


def greek_rounding(name: str, value: Tensor, trades: Trades) -> Tensor:
    """Likewise for a Greek (n, ...)."""
    return 5e-11 * greek_aim(name, value, trades) / by_row(_narrowest_width(trades), value)


def gathered(parts: list[tuple[Tensor, Estimate]]) -> Estimate:
    """The estimates of several sets of rows as one, in the rows' order."""
    order = torch.cat([rows for rows, _ in parts]).argsort()
    value = torch.cat([part.value for _, part in parts])[order]
    stderr = torch.cat([part.stderr for _, part in parts])[order]
    return Estimate(value, stderr, min((part.dof for _, part in parts if part.dof), default=None))


class Engine:
    name: ClassVar[str]
    handles: ClassVar[frozenset[str]] = frozenset()  # its contracts' traits; none for plain European ones
    markets: ClassVar[tuple[type[Market], ...]] = (GBM,)  # and their subclasses, which the built-in ones lack
    cost: ClassVar[int] = 0  # a trade takes: 0 microseconds, 1 milliseconds, 2 a second or so, 3 many seconds
    batch_size: ClassVar[int] = 2**16  # rows that are worth pricing together, and take a few seconds at most
    shared_batch_size: ClassVar[int] = 0  # likewise, if it is more for rows that differ in their spots alone

    def serves(self, contract: Contract, market: Market) -> bool:
        handled = contract.traits <= self.handles if contract.traits else not self.handles
        return handled and isinstance(market, self.markets)

    def covers(self, trades: Trades) -> Tensor:
        """(n,): the rows that it can price."""
        return self.everywhere(trades, True)

    @staticmethod
    def everywhere(trades: Trades, answer: bool) -> Tensor:
        return torch.full((len(trades),), answer, device=trades.spot.device)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        raise NotImplementedError

    def greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        """Each of `effort.greeks`, with its error."""
        found = self._greeks(trades, effort)
        if "gamma" in found:
            found["gamma_diagonal"] = found["gamma"].map(lambda gamma: gamma.diagonal(0, 1, 2))
        return {name: found[name] for name in effort.greeks}

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        """At least those of `effort.greeks`. The whole of gamma will do for its diagonal."""
        raise NotImplementedError
