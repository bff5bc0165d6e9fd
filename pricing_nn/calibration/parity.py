"""Forwards and rates from put-call parity: call - put = discount x (forward - strike), a line in the strike.

Stale quotes lie off the line. Siegel's repeated medians find it all the same, and Tukey's biweight refines it.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import siegelslopes

from pricing_nn.parameters import KINDS

STALE_AFTER = 7  # days with no trade, after which a quote may be old too
_NEAREST = 40  # pairs that find the line: stale quotes are mostly far from the money
_ENOUGH = 3  # pairs that agree, for a line to be believed without the other expiries' word
_N_STEPS = 12
_TUKEY = 4.685  # in standard deviations
_NOISE = 0.1  # of its slack, by which a pair's mids usually miss the line
_TICKS = (1, 0.5, 0.25, 0.1, 0.05, *(10.0**-digits for digits in range(2, 9)))
_RATE_DRIFT = 0.01  # by which forward rates are expected to differ a year apart


@dataclass(frozen=True)
class Line:
    """One expiry's. It passes through call - put = `gap` at `strike`, which is near the forward."""

    maturity: float
    strike: float
    gap: float
    gap_error: float  # a standard deviation, as `rate_error` is
    n_pairs: int  # that lie on it
    rate: float = math.nan
    rate_error: float = math.inf

    def forward(self, rate: float) -> float:
        return self.strike + self.gap * math.exp(rate * self.maturity)


def pairs_of(options: pd.DataFrame) -> pd.DataFrame:
    """A row for each call and put of one maturity and strike. `options` are a `Chain`'s, each once, with a price."""
    is_put = options["is_put"] == 1
    numbered = options[["maturity", "strike", "price", "idle"]].assign(
        row=options.index, width=(options["ask"] - options["bid"]).fillna(0)
    )
    pairs = numbered[~is_put].merge(numbered[is_put], on=["maturity", "strike"], suffixes=("_call", "_put"))
    return pairs.assign(gap=pairs["price_call"] - pairs["price_put"])


def parity_lines(options: pd.DataFrame) -> list[Line]:
    """Of the expiries that have pairs, in order."""
    prices = options["price"].to_numpy()
    tick = next(
        (tick for tick in _TICKS if np.allclose(prices / tick, np.round(prices / tick), 0, 1e-4)), 1e-9
    )
    lines = [_line(pairs, tick) for _, pairs in pairs_of(options).groupby("maturity")]
    sure = [line for line in lines if line.n_pairs >= _ENOUGH]
    if len(sure) < 2:
        return lines
    return [line for line in lines if line.n_pairs >= _ENOUGH or _follows(line, sure)]


def _line(pairs: pd.DataFrame, tick: float) -> Line:
    maturity = float(pairs["maturity"].iloc[0])
    gap = pairs["gap"].to_numpy()
    # How far from the line a pair may be before it could be traded against, or was more than rounded.
    slack = (pairs["width_call"] + pairs["width_put"]).to_numpy() / 2
    slack = np.where(slack > 0, slack, np.median(slack[slack > 0]) if slack.any() else 4 * tick)
    fresh = ~(pairs[["idle_call", "idle_put"]] > STALE_AFTER).any(axis=1).to_numpy()
    trusted = np.flatnonzero(fresh) if fresh.sum() >= _ENOUGH else np.arange(len(gap))
    nearest = trusted[np.argsort(abs(gap[trusted]), kind="stable")[:_NEAREST]]
    centre = float(pairs["strike"].iloc[nearest[0]])
    distance = pairs["strike"].to_numpy() - centre
    lone = Line(maturity, centre, gap[nearest[0]], slack[nearest[0]] / 2, 1)
    if len(gap) == 1:
        return lone

    slope, level = siegelslopes(gap[nearest], distance[nearest])
    misses = (gap - level - slope * distance) / slack
    least = _NOISE if len(nearest) > 5 else 0.5  # a few pairs cannot show how near the line they lie
    scale = max(1.4826 * float(np.median(abs(misses[nearest]))), least)
    for _ in range(_N_STEPS):
        roots = np.maximum(1 - (misses / (_TUKEY * scale)) ** 2, 0) / slack
        basis = np.stack([roots, roots * distance], 1)
        level, slope = np.linalg.lstsq(basis, roots * gap, rcond=None)[0]
        misses = (gap - level - slope * distance) / slack
    agree = roots > 0
    rate = -math.log(-slope) / maturity if slope < 0 else math.nan
    if agree.sum() < 2:
        return lone
    # Neighbouring strikes err together, so more of them do not make the line surer.
    error = scale * float(np.median(slack[agree]))
    rate_error = error / (float(distance[agree].std()) * maturity)
    if not KINDS["rate"].low - 3 * rate_error < rate < KINDS["rate"].high + 3 * rate_error:
        return lone
    return Line(maturity, centre, level, error, int(agree.sum()), rate, rate_error / -slope)


def _follows(line: Line, sure: list[Line]) -> bool:
    """Whether a line of one or two pairs, which may be stale, has its forward where the others would put it."""
    first, second = sorted(sure, key=lambda other: abs(other.maturity - line.maturity))[:2]
    apart = line.maturity - first.maturity
    growth = math.log(second.forward(0) / first.forward(0)) / (second.maturity - first.maturity)
    expected = first.forward(0) * math.exp(growth * apart)
    return abs(line.forward(0) - expected) < 4 * line.gap_error + expected * (0.002 + 0.03 * abs(apart))


def rate_doubt(lines: list[Line]) -> float:
    """The standard error of one rate for them all, at best: if every pair errs on its own."""
    precision = sum(line.n_pairs / line.rate_error**2 for line in lines)
    return precision**-0.5 if precision else math.inf


def zero_rates(lines: list[Line]) -> np.ndarray:
    """A rate for each line, of which some must have one.

    A discount a day away says next to nothing of a rate. So these are the likeliest rates, given each line's
    error, if the forward rate is a random walk across the maturities. A vague one then follows its neighbours.
    """
    enough = min(_ENOUGH, max(line.n_pairs for line in lines))
    errors = np.array([line.rate_error if line.n_pairs >= enough else math.inf for line in lines])
    rates = np.nan_to_num([line.rate for line in lines])
    times = np.array([line.maturity for line in lines])
    spans = np.diff(times, prepend=0)
    averaging = np.tril(spans / times[:, None])  # from forward rates to zero rates
    steps = np.diff(np.eye(len(times)), axis=0) / (_RATE_DRIFT * np.sqrt(np.diff(times - spans / 2)))[:, None]
    weights = 1 / np.maximum(errors, 1e-8)
    design = np.vstack([averaging * weights[:, None], steps])
    target = np.append(rates * weights, np.zeros(len(steps)))
    return averaging @ np.linalg.lstsq(design, target, rcond=None)[0]
