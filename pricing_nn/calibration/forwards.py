"""The spot, the rates and the yields of a chain, from the best source that there is for each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricing_nn.calibration.chains import Chain
from pricing_nn.calibration.parity import Line, parity_lines, rate_doubt, zero_rates
from pricing_nn.calibration.quotes import Carry, total
from pricing_nn.errors import InvalidInput
from pricing_nn.markets.curves import Curve, Dividends
from pricing_nn.parameters import KINDS

PARITY = "put-call parity"
_YIELD_SCATTER = 0.05  # by which the yields to short expiries usually differ from the rest
_IN_STEP = 0.01  # a spot this near parity's is of the same day
_VAGUE = 0.02  # a rate with this standard error is not known
_SOON = 8 / 365


@dataclass(frozen=True)
class Known:
    """What is known beside the chain. The user's numbers win over the chain's, and so do a folder's rates."""

    spot: float | None = None
    rate: float | None = None
    dividend: float | None = None
    folder_spot: float | None = None
    folder_rate: Curve | None = None
    folder_dividend: Curve | None = None
    cash_dividends: Dividends | None = None


@dataclass(frozen=True)
class Found:
    carry: Carry
    sources: dict[str, str]  # of the spot, the rates and the forwards, in words


def find_carry(chain: Chain, options: pd.DataFrame, known: Known) -> Found:
    """`options` are those of the chain that are sound. The curves give each expiry's forward exactly."""
    lines = parity_lines(options) if chain.has_prices else []
    own_rate, rate_source = _own_rate(chain, options, lines, known)
    rate = known.folder_rate or own_rate
    if rate is None:
        raise InvalidInput(
            f"{chain.name} does not tell the interest rate: it has no column zero_rate or discount, and put-call "
            "parity needs more pairs or later expiries. Add --rate, or write to a folder that has the curve."
        )
    if known.folder_rate:
        rate_source = _kept_rates(known.folder_rate, own_rate, rate_source)
    own_rate = own_rate or rate

    stated = _column(chain, options, "forward")
    if (
        known.dividend is not None
        or not (stated or lines)
        or (not stated and options["dividend"].notna().any())
    ):
        return _from_yields(chain, options, known, rate, own_rate, rate_source)
    if stated:
        times = np.array(stated.times)
        forwards = np.array(stated.values)
        errors = np.zeros(len(times))
        forward_source = "the file"
    else:
        times = np.array([line.maturity for line in lines])
        forwards = np.array([line.forward(r) for line, r in zip(lines, total(own_rate, times) / times)])
        errors = np.array([line.gap_error for line in lines])
        forward_source = PARITY
    if not (forwards > 0).all():
        raise InvalidInput(
            f"{chain.name} has puts worth more than their strikes. Check its columns and units."
        )
    if others := options["maturity"].nunique() - len(times):
        forward_source += f"; {others} of the expiries tell none, and follow the others' yields"

    implied = _implied_spot(times, forwards, rate, known.cash_dividends)
    spot, spot_source = _spot(chain, known, implied, times)
    yields = _yields(spot, rate, times, forwards, known.cash_dividends)
    yields = _steadied(yields, errors / (forwards * times))
    limits = KINDS["dividend"]
    if wild := np.flatnonzero(~((yields >= limits.low) & (yields <= limits.high))).tolist():
        raise InvalidInput(
            f"The spot is {spot:.8g}, but {chain.name} has a forward of {forwards[wild[0]]:.8g} in "
            f"{365 * times[wild[0]]:.3g} days, which no yield explains. Its forwards point to a spot of "
            f"{implied:.6g}: give that as --spot, or list the cash dividend in the folder's dividends.csv."
        )
    carry = Carry(spot, rate, _curve(times, yields), known.cash_dividends)
    return Found(carry, {"spot": spot_source, "rates": rate_source, "forwards": forward_source})


def _curve(times: np.ndarray, values: np.ndarray) -> Curve:
    return Curve(tuple(times), tuple(values))


def _column(chain: Chain, options: pd.DataFrame, name: str) -> Curve | None:
    """A number that each expiry has one of."""
    by_expiry = options.dropna(subset=name).groupby("maturity")[name]
    if not len(by_expiry):
        return None
    differs = ~np.isclose(by_expiry.min(), by_expiry.max(), rtol=1e-3, atol=1e-4)
    if differs.any():
        rows = by_expiry.get_group(by_expiry.min().index[differs][0])
        first, second = options.loc[[rows.idxmin(), rows.idxmax()], "line"]
        raise InvalidInput(
            f"{chain.name} lines {first} and {second} give one expiry two values of {name}. Give one."
        )
    middle = by_expiry.median()
    return _curve(middle.index.to_numpy(), middle.to_numpy())


def _own_rate(
    chain: Chain, options: pd.DataFrame, lines: list[Line], known: Known
) -> tuple[Curve | None, str]:
    """The rates that the chain was quoted at, and their source."""
    if known.rate is not None:
        return Curve.of(known.rate), "--rate"
    rates = (-np.log(options["discount"]) / options["maturity"]).fillna(options["zero_rate"])
    curve = _column(chain, options.assign(rate=rates), "rate")
    source = "the file"
    doubt = rate_doubt(lines)
    if curve is None and doubt < _VAGUE:
        curve = _curve(np.array([line.maturity for line in lines]), zero_rates(lines))
        source = PARITY
        if doubt > _VAGUE / 10:
            source += f", which tells them only to about {doubt:.1%}: add --rate for later maturities"
    if curve:
        curve.check(f"The curve of rates from {source}", "rate")
    return curve, source


def _kept_rates(kept: Curve, own: Curve | None, source: str) -> str:
    if own is None:
        return "the folder's curve"
    times = np.array(own.times)
    most = abs(total(kept, times) / times - own.values).max()
    return f"the folder's curve, which is kept; those from {source.split(',')[0]} differ by up to {1e4 * most:.0f} bp"


def _from_yields(
    chain: Chain, options: pd.DataFrame, known: Known, rate: Curve, own_rate: Curve, rate_source: str
) -> Found:
    """For a chain that does not tell its forwards, or whose user has overruled them."""
    spots = {"--spot": known.spot, "the file": chain.spot, "the folder": known.folder_spot}
    spot_source, spot = next(((name, spot) for name, spot in spots.items() if spot), ("", None))
    if spot is None:
        raise InvalidInput(f"{chain.name} has no spot. Add --spot.")
    yields = {
        "--dividend": None if known.dividend is None else Curve.of(known.dividend),
        "the file's yields": _column(chain, options, "dividend"),
        "the folder's yields": known.folder_dividend,
    }
    source, dividend = next(
        ((name, curve) for name, curve in yields.items() if curve),
        ("a yield of 0: none is given", Curve.of(0.0)),
    )
    if own_rate != rate and dividend is not known.folder_dividend:  # the forwards stay those of the chain
        times = np.unique(options["maturity"])
        dividend = _curve(
            times, (total(dividend, times) + total(rate, times) - total(own_rate, times)) / times
        )
    carry = Carry(spot, rate, dividend, known.cash_dividends)
    return Found(carry, {"spot": spot_source, "rates": rate_source, "forwards": f"the rates and {source}"})


def _implied_spot(times: np.ndarray, forwards: np.ndarray, rate: Curve, cash: Dividends | None) -> float:
    """The forwards' present values, with the cash dividends put back, drawn back to today."""
    unit = Carry(0.0, rate, Curve.of(0.0), cash)
    values = np.log((forwards - unit.forwards(times)) * unit.discounts(times))
    # Expiries that are days apart say little of the yield.
    later = np.flatnonzero(times > times[0] + 0.05)[:3]
    slope = np.median((values[later] - values[0]) / (times[later] - times[0])) if len(later) else 0.0
    return float(f"{np.exp(values[0] - slope * times[0]):.7g}")


def _spot(chain: Chain, known: Known, implied: float, times: np.ndarray) -> tuple[float, str]:
    spot = known.spot or chain.spot
    source = "--spot" if known.spot else "the file"
    if spot is None:
        # The folder's may be of another day.
        if known.folder_spot and abs(np.log(known.folder_spot / implied)) < 0.002 + 0.01 * times[0]:
            return known.folder_spot, f"the folder; the forwards point to {implied:.6g}"
        return implied, "the forwards, drawn back to today"
    gap = abs(np.log(spot / implied))
    # An index stops at the close and its options trade on. Over a day or two, no yield could bridge that.
    out_of_step = max(2e-4, 2 * _YIELD_SCATTER * times[0]) < gap < _IN_STEP and times[0] < _SOON
    if out_of_step and not known.spot and not chain.american:  # a stock's gap may be its dividend
        return implied, f"the forwards, since the file's {spot:.8g} is out of step with the first expiry"
    if gap > _IN_STEP + _YIELD_SCATTER * times[0]:
        source += f", though the forwards point to {implied:.6g}"
    return spot, source


def _yields(
    spot: float, rate: Curve, times: np.ndarray, forwards: np.ndarray, cash: Dividends | None
) -> np.ndarray:
    """Those that give the forwards. A cash dividend's weight depends on them a little, hence the iteration."""
    yields = np.zeros(len(times))
    for _ in range(1 if cash is None else 30):
        found = Carry(spot, rate, _curve(times, yields), cash).forwards(times)
        if not (found > 0).all():
            raise InvalidInput(
                f"The cash dividends are worth more than the spot, {spot:.8g}. Check their units."
            )
        yields = yields + np.log(found / forwards) / times
    return yields


def _steadied(yields: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Hours from an expiry, a cent in the forward is a huge yield. Each moves towards the rest, within its error."""
    pull = errors**2 / (errors**2 + _YIELD_SCATTER**2)
    usual = yields[np.argsort(errors)[: 1 + len(yields) // 2]]
    return yields + np.clip(pull * (np.median(usual) - yields), -2 * errors, 2 * errors)
