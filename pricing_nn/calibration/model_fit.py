"""Least squares in Black's volatilities, for any model with a few numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from scipy.optimize import least_squares

from pricing_nn import black
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market

Numbers = dict[str, float]
Limits = Mapping[str, tuple[float, float]]
# From m values (m,) of each number, the time values (m, n) of the quotes, as `time_values` has them.
Model = Callable[[dict[str, np.ndarray]], np.ndarray]

_BUMP = 1e-5
_TOLERANCE = 1e-5  # the share of the sum of squares that a step must gain
_MOST_STEPS = 200
_NEAR_LIMIT = 2e-3  # of the way to the other limit
_LEAST_SPREAD = 0.25  # of the median, so that no quote outweighs the rest
_LARGEST_SHARE = 1 - 1e-9  # of a price's upper bound, where the volatility is infinite


@dataclass(frozen=True, eq=False)
class ModelFit:
    """`market` has the fitted `numbers`, and the quotes' curves and cash dividends.

    `vol` (n,) is the model's Black volatility for each quote, or NaN for one that was left out. `left_out` (n,) has
    the reason for those, and "" for the others. `remarks` finish a sentence on each number that ended on a limit or
    was not fitted, and `notes` are whole sentences on the fit.
    """

    market: Market
    numbers: Numbers
    remarks: dict[str, str]
    vol: np.ndarray
    left_out: np.ndarray
    evaluations: int  # of all the quotes, counting those for slopes
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Optimum:
    numbers: Numbers
    vol: np.ndarray
    evaluations: int
    converged: bool = True
    ends: dict[str, str] = field(default_factory=dict)  # "lower" or "upper", for the numbers on a limit

    @property
    def notes(self) -> tuple[str, ...]:
        if self.converged:
            return ()
        return ("The fit had not settled when it was stopped, so other numbers may serve as well or better.",)


def market_of(kind: Callable[..., Market], numbers: Numbers, quotes: Quotes) -> Market:
    return kind(**numbers, rate=quotes.rate, dividend=quotes.dividend, cash_dividends=quotes.cash_dividends)


def pays_cash(quotes: Quotes) -> bool:
    """Whether a cash dividend falls before the last expiry."""
    cash = quotes.cash_dividends
    last = quotes.maturity.max(initial=0)
    return cash is not None and any(time <= last and amount for time, amount in zip(cash.times, cash.amounts))


def time_values(quotes: Quotes) -> np.ndarray:
    """(n,): the prices of the options that are out of the money, over their discounted strikes."""
    width = quotes.vol * np.sqrt(quotes.maturity)
    return black.otm_price(torch.tensor(-quotes.log_moneyness), torch.tensor(width)).numpy()


def vols_of(quotes: Quotes, values: np.ndarray) -> np.ndarray:
    """The inverse of `time_values`."""
    gap = torch.tensor(-quotes.log_moneyness)
    bounded = torch.tensor(values).relu().minimum(_LARGEST_SHARE * black.upper_bound(gap))
    return black.implied_width(gap, bounded).numpy() / np.sqrt(quotes.maturity)


def vegas(quotes: Quotes, vol: np.ndarray) -> np.ndarray:
    """The slopes of `time_values` in the volatility."""
    width = vol * np.sqrt(quotes.maturity)
    d2 = -quotes.log_moneyness / width - width / 2
    return np.exp(-(d2**2) / 2) * np.sqrt(quotes.maturity) / black.ROOT_TWO_PI


def doubts(quotes: Quotes) -> np.ndarray:
    """(n,): what each miss is divided by. A table of volatilities is unweighted."""
    if quotes.spread is None:
        return np.ones(len(quotes))
    return np.maximum(quotes.spread, max(_LEAST_SPREAD * float(np.median(quotes.spread)), 1e-6))


def money_variances(quotes: Quotes) -> tuple[float, float]:
    """Of the quotes nearest the forward, at the first and the last expiry."""
    distance = abs(quotes.log_moneyness)
    first = np.lexsort((distance, quotes.maturity))[0]
    last = np.lexsort((distance, -quotes.maturity))[0]
    return float(quotes.vol[first] ** 2), float(quotes.vol[last] ** 2)


def minimise(
    model: Model,
    quotes: Quotes,
    start: Numbers,
    limits: Limits,
    doubt: np.ndarray,
    floor: np.ndarray | float,
) -> Optimum:
    """The numbers of `limits` that minimise the sum of ((model's vol - quote's vol) / doubt)^2.

    Positive numbers move in logs. One call of the model gives its prices and their slopes, by a bump of each number.
    A time value under `floor` is too small for the model to tell its volatility, which goes on along its tangent.
    """
    names = list(limits)
    if len(quotes) < len(names):
        raise InvalidInput(
            f"Only {len(quotes)} quotes can be fitted, and the model has {len(names)} numbers. "
            "Give more quotes, or fit a surface with --dynamics local_vol."
        )
    low, high = np.array([limits[name] for name in names]).T
    in_logs = low > 0

    def to_point(numbers: np.ndarray) -> np.ndarray:
        return np.log(numbers, out=numbers.astype(float), where=in_logs)

    least = to_point(low)
    most = to_point(high)
    margin = 0.01 * (most - least)
    # The optimiser's first step is as long as its start is far from 0, or 1 from there.
    origin = np.clip(
        to_point(np.clip([start[name] for name in names], low, high)), least + margin, most - margin
    )

    def to_numbers(moves: np.ndarray) -> np.ndarray:
        return np.clip(np.where(in_logs, np.exp(origin + moves), origin + moves), low, high)

    @lru_cache(1)
    def evaluate(*move: float) -> tuple[np.ndarray, np.ndarray]:
        bumps = np.where(origin + move + _BUMP < most, _BUMP, -_BUMP)
        numbers = to_numbers(move + np.vstack([0 * bumps, np.diag(bumps)]))
        values = model(dict(zip(names, numbers.T)))
        floored = np.maximum(values[0], floor)
        vol = vols_of(quotes, floored)
        vega = vegas(quotes, vol)
        misses = vol + (values[0] - floored) / vega - quotes.vol
        slopes = (values[1:] - values[0]) / bumps[:, None] / vega
        return misses / doubt, (slopes / doubt).T

    with torch.inference_mode():
        found = least_squares(
            lambda move: evaluate(*move)[0],
            np.zeros(len(names)),
            lambda move: evaluate(*move)[1],
            bounds=(least - origin, most - origin),
            ftol=_TOLERANCE,
            xtol=1e-6,
            gtol=None,
            max_nfev=_MOST_STEPS,
        )
        numbers = to_numbers(found.x)
        vol = vols_of(quotes, model(dict(zip(names, numbers[:, None])))[0])
    places = (origin + found.x - least) / (most - least)
    ends = {
        name: "lower" if place < 0.5 else "upper"
        for name, place in zip(names, places)
        if min(place, 1 - place) < _NEAR_LIMIT
    }
    evaluations = found.nfev * (len(names) + 1) + 1
    return Optimum(dict(zip(names, numbers.tolist())), vol, evaluations, found.status > 0, ends)


def of_all(rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` at the mask `rows`, and NaN elsewhere."""
    every = np.full(len(rows), np.nan)
    every[rows] = values
    return every
