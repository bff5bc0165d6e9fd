"""American quotes, as the Europeans that they imply."""

import numpy as np

from pricing_nn.calibration.american_tree import Tree
from pricing_nn.calibration.model_fit import vegas
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.parameters import KINDS

_LEAST_VOL = 1e-3
_MOST_STEPS = 24
_CLOSE = 1e-4  # in vols: a step after which the premium is known
_ROUNDING = 1e-12  # of the spot


def to_european(quotes: Quotes) -> Quotes:
    """The same options, with each price, bid and ask less its premium for early exercise: docs/model_fits.md.

    The premium is that of Black and Scholes's model, under the quotes' curves and cash dividends, at the volatility
    that gives the American price. It is NaN where none does, as for a quote at the value of exercising now.
    """
    premium = np.full(len(quotes), np.nan)
    european_vol = quotes.vols_at(quotes.price)
    for maturity in np.unique(quotes.maturity):
        rows = np.flatnonzero(quotes.maturity == maturity)
        tree = Tree(quotes, maturity)
        least = tree.least(quotes.strike[rows], quotes.is_put[rows])
        rows = rows[quotes.price[rows] > least + _ROUNDING * quotes.spot]
        if len(rows):
            premium[rows] = _premiums(tree, quotes[rows], european_vol[rows])
    return quotes.repriced(quotes.bid - premium, quotes.ask - premium, quotes.price - premium)


def _premiums(tree: Tree, quotes: Quotes, european_vol: np.ndarray) -> np.ndarray:
    """By secant steps within a bracket, from Black's volatility of the price, which is a little too high."""
    most = KINDS["vol"].high
    vol = np.clip(np.nan_to_num(european_vol, nan=1.0), 2 * _LEAST_VOL, 0.9 * most)
    low = np.full(len(quotes), _LEAST_VOL)
    high = np.full(len(quotes), float(most))
    american, european = tree.prices(quotes.strike, quotes.is_put, vol)
    miss = american - quotes.price
    premium = american - european
    slope = vegas(quotes, vol) * quotes.discount * quotes.strike
    premium_slope = np.zeros(len(quotes))
    # Where exercise is worth next to nothing beside the price, the volatility does not matter.
    found = np.where((premium <= 1e-3 * _CLOSE * slope) & np.isfinite(european_vol), premium, np.nan)
    for count in range(_MOST_STEPS):
        low = np.where(miss < 0, vol, low)
        high = np.where(miss > 0, vol, high)
        step = -miss / np.maximum(slope, 1e-100)
        if count:
            found = np.where(
                np.isnan(found) & (abs(step) < 10 * _CLOSE), premium + premium_slope * step, found
            )
        rows = np.flatnonzero(np.isnan(found) & (high - low > 1e-3 * _CLOSE))
        if not len(rows):
            break
        step = np.copysign(np.maximum(abs(step), _CLOSE), step)
        inside = (vol + step > low) & (vol + step < high)
        step = np.where(inside, step, np.sqrt(low * high) - vol)[rows]
        vol[rows] += step
        american, european = tree.prices(quotes.strike[rows], quotes.is_put[rows], vol[rows])
        slope[rows] = (american - quotes.price[rows] - miss[rows]) / step
        premium_slope[rows] = (american - european - premium[rows]) / step
        miss[rows] = american - quotes.price[rows]
        premium[rows] = american - european
    return np.maximum(found, 0)
