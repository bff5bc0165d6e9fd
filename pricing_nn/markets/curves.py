"""What a desk quotes by date: curves, cash dividends, and the terms of a quanto."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from numbers import Real
from typing import Any, TypeVar

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind, as_tensor

T = TypeVar("T")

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
            raise InvalidInput(
                f"{owner} has {later:g} after {earlier:g}. List each time once, in rising order."
            )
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

    @cached_property
    def breakpoints(self) -> tuple[float, ...]:
        """The times at which the slope may change."""
        return self.times[:-1] if len(set(self.values)) > 1 else ()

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
        piece = _piece_before(starts, t)
        return totals[piece] + slopes[piece] * (t - starts[piece])

    def slope(self, t: Tensor, power: int = 1) -> Tensor:
        """The forward rate, or variance, just after the times `t`."""
        starts, _, slopes = _pieces(self, power, t.dtype, t.device)
        return slopes[piece_after(starts, t)]

    def total_vol(self, times: Tensor) -> Tensor:
        """The integral of the forward volatility up to `times` (n, k)."""
        starts, _, variances = _pieces(self, 2, times.dtype, times.device)
        return integral(starts, variances.relu().sqrt()[None, None], times)[:, 0]

    def shifted_vols(self, shift: Tensor, t: Tensor) -> Tensor:
        """(n, k): the forward volatilities just after `t` (k,), with `shift` (n,) added to each Black volatility.

        Where a shift down would make the total variance fall, it stands still.
        """
        times = shift.new_tensor([0.0, *self.times], dtype=torch.float64)
        totals = (times.new_tensor([0.0, *self.values]) + shift[:, None]).relu().square() * times
        variances = totals.cummax(1).values.diff() / times.diff()
        return root(variances[:, piece_after(times[:-1].to(t), t)]).to(shift)


def root(variance: Tensor) -> Tensor:
    """With a finite slope at 0."""
    return torch.where(variance > 0, variance.clamp(min=1e-30).sqrt(), 0.0)


def piece_after(starts: Tensor, t: Tensor) -> Tensor:
    return (torch.bucketize(t.detach().contiguous(), starts, right=True) - 1).clamp(min=0)


def _piece_before(starts: Tensor, t: Tensor) -> Tensor:
    """For totals: a maturity shortens, so on a curve's point theta takes the slope before it, whatever the rounding."""
    return (torch.bucketize((t.detach() * (1 - 1e-12)).contiguous(), starts) - 1).clamp(min=0)


def integral(starts: Tensor, values: Tensor, times: Tensor) -> Tensor:
    """(n or 1, c, k): from 0 to `times` (n or 1, k), of `values` (n or 1, c, p) that hold from `starts` (p,) on."""
    totals = torch.nn.functional.pad((values[..., :-1] * starts.diff()).cumsum(2), (1, 0))
    piece = _piece_before(starts, times)[:, None]
    rows = torch.arange(len(values), device=values.device)[:, None, None]
    columns = torch.arange(values.shape[1], device=values.device)[:, None]
    return totals[rows, columns, piece] + values[rows, columns, piece] * (times[:, None] - starts[piece])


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

    def divided(self, unit: float) -> "Dividends":
        return Dividends(self.times, tuple(amount / unit for amount in self.amounts))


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
        for name, kind in (("foreign_rate", "rate"), ("fx_vol", "vol"), ("fx_corr", "corr")):
            value = getattr(self, name)
            if isinstance(value, Curve) and name != "fx_corr":
                value.check(name, kind)
                continue
            if not isinstance(value, Real):
                wanted = "one number" if name == "fx_corr" else "one number or a pn.Curve"
                raise InvalidInput(f"{name} is {value!r:.60}. Give {wanted}.")
            object.__setattr__(self, name, float(value))
            _check_limits(name, float(value), KINDS[kind])

    @cached_property
    def rates(self) -> Curve:
        return Curve.of(self.foreign_rate)

    @cached_property
    def fx_vols(self) -> Curve:
        return Curve.of(self.fx_vol)


def has_curve(value: object) -> bool:
    if isinstance(value, list | tuple):
        return Curve in map(type, value)
    return isinstance(value, Curve)


def split_curves(name: str, value: Any) -> tuple[Any, tuple[Curve | None, ...]]:
    """A curve, or a list of curves and numbers -> the numbers, with 0 for each curve; and the curves."""
    entries = [value] if isinstance(value, Curve) else value
    curves = tuple(entry if isinstance(entry, Curve) else None for entry in entries)
    for curve in filter(None, curves):
        curve.check(name, name)
    numbers = tuple(0.0 if curve else entry for curve, entry in zip(curves, entries))
    return numbers[0] if len(numbers) == 1 else numbers, curves


def each_asset(name: str, value: Any, kind: type[T]) -> tuple[T | None, ...]:
    """One of `kind`, or a list with None for the assets that have none, as a tuple. It is empty if none has."""
    entries = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(entry is None or isinstance(entry, kind) for entry in entries):
        raise InvalidInput(
            f"{name} is {value!r:.60}. Give a pn.{kind.__name__}, or a list with one or None for each asset."
        )
    return entries if any(entries) else ()


def one_an_asset(entries: tuple[Any, ...], n_assets: int) -> tuple[Any, ...]:
    """Repeats a single entry for every asset, or None if there is no entry."""
    return entries if len(entries) > 1 else (entries or (None,)) * n_assets
