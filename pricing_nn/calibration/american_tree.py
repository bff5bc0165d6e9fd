"""What early exercise adds to the calls and puts of one expiry, each at its own volatility.

The engines refine each trade until it is right to a tenth of a basis point. A chain needs thousands of premiums, several
times over, so they come from one small trinomial tree. The American and the European share it, and its errors
mostly cancel between them.

The nodes are even in log(S / F(t)), where F is the forward. That ratio is a martingale, which at an ex-date moves to
(S - amount) / F. Values are in today's money, so no step discounts.
"""

from itertools import pairwise

import numpy as np

from pricing_nn.calibration.quotes import Carry

_STEPS = 128  # and one more at most for each ex-date
_SPACING = 1.5  # the square of the nodes' spacing, over the variance of a step
_REACH = 42  # nodes on either side, which is 4.5 standard deviations
_TOGETHER = 128  # options, whose nodes then stay in the cache


class Tree:
    """The dates of one expiry, with their discounts and their forwards before and after any dividend."""

    def __init__(self, carry: Carry, maturity: float) -> None:
        cash = carry.cash_dividends
        paid = {t: amount for t, amount in zip(cash.times, cash.amounts) if t <= maturity} if cash else {}
        ends = sorted({0.0, *paid, maturity})
        spans = [
            np.linspace(a, b, 1 + int(np.ceil(_STEPS * (b - a) / maturity)))[1:] for a, b in pairwise(ends)
        ]
        self.maturity = maturity
        self.times = np.concatenate([[0.0], *spans])
        self.discounts = carry.discounts(self.times)
        self.after = carry.forwards(self.times)
        self.before = self.after + [paid.get(time, 0.0) for time in self.times]

    def least(self, strike: np.ndarray, is_put: np.ndarray) -> np.ndarray:
        """(n,): the American prices at no volatility."""
        gains = np.where(is_put, strike - self.after[:, None], self.before[:, None] - strike)
        return np.maximum((self.discounts[:, None] * gains).max(0), 0)

    def prices(self, strike: np.ndarray, is_put: np.ndarray, vol: np.ndarray) -> np.ndarray:
        """(2, n): the American prices and the European ones. `vol` is that of the spot itself."""
        parts = [slice(first, first + _TOGETHER) for first in range(0, len(strike), _TOGETHER)]
        return np.hstack([self._roll_back(strike[rows], is_put[rows], vol[rows]) for rows in parts])

    def _roll_back(self, strike: np.ndarray, is_put: np.ndarray, vol: np.ndarray) -> np.ndarray:
        spacing = vol * np.sqrt(_SPACING * self.maturity / _STEPS)
        ratio = np.exp(np.arange(-_REACH, _REACH + 1)[:, None] * spacing)
        sign = np.where(is_put, -1.0, 1.0)
        signed_ratio = sign * ratio
        signed_strike = sign * strike
        # The chances of a move, a year, that give the ratio and its log their exact means.
        moving = vol**2 / (2 * spacing * np.tanh(spacing / 2))
        steps = np.diff(self.times)[:, None]
        up = steps * moving / (1 + np.exp(spacing))
        down = steps * moving - up

        def exercised(date: int, forwards: np.ndarray) -> np.ndarray:
            return self.discounts[date] * forwards[date] * signed_ratio - self.discounts[date] * signed_strike

        values = np.stack([np.maximum(exercised(-1, self.after), 0)] * 2)
        for date in range(len(self.times) - 1, 0, -1):
            if self.before[date] > self.after[date]:
                dropped = np.maximum(1 + (ratio - 1) * self.before[date] / self.after[date], 0)
                values = _interpolated(values, ratio, spacing, dropped)
                np.maximum(values[0], exercised(date, self.before), out=values[0])
            # At the edges the value is linear in a martingale, so it stays as it is.
            rises = values[:, 1:] - values[:, :-1]
            values[:, 1:-1] += up[date - 1] * rises[:, 1:] - down[date - 1] * rises[:, :-1]
            np.maximum(values[0], exercised(date - 1, self.after), out=values[0])
        return values[:, _REACH]


def _interpolated(values: np.ndarray, ratio: np.ndarray, spacing: np.ndarray, at: np.ndarray) -> np.ndarray:
    """`values` (2, nodes, n) at the ratios `at` (nodes, n): on a parabola through the nearest nodes, or a line beyond them."""
    inside = np.clip(at, ratio[0], ratio[-1])
    middle = np.clip(np.rint(np.log(inside) / spacing).astype(int) + _REACH, 1, 2 * _REACH - 1)
    options = np.arange(len(spacing))
    x0, x1, x2 = (ratio[middle + side, options] for side in (-1, 0, 1))
    y0, y1, y2 = (values[:, middle + side, options] for side in (-1, 0, 1))
    slope = (y1 - y0) / (x1 - x0)
    bend = ((y2 - y1) / (x2 - x1) - slope) / (x2 - x0)
    return np.ascontiguousarray(y0 + slope * (at - x0) + bend * (inside - x0) * (inside - x1))
