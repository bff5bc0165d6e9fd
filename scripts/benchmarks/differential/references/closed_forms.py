"""Formulas, evaluated and differenced in 60 digits, since the engines' own claim to be right to rounding."""

from collections.abc import Callable

from mpmath import erfc, exp, log, mp, mpf, ncdf, sqrt

from benchmarks.differential.references.greeks import Reference, by_differences
from benchmarks.differential.references.trade import Trade


def vanilla(trade: Trade) -> Reference:
    return _differenced(_vanilla, trade)


def digital(trade: Trade) -> Reference:
    return _differenced(_digital, trade)


def exchange(trade: Trade) -> Reference:
    return _differenced(_exchange, trade)


def geometric_asian(trade: Trade) -> Reference:
    return _differenced(_geometric_asian, trade)


def continuous_barrier(trade: Trade) -> Reference:
    return _differenced(_barrier, trade)


def continuous_lookback(trade: Trade) -> Reference:
    return _differenced(_lookback, trade)


def perpetual(trade: Trade) -> Reference:
    """An American call or put that never expires."""
    return _differenced(_perpetual, trade)


def _differenced(formula: Callable[[Trade], mpf], trade: Trade) -> Reference:
    with mp.workdps(60):
        return by_differences(lambda moved, _: formula(moved), trade.exact(), share=1e-12, precision=1e-58)


def _black(sign: int, forward: mpf, strike: mpf, variance: mpf) -> mpf:
    deviation = sqrt(variance)
    upper = log(forward / strike) / deviation + deviation / 2
    return sign * (forward * ncdf(sign * upper) - strike * ncdf(sign * (upper - deviation)))


def _beyond(trade: Trade, spot: mpf, level: mpf, side: int) -> tuple[mpf, mpf]:
    """Today's values of the asset and of 1, each paid at maturity if side (S - level) > 0."""
    time = trade.maturity
    deviation = trade.vol[0] * sqrt(time)
    lower = (log(spot / level) + trade.drift[0] * time) / deviation
    asset = spot * exp(-trade.dividend[0] * time) * ncdf(side * (lower + deviation))
    return asset, exp(-trade.rate * time) * ncdf(side * lower)


def _vanilla(trade: Trade) -> mpf:
    asset, cash = _beyond(trade, trade.spot[0], trade.terms["strike"], trade.sign)
    return trade.sign * (asset - trade.terms["strike"] * cash)


def _digital(trade: Trade) -> mpf:
    asset, cash = _beyond(trade, trade.spot[0], trade.terms["strike"], trade.sign)
    return asset if trade.payoff.startswith("asset") else trade.terms["cash"] * cash


def _exchange(trade: Trade) -> mpf:
    """Margrabe (1978)."""
    quantities = trade.terms.get("quantities", [1, 1])
    legs = [quantities[i] * trade.spot[i] * exp(-trade.dividend[i] * trade.maturity) for i in (0, 1)]
    variance = trade.covariance.trace() - 2 * trade.covariance[0, 1]
    return _black(1, *legs, variance * trade.maturity)


def _geometric_asian(trade: Trade) -> mpf:
    """The log of the average is normal: each period's return counts by the share of fixings that follow it."""
    fixings = list(trade.dates("fixings"))
    periods = [end - start for start, end in zip([0, *fixings], [*fixings, trade.maturity])]
    shares = [mpf(len(fixings) - k) / len(fixings) for k in range(len(periods))]
    variance = trade.vol[0] ** 2 * mp.fdot(periods, [share**2 for share in shares])
    average = trade.spot[0] * exp(trade.drift[0] * mp.fdot(periods, shares) + variance / 2)
    discount = exp(-trade.rate * trade.maturity)
    if "strike" in trade.terms:
        return discount * _black(trade.sign, average, trade.terms["strike"], variance)
    ratio_variance = trade.vol[0] ** 2 * mp.fdot(periods, [(1 - share) ** 2 for share in shares])
    forward = trade.spot[0] * exp(trade.carry[0] * trade.maturity)
    return discount * _black(trade.sign, forward, average, ratio_variance)


def _barrier(trade: Trade) -> mpf:
    """By images: a claim G that lives on one side of B is worth G(S) - (B / S)^(2 drift / vol^2) G(B^2 / S)."""
    spot, strike, barrier = trade.spot[0], trade.terms["strike"], trade.terms["barrier"]
    rebate = trade.terms.get("rebate", 0)
    side = 1 if trade.terms["barrier_type"].startswith("down") else -1
    knocks_out = trade.terms["barrier_type"].endswith("out")
    if side * (spot - barrier) <= 0:
        return mpf(rebate) if knocks_out else _vanilla(trade)

    def claim(start: mpf) -> mpf:
        """The payoff on the living side, less a knock-in's rebate there."""
        asset, cash = _beyond(trade, start, barrier, side)
        far_asset, far_cash = _beyond(trade, start, side * max(side * strike, side * barrier), side)
        paid = far_asset - strike * far_cash
        if trade.sign != side:
            paid = asset - strike * cash - paid
        return trade.sign * paid - (0 if knocks_out else rebate * cash)

    # An image's weight can be vast, but then its claim is as small and has all its digits.
    weight = (barrier / spot) ** (2 * trade.drift[0] / trade.vol[0] ** 2)
    unhit = claim(spot) - weight * claim(barrier**2 / spot)
    if not knocks_out:
        return _vanilla(trade) - unhit
    return unhit + (rebate * _paid_at_hit(trade, side) if rebate else 0)


def _paid_at_hit(trade: Trade, side: int) -> mpf:
    """E[exp(-rate hit); hit <= T], from the first-passage law. A negative rate can make the root imaginary."""
    time = trade.maturity
    distance = side * log(trade.spot[0] / trade.terms["barrier"]) / trade.vol[0]
    approach = -side * trade.drift[0] / trade.vol[0]
    root = sqrt(approach**2 + 2 * trade.rate)
    return mp.re(
        sum(
            exp(distance * (approach - speed)) * erfc((distance - speed * time) / sqrt(2 * time)) / 2
            for speed in (root, -root)
        )
    )


def _lookback(trade: Trade) -> mpf:
    """The record's mean is the integral of the chance, by reflection, that it passes each level."""
    spot, time, side = trade.spot[0], trade.maturity, trade.record_side
    record = trade.opening_record
    distance = side * log(record / spot)
    deviation = trade.vol[0] * sqrt(time)

    def tail(growth: mpf, mean: mpf) -> mpf:
        """The integral of exp(growth y) N((mean - y) / deviation) from y = distance upwards."""
        reach = (mean - distance) / deviation
        whole = exp(growth * mean + (growth * deviation) ** 2 / 2) * ncdf(reach + growth * deviation)
        return (whole - exp(growth * distance) * ncdf(reach)) / growth

    with mp.extradps(50):  # with no carry the second tail is a limit
        mean = side * trade.drift[0] * time
        growth = side * 2 * trade.carry[0] / trade.vol[0] ** 2 or mpf(10) ** -55
        gain = tail(mpf(side), mean) + tail(growth, -mean)
    against = trade.terms.get("strike", spot * exp(trade.carry[0] * time))
    return exp(-trade.rate * time) * (side * (record - against) + spot * gain)


def _perpetual(trade: Trade) -> mpf:
    """Merton (1973): a power of the spot, which meets the payoff smoothly at the boundary."""
    spot, strike, drift, variance = trade.spot[0], trade.terms["strike"], trade.drift[0], trade.vol[0] ** 2
    power = (trade.sign * sqrt(drift**2 + 2 * trade.rate * variance) - drift) / variance
    boundary = strike * power / (power - 1)
    if trade.sign * (spot - boundary) >= 0:
        return trade.sign * (spot - strike)
    return trade.sign * (boundary - strike) * (spot / boundary) ** power
