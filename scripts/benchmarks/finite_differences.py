"""Finite differences on one asset: local volatility beside QuantLib, scenarios, and the stated errors."""

import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import QuantLib as ql
import torch

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row, wanted
from benchmarks.curves import BARRIERS, TODAY, Calendar, measured, process_of
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.engines.one_factor.engine import OneFactor
from pricing_nn.markets import CurveGBM

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from ssvi_cases import ROWS, trade_of

from benchmarks.common import trades_of

QUANTLIB_GRID = (200, 400)  # time steps and spots
AMERICAN_PUT = pn.Contract(pn.Put(100.0), pn.American())


def quantlib_option(case):
    """Ready to price, on a table of our local volatility, in a grid that is sized for a volatility of 60%."""
    trades, calendar = trades_of(*trade_of(case)), Calendar(case)
    times = case["maturity"] * torch.linspace(0.01, 1, 100).double() ** 2
    spots = 100 * torch.linspace(-3, 3, 301).double().sinh().mul(0.4).exp()
    vols = trades.market.local_vols(trades.spot, times[None], spots.expand(1, 1, len(times), -1))[0, 0]
    table = ql.FixedLocalVolSurface(
        TODAY, times.tolist(), spots.tolist(), ql.Matrix(vols.T.tolist()), calendar.count
    )
    table.enableExtrapolation()
    flat = process_of(case | {"vol": [0.6]}, calendar)
    parts = (flat.stateVariable(), flat.dividendYield(), flat.riskFreeRate(), flat.blackVolatility())
    process = ql.GeneralizedBlackScholesProcess(*parts, ql.LocalVolTermStructureHandle(table))
    [expiry], product = calendar.dates([case["maturity"]]), case["product"]
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if "call" in product else ql.Option.Put, case["strike"])
    exercise = ql.AmericanExercise(TODAY, expiry) if "american" in product else ql.EuropeanExercise(expiry)
    settings = (process, *QUANTLIB_GRID, 0, ql.FdmSchemeDesc.Douglas(), True)
    if "barrier" in product:
        option = ql.BarrierOption(BARRIERS[case["barrier_type"]], case["barrier"], 0, payoff, exercise)
        option.setPricingEngine(ql.FdBlackScholesBarrierEngine(*settings))
    else:
        option = ql.VanillaOption(payoff, exercise)
        option.setPricingEngine(ql.FdBlackScholesVanillaEngine(*settings))
    return option


def local_vol() -> None:
    """Each market is fitted to 187 quotes of its SSVI surface. Neither the fit nor QuantLib's table is timed."""
    ql.Settings.instance().evaluationDate = TODAY
    header(
        "under local volatility",
        "count",
        "largest miss, bp",
        "CPU ms a price",
        "QuantLib's miss, bp",
        "its CPU ms",
    )
    for kind in ("european", "american", "barrier"):
        products = ("call", "put") if kind == "european" else kind
        cases = [
            case | {"option": quantlib_option(case)} for case in ROWS if case["product"].startswith(products)
        ]
        miss, milliseconds = measured(lambda case: pn.classical_price(*trade_of(case)).value, cases)
        row(
            kind,
            len(cases),
            at_most(miss, 2),
            milliseconds,
            *measured(lambda case: case["option"].NPV(), cases),
        )


def scenarios(seed: int) -> None:
    """Each moves the spot by about 2% and the volatilities by about a point."""
    rng = np.random.default_rng(seed)
    cash = pn.Dividends([0.1, 0.35, 0.6, 0.85], [0.8] * 4)
    curves = pn.GBM(pn.Curve([0.25, 1], [0.22, 0.25]), pn.Curve([0.5, 1], [0.04, 0.035]), cash_dividends=cash)
    smile = trade_of(ROWS[0])[1]
    continuous = pn.Contract(pn.BarrierPut(100.0, 80.0, "down_out", monitoring="continuous"))
    daily = pn.Contract(pn.BarrierPut(100.0, 80.0, "down_out", monitoring_dates=252))
    header("at a tolerance of 1 bp", "scenarios", "CPU ms each", "largest error, bp", "one trade alone, ms")
    for label, contract, market, count in (
        ("American, curves and dividends", AMERICAN_PUT, curves, 500),
        ("American, local volatility", AMERICAN_PUT, smile, 500),
        ("continuous barrier, local volatility", continuous, smile, 500),
        ("daily barrier, local volatility", daily, smile, 32),
    ):
        trades = trades_of(contract, market, 100 * np.exp(0.02 * rng.standard_normal(count)), 1.0)
        trades = trades.with_vol_shifted(torch.from_numpy(0.01 * rng.standard_normal((count, 1))))
        start = time.process_time()
        found = reference_price(trades, Effort(tolerance=1))
        middle = time.process_time()
        reference_price(trades[:1], Effort(tolerance=1))
        alone = time.process_time() - middle
        row(label, count, 1e3 * (middle - start) / count, 100 * found.error.max().item(), 1e3 * alone)


def stated_errors(seed: int, count: int = 60) -> None:
    """Flat numbers, for which other engines are exact: vols of 3% to 100%, and two days to ten years."""
    rng = np.random.default_rng(seed)
    strike, rebate = 100 * np.exp(rng.normal(0, 0.15, count)), rng.uniform(0, 3, count)
    up, down = rng.uniform(100.5, 160, count), rng.uniform(50, 99.5, count)
    vol, maturity = (np.exp(rng.uniform(*np.log(ends), count)) for ends in ((0.03, 1), (0.005, 10)))
    numbers = {
        "vol": vol,
        "rate": rng.uniform(0, 0.1, count),
        "dividend": rng.uniform(0, 0.08, count),
    }
    effort = Effort(greeks=("delta", "gamma", "vega", "theta", "rho"))
    header("product", "prices and Greeks", "outside their errors", "largest miss over its error")
    for contract in (
        pn.Contract(pn.CashOrNothingCall(strike)),
        pn.Contract(pn.Put(strike), pn.American()),
        pn.Contract(pn.BarrierCall(strike, up, "up_out", rebate, "continuous")),
        pn.Contract(pn.BarrierPut(strike, down, "down_in", rebate, "continuous")),
    ):
        ours, exact = (trades_of(contract, kind(**numbers), 100.0, maturity) for kind in (CurveGBM, pn.GBM))
        found = [OneFactor().price(ours, effort), *OneFactor().greeks(ours, effort).values()]
        known = [reference_price(exact), *reference_greeks(exact, effort).values()]
        ratios = torch.cat(
            [((a.value - b.value).abs() / (a.error + b.error)).flatten() for a, b in zip(found, known)]
        )
        row(contract.product, len(ratios), int((ratios > 1).sum()), ratios.max().item())


def main(options: Namespace) -> None:
    pn.classical_price(*trade_of(ROWS[4]), tolerance_bp=1)  # so that no import is timed
    with one_thread():
        if wanted(options, "local_vol"):
            local_vol()
        if wanted(options, "scenarios"):
            scenarios(options.seed)
        if wanted(options, "errors"):
            stated_errors(options.seed)
