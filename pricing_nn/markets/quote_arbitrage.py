"""Finds the quotes that hold an arbitrage, which no surface can then match."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike

from pricing_nn import black
from pricing_nn.markets.smiles import checked_quotes

ROUNDING = 1e-7  # in vols: it is added to each side of the spread


class Arbitrage(NamedTuple):
    """(n,) flags, in the order of the quotes. Each marks the option to sell."""

    butterfly: np.ndarray  # dearer than the line between its neighbours in strike
    calendar: np.ndarray  # dearer than the line between the nearest strikes of a later expiry


def arbitrage_in(
    maturity: ArrayLike, k: ArrayLike, vol: ArrayLike, spread: ArrayLike | None = None
) -> Arbitrage:
    """Takes the arguments of `Smiles.fit`. Given a `spread`, it flags only what pays after crossing that.

    The lowest strike's other neighbour is a put struck at 0, and the highest call must be no dearer than the one
    before. With one strike an expiry the smiles are flat, and it flags a variance x time that later falls.

    >>> arbitrage_in(maturity=1, k=[-0.1, 0, 0.1], vol=[0.2, 0.3, 0.2]).butterfly.tolist()
    [False, True, False]
    """
    maturity, k, vol, spread = checked_quotes(maturity, k, vol, spread)
    order = np.lexsort((vol + spread / 2, k, maturity))
    expiries = np.split(order, np.flatnonzero(np.diff(maturity[order])) + 1)
    if all(k[quotes[0]] == k[quotes[-1]] for quotes in expiries):
        k = np.zeros_like(k)
    strike = np.exp(k)
    bid = _otm_price(k, (vol - spread / 2 - ROUNDING).clip(min=0) * np.sqrt(maturity))
    ask = _otm_price(k, (vol + spread / 2 + ROUNDING) * np.sqrt(maturity))

    butterfly = np.zeros(len(k), dtype=bool)
    calendar = np.zeros(len(k), dtype=bool)
    for quotes in expiries:
        strikes, cheapest = np.unique(strike[quotes], return_index=True)
        asks = ask[quotes[cheapest]]
        place = np.searchsorted(strikes, strike[quotes])
        butterfly[quotes] = bid[quotes] > _cost_of_cover(strike[quotes], strikes, asks, place - 1, place + 1)
        earlier = np.flatnonzero(maturity < maturity[quotes[0]])
        place = np.searchsorted(strikes, strike[earlier])
        calendar[earlier] |= bid[earlier] > _cost_of_cover(strike[earlier], strikes, asks, place - 1, place)
    return Arbitrage(butterfly, calendar)


def _otm_price(k: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Over the discounted forward."""
    return black.otm_price(torch.from_numpy(-k), torch.from_numpy(width)).numpy() * np.exp(k)


def _cost_of_cover(
    sold: np.ndarray, strikes: np.ndarray, asks: np.ndarray, below: np.ndarray, above: np.ndarray
) -> np.ndarray:
    """Of the mix of strikes[below] and strikes[above] that pays at least as much as each `sold` strike's option.

    The prices are out of the money. Before the first strike comes 0, and after the last a very high one.
    """
    strikes = np.array([0.0, *strikes, 1e100])
    asks = np.array([0.0, *asks, 0.0])
    low = strikes[below + 1]
    high = strikes[above + 1]
    is_call = sold >= 1
    # Parity turns a neighbour on the other side of the forward into the same kind of option.
    low_price = asks[below + 1] + np.where(is_call, 1 - low, low - 1).clip(min=0)
    high_price = asks[above + 1] + np.where(is_call, 1 - high, high - 1).clip(min=0)
    return (low_price * (high - sold) + high_price * (sold - low)) / (high - low)
