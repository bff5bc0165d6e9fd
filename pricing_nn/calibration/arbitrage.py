"""Static arbitrages among quotes: vertical spreads, butterflies and calendars that would be paid for.

Puts become calls by parity. With prices c and strikes x as shares of the forward, c must fall at a slope from -1
to 0, be convex, and rise with the maturity (Carr and Madan, 2005). With cash dividends, the forward and the strike
are first rid of those still to come.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pricing_nn.calibration.quotes import Quotes

_ROUNDING = 1e-10  # of the forward


class Arbitrage(NamedTuple):
    kind: str
    legs: tuple[int, ...]  # indices of quotes
    profit: float  # today, for each option sold


def arbitrages(quotes: Quotes, sell: np.ndarray, buy: np.ndarray) -> list[Arbitrage]:
    """Among neighbours, at these prices (n,), the largest first. `quotes` are sorted by maturity and strike."""
    to_come = np.zeros(len(quotes))
    if quotes.cash_dividends:
        last = np.maximum(quotes.maturity, quotes.cash_dividends.times[-1])
        to_come = quotes.forward - quotes.forwards(last) * quotes.growth(quotes.maturity) / quotes.growth(
            last
        )
    scale = quotes.discount * (quotes.forward - to_come)
    x = (quotes.strike - to_come) / (quotes.forward - to_come)
    as_call = np.where(quotes.is_put, quotes.discount * (quotes.forward - quotes.strike), 0)
    bid = (sell + as_call) / scale
    ask = (buy + as_call) / scale
    found: list[Arbitrage] = []

    def note(kind: str, profit: np.ndarray, *legs: np.ndarray) -> None:
        for at in np.flatnonzero(profit > _ROUNDING):
            rows = tuple(dict.fromkeys(int(leg[at]) for leg in legs))
            found.append(Arbitrage(kind, rows, float(profit[at] * scale[rows[0]])))

    def chord(left: np.ndarray, right: np.ndarray, at: np.ndarray) -> np.ndarray:
        """The cost of two calls that together pay no less than one struck between them."""
        share = (at - x[left]) / (x[right] - x[left])
        return (1 - share) * ask[left] + share * ask[right]

    expiries = np.split(np.arange(len(quotes)), np.flatnonzero(np.diff(quotes.maturity)) + 1)
    for rows in expiries:
        low = rows[:-1]
        high = rows[1:]
        note("call spread", bid[high] - ask[low], low, high)
        note("put spread", bid[low] - ask[high] - (x[high] - x[low]), low, high)
        middle = rows[1:-1]
        note(
            "butterfly",
            bid[middle] - chord(middle - 1, middle + 1, x[middle]),
            middle - 1,
            middle,
            middle + 1,
        )
    for earlier, later in pairwise(expiries):
        if len(later) > 1:
            inside = earlier[(x[earlier] >= x[later[0]]) & (x[earlier] <= x[later[-1]])]
            right = later[np.searchsorted(x[later], x[inside]).clip(min=1)]
            note("calendar", bid[inside] - chord(right - 1, right, x[inside]), inside, right - 1, right)
    return sorted(found, key=lambda arbitrage: -arbitrage.profit)


def tradable(quotes: Quotes) -> list[Arbitrage]:
    """Selling at the bids and buying at the asks, or at the prices of quotes that have none."""
    sell = np.where(np.isnan(quotes.bid), quotes.price, quotes.bid)
    buy = np.where(np.isnan(quotes.ask), quotes.price, quotes.ask)
    return arbitrages(quotes, sell, buy)
