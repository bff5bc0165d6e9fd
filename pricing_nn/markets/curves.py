"""What a desk quotes by date: curves, cash dividends, and the terms of a quanto."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind, as_tensor

MAX_POINTS = 20_000  # of a curve: every day for over fifty years


def _schedule(owner: str, times: Any, name: str, values: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Times that rise from after today, and a finite value for each."""
    dates = as_tensor(f"{owner}'s times", times).flatten()
    numbers = as_tensor(f"{owner}'s {name}", values).flatten()
    if len(dates) != len(numbers) or not 1 <= len(dates) <= MAX_POINTS:
        raise InvalidInput(
            f"{owner} has {len(dates):,} times and {len(numbers):,} {name}. "
            f"Give one for each time, and from 1 to {MAX_POINTS:,} times."
        )
    if not (dates.isfinite().all() and numbers.isfinite().all()):
        raise InvalidInput(f"{owner} has a missing or infinite number. Give finite ones.")
    if dates[0] <= 0:
        raise InvalidInput(f"{owner} begins at {dates[0]:g}. Times are years from today, above 0.")
    for earlier, later in pairwise(dates.tolist()):
        if later <= earlier:
            raise InvalidInput(f"{owner} has {later:g} after {earlier:g}. List each time once, in rising order.")
    return tuple(dates.tolist()), tuple(numbers.tolist())


def _check_limits(name: str, value: "float | Curve", kind: Kind) -> None:
    for entry in value.values if isinstance(value, Curve) else [value]:
        if not kind.low <= entry <= kind.high:
            raise InvalidInput(f"{name} has {entry:g}. {kind.advice}")


@dataclass(frozen=True)
class Curve:
    """Zero rates, or Black volatilities, at times in years.

    Rate x time, or variance x time, is linear between the points and from 0, and goes on at its last slope.

    >>> rates = Curve([1, 5], [0.02, 0.03])
    """

    times: tuple[float, ...]
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        times, values = _schedule("The curve", self.times, "values", self.values)
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "values", values)

    @classmethod
    def of(cls, value: "float | Curve") -> "Curve":
        return value if isinstance(value, Curve) else cls((1.0,), (value,))

    def check(self, name: str, kind: str) -> None:
        """Refuses values that make no sense as a `kind`: "rate", "dividend" or "vol"."""
        _check_limits(name, self, KINDS[kind])
        if kind != "vol":
            return
        for (earlier, before), (later, after) in pairwise(zip(self.times, self.values)):
            if after**2 * later < before**2 * earlier * (1 - 1e-12):
                raise InvalidInput(
                    f"{name} is {before:g} at {earlier:g} years and {after:g} at {later:g}, so that variance x time "
                    f"falls, which is an arbitrage. Give at least {before * (earlier / later) ** 0.5:.4g} there."
                )

    def total(self, t: Tensor, power: int = 1) -> Tensor:
        """Rate x time at the times `t`, of any shape. With a `power` of 2, variance x time."""
        starts, totals, slopes = _pieces(self, power, t.dtype, t.device)
        piece = _piece(starts, t)
        return totals[piece] + slopes[piece] * (t - starts[piece])

    def slope(self, t: Tensor, power: int = 1) -> Tensor:
        """The forward rate, or variance, just after the times `t`."""
        starts, _, slopes = _pieces(self, power, t.dtype, t.device)
        return slopes[_piece(starts, t)]


def _piece(starts: Tensor, t: Tensor) -> Tensor:
    return (torch.bucketize(t.detach().contiguous(), starts, right=True) - 1).clamp(min=0)


@lru_cache(1024)
@torch.inference_mode(False)  # or a later derivative could not use them
def _pieces(curve: Curve, power: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    """Where each straight piece starts, its total there, and its slope."""
    times = torch.tensor([0.0, *curve.times], dtype=torch.float64)
    totals = times * torch.tensor([0.0, *curve.values], dtype=torch.float64) ** power
    return tuple(part.to(device, dtype) for part in (times[:-1], totals[:-1], totals.diff() / times.diff()))


@dataclass(frozen=True)
class Dividends:
    """Cash dividends. At each time, in years, the spot becomes max(spot - amount, 0).

    >>> dividends = Dividends([0.25, 0.75], [1.5, 1.5])
    """

    times: tuple[float, ...]
    amounts: tuple[float, ...]

    def __post_init__(self) -> None:
        times, amounts = _schedule("The schedule of dividends", self.times, "amounts", self.amounts)
        if min(amounts) < 0:
            raise InvalidInput(f"A dividend is {min(amounts):g}. Give the amount paid, 0 or more.")
        object.__setattr__(self, "times", times)
        object.__setattr__(self, "amounts", amounts)


@dataclass(frozen=True)
class Quanto:
    """An asset that is quoted in another currency than the trade's, and paid at an exchange rate of 1.

    It grows at foreign_rate - dividend - fx_corr x vol x fx_vol. The exchange rate is the trade's currency per
    unit of the asset's: the opposite quote flips the sign of `fx_corr`.

    >>> quanto = Quanto(foreign_rate=0.05, fx_vol=0.1, fx_corr=0.3)
    """

    foreign_rate: float | Curve
    fx_vol: float | Curve
    fx_corr: float

    def __post_init__(self) -> None:
        Curve.of(self.foreign_rate).check("foreign_rate", "rate")
        Curve.of(self.fx_vol).check("fx_vol", "vol")
        _check_limits("fx_corr", self.fx_corr, KINDS["corr"])
