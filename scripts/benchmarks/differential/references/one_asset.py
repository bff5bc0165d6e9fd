"""Contracts on one asset with discrete dates, by convolution with the exact Gaussian step between dates."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from benchmarks.differential.references.greeks import Reference, by_differences
from benchmarks.differential.references.grids import STEP_REACH, nodes_between, normal_density, step
from benchmarks.differential.references.trade import Trade

_TAIL = 8.5  # standard deviations

# Interpolates eight nodes at points between the middle two.
_BETWEEN = np.linspace(0, 1, 129)
_REFINE = BarycentricInterpolator(np.arange(-3, 5), np.eye(8))(_BETWEEN)


def discrete_barrier(trade: Trade) -> Reference:
    return by_differences(_barrier, trade)


def discrete_lookback(trade: Trade) -> Reference:
    return by_differences(_lookback, trade)


def bermudan(trade: Trade) -> Reference:
    return by_differences(bermudan_price, trade)


def _spacing(trade: Trade, fine: bool) -> float:
    """In the Brownian motion: it resolves the shortest step, and the growth of the spot."""
    shortest = np.diff(trade.events(), prepend=0).min()
    return min(np.sqrt(shortest), 0.5 / trade.vol[0]) / (4.0 if fine else 3.3)


class _Walk:
    """A grid of the Brownian motion W, where the spot is S exp(drift t + vol W)."""

    def __init__(self, trade: Trade, fine: bool) -> None:
        self.rate = trade.rate
        self.spot, self.drift, self.vol = trade.spot[0], trade.drift[0], trade.vol[0]
        self.spacing = _spacing(trade, fine)
        self.nodes = nodes_between(-self._reach(trade.maturity), self._reach(trade.maturity), self.spacing)
        self.growth = np.exp(self.vol * self.nodes)

    def spots(self, time: float) -> np.ndarray:
        return self.spot * np.exp(self.drift * time) * self.growth

    def beyond(self, level: float, side: int, time: float) -> np.ndarray:
        """The step for side (S - level) > 0."""
        position = (np.log(level / self.spot) - self.drift * time) / self.vol
        return step(side * (self.nodes - position) / self.spacing)

    def back(self, values: np.ndarray, years: float) -> np.ndarray:
        """The discounted expectation, `years` earlier."""
        half = int(self._reach(years) / self.spacing)
        kernel = normal_density(np.arange(-half, half + 1), np.sqrt(years) / self.spacing)
        return np.exp(-self.rate * years) * np.convolve(values, kernel)[half : half + len(values)]

    def today(self, values: np.ndarray, time: float) -> float:
        return np.exp(-self.rate * time) * self.spacing * normal_density(self.nodes, np.sqrt(time)) @ values

    def _reach(self, years: float) -> float:
        """A call's value lies vol x years further out than the paths do."""
        return _TAIL * np.sqrt(years) + self.vol * years


def _barrier(trade: Trade, fine: bool) -> float:
    """A knock-in is the vanilla, less a knock-out of the payoff less the rebate."""
    walk = _Walk(trade, fine)
    strike, barrier, rebate = trade.terms["strike"], trade.terms["barrier"], trade.terms.get("rebate", 0)
    side = 1 if trade.terms["barrier_type"].startswith("down") else -1
    knocks_out = trade.terms["barrier_type"].endswith("out")
    at_hit, if_unhit = (rebate, 0) if knocks_out else (0, -rebate)

    end = trade.maturity
    intrinsic = trade.sign * (walk.spots(end) - strike)
    vanilla = intrinsic * walk.beyond(strike, trade.sign, end)
    values = vanilla + if_unhit
    if trade.falls_on("monitoring_dates", end):
        alive = walk.beyond(barrier, side, end)
        past_both = walk.beyond(side * max(side * strike, side * barrier), side, end)
        paying = past_both if trade.sign == side else alive - past_both
        values = intrinsic * paying + if_unhit * alive + at_hit * (1 - alive)
    for later, time in pairwise(trade.events()[::-1]):
        alive = walk.beyond(barrier, side, time)
        values = alive * walk.back(values, later - time) + (1 - alive) * at_hit
    price = walk.today(values, trade.events()[0])
    return price if knocks_out else walk.today(vanilla, end) - price


def bermudan_price(trade: Trade, fine: bool) -> float:
    walk = _Walk(trade, fine)
    strike, end = trade.terms["strike"], trade.maturity
    values = trade.sign * (walk.spots(end) - strike) * walk.beyond(strike, trade.sign, end)
    for later, time in pairwise(trade.events()[::-1]):
        holding = walk.back(values, later - time)
        spots = walk.spots(time)
        gain = trade.sign * (spots - strike) - holding
        values = holding + gain * _where_positive(gain - 1e-13 * (spots + strike))  # not on rounding alone
    return walk.today(values, trade.events()[0])


def _where_positive(smooth: np.ndarray) -> np.ndarray:
    """The steps that mark where a smooth function on the grid is positive."""
    positive = smooth > 0
    weights = np.full(len(smooth), float(positive[3]))
    for node in 3 + np.flatnonzero(np.diff(positive[3:-3])):
        direction = 1 if positive[node + 1] else -1
        root = node + np.interp(0, direction * _REFINE @ smooth[node - 3 : node + 5], _BETWEEN)
        weights += direction * step(np.arange(len(smooth)) - root)
    return weights


def _lookback(trade: Trade, fine: bool) -> float:
    """The record's mean is the integral of p(y), the chance that the walk passes y on some date.

    Putting a step X in front gives p(y) <- E[p(y - X) if X < y, else 1]. Here y and X are in units of vol.
    """
    spot, vol, side, end = trade.spot[0], trade.vol[0], trade.record_side, trade.maturity
    drift = side * trade.drift[0] / vol
    spacing = _spacing(trade, fine)
    margin = (STEP_REACH + 1) * spacing
    levels = nodes_between(-margin, max(0, drift + vol) * end + _TAIL * np.sqrt(end) + margin, spacing)
    unpassed = step(levels / spacing)
    passed = step(-levels / spacing)
    chance = np.zeros(len(levels))
    for years in np.diff(trade.events(), prepend=0)[::-1]:
        reach = vol * years + _TAIL * np.sqrt(years)
        moves = nodes_between((drift * years - reach) / spacing, (drift * years + reach) / spacing, 1).astype(
            int
        )
        kernel = normal_density(moves - drift * years / spacing, np.sqrt(years) / spacing)
        # The chance is flat beyond both ends of the grid.
        reached = np.take(
            unpassed * chance + passed, np.arange(-moves[-1], len(levels) - moves[0]), mode="clip"
        )
        chance = np.convolve(reached, kernel, "valid")
    record = trade.opening_record
    beats_record = step((levels - side * np.log(record / spot) / vol) / spacing)
    gain = vol * spacing * (beats_record * np.exp(side * vol * levels)) @ chance
    against = trade.terms.get("strike", spot * np.exp(trade.carry[0] * end))
    return np.exp(-trade.rate * end) * (side * (record - against) + spot * gain)
