"""Heston's engines on one thread, beside QuantLib's at the same error."""

import json
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, one_thread, row, seconds, wanted
from benchmarks.peers import TODAY, heston_process
from pricing_nn.simulation.noise import SCRAMBLES
from pricing_nn.values import SIGMAS, sigmas

Case = dict[str, Any]

REFERENCES = Path(__file__).parents[2] / "tests/data/heston_prices.jsonl"
SKEWED = pn.Heston(0.04, 0.05, 1.5, 0.6, -0.7, rate=0.03, dividend=0.01)
TIME_STEPS = (12, 18, 25, 35, 50, 70, 100, 140)  # of QuantLib's grids
BATCH = 16


def cases(*products: str) -> list[Case]:
    every = map(json.loads, REFERENCES.read_text().splitlines())
    return [case for case in every if case["product"].startswith(products)]


def market_of(case: Case) -> pn.Heston:
    numbers = (case["heston"][name] for name in ("v0", "theta", "kappa", "xi", "rho"))
    return pn.Heston(*numbers, case["rate"], case["dividend"])


def contract_of(case: Case) -> pn.Contract:
    is_call, strike = case["product"].endswith("call"), case["strike"]
    if "barrier" in case:
        barrier = pn.BarrierCall if is_call else pn.BarrierPut
        return pn.Contract(barrier(strike, case["barrier"], case["barrier_type"], monitoring="continuous"))
    if "fixings" in case:
        asian = pn.AsianCall if is_call else pn.AsianPut
        return pn.Contract(asian(strike=strike, average=case["average"], fixings=case["fixings"]))
    exercise = pn.American() if case["product"].startswith("american") else pn.European()
    return pn.Contract((pn.Call if is_call else pn.Put)(strike), exercise)


def miss_bp(price: float, case: Case) -> float:
    return 1e4 * abs(price - case["value"]) / case["strike"]


def vanilla(case: Case) -> ql.PlainVanillaPayoff:
    return ql.PlainVanillaPayoff(1 if case["product"].endswith("call") else -1, case["strike"])


def europeans() -> None:
    misses = [
        miss_bp(
            pn.classical_price(contract_of(case), market_of(case), case["spot"], case["maturity"]).value, case
        )
        for case in cases("call", "put")
    ]
    print(f"Worst of {len(misses)} reference Europeans, bp: {at_most(max(misses), 1e-4)}\n")
    header("maturities x strikes", "us a quote", "QuantLib, 64 nodes", "largest gap, bp", "times QuantLib")
    engine = ql.AnalyticHestonEngine(ql.HestonModel(heston_process(SKEWED, 100.0)), 64)
    for n_maturities, n_strikes in ((10, 20), (20, 50), (30, 200)):
        surface(engine, np.geomspace(30, 1095, n_maturities).round(), np.linspace(60, 150, n_strikes))


def surface(engine: ql.AnalyticHestonEngine, days: np.ndarray, strikes: np.ndarray) -> None:
    options = [
        ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Call, strike), ql.EuropeanExercise(TODAY + int(day)))
        for day in days
        for strike in strikes
    ]
    for option in options:
        option.setPricingEngine(engine)

    def price() -> np.ndarray:
        return pn.classical_price(pn.Contract(pn.Call(strikes)), SKEWED, 100.0, days[:, None] / 365).value

    ours, theirs = seconds(price, 10), seconds(lambda: [option.recalculate() for option in options])
    gaps = np.abs(price() - np.reshape([option.NPV() for option in options], (len(days), -1))) / strikes
    each = 1e6 / len(options)
    row(
        f"{len(days)} x {len(strikes)}",
        ours * each,
        theirs * each,
        1e4 * gaps.max(),
        at_least(theirs / ours, 5),
    )


def quantlib_grid(case: Case) -> tuple[float, float]:
    """Seconds and the miss, on the first of two grids running that are within 1 bp; or else on the finest."""
    model = ql.HestonModel(heston_process(market_of(case), case["spot"], case["maturity"]))
    if "barrier" in case:
        kind = getattr(ql.Barrier, case["barrier_type"].title().replace("_", ""))
        option = ql.BarrierOption(kind, case["barrier"], 0, vanilla(case), ql.EuropeanExercise(TODAY + 365))
        engines = [
            ql.FdHestonBarrierEngine(model, steps, 2 * steps, (steps + 1) // 2) for steps in TIME_STEPS
        ]
    else:
        option = ql.VanillaOption(vanilla(case), ql.AmericanExercise(TODAY, TODAY + 365))
        engines = [ql.FdHestonVanillaEngine(model, steps, 2 * steps, steps) for steps in TIME_STEPS]
    misses = []
    for engine in engines:
        option.setPricingEngine(engine)
        misses.append(miss_bp(option.NPV(), case))
        if len(misses) > 1 and max(misses[-2:]) <= 1:
            option.setPricingEngine(engines[len(misses) - 2])
            break
    return seconds(option.recalculate, 2), miss_bp(option.NPV(), case)


def our_grid(case: Case) -> tuple[float, pn.Estimate]:
    """Seconds a trade in a batch, whose markets differ a little so that none shares another's solution."""
    market = market_of(case)
    trades = (
        replace(market, vol_of_vol=market.vol_of_vol + 1e-9 * np.arange(BATCH)),
        case["spot"],
        case["maturity"],
    )

    def price() -> pn.Estimate:
        return pn.classical_price(contract_of(case), *trades, tolerance_bp=1)

    return seconds(price, 2) / BATCH, price()


def grids() -> None:
    header("trade", "miss, bp", "stated error, bp", "ms", "QuantLib's miss", "its ms", "times QuantLib")
    for product in ("american", "barrier"):
        totals = np.zeros(2)
        for case in cases(product):
            (ours, found), (theirs, their_miss) = our_grid(case), quantlib_grid(case)
            totals += ours, theirs
            miss, error = miss_bp(found.value[0], case), 1e4 * found.error[0] / case["strike"]
            row(case["id"], at_most(miss, 1), error, 1e3 * ours, their_miss, 1e3 * theirs, theirs / ours)
        row(
            f"every {product}",
            "",
            "",
            1e3 * totals[0],
            "",
            1e3 * totals[1],
            at_least(totals[1] / totals[0], 1),
        )


def quantlib_asian(case: Case, error: float, n_paths: int = 20_000) -> float:
    """The seconds until three standard errors are `error`, scaled from a shorter run. Its bias is not counted."""
    dates = [TODAY + round(365 * fixing) for fixing in case["fixings"]]
    paths = heston_process(market_of(case), case["spot"])
    settings = {"requiredSamples": n_paths, "antitheticVariate": True, "seed": 1, "timeStepsPerYear": 52}
    if case["average"] == "geometric":
        average, so_far = ql.Average.Geometric, 1.0
        engine = ql.MCDiscreteGeometricAPHestonEngine(paths, "pseudorandom", **settings)
    else:
        average, so_far = ql.Average.Arithmetic, 0.0
        engine = ql.MCDiscreteArithmeticAPHestonEngine(paths, "pseudorandom", **settings)
    option = ql.DiscreteAveragingAsianOption(
        average, so_far, 0, dates, vanilla(case), ql.EuropeanExercise(dates[-1])
    )
    option.setPricingEngine(engine)
    taken = seconds(option.recalculate, 1)
    return taken * (SIGMAS * option.errorEstimate() / error) ** 2


def asians() -> None:
    header("trade", "miss, bp", "stated error, bp", "s", "QuantLib's simulation, s", "times QuantLib")
    for case in cases("asian"):
        trade, start = (
            (contract_of(case), market_of(case), case["spot"], case["maturity"]),
            time.perf_counter(),
        )
        found = pn.classical_price(*trade, tolerance_bp=1 / sigmas(SCRAMBLES - 1))
        ours, theirs = time.perf_counter() - start, quantlib_asian(case, found.error)
        error = 1e4 * found.error / case["strike"]
        row(
            case["id"],
            at_most(miss_bp(found.value, case), 1),
            error,
            ours,
            theirs,
            at_least(theirs / ours, 1),
        )


def main(options: Namespace) -> None:
    with one_thread():
        for part in (europeans, grids, asians):
            if wanted(options, part.__name__):
                part()
                print()
