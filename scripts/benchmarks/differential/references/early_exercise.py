"""Americans on one asset by QuantLib, and early exercise on two or three assets on a lattice."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np
import QuantLib as ql
from scipy.stats import special_ortho_group

from benchmarks.differential.references.closed_forms import perpetual
from benchmarks.differential.references.greeks import Reference, SpotGreeks, by_differences, by_spot_greeks
from benchmarks.differential.references.grids import normal_density, seen_from_today
from benchmarks.differential.references.one_asset import bermudan_price
from benchmarks.differential.references.trade import Trade

# By the number of assets, coarse and fine: the nodes on an axis at a Bermudan's dates, and at any maturity,
# where the kink is sharpest.
_BERMUDAN_NODES = {2: (400, 560), 3: (70, 90)}
_FINAL_NODES = {2: (800, 1100), 3: (110, 140)}


def american(trade: Trade) -> Reference:
    """A call, a put or an exchange."""
    put = _as_put(trade)
    # QuantLib refuses a put with two boundaries, which rho's bumps must not reach either.
    bumped = [_as_put(replace(trade, rate=trade.rate + change)) for change in np.linspace(-2e-4, 2e-4, 9)]
    if any(other.dividend[0] < other.rate < 0 for other in bumped):
        return by_differences(_limit_of_bermudans, trade)
    # After nine standard deviations of drift no path comes back to the boundary, so maturity is as good as never.
    if trade.payoff != "exchange" and put.rate > 0 and put.drift[0] * np.sqrt(put.maturity) > 9 * put.vol[0]:
        return perpetual(trade)
    return by_differences(_fixed_point, trade, share=3e-3, precision=1e-13)


def many_asset_bermudan(trade: Trade) -> Reference:
    def solve(moved: Trade, fine: bool) -> SpotGreeks:
        return _lattice(moved, fine, _BERMUDAN_NODES[len(trade.spot)][fine])

    return by_spot_greeks(solve, trade, share=2e-2, slack=1e-5)


def two_asset_american(trade: Trade) -> Reference:
    # These two are exercised on the ridge where the spots meet, which a path crosses between dates.
    powers = (0.5, 1) if trade.payoff in ("min_call", "max_put") else (1, 1.5)

    def solve(moved: Trade, fine: bool) -> SpotGreeks:
        def with_dates(bermudan: Trade) -> np.ndarray:
            return np.array(_lattice(bermudan, fine, 240 if fine else 200), dtype=object)

        return SpotGreeks(*_extrapolated(with_dates, moved, 48 if fine else 24, powers))

    return by_spot_greeks(solve, trade, share=4e-2, slack=1e-5)


def _as_put(trade: Trade) -> Trade:
    """A call is a put with spot and strike, and rate and dividend, swapped (McDonald and Schroder 1998)."""
    if trade.payoff == "put":
        return trade
    if trade.payoff == "call":
        received, given = trade.spot[0], trade.terms["strike"]
        given_yield = trade.rate
        variance = trade.vol[0] ** 2
    else:
        received, given = np.abs(trade.weights) * trade.spot
        given_yield = trade.dividend[1]
        variance = trade.covariance.trace() - 2 * trade.covariance[0, 1]
    row = {"product": "american_put", "spot": given, "strike": received, "vol": np.sqrt(variance)}
    return Trade.of(row | {"rate": trade.dividend[0], "dividend": given_yield, "maturity": trade.maturity})


def _fixed_point(trade: Trade, fine: bool) -> float:
    """Andersen, Lake and Offengenden (2016). QuantLib counts whole days, so time is rescaled to one year."""
    put = _as_put(trade)
    today = ql.Date(1, 1, 2026)
    ql.Settings.instance().evaluationDate = today
    days = ql.Actual365Fixed()
    deviation = put.vol[0] * np.sqrt(put.maturity)
    process = ql.BlackScholesMertonProcess(
        ql.QuoteHandle(ql.SimpleQuote(put.spot[0] / put.terms["strike"])),
        ql.YieldTermStructureHandle(ql.FlatForward(today, put.dividend[0] * put.maturity, days)),
        ql.YieldTermStructureHandle(ql.FlatForward(today, put.rate * put.maturity, days)),
        ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), deviation, days)),
    )
    nodes, iterations, times = (96, 40, 32) if fine else (64, 28, 22)
    scheme = ql.QdFpLegendreTanhSinhScheme(nodes, iterations, times, 1e-13)
    option = ql.VanillaOption(
        ql.PlainVanillaPayoff(ql.Option.Put, 1), ql.AmericanExercise(today, today + 365)
    )
    option.setPricingEngine(ql.QdFpAmericanEngine(process, scheme, ql.QdFpAmericanEngine.FP_B))
    return put.terms["strike"] * option.NPV()


def _limit_of_bermudans(trade: Trade, fine: bool) -> float:
    return _extrapolated(lambda put: bermudan_price(put, False), _as_put(trade), 96 if fine else 48, (1, 1.5))


def _extrapolated(
    solve: Callable[[Trade], float | np.ndarray], trade: Trade, dates: int, powers: tuple[float, float]
) -> float | np.ndarray:
    """Richardson's limit of Bermudans on 1, 2 and 4 times as many dates, if the shortfall has these powers of the step."""
    counts = [dates, 2 * dates, 4 * dates]
    weights = np.linalg.solve(np.array(counts, float) ** -np.array([0, *powers])[:, None], [1, 0, 0])
    bermudans = [replace(trade, terms=trade.terms | {"exercise_dates": count}) for count in counts]
    return sum(solve(bermudan) * weight for bermudan, weight in zip(bermudans, weights))


def _lattice(trade: Trade, fine: bool, least_nodes: int) -> SpotGreeks:
    """Backward induction by the trapezoid rule in independent Brownian motions.

    The axes are turned at random, so that kinks cross them obliquely and the rule's errors there average out.
    """
    d, times = len(trade.spot), trade.events()
    turn = special_ortho_group.rvs(d, random_state=int(fine))
    loadings = trade.vol[:, None] * np.linalg.cholesky(trade.corr) @ turn

    periods = dict(zip(times, np.diff(times, prepend=0)))

    def axis(time: float, least: int) -> np.ndarray:
        """It resolves the step that leads to it."""
        reach = 5.5 * np.sqrt(time) + trade.vol.max() * time
        return np.linspace(-reach, reach, max(least, int(3.2 * reach / np.sqrt(periods[time]))))

    def exercise(time: float, nodes: np.ndarray) -> np.ndarray:
        medians = trade.spot * np.exp(trade.drift * time)
        spots = [
            reduce(np.multiply.outer, np.exp(np.outer(row, nodes)), median)
            for median, row in zip(medians, loadings)
        ]
        return _intrinsic(trade, spots)

    nodes = axis(times[-1], _FINAL_NODES[d][fine])
    values = np.maximum(exercise(times[-1], nodes), 0)
    for later, time in pairwise(times[::-1]):
        earlier = axis(time, least_nodes)
        kernel = (nodes[1] - nodes[0]) * normal_density(nodes[:, None] - earlier, np.sqrt(later - time))
        kernel[kernel < 1e-30] = 0  # products of smaller ones are subnormal, and slow
        for _ in range(d):
            values = np.tensordot(values, kernel, (0, 0))
        nodes = earlier
        values = np.maximum(np.exp(-trade.rate * (later - time)) * values, exercise(time, nodes))
    motions = np.stack(np.meshgrid(*[nodes] * d, indexing="ij"), -1).reshape(-1, d)
    return seen_from_today(trade, times[0], values.ravel(), motions @ loadings.T)


def _intrinsic(trade: Trade, spots: list[np.ndarray]) -> np.ndarray:
    if trade.payoff.startswith(("max", "min")):
        underlying = reduce(np.maximum if trade.payoff.startswith("max") else np.minimum, spots)
    else:
        underlying = sum(weight * spot for weight, spot in zip(trade.weights, spots))
    return trade.sign * (underlying - trade.terms.get("strike", 0))
