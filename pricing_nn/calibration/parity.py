"""Forwards and rates from put-call parity: call - put = discount x (forward - strike), a line in the strike.

Stale quotes lie off the line. Siegel's repeated medians find it all the same, and Tukey's biweight refines it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_banded
from scipy.stats import siegelslopes

from pricing_nn.books.sheet import alike

_NEAREST = 40  # pairs that find the line: stale quotes are mostly far from the money
_N_STEPS = 12
_TUKEY = 4.685  # in standard deviations
_ROUNDING = 1e-9  # of the strike: the least that a pair is doubted
_RATE_DRIFT = 0.005  # how far zero rates are expected to differ a year apart


@dataclass(frozen=True)
class Line:
    """One expiry's. It passes through call - put = `gap` at `strike`, whatever its slope."""

    maturity: float
    strike: float
    gap: float
    rate: float  # NaN if the pairs do not give one
    rate_error: float  # a standard deviation

    def forward(self, discount: float) -> float:
        return self.strike + self.gap / discount


def parity_lines(
    maturity: np.ndarray, strike: np.ndarray, is_put: np.ndarray, price: np.ndarray, width: np.ndarray
) -> list[Line]:
    """Of the expiries that have a call and a put at one strike. All are (n,), with each option once.

    `width` is the ask less the bid, or NaN.
    """
    lines = []
    for rows in alike(np.arange(len(strike)), [maturity]):
        calls = rows[~is_put[rows]]
        puts = rows[is_put[rows]]
        strikes, in_calls, in_puts = np.intersect1d(strike[calls], strike[puts], return_indices=True)
        calls = calls[in_calls]
        puts = puts[in_puts]
        if len(strikes):
            slack = np.nan_to_num(width[calls] + width[puts]) / 2
            lines.append(_line(float(maturity[rows[0]]), strikes, price[calls] - price[puts], slack))
    return sorted(lines, key=lambda line: line.maturity)


def _line(maturity: float, strike: np.ndarray, gap: np.ndarray, slack: np.ndarray) -> Line:
    """`slack` is how far from the line a pair's `gap` may be before it could be traded against."""
    slack = np.where(
        slack > 0, slack, np.median(slack[slack > 0]) if slack.any() else _ROUNDING * strike.mean()
    )
    nearest = np.argsort(abs(gap), kind="stable")[:_NEAREST]
    if len(strike) == 1:
        return Line(maturity, strike[0], gap[0], np.nan, np.inf)
    centre = strike[nearest[0]]
    basis = np.stack([np.ones(len(strike)), strike - centre], 1)
    slope, level = siegelslopes(gap[nearest], basis[nearest, 1])
    misses = (gap - level - slope * basis[:, 1]) / slack
    # Mids are usually far nearer the line than their spreads allow. A few pairs cannot show that.
    least = 0.1 if len(strike) > 5 else 0.5
    scale = max(1.4826 * float(np.median(abs(misses[nearest]))), least)
    for _ in range(_N_STEPS):
        roots = np.maximum(1 - (misses / (_TUKEY * scale)) ** 2, 0) / (scale * slack)
        level, slope = np.linalg.lstsq(basis * roots[:, None], gap * roots, rcond=None)[0]
        misses = (gap - level - slope * basis[:, 1]) / slack
    weights = roots**2
    scatter = weights @ (strike - np.average(strike, weights=weights)) ** 2
    if slope >= 0 or scatter == 0:
        return Line(maturity, centre, float(gap[nearest[0]]), np.nan, np.inf)
    rate = -np.log(-slope) / maturity
    return Line(maturity, centre, level, rate, 1 / (np.sqrt(scatter) * -slope * maturity))


def zero_rates(lines: list[Line]) -> np.ndarray | None:
    """A rate for each line, or None if none tells.

    A discount a day away says next to nothing of a rate. So the rates are the likeliest under a random walk across
    the maturities, given each line's error, and a vague one follows its neighbours.
    """
    rate = np.array([line.rate for line in lines])
    error = np.array([line.rate_error for line in lines])
    told = np.isfinite(rate)
    precision = np.where(told, 1 / error**2, 0)
    if precision.sum() < 0.02**-2:
        return None
    stiffness = 1 / (_RATE_DRIFT**2 * np.diff([line.maturity for line in lines]))
    before = np.append(0, stiffness)
    after = np.append(stiffness, 0)
    bands = np.stack([-before, precision + before + after, -after])
    return solve_banded((1, 1), bands, precision * np.where(told, rate, 0))
