"""Fits to American quotes."""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import numpy as np
import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, row, timed
from benchmarks.model_fits.made_up import SPOT, grid, points, priced, pricer_of
from benchmarks.peers import TODAY, heston_process
from pricing_nn.calibration.american import to_european
from pricing_nn.calibration.heston import fit_heston
from pricing_nn.calibration.model_fit import ModelFit, market_of
from pricing_nn.calibration.pricers import fit_through
from pricing_nn.calibration.quotes import Carry, Quotes

DAYS = np.array([30, 60, 91, 122, 182, 273, 365, 456, 547, 730])
SPANS = {
    "variance": (0.02, 0.16),
    "mean_variance": (0.03, 0.12),
    "reversion": (1.0, 4.0),
    "vol_of_vol": (0.3, 1.0),
    "spot_vol_corr": (-0.8, -0.2),
}
STEEP = pn.Curve([0.25, 1, 2], [0.01, 0.04, 0.055])
CURVES = {"1% to 5.5%": STEEP, "5.5% to 4%": pn.Curve([0.25, 1, 2], [0.055, 0.047, 0.04])}
QUANTLIB_STEPS = 35


def premiums(options: Namespace) -> None:
    """Under GBM, where the engines know both prices. One quote in 20 is checked, and all are timed."""
    header("market", "quotes", "s", "checked", "as Europeans: rms", "most", "allowed for: rms", "most")
    markets = {
        "rate 5%": Carry(SPOT, pn.Curve.of(0.05), pn.Curve.of(0.0)),
        "steep rates, yield 6%": Carry(SPOT, STEEP, pn.Curve.of(0.06)),
        "1.5 a quarter": Carry(
            SPOT, pn.Curve.of(0.04), pn.Curve.of(0.0), pn.Dividends(np.arange(0.1, 2, 0.25), [1.5] * 8)
        ),
    }
    for label, carry in markets.items():
        quotes = grid(carry, np.linspace(20, 730, 20).round(), np.linspace(-2.5, 2.5, 100), 0.3)
        market = market_of(pn.GBM, {"vol": 0.3}, quotes)
        few = quotes[np.random.default_rng(options.seed).choice(len(quotes), 100, replace=False)]
        american = priced(few, market, american=True)
        true = priced(few, market).vol
        _, taken = timed(partial(to_european, quotes))
        row(
            label,
            len(quotes),
            taken,
            len(few),
            *points(american.vol - true),
            *points(to_european(american).vol - true),
        )


def direct_fit(pricer: pn.Pricer, american: Quotes) -> ModelFit:
    quotes = to_european(american)
    return fit_through(pricer, quotes[np.isfinite(quotes.vol + quotes.spread)], american=True)


def quantlib_puts(quotes: Quotes, market: pn.Heston) -> np.ndarray:
    engine = ql.FdHestonVanillaEngine(
        ql.HestonModel(heston_process(market, SPOT)), QUANTLIB_STEPS, 2 * QUANTLIB_STEPS, QUANTLIB_STEPS
    )
    prices = []
    for strike, maturity in zip(quotes.strike, quotes.maturity):
        exercise = ql.AmericanExercise(TODAY, TODAY + round(365 * maturity))
        option = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Put, strike), exercise)
        option.setPricingEngine(engine)
        prices.append(option.NPV())
    return np.array(prices)


def through_a_pricer(options: Namespace) -> None:
    """200 puts by finite differences. The truth is the European vol of each, under the market that made them.

    A fit by finite differences is not run. Its time is that of one pricing, times the count that our fit took.
    QuantLib prices one quote in 11, and ours all of them, at 1 bp.
    """
    pricer = pricer_of("american_put_heston_ranges_0", "model=pinn asset=american_put market=heston_ranges")
    header(
        "seed", "rates", "used", "rms, vol points", "most", "the tree's Europeans: rms", "with no pricer: rms", "its s",
        "s", "pricings", "our grid's s", "times sooner", "QuantLib's s", "its rms, bp", "times sooner",
    )  # fmt: skip
    for seed in range(options.seed, options.seed + options.seeds):
        row(seed, "flat", *_recover(pricer, seed))
    for seed, (label, curve) in enumerate(CURVES.items(), options.seed):
        row(seed, label, *_recover(pricer, seed, curve), *[""] * 5)


def _recover(pricer: pn.Pricer, seed: int, curve: pn.Curve | None = None) -> list[object]:
    rng = np.random.default_rng(seed)
    numbers = {name: rng.uniform(*span) for name, span in SPANS.items()}
    rate = rng.uniform(0.02, 0.06)
    dividend = rng.uniform(0, 0.03)
    carry = Carry(SPOT, curve or pn.Curve.of(rate), pn.Curve.of(dividend))
    vol = min(numbers["variance"], numbers["mean_variance"], 0.05) ** 0.5
    quotes = replace(grid(carry, DAYS, np.linspace(-1.4, 0.8, 20), vol), is_put=np.ones(200, dtype=bool))
    market = pn.Heston(**numbers, rate=curve or rate, dividend=dividend)
    american = priced(quotes, market, american=True, tolerance_bp=0.2)
    true = priced(quotes, market).vol
    fit, taken = timed(partial(direct_fit, pricer, american), 3)
    rms, most = points(priced(quotes, fit.market).vol - true)
    european = to_european(american)
    no_pricer, slower = timed(partial(fit_heston, european[np.isfinite(european.vol + european.spread)]))
    cells = [
        int((fit.left_out == "").sum()),
        at_most(rms, 0.05),
        most,
        points(european.vol - true)[0],
        points(priced(quotes, no_pricer.market).vol - true)[0],
        slower,
        taken,
        fit.evaluations,
    ]
    if curve:
        return cells
    ours = fit.evaluations * timed(partial(priced, quotes, market, True, 1.0))[1]
    few = american[np.arange(0, len(quotes), 11)]
    prices, theirs = timed(partial(quantlib_puts, few, market))
    theirs *= fit.evaluations * len(quotes) / len(few)
    error = 1e4 * float(np.sqrt(np.mean(((prices - few.price) / few.strike) ** 2)))
    return [*cells, ours, at_least(ours / taken, 100), theirs, error, at_least(theirs / taken, 100)]
