"""Arithmetic averages, by the density recursion of Carverhill and Clewlow (1990) on the trapezoid rule."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from benchmarks.differential.references.greeks import Reference, by_differences
from benchmarks.differential.references.grids import nodes_between, normal_density
from benchmarks.differential.references.trade import Trade


def arithmetic_asian(trade: Trade) -> Reference:
    return by_differences(_price, trade)


def _price(trade: Trade, fine: bool) -> float:
    """Only a put on the average is integrated, because it is bounded. Parity gives the other side."""
    spot, carry, vol, end = trade.spot[0], trade.carry[0], trade.vol[0], trade.maturity
    times = trade.dates("fixings")
    if "strike" in trade.terms:
        unit = spot * np.exp(-trade.rate * end)
        strike = trade.terms["strike"] / spot
        is_put = trade.sign == -1
    else:
        # In units of the asset, A / S(T) is the average of a path that runs back from maturity.
        unit = spot * np.exp(-trade.dividend[0] * end)
        strike = 1.0
        is_put = trade.sign == 1
        times = end - times[::-1]
        carry = -carry
    unknown = times[times > 1e-9 * end]
    room = strike * len(times) - (len(times) - len(unknown))
    put = _put_on_sum(np.diff(unknown, prepend=0), room, carry, vol, fine) / len(times) if room > 0 else 0
    return unit * (put if is_put else put + np.exp(carry * times).mean() - strike)


def _put_on_sum(periods: np.ndarray, strike: float, carry: float, vol: float, fine: bool) -> float:
    """E[(strike - the sum of the fixings)+] from a spot of 1. Black's formula covers the first period."""
    logs, chances = _sum_after_first(tuple(periods), carry, vol, fine)
    deviation = vol * np.sqrt(periods[0])
    log_forward = logs + carry * periods[0]
    upper = (log_forward - np.log(strike)) / deviation + deviation / 2
    return chances @ (strike * ndtr(deviation - upper) - np.exp(log_forward) * ndtr(-upper))


@lru_cache(4)  # it is the same for every spot
def _sum_after_first(
    periods: tuple[float, ...], carry: float, vol: float, fine: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The law of Y = log(the sum of the fixings / the first), from Y <- log(1 + exp(a period's return + Y))."""
    logs, chances = np.zeros(1), np.ones(1)
    for k in range(len(periods) - 1, 0, -1):
        deviation = vol * np.sqrt(periods[k])
        spacing = min(deviation, vol * np.sqrt(periods[k - 1]), 0.7) / (1.8 if fine else 1.5)
        centres = logs + (carry - vol**2 / 2) * periods[k]
        nodes = nodes_between(centres[0] - 8.5 * deviation, centres[-1] + 8.5 * deviation, spacing)
        chances = spacing * normal_density(nodes[:, None] - centres, deviation) @ chances
        likely = chances > 1e-18
        logs, chances = np.logaddexp(0, nodes[likely]), chances[likely]
    return logs, chances
