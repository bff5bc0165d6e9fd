"""Continuous averages and lookbacks, double barriers and forward starts, beside QuantLib."""

import sys
import time
from argparse import Namespace
from pathlib import Path

import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row, wanted
from benchmarks.curves import TODAY, Calendar, process_of

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from exotic_cases import ROWS, trade_of


def quantlib_price(trade):
    """NaN where it has no price. Its Asian is Levy's approximation."""
    calendar = Calendar(
        {"maturity": trade.get("start", trade["maturity"])}
    )  # a start must be a whole day too
    product = trade["product"]
    process = process_of(trade | {name: [trade[name]] for name in ("spot", "vol", "dividend")}, calendar)
    exercise = ql.EuropeanExercise(*calendar.dates([trade["maturity"]]))
    right = ql.Option.Call if product.endswith("call") else ql.Option.Put
    payoff = ql.PlainVanillaPayoff(right, trade.get("strike", 0.0))
    record = trade.get("running_min") or trade.get("running_max")
    if product.startswith("asian"):
        (start,) = calendar.dates([-trade["elapsed"]])
        option = ql.ContinuousAveragingAsianOption(ql.Average.Arithmetic, start, payoff, exercise)
        average = ql.QuoteHandle(ql.SimpleQuote(trade.get("running_average", 0.0)))
        engine = ql.ContinuousArithmeticAsianLevyEngine(process, average)
    elif product.startswith("floating"):
        option = ql.ContinuousFloatingLookbackOption(record, ql.FloatingTypePayoff(right), exercise)
        engine = ql.AnalyticContinuousFloatingLookbackEngine(process)
    elif product.startswith("fixed"):
        option = ql.ContinuousFixedLookbackOption(record, payoff, exercise)
        engine = ql.AnalyticContinuousFixedLookbackEngine(process)
    elif product.startswith("double"):
        levels = (trade["lower_barrier"], trade["upper_barrier"])
        option = ql.DoubleBarrierOption(ql.DoubleBarrier.KnockOut, *levels, 0, payoff, exercise)
        engine = ql.AnalyticDoubleBarrierEngine(process)
    else:
        option = ql.ForwardVanillaOption(
            trade["moneyness"], *calendar.dates([trade["start"]]), payoff, exercise
        )
        engine = ql.ForwardEuropeanEngine(process)
    option.setPricingEngine(engine)
    return option.NPV()


def our_price(trade):
    return pn.classical_price(*trade_of(trade)).value


def measured(price, trade):
    """The miss in bp of the strike, or else of the spot, and the CPU milliseconds."""
    price(trade)  # so that no import is timed
    start = time.process_time()
    miss = abs(price(trade) - trade["price"])
    return 1e4 * miss / trade.get("strike", trade["spot"]), 1e3 * (time.process_time() - start)


def main(options: Namespace) -> None:
    ql.Settings.instance().evaluationDate = TODAY
    header("trade", "miss, bp", "CPU ms", "QuantLib's miss, bp", "its CPU ms")
    for trade in ROWS:
        if wanted(options, trade["product"]):
            with one_thread():
                miss, milliseconds = measured(our_price, trade)
            theirs, their_time = measured(quantlib_price, trade)
            row(trade["product"], at_most(miss, 1), milliseconds, theirs, their_time)
