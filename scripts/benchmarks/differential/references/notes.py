"""Autocallables and worst-of barrier puts, by convolution on a grid with an axis for each asset that matters.

The worst spot is above a level if every spot is, so each event is a product of the assets' steps.
"""

from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
from scipy import fft

from benchmarks.differential.references.greeks import Reference, SpotGreeks, by_spot_greeks
from benchmarks.differential.references.grids import gauss_panels, seen_from_today, step
from benchmarks.differential.references.trade import Trade

# By the number of axes: the nodes to a step's standard deviation, coarse and fine, and the grid's reach.
_DENSITIES = {1: (3.3, 4.0), 2: (2.1, 2.5), 3: (1.7, 2.0)}
_TAILS = {1: (7.5, 8.5), 2: (5.7, 6.2), 3: (5.0, 5.3)}
_SLACKS = {1: 1e-9, 2: 1e-7, 3: 1e-6}


def note(trade: Trade) -> Reference:
    """An asset that stays eight standard deviations above every level is left out: its Greeks are 0."""
    lowest = np.minimum(trade.drift, 0) * trade.maturity - 8 * trade.vol * np.sqrt(trade.maturity)
    matters = trade.spot * np.exp(lowest) < max(trade.terms["strike"], trade.terms.get("autocall_level", 0))
    matters[trade.spot.argmin()] = True
    kept = {name: getattr(trade, name)[matters] for name in ("spot", "vol", "dividend")}
    smaller = replace(trade, corr=trade.corr[np.ix_(matters, matters)], **kept)
    reference = by_spot_greeks(_solve, smaller, share=1e-3, slack=_SLACKS[matters.sum()])
    for table in reference:
        for name in ("delta", "gamma", "vega"):
            table[name] = np.eye(len(matters))[:, matters] @ table[name]
    return reference


class _Grid:
    """Nodes of the assets' correlated Brownian motions, which reach to `horizon` and resolve a step of `years`."""

    def __init__(self, trade: Trade, horizon: float, years: float, fine: bool) -> None:
        d = len(trade.spot)
        self.trade = trade
        given_others = np.linalg.inv(trade.corr).diagonal() ** -0.5
        self.spacings = np.sqrt(years) * given_others / _DENSITIES[d][fine]
        widths = 2 * _TAILS[d][fine] * np.sqrt(horizon) / self.spacings
        self.shape = tuple(fft.next_fast_len(int(width) + 2, real=True) for width in widths)
        self.axes = [spacing * (np.arange(n) - (n - 1) / 2) for n, spacing in zip(self.shape, self.spacings)]
        self.frequencies = [2 * np.pi * fft.fftfreq(n, h) for n, h in zip(self.shape, self.spacings)]
        waves = np.ix_(*self.frequencies[:-1], 2 * np.pi * fft.rfftfreq(self.shape[-1], self.spacings[-1]))
        self.decay = trade.rate + sum(trade.corr[i, j] * waves[i] * waves[j] for i, j in np.ndindex(d, d)) / 2

    def above(self, level: float, time: float) -> np.ndarray:
        """The step for min S > level."""
        return reduce(np.multiply.outer, [steps[:, 0] for steps in self._steps(np.log([level]), time)])

    def put_below(self, level: float, time: float) -> np.ndarray:
        """(K - min S) 1{min S < level} = (K - level) 1{min S < level} + the integral of 1{min S < y} to there."""
        top = np.log(level)
        edges = np.concatenate([logs[::4] for logs in self._log_spots(time)])
        edges = np.append(edges, top - np.arange(30))  # so that exp(log y) is resolved too
        logs, weights = gauss_panels(np.unique(edges[edges <= top]), 6)
        weights = weights * np.exp(logs)
        *leading, last = self._steps(logs, time)
        products = reduce(lambda left, right: left[..., None, :] * right, leading, weights)
        shortfall = weights.sum() - products @ last.T
        return (self.trade.terms["strike"] - level) * (1 - self.above(level, time)) + shortfall

    def back(self, values: np.ndarray, years: float) -> np.ndarray:
        """The discounted expectation, `years` earlier."""
        return fft.irfftn(fft.rfftn(values) * np.exp(-self.decay * years), self.shape)

    def interpolated(self, values: np.ndarray, other: "_Grid") -> np.ndarray:
        """Trigonometric interpolation at the nodes of another grid."""
        for old, new, frequencies in zip(self.axes, other.axes, self.frequencies):
            matrix = fft.fft(np.exp(1j * np.outer(new - old[0], frequencies))).real / len(old)
            values = np.tensordot(values, matrix, (0, 1))
        return values

    def _log_spots(self, time: float) -> list[np.ndarray]:
        means = np.log(self.trade.spot) + self.trade.drift * time
        return [mean + vol * axis for mean, vol, axis in zip(means, self.trade.vol, self.axes)]

    def _steps(self, log_levels: np.ndarray, time: float) -> list[np.ndarray]:
        """For each asset, (nodes, levels)."""
        units = self.trade.vol * self.spacings
        return [step((logs[:, None] - log_levels) / unit) for logs, unit in zip(self._log_spots(time), units)]


def _solve(trade: Trade, fine: bool) -> SpotGreeks:
    """Carries two values back: of the trade if it has knocked in, and if it is still clear."""
    times = trade.events()
    periods = np.diff(times, prepend=0)
    # The first date may be very near, so it has a grid of its own.
    first = _Grid(trade, times[0], periods[:2].min(), fine)
    grid = _Grid(trade, trade.maturity, periods[1:].min(), fine) if len(times) > 1 else first
    knocked, clear = _at_maturity(trade, grid)
    for later, time in pairwise(times[::-1]):
        knocked = grid.back(knocked, later - time)
        clear = grid.back(clear, later - time)
        if time == times[0]:
            knocked = grid.interpolated(knocked, first)
            clear = grid.interpolated(clear, first)
            grid = first
        knocked, clear = _on_date(trade, grid, time, knocked, clear)
    shocks = np.stack(np.meshgrid(*first.axes, indexing="ij"), -1).reshape(-1, len(trade.spot)) * trade.vol
    return seen_from_today(trade, times[0], clear.ravel(), shocks)


def _coupon(trade: Trade, time: float) -> float:
    return trade.terms["coupon"] * (trade.terms.get("elapsed", 0) + time)


def _may_be_called(trade: Trade, time: float) -> bool:
    return trade.payoff == "autocallable" and trade.falls_on("observation_dates", time)


def _at_maturity(trade: Trade, grid: _Grid) -> tuple[np.ndarray, np.ndarray]:
    end, strike = trade.maturity, trade.terms["strike"]
    loses_below, redemption = strike, 1.0
    if _may_be_called(trade, end):
        loses_below = min(strike, trade.terms["autocall_level"])
        redemption = 1 + _coupon(trade, end) * grid.above(trade.terms["autocall_level"], end)
    knocked = grid.put_below(loses_below, end)
    clear = np.zeros(grid.shape)
    if trade.falls_on("monitoring_dates", end):
        clear = grid.put_below(min(loses_below, trade.terms["barrier"]), end)
    if trade.payoff == "autocallable":
        return redemption - knocked / strike, redemption - clear / strike
    return knocked, clear


def _on_date(
    trade: Trade, grid: _Grid, time: float, knocked: np.ndarray, clear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the values just after the date to those just before. The barrier is below the call level."""
    knocked_before, clear_before = knocked, clear
    if _may_be_called(trade, time):
        called = grid.above(trade.terms["autocall_level"], time)
        knocked_before = knocked + called * (1 + _coupon(trade, time) - knocked)
        clear_before = clear + called * (1 + _coupon(trade, time) - clear)
    if trade.falls_on("monitoring_dates", time):
        clear_before = clear_before + (1 - grid.above(trade.terms["barrier"], time)) * (knocked - clear)
    return knocked_before, clear_before
