"""The cells in which a live pricer's errors are kept: by the nearest level, and the wait until it is next read.

A price is steepest where the worst spot is near a level on the eve of a date, and that is where errors gather.
"""

from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.live import place_among
from pricing_nn.contracts.replay import TODAY
from pricing_nn.markets import GBM
from pricing_nn.pricer.error_bars import GROWTH_AT_A_JUMP, SPOT_AXES, Cells, largest_of, widening
from pricing_nn.problem import Trades
from pricing_nn.problem.live.domain import LiveDomain
from pricing_nn.problem.live.legs import life_and_day

PLACES = ("near the barrier", "near another level", "elsewhere", "at far spots")
WAITS = {
    "1 day": 1.5 / 365,
    "1 week": 7.5 / 365,
    "1 month": 1 / 12,
    "longer": torch.inf,
}  # each one's upper end
_SOON = 2  # the first waits, which are alike
_BARRIER_MARGIN = 1.25
_ENOUGH = 150  # points for a bar
_NEAR = 2.0  # standard deviations
_WATCHED = ("barrier", "lower_barrier", "upper_barrier")  # the levels that monitoring dates read
LEAST_WATCH = 7 / 365  # a barrier that is watched daily is felt from further than a day's move


class Position(NamedTuple):
    """Of n trades."""

    place: Tensor  # (n,): in PLACES
    wait: Tensor  # (n,): years to the next event, such as a call date or the maturity
    horizon: (
        Tensor  # (n,): that or, near the barrier, the years to the next monitoring date if they are fewer
    )
    vol: Tensor  # (n, d): a ruler


def _wait(dates: tuple[float, ...], day: Tensor, life: float) -> Tensor:
    return (day.new_tensor((*dates, life))[place_among(dates, day).following] - day).clamp(min=TODAY)


def _growth(name: str) -> int:
    """Towards a date, a Greek grows as this power of 1 / sqrt(wait)."""
    return GROWTH_AT_A_JUMP.get(name, 0)


class LiveCells(Cells):
    axes: ClassVar = {"place": PLACES, "wait": tuple(WAITS)}
    hard_points = "eves of dates, at levels"
    domain: LiveDomain

    @torch.no_grad()
    def position(self, trades: Trades) -> Position:
        problem = self.domain.problem
        contract, day = life_and_day(trades)
        values = trades.values()
        wait = _wait(problem.legs.events(contract), day, contract.life)
        watch = _wait(contract.dates(MONITORING), day, contract.life).minimum(wait)
        vol = trades.rows(
            trades.gbm.vol if type(trades.market) is GBM else problem.rough_vol, trades.n_assets
        )
        worst, asset = trades.spot.min(1, keepdim=True)

        def is_near(levels: Tensor, years: Tensor) -> Tensor:
            reach = _NEAR * vol.gather(1, asset) * years.sqrt()[:, None]
            return ((worst / levels).log().abs() < reach).any(1)

        spot = trades.spot / self.domain.scale(values)[:, None]
        is_far = ((spot < problem.core_spots.low) | (spot > problem.core_spots.high)).any(1)
        place = torch.where(is_near(problem.legs.levels(trades), wait), 1, 2 + is_far.long())
        is_watched = values.get("knocked_in", 0.0) == 0
        for name in values.keys() & _WATCHED:
            is_close = is_near(values[name][:, None], watch.clamp(min=LEAST_WATCH).minimum(wait))
            place = torch.where(is_close & is_watched, 0, place)
        return Position(place, wait, torch.where(place == 0, watch, wait), vol)

    def of(self, trades: Trades) -> Tensor:
        position = self.position(trades)
        ends = position.wait.new_tensor(list(WAITS.values())[:-1])
        return position.place * len(WAITS) + torch.bucketize(position.wait, ends)

    def bars(self, sizes: Tensor, trades: Trades) -> list[float]:
        """A cell with few points borrows from those like it, or else from all.

        Near the barrier a few days may hold all the large errors, so its bars stand above that of all the points.
        """
        is_open = self.unit("price", trades) > 0
        sizes = sizes[is_open]
        cell = self.of(trades)[is_open]
        every = torch.arange(len(PLACES) * len(WAITS))
        at_barrier = every < len(WAITS)
        likeness = 2 * at_barrier + (every % len(WAITS) < _SOON)

        def bar(own: Tensor) -> float:
            return widening(len(own)) * largest_of(own)

        bars = []
        for index in every:
            own = sizes[cell == index]
            groups = (own, sizes[likeness[cell] == likeness[index]])
            enough = next((group for group in groups if len(group) >= _ENOUGH), sizes)
            found = max(largest_of(own), bar(enough))
            bars.append(_BARRIER_MARGIN * max(found, bar(sizes)) if at_barrier[index] else found)
        return bars

    def table(self, name: str, bars: list[float], trade: Trades) -> dict[str, dict[str, float]]:
        """The error in each cell at its longest wait, for the terms of one `trade`."""
        events = (0.0, *self.domain.problem.legs.events(self.domain.problem.contract))
        longest = max(later - earlier for earlier, later in pairwise(events))
        ends = trade.spot.new_tensor(list(WAITS.values()))
        count = int((ends < longest).sum()) + 1
        units = self._leg_unit(name, trade) / ends.clamp(max=longest) ** (_growth(name) / 2)
        errors = ends.new_tensor(bars).view(len(PLACES), -1) * units
        return {place: dict(zip(WAITS, row[:count])) for place, row in zip(PLACES, errors.tolist())}

    @torch.no_grad()
    def unit(self, name: str, trades: Trades) -> Tensor:
        unit = self._leg_unit(name, trades)
        return unit / self.position(trades).horizon ** (_growth(name) / 2) if _growth(name) else unit

    def _leg_unit(self, name: str, trades: Trades) -> Tensor:
        """A basis point of each leg that the trade holds. So it grows with the coupon, and is 0 once all is settled."""
        problem = self.domain.problem
        held = problem.legs.weights(trades).legs.abs() @ trades.spot.new_tensor(
            problem.legs.sizes(problem.contract)
        )
        return 1e-4 * held / trades.level() ** SPOT_AXES.get(name, 0)
