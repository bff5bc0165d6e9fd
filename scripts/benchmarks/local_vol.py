"""Local volatility: reference trades, the tables given by --chains repriced, the steps' bias, and paths a second.

Seconds are CPU time on one thread.
"""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import QuantLib as ql
import torch

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, one_thread, row, wanted
from benchmarks.peers import TODAY
from benchmarks.surfaces import MOST_LOCAL_VARIANCE, forms, repricing, rms
from pricing_nn.calibration.screening import read_quotes
from pricing_nn.engines import Effort
from pricing_nn.engines.one_factor.engine import OneFactor

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from functools import partial

import ssvi_cases

from benchmarks.common import timed, trades_of

TARGETS = {"spx": 0.1, "dax": 0.3}  # vol points rms, by the start of a table's name
STEPS = 100  # of a path of one year


def by_grid(contract, market, spot, maturity, tolerance_bp):
    """By finite differences, also for what would be read off the surface."""
    trades = trades_of(contract, market, spot, maturity)
    return OneFactor().price(trades, Effort(tolerance_bp)).value.numpy()


def references():
    header("trade", "miss, bp", "stated error, bp", "ms")
    for case in ssvi_cases.ROWS:
        found, seconds = timed(partial(pn.classical_price, *ssvi_cases.trade_of(case)))
        unit = 1e-4 * case["strike"]
        label = f"{case['product']} {case['strike']} {case.get('barrier_type', '')} {case['maturity']:.2f}"
        row(label, at_most(abs(found.value - case["price"]) / unit, 2), found.error / unit, 1e3 * seconds)


def repriced(path):
    quotes = read_quotes(path)
    carry = {"spot": quotes.spot, "rate": quotes.rate, "dividend": quotes.dividend}
    surface = pn.Surface.fit(maturity=quotes.maturity, strike=quotes.strike, vol=quotes.vol, **carry)
    market = pn.LocalVol(surface)
    is_put = quotes.strike < quotes.forward

    def misses(forward_values):
        terms = {"spot": quotes.forward, "strike": quotes.strike, "maturity": quotes.maturity, "put": is_put}
        return rms(pn.implied_vol(forward_values, **terms) - quotes.vol)

    prices = np.empty(len(is_put))
    for payoff, rows in ((pn.Put, is_put), (pn.Call, ~is_put)):
        contract = pn.Contract(payoff(quotes.strike[rows]))
        prices[rows] = by_grid(contract, market, quotes.spot, quotes.maturity[rows], 0.5)

    times, expiry = np.unique(quotes.maturity, return_inverse=True)
    simulator = pn.Simulator(market, quotes.spot, times, "sobol", steps_a_year=200)
    sign, strike = torch.tensor(np.where(is_put, -1, 1)), torch.tensor(quotes.strike)
    n_paths = 2**16
    sums = sum((sign * (x[:, 1 + expiry, 0] - strike)).relu().sum(0) for x in simulator.chunks(n_paths))

    table = forms.Table(quotes.maturity, quotes.log_moneyness, quotes.vol)
    theirs = forms.andreasen_huge(table).local_variance
    their_vols = repricing.repriced_vols(lambda k, t: theirs(k, t).clip(0, MOST_LOCAL_VARIANCE), *table[:3])
    row(
        path.stem,
        rms(surface.vol(quotes.strike, quotes.maturity) - quotes.vol),
        at_most(misses(prices / quotes.discount), TARGETS.get(path.stem[:3], 0.3)),
        misses(sums.numpy() / n_paths),
        rms(their_vols - quotes.vol),
    )


def step_bias(market):
    """Against the surface itself. The noise is about 0.003 vol points."""
    strikes = np.array([70.0, 85.0, 100.0, 115.0])
    header("steps a year", *(f"miss at {strike:g}, vol points" for strike in strikes))
    (surface,) = market.surface
    forward = 100 * np.exp(surface.rate - surface.dividend)
    for steps in (12, 24, 48):
        spots = pn.Simulator(market, 100, [1], "sobol", steps_a_year=steps).paths(2**18)[:, -1].numpy()
        puts = (strikes - spots).clip(min=0).mean(0)
        vols = pn.implied_vol(puts, spot=forward, strike=strikes, maturity=1, put=True)
        row(steps, *100 * (vols - surface.vol(strikes, 1)))


def quantlib_processes(market):
    """With Dupire's formula on a surface of Black vols, and with our local vols in a table."""
    (surface,) = market.surface
    day_count = ql.Actual365Fixed()
    spot = ql.QuoteHandle(ql.SimpleQuote(100.0))
    curves = [
        ql.YieldTermStructureHandle(ql.FlatForward(TODAY, x, day_count))
        for x in (surface.dividend, surface.rate)
    ]
    days = np.arange(5, 375, 5)
    dates = [TODAY + int(day) for day in days]
    strikes = np.geomspace(20, 300, 129)
    vols = ql.Matrix(surface.vol(strikes[:, None], days / 365).tolist())
    black = ql.BlackVarianceSurface(TODAY, ql.NullCalendar(), dates, strikes.tolist(), vols, day_count)
    black.setInterpolation("bicubic")
    black.enableExtrapolation()
    black = ql.BlackVolTermStructureHandle(black)
    bound = pn.Simulator(market, 100, [1]).market
    local = bound.local_vols(None, torch.tensor(days / 365)[None], torch.tensor(strikes).view(1, 1, 1, -1))
    locals_ = {
        "a table": ql.FixedLocalVolSurface(
            TODAY, dates, strikes.tolist(), ql.Matrix(local[0, 0].T.tolist()), day_count
        ),
        "Dupire's formula": ql.NoExceptLocalVolSurface(black, *curves[::-1], spot, 0.2),
    }
    for name, local in locals_.items():
        local.enableExtrapolation()
        yield (
            name,
            ql.GeneralizedBlackScholesProcess(spot, *curves, black, ql.LocalVolTermStructureHandle(local)),
        )


def speed(market):
    """Each side draws its own normals, and prices a call."""
    ql.Settings.instance().evaluationDate = TODAY
    theirs = {}
    for name, process in quantlib_processes(market):
        n_paths = 20_000 if name == "a table" else 200
        call = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Call, 100), ql.EuropeanExercise(TODAY + 365))
        call.setPricingEngine(
            ql.MCEuropeanEngine(process, "pseudorandom", timeSteps=STEPS, requiredSamples=n_paths, seed=1)
        )
        price, seconds = timed(call.NPV)
        theirs[name] = n_paths * STEPS / seconds / 1e6
        print(f"QuantLib with {name}: {theirs[name]:.3g} million steps a second; the call is {price:.2f}")
    print()
    header("paths", "the call", "million steps a second", *(f"times QuantLib with {name}" for name in theirs))
    for dtype, mode in ((torch.float64, "never"), (torch.float32, "never"), (torch.float32, "soon")):
        simulator = pn.Simulator(market, 100, [1], dtype=dtype, steps_a_year=STEPS)
        n_paths = 2**19 if mode == "soon" else 2**18

        def price(simulator=simulator, n_paths=n_paths):
            return simulator.expectation(lambda x: (x[:, -1, 0] - 100).relu(), n_paths).value

        with patch.dict(os.environ, PRICING_NN_COMPILE=mode):
            price()  # makes the table, and compiles
            value, seconds = timed(price)
        rate = n_paths * STEPS / seconds / 1e6
        label = f"{dtype}, {'compiled' if mode == 'soon' else 'eager'}"
        call = value * np.exp(-market.rate)
        row(label, float(call), rate, *(at_least(rate / peer, 20) for peer in theirs.values()))


def main(options):
    market = ssvi_cases.trade_of(ssvi_cases.ROWS[0])[1]
    with one_thread():
        if wanted(options, "references"):
            references()
            print()
        tables = [path for path in map(Path, options.chains) if path.stem.endswith("vols")]
        if tables and wanted(options, "repriced"):
            header("table", "the surface", "finite differences", "2^16 paths", "QuantLib's Andreasen-Huge")
            for path in tables:
                repriced(path)
            print()
        if wanted(options, "bias"):
            step_bias(market)
            print()
        if wanted(options, "speed"):
            speed(market)
