"""One asset's implied and local volatilities, after its spot, its rates or its quotes have moved.

The spot is S = (F - D) X + D, as in `Surface`, and y is log X. Times `t` are (n or 1, ...), have as many axes as y,
and broadcast with it. All is in float64.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.markets.carry import Carry
from pricing_nn.markets.smile_table import LEAST_VOL, Reading, straight_density
from pricing_nn.markets.smiles import MIN_TIME, Smiles
from pricing_nn.markets.surface import Surface
from pricing_nn.parameters import by_row, parameters_of
from pricing_nn.values import Parameter

MOST_VARIANCE = 100.0  # a year, of log X
LEAST_DENSITY = (
    0.1  # of the quoted surface's: a move may bring a butterfly arbitrage, where it would be negative
)
_WEEK = 7 / 365
_INSTANT = 1e-6  # years, for slopes in time

Reader = Callable[[Smiles, Tensor, Tensor], Reading]


def settling_time(surface: Surface) -> float:
    """From this maturity on, the smile stays in its place when the spot moves. At 0 it follows the spot.

    A smile grows as steep as 1 / sqrt(t) near today, where any move against it would be an arbitrage.
    """
    return min(surface.smiles.times[0], _WEEK)


class Move(NamedTuple):
    """X's implied volatility at y is `scale` x the quoted one at y + `offset`, plus `lift` + `tilt` x tanh(y)."""

    offset: Tensor
    scale: Tensor
    lift: Tensor
    tilt: Tensor

    def vol(self, quoted: Tensor, y: Tensor) -> Tensor:
        return self.scale * quoted + self.lift + self.tilt * y.tanh()

    def skew(self, quoted: Tensor, y: Tensor) -> Tensor:
        return self.scale * quoted + self.tilt * (1 - y.tanh().square())


@dataclass(frozen=True)
class MovedSurface:
    """`surface` for the asset `index` of `carry`, from `spot` (n or 1,), with `shift` (n or 1,) on its Black vols.

    It stays fixed in strike. If `holds_local_vol`, the local volatility of the shifted quotes does so instead.
    """

    surface: Surface
    carry: Carry
    index: int
    spot: Tensor
    shift: Tensor
    holds_local_vol: bool

    def __getitem__(self, rows: Tensor) -> "MovedSurface":
        def pick(value: Tensor) -> Tensor:
            return value if len(value) == 1 else value[rows]

        numbers: dict[str, Parameter] = {
            name: pick(value) for name, value in parameters_of(self.carry).items()
        }
        return replace(
            self, carry=replace(self.carry, **numbers), spot=pick(self.spot), shift=pick(self.shift)
        )

    def inputs(self) -> tuple[Hashable, ...]:
        """All that `dupire` and the quanto's drift depend on. Where the local volatility is held, the spot is not."""
        carry = self.carry
        terms = (carry.dividend_curves, carry.cash_dividends, carry.quantos)
        own = (carry.for_assets(each)[self.index] for each in terms)  # type: ignore[arg-type]
        numbers = (carry.rate, carry.dividend[:, self.index], carry.age, self.shift)
        return self.surface, None if self.holds_local_vol else self.spot, carry.rate_curve, *own, *numbers

    def log_growth(self, t: Tensor) -> Tensor:
        return self.carry.log_growth(t.flatten(1))[:, self.index].unflatten(1, t.shape[1:])

    def outstanding(self, t: Tensor) -> Tensor:
        """The part of today's spot that pays the cash dividends after t."""
        if not self.carry.cash_dividends:
            return torch.zeros_like(t)
        paid = self.carry.dividends_paid(t.flatten(1))[:, self.index].unflatten(1, t.shape[1:])
        return (by_row(self._dividends, t) - paid).relu()

    @cached_property
    def _dividends(self) -> Tensor:
        if not self.carry.cash_dividends:
            return self.spot.new_zeros(1)
        return self.carry.dividends_paid(self.spot.new_full((1, 1), 1e9))[:, self.index, 0]

    @cached_property
    def pure_spot(self) -> Tensor:
        """(n or 1,): the spot less the worth of all its cash dividends, and above 0."""
        return (self.spot - self._dividends).clamp(min=1e-12 * self.surface.spot)

    def parts(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """F - D and D. A spot that cannot pay all its dividends has none to spare, and follows its forward."""
        growth = self.log_growth(t).exp()
        spare = by_row(self.spot - self._dividends, t)
        return growth * spare.relu(), growth * (self.outstanding(t) + spare.clamp(max=0)).relu()

    @cached_property
    def _floors(self) -> tuple[Tensor, Tensor]:
        """Times (j,), and `outstanding` then, now and as quoted, (2, n or 1, j)."""
        schedules = (
            self.surface.cash_dividends,
            self.carry.for_assets(self.carry.cash_dividends)[self.index],
        )
        ends = [own.times[-1] for own in schedules if own and own.times[-1] > self.surface.smiles.times[-1]]
        knots = self.spot.new_tensor(sorted({0.0, *self.surface.smiles.times, *ends}))
        now = self.outstanding(knots - self.carry.age[:, None])
        return knots, torch.stack([now, self.surface.outstanding(knots).expand_as(now)])

    def _smooth_floors(self, t: Tensor) -> tuple[Tensor, Tensor]:
        """Linear between the expiries, as in a fit to moved quotes: X's variance cannot jump on an ex-date."""
        if not (self.carry.cash_dividends or self.surface.cash_dividends):
            return torch.zeros_like(t), torch.zeros_like(t)
        knots, floors = self._floors
        piece = (torch.bucketize(t.detach().contiguous(), knots) - 1).clamp(0, len(knots) - 2)
        share = ((t - knots[piece]) / knots.diff()[piece]).clamp(0, 1)
        rows = by_row(torch.arange(floors.shape[1], device=t.device), t)
        now, quoted = torch.lerp(floors[:, rows, piece], floors[:, rows, piece + 1], share)
        return now, quoted

    def move(self, t: Tensor) -> Move:
        """X's volatility is about sqrt(F K / ((F - D) (K - D))) times Black's, which is what stays and is shifted."""
        floor, quoted_floor = self._smooth_floors(t)
        pure = by_row(self.pure_spot, t)
        forward = (pure + floor) * (self.log_growth(t) - self.surface.log_growth(t)).exp()
        quoted_pure = self._quoted_pure
        quoted_x = ((forward - quoted_floor) / quoted_pure).clamp(min=1e-12)
        quoted_gearing = 1 + quoted_floor / quoted_pure
        if self.holds_local_vol:
            offset = quoted_x.log()
            gearing = quoted_gearing
            scale = torch.ones_like(offset)
        else:
            offset = quoted_x.log() * (t / settling_time(self.surface)).clamp(max=1)
            gearing = 1 + floor / pure
            scale = gearing / (quoted_gearing * (1 + (quoted_gearing - 1) / quoted_x)).sqrt()
        shift = by_row(self.shift, t) + self.surface.lift(t)
        return Move(offset, scale, shift * gearing, shift * (1 - gearing) / 2)

    @cached_property
    def _quoted_pure(self) -> float:
        return self.surface.pure_spot

    def smile(self, y: Tensor, t: Tensor, read: Reader) -> tuple[Tensor, Tensor]:
        """X's implied volatility and its slope in y. If the local volatility is held, they are as at the quoted spot."""
        t = t.clamp(min=MIN_TIME)
        move = self.move(t)
        k = y if self.holds_local_vol else y + move.offset
        quoted = read(self.surface.smiles, k, t)
        return move.vol(quoted.vol, y).relu(), move.skew(quoted.skew, y)

    def held_offset(self, t: Tensor) -> Tensor:
        """What to add to y before `dupire`."""
        return self.move(t).offset if self.holds_local_vol else torch.zeros_like(t)

    def dupire(self, y: Tensor, t: Tensor, read: Reader) -> tuple[Tensor, Tensor]:
        """The numerator and the denominator of Dupire's formula, by the chain rule from the quoted surface's."""
        t = t.clamp(min=MIN_TIME)
        move = self.move(t)
        rates = Move(*((later - now) / _INSTANT for later, now in zip(self.move(t + _INSTANT), move)))
        k = y if self.holds_local_vol else y + move.offset
        quoted = read(self.surface.smiles, k, t)
        # `bend` and `ageing` are t times the vol's curvature in the strike, and t times its slope in time.
        bend = (quoted.density - straight_density(k, t, quoted.vol, quoted.skew)) / quoted.vol
        ageing = (quoted.growth / quoted.vol - quoted.vol) / 2
        if not self.holds_local_vol:
            ageing = ageing + t * rates.offset * quoted.skew

        vol = move.vol(quoted.vol, y).clamp(min=LEAST_VOL)
        skew = move.skew(quoted.skew, y)
        bend = move.scale * bend - 2 * t * move.tilt * y.tanh() * (1 - y.tanh().square())
        ageing = move.scale * ageing + t * rates.vol(quoted.vol, y)
        density = straight_density(y, t, vol, skew) + vol * bend
        return vol * (vol + 2 * ageing), density.maximum(LEAST_DENSITY * quoted.density)

    def local_variance(self, y: Tensor, t: Tensor, read: Reader) -> Tensor:
        """Of log X, a year, just after t."""
        return bounded_ratio(*self.dupire(y + self.held_offset(t), t, read))


def bounded_ratio(growth: Tensor, density: Tensor) -> Tensor:
    """Where a move has brought a calendar arbitrage, the spot stands still."""
    return (growth / density).clamp(0, MOST_VARIANCE)
