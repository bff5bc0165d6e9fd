"""American quotes, as the Europeans that they imply."""

from dataclasses import dataclass, fields

import numpy as np

from pricing_nn.calibration.american_tree import Tree
from pricing_nn.calibration.model_fit import vegas
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.parameters import KINDS

_LEAST_VOL = 1e-3
_MOST_STEPS = 24
_CLOSE = 1e-3  # in vols: over a shorter step the premium is linear
_NEGLIGIBLE = 1e-7  # in vols
_ROUNDING = 1e-12  # of the spot


@dataclass(frozen=True, kw_only=True, eq=False)
class Converted(Quotes):
    """Europeans that were quoted as Americans, at `price + premium`."""

    premium: np.ndarray


def to_european(quotes: Quotes) -> Converted:
    """The same options, with each price, bid and ask less its premium for early exercise: docs/calibration.md.

    The premium is that of Black and Scholes's model, under the quotes' curves and cash dividends, at the volatility
    that gives the American price. It is NaN where none does, as for a quote at the value of exercising now.
    """
    premium = np.full(len(quotes), np.nan)
    tree = Tree.of(quotes)
    rows = quotes.price > tree.least() + _ROUNDING * quotes.spot
    premium[rows] = _premiums(tree[rows], quotes[rows])
    european = quotes.repriced(quotes.bid - premium, quotes.ask - premium, quotes.price - premium)
    return Converted(
        **{entry.name: getattr(european, entry.name) for entry in fields(Quotes)}, premium=premium
    )


def _premiums(tree: Tree, quotes: Quotes) -> np.ndarray:
    """By secant steps within a bracket, from Black's volatility of the price, which is a little too high."""
    european_vol = quotes.vols_at(quotes.price)
    most = KINDS["vol"].high
    vol = np.clip(np.nan_to_num(european_vol, nan=1.0), 2 * _LEAST_VOL, 0.9 * most)
    low = np.full(len(quotes), _LEAST_VOL)
    high = np.full(len(quotes), float(most))
    american, european = tree.prices(vol)
    miss = american - quotes.price
    premium = american - european
    slope = vegas(quotes, vol) * quotes.discount * quotes.strike
    premium_slope = np.zeros(len(quotes))
    # Where exercise is worth next to nothing beside the price, the volatility does not matter.
    found = np.where((premium <= _NEGLIGIBLE * slope) & np.isfinite(european_vol), premium, np.nan)
    for count in range(_MOST_STEPS):
        low = np.where(miss < 0, vol, low)
        high = np.where(miss > 0, vol, high)
        step = -miss / np.maximum(slope, 1e-100)
        if count:
            found = np.where(np.isnan(found) & (abs(step) < _CLOSE), premium + premium_slope * step, found)
        rows = np.flatnonzero(np.isnan(found) & (high - low > _NEGLIGIBLE))
        if not len(rows):
            break
        step = np.copysign(np.maximum(abs(step), _CLOSE / 10), step)
        inside = (vol + step > low) & (vol + step < high)
        step = np.where(inside, step, np.sqrt(low * high) - vol)[rows]
        vol[rows] += step
        american, european = tree[rows].prices(vol[rows])
        slope[rows] = (american - quotes.price[rows] - miss[rows]) / step
        premium_slope[rows] = (american - european - premium[rows]) / step
        miss[rows] = american - quotes.price[rows]
        premium[rows] = american - european
    return np.maximum(found, 0)
