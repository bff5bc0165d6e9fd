"""Fits to European quotes."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, row, timed
from benchmarks.model_fits.made_up import SPOT, grid, points, priced, pricer_of
from benchmarks.peers import TODAY
from pricing_nn.calibration.heston import fit_heston
from pricing_nn.calibration.model_fit import market_of
from pricing_nn.calibration.pricers import fit_through
from pricing_nn.calibration.quotes import Carry, Quotes, total
from pricing_nn.calibration.screening import read_quotes

TARGETS = {"dax": 1.33, "spx": 0.26}  # by the start of a file's name
START = {"variance": 0.1, "mean_variance": 0.1, "reversion": 1.0, "vol_of_vol": 0.5, "spot_vol_corr": -0.5}
N_STARTS = 40


def any_start(rng: np.random.Generator) -> dict[str, float]:
    spans = {
        "variance": (0.005, 0.5),
        "mean_variance": (0.005, 0.5),
        "reversion": (0.1, 20),
        "vol_of_vol": (0.05, 4),
    }
    start = {name: np.exp(rng.uniform(*np.log(span))) for name, span in spans.items()}
    return start | {"spot_vol_corr": rng.uniform(-0.95, 0.5)}


def quantlib_misses(quotes: Quotes) -> np.ndarray:
    """Levenberg and Marquardt's method on the errors in vols, set up as in QuantLib's own test of the DAX."""
    times = np.unique(quotes.maturity)
    dates = [TODAY, *(TODAY + round(365 * time) for time in times)]
    zeros = [total(curve, times) / times for curve in (quotes.rate, quotes.dividend)]
    rate, dividend = (
        ql.YieldTermStructureHandle(ql.ZeroCurve(dates, [zero[0], *zero], ql.Actual365Fixed()))
        for zero in zeros
    )
    numbers = (
        START[name] for name in ("variance", "reversion", "mean_variance", "vol_of_vol", "spot_vol_corr")
    )
    spot = ql.QuoteHandle(ql.SimpleQuote(quotes.spot))
    model = ql.HestonModel(ql.HestonProcess(rate, dividend, spot, *numbers))
    engine = ql.AnalyticHestonEngine(model, 64)
    helpers = []
    for maturity, strike, vol in zip(quotes.maturity, quotes.strike, quotes.vol):
        period = ql.Period(round(365 * maturity), ql.Days)
        quote = ql.QuoteHandle(ql.SimpleQuote(vol))
        in_vols = ql.BlackCalibrationHelper.ImpliedVolError
        helper = ql.HestonModelHelper(
            period, ql.NullCalendar(), quotes.spot, strike, quote, rate, dividend, in_vols
        )
        helper.setPricingEngine(engine)
        helpers.append(helper)
    model.calibrate(
        helpers, ql.LevenbergMarquardt(1e-8, 1e-8, 1e-8), ql.EndCriteria(400, 40, 1e-8, 1e-8, 1e-8)
    )
    return np.array([helper.calibrationError() for helper in helpers])


def tables(options: Namespace) -> None:
    header(
        "table", "quotes", "rms, vol points", f"the worst of {N_STARTS} starts", "QuantLib's", "s",
        "s from those starts: median", "most", "s from QuantLib's start", "QuantLib's s", "times sooner",
    )  # fmt: skip
    for path in map(Path, options.chains):
        quotes = read_quotes(path)
        if quotes.spread is None:
            row(path.stem, len(quotes), *_table(quotes, TARGETS.get(path.name[:3], np.inf), options.seed))


def _table(quotes: Quotes, target: float, seed: int) -> list[object]:
    rng = np.random.default_rng(seed)
    fit, ours = timed(lambda: fit_heston(quotes), 3)
    _, from_theirs = timed(lambda: fit_heston(quotes, START), 3)
    misses, theirs = timed(lambda: quantlib_misses(quotes), 3)
    others, timings = zip(*(timed(lambda: fit_heston(quotes, any_start(rng))) for _ in range(N_STARTS)))
    return [
        at_most(points(fit.vol - quotes.vol)[0], target),
        at_most(max(points(other.vol - quotes.vol)[0] for other in others), target),
        points(misses)[0],
        ours,
        float(np.median(timings)),
        max(timings),
        from_theirs,
        theirs,
        at_least(theirs / from_theirs, 1),
    ]


def cash_dividends(options: Namespace) -> None:
    """The fitted market prices every quote again by finite differences."""
    header(
        "dividend a quarter", "quotes", "repriced less true: rms", "most", "reported less repriced: most", "s"
    )
    numbers = {
        "variance": 0.06,
        "mean_variance": 0.09,
        "reversion": 2.0,
        "vol_of_vol": 0.7,
        "spot_vol_corr": -0.6,
    }
    for amount in (0.5, 2.0):
        cash = pn.Dividends(np.arange(0.1, 2, 0.25), [amount] * 8)
        carry = Carry(SPOT, pn.Curve.of(0.04), pn.Curve.of(0.0), cash)
        quotes = grid(carry, np.array([60, 180, 365, 730]), np.linspace(-2, 1.5, 10), 0.27)
        quotes = priced(quotes, market_of(pn.Heston, numbers, quotes), tolerance_bp=0.2)
        fit, taken = timed(lambda quotes=quotes: fit_heston(quotes))
        again = priced(quotes, fit.market, tolerance_bp=0.2).vol
        row(amount, len(quotes), *points(again - quotes.vol), points(fit.vol - again)[1], taken)


def rough_bergomi(options: Namespace) -> None:
    """The truth is simulated, and so is the fitted market, from the same seed."""
    pricer = pricer_of("rough_bergomi_ranges", "model=mlp asset=call market=rough_bergomi_ranges")
    header("true", "fitted", "used", "repriced less true: rms", "most", "s")
    carry = Carry(SPOT, pn.Curve.of(0.04), pn.Curve.of(0.01))
    for true in ((0.055, 0.07, 1.9, -0.9), (0.1, 0.2, 1.2, -0.5)):
        quotes = grid(carry, np.array([30, 90, 180, 365]), np.linspace(-2, 1, 10), true[0] ** 0.5)
        quotes = replace(priced(quotes, pn.RoughBergomi(*true, 0.04, 0.01), tolerance_bp=1), spread=None)
        fit, taken = timed(lambda quotes=quotes: fit_through(pricer, quotes), 3)
        again = priced(quotes, pn.RoughBergomi(*fit.numbers.values(), 0.04, 0.01), tolerance_bp=1).vol
        used = f"{(fit.left_out == '').sum()} of {len(quotes)}"
        row(true, tuple(round(x, 3) for x in fit.numbers.values()), used, *points(again - quotes.vol), taken)
