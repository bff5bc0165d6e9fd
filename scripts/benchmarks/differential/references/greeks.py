"""Greeks from prices, and a reference's own error.

A method solves each trade twice, with coarser nodes and longer bumps the first time. Its error is twice the
change, plus a bound on its rounding.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.differential.references.trade import Trade

QUANTITIES = ("price", "delta", "gamma", "vega", "theta", "rho")
ROUNDING = 1e-14  # of a long sum of floats, as a share of the amounts that change hands

Values = dict[str, np.ndarray]  # by quantity: one entry, or one an asset


class Reference(NamedTuple):
    values: Values
    errors: Values


class SpotGreeks(NamedTuple):
    price: float
    delta: np.ndarray  # (d,)
    gamma: np.ndarray  # (d, d)

    @classmethod
    def from_logs(cls, spot: np.ndarray, price: float, first: np.ndarray, second: np.ndarray) -> "SpotGreeks":
        """From the derivatives in the log spots."""
        return cls(price, first / spot, (second - np.diag(first)) / np.outer(spot, spot))


class Bumps(NamedTuple):
    spot: np.ndarray  # (d,)
    vol: np.ndarray  # (d,)
    time: float
    rate: float

    @classmethod
    def of(cls, trade: Trade, share: float, floor: float = 0.0) -> "Bumps":
        """`share` of the move over which the price can bend: about a standard deviation to the next event.

        Where that is tiny, rounding would swamp a difference, so a move of the log forward grows towards `floor`.
        """

        def widened(deviation: np.ndarray) -> np.ndarray:
            return np.clip(floor, share * deviation, max(share, 0.03) * deviation)

        wait = trade.events()[0]
        deviation = np.minimum(trade.vol * wait**0.5, 1)
        if trade.style == "american" and len(trade.spot) == 1 and trade.sign * trade.carry[0] < 0:
            # The drift leads away from exercise, which then matters only in a layer beside the boundary.
            deviation = np.minimum(deviation, trade.vol**2 / abs(2 * trade.carry))
        crossing = (deviation / (abs(trade.drift) + abs(trade.rate) + 1e-9)).min()
        rate = widened(deviation).min() / trade.maturity
        if (
            trade.style != "european"
        ):  # the choice to exercise turns on the rate itself, however short the time
            rate = min(rate, 0.02 * share)
        return cls(
            spot=trade.spot * widened(deviation),
            vol=share * trade.vol,
            time=share * min(wait, crossing),
            rate=rate,
        )

    def times(self, factor: float) -> "Bumps":
        return Bumps(*(factor * bump for bump in self))


def differences(
    price: Callable[[Trade], float], trade: Trade, bumps: Bumps, known: SpotGreeks | None = None
) -> Values:
    """Central differences, for all but what is `known`."""
    assets = range(len(trade.spot))
    if known is None:
        value = price(trade)
        up = np.array([price(trade.moved("spot", i, bumps.spot[i])) for i in assets])
        down = np.array([price(trade.moved("spot", i, -bumps.spot[i])) for i in assets])
        gamma = np.diag((up + down - 2 * value) / bumps.spot**2)
        known = SpotGreeks(value, (up - down) / (2 * bumps.spot), gamma)

    def slope(moved: Callable[[float], Trade], bump: float) -> float:
        return (price(moved(bump)) - price(moved(-bump))) / (2 * bump)

    vega = [slope(lambda change, i=i: trade.moved("vol", i, change), bumps.vol[i]) for i in assets]
    theta = slope(trade.aged, bumps.time)
    rho = slope(lambda change: replace(trade, rate=trade.rate + change), bumps.rate)
    return _values(known.price, known.delta, known.gamma.diagonal(), vega, theta, rho)


def european_greeks(trade: Trade, known: SpotGreeks) -> Values:
    """A European's other Greeks follow from delta and gamma, by the pricing equation and its scalings."""
    cash_delta = trade.spot * known.delta
    diffusion = trade.covariance * np.outer(trade.spot, trade.spot) * known.gamma
    vega = diffusion.sum(1) / trade.vol * trade.maturity
    theta = trade.rate * known.price - trade.carry @ cash_delta - diffusion.sum() / 2
    rho = trade.maturity * (cash_delta.sum() - known.price)
    return _values(known.price, known.delta, known.gamma.diagonal(), vega, theta, rho)


def rounding(trade: Trade, price: float, bumps: Bumps, precision: float = ROUNDING) -> Values:
    """What a price that is rounded to `precision` of its amounts does to each difference."""
    if trade.payoff == "autocallable":
        amounts = 1.0
    else:
        growth = np.exp(float(trade.maturity * max(0, -trade.rate, *-trade.dividend)))
        amounts = growth * max(*trade.spot, abs(trade.terms.get("strike", 0)))
    noise = precision * float(amounts + abs(price))
    spot = bumps.spot.astype(float)
    return _values(
        noise, noise / spot, noise / spot**2, noise / bumps.vol, noise / bumps.time, noise / bumps.rate
    )


def compared(coarse: Values, fine: Values, floors: Values) -> Reference:
    values = {name: fine[name].astype(float) for name in QUANTITIES}
    errors = {
        name: 2 * abs(fine[name] - coarse[name]) + abs(fine[name] - values[name]) + floors[name]
        for name in QUANTITIES
    }
    return Reference(values, {name: error.astype(float) for name, error in errors.items()})


def by_differences(
    price: Callable[[Trade, bool], float], trade: Trade, share: float = 1e-2, precision: float = ROUNDING
) -> Reference:
    """For `price(trade, fine)`, which must be smooth in the trade's numbers. The differences are of order 4."""

    def values(fine: bool, bumps: Bumps) -> Values:
        near = differences(lambda moved: price(moved, fine), trade, bumps)
        far = differences(lambda moved: price(moved, fine), trade, bumps.times(2))
        return {name: near[name] + (near[name] - far[name]) / 3 for name in QUANTITIES}

    short = Bumps.of(trade, share, floor=1e3 * precision**0.5)
    fine = values(True, short)
    return compared(
        values(False, short.times(1.5)), fine, rounding(trade, fine["price"][0], short, precision)
    )


def by_spot_greeks(
    solve: Callable[[Trade, bool], SpotGreeks], trade: Trade, share: float, slack: float
) -> Reference:
    """For a grid that finds delta and gamma along with the price.

    Two grids can agree by chance, so each error gains `slack`, as a share of the quantity.
    """

    def values(fine: bool, bumps: Bumps) -> Values:
        return differences(lambda moved: solve(moved, fine).price, trade, bumps, solve(trade, fine))

    short = Bumps.of(trade, share)
    fine = values(True, short)
    floors = rounding(trade, fine["price"][0], short._replace(spot=Bumps.of(trade, 1).spot))
    floors = {name: floors[name] + slack * abs(fine[name]).max() for name in QUANTITIES}
    return compared(values(False, short.times(1.5)), fine, floors)


def by_identities(
    solve: Callable[[Trade, bool], SpotGreeks], trade: Trade, precision: float = ROUNDING
) -> Reference:
    """The same for a European, which needs no bumps."""
    coarse = european_greeks(trade, solve(trade, False))
    fine = european_greeks(trade, solve(trade, True))
    return compared(coarse, fine, rounding(trade, fine["price"][0], Bumps.of(trade, 1), precision))


def _values(*entries: float | list[float] | np.ndarray) -> Values:
    return {name: np.array(entry, ndmin=1) for name, entry in zip(QUANTITIES, entries)}
