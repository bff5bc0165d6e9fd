"""What early exercise adds to calls and puts, each at its own volatility.

The engines refine each trade until it is right to a tenth of a basis point. A chain needs thousands of premiums, several
times over, so they come from one small trinomial tree. The American and the European share it, and its errors
mostly cancel between them.

The nodes are even in log(S / F(t)), where F is the forward. That ratio is a martingale, which at an ex-date moves to
(S - amount) / F. Values are in today's money, so no step discounts.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from pricing_nn.calibration.quotes import Quotes

_STEPS = 128  # and one more at most for each ex-date
_SPACING = 1.5  # the square of the nodes' spacing, over the variance of a step
_REACH = 42  # nodes on either side, which is 4.5 standard deviations
_TOGETHER = 128  # options, whose nodes then stay in the cache


@dataclass(frozen=True, eq=False)
class Tree:
    """n options of e expiries. The first four arrays are (dates, e), and an expiry with fewer dates repeats today."""

    times: np.ndarray
    discounts: np.ndarray
    before: np.ndarray  # the forwards just before any dividend of that date
    after: np.ndarray
    expiry: np.ndarray  # (n,): each option's column of those
    strike: np.ndarray
    is_put: np.ndarray

    @classmethod
    def of(cls, quotes: Quotes) -> Self:
        maturities, expiry = np.unique(quotes.maturity, return_inverse=True)
        cash = quotes.cash_dividends
        paid = dict(zip(cash.times, cash.amounts)) if cash else {}
        columns = [_dates(maturity, list(paid)) for maturity in maturities]
        times = np.zeros((max(map(len, columns), default=0) + 1, len(columns)))
        for place, column in enumerate(columns):
            times[-len(column) :, place] = column
        after = quotes.forwards(times)
        before = after + np.reshape([paid.get(time, 0.0) for time in times.flat], times.shape)
        return cls(times, quotes.discounts(times), before, after, expiry, quotes.strike, quotes.is_put)

    def flattened(self, rate: np.ndarray, dividend: np.ndarray) -> Self:
        """The same forwards at expiry, under flat rates and yields (n,) that the options of an expiry share."""
        _, first = np.unique(self.expiry, return_index=True)
        forwards = self.after[-1] * np.exp((rate - dividend)[first] * (self.times - self.times[-1]))
        return replace(self, discounts=np.exp(-rate[first] * self.times), before=forwards, after=forwards)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, expiry=self.expiry[rows], strike=self.strike[rows], is_put=self.is_put[rows])

    def least(self) -> np.ndarray:
        """(n,): the American prices at no volatility."""
        least = np.zeros(len(self.strike))
        for discount, before, after in zip(self.discounts, self.before, self.after):
            gain = np.where(self.is_put, self.strike - after[self.expiry], before[self.expiry] - self.strike)
            least = np.maximum(least, discount[self.expiry] * gain)
        return least

    def prices(self, vol: np.ndarray) -> np.ndarray:
        """(2, n): the American prices and the European ones. `vol` is that of the spot itself."""
        prices = np.empty((2, len(vol)))
        order = np.argsort(self.expiry, kind="stable")
        for first in range(0, len(vol), _TOGETHER):
            rows = order[first : first + _TOGETHER]
            prices[:, rows] = self[rows]._roll_back(vol[rows])
        return prices

    def _roll_back(self, vol: np.ndarray) -> np.ndarray:
        times, discounts, before, after = (
            table.take(self.expiry, axis=1) for table in (self.times, self.discounts, self.before, self.after)
        )
        spacing = vol * np.sqrt(_SPACING * times[-1] / _STEPS)
        ratio = np.exp(np.arange(-_REACH, _REACH + 1)[:, None] * spacing)
        signed_discounts = np.where(self.is_put, -discounts, discounts)
        given = signed_discounts * self.strike
        received = signed_discounts * after
        # The chances of a move that give the ratio and its log their exact means.
        moving = np.diff(times, axis=0) * vol**2 / (2 * spacing * np.tanh(spacing / 2))
        up = moving / (1 + np.exp(spacing))
        down = moving - up
        pays = before > after
        ex_dates = set(np.flatnonzero(pays.any(1)).tolist())

        values = np.stack([_positive_part(received[-1] * ratio - given[-1])] * 2)
        for date in range(len(times) - 1, 0, -1):
            if date in ex_dates:
                rows = np.flatnonzero(pays[date])
                nodes = ratio[:, rows]
                dropped = np.maximum(1 + (nodes - 1) * before[date, rows] / after[date, rows], 0)
                held = _interpolated(values[..., rows], nodes, spacing[rows], dropped)
                exercised = signed_discounts[date, rows] * before[date, rows] * nodes - given[date, rows]
                values[0][:, rows] = held[0] + _positive_part(exercised - held[0])
                values[1][:, rows] = held[1]
            # At the edges the value is linear in a martingale, so it stays as it is.
            rises = values[:, 1:] - values[:, :-1]
            values[:, 1:-1] += up[date - 1] * rises[:, 1:] - down[date - 1] * rises[:, :-1]
            np.maximum(values[0], received[date - 1] * ratio - given[date - 1], out=values[0])
        return values[:, _REACH]


def _dates(maturity: float, ex_dates: list[float]) -> np.ndarray:
    """After today, and even between the ex-dates."""
    ends = [0.0, *(date for date in ex_dates if date < maturity), maturity]
    spans = [np.linspace(a, b, 1 + int(np.ceil(_STEPS * (b - a) / maturity)))[1:] for a, b in pairwise(ends)]
    return np.concatenate(spans)


def _positive_part(gain: np.ndarray) -> np.ndarray:
    """(nodes, n): averaged over the cell that holds the kink, so that it matters little where in the cell that is."""
    half = abs(np.gradient(gain, axis=0)) / 2
    return np.where(abs(gain) < half, (gain + half) ** 2 / (4 * half + 1e-300), np.maximum(gain, 0))


def _interpolated(values: np.ndarray, ratio: np.ndarray, spacing: np.ndarray, at: np.ndarray) -> np.ndarray:
    """`values` (2, nodes, n) at the ratios `at` (nodes, n): on a parabola through the nearest nodes, or a line beyond them."""
    inside = np.clip(at, ratio[0], ratio[-1])
    middle = np.clip(np.rint(np.log(inside) / spacing).astype(int) + _REACH, 1, 2 * _REACH - 1)
    options = np.arange(len(spacing))
    x0, x1, x2 = (ratio[middle + side, options] for side in (-1, 0, 1))
    y0, y1, y2 = (values[:, middle + side, options] for side in (-1, 0, 1))
    slope = (y1 - y0) / (x1 - x0)
    bend = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
    return y0 + slope * (at - x0) + bend * (inside - x0) * (inside - x1)
