"""The reference trades under curves, cash dividends and quantos, beside QuantLib."""

import math
import sys
import time
from argparse import Namespace
from pathlib import Path

import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row, wanted

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from carry_cases import ROWS, trade_of

TODAY = ql.Date(1, 1, 2025)
NODES = 400  # of QuantLib's grids, in time and in the spot
BARRIERS = {"down_out": ql.Barrier.DownOut, "down_in": ql.Barrier.DownIn, "up_out": ql.Barrier.UpOut}


class Calendar:
    """A trade's times are whole days over 365, or else over 360."""

    def __init__(self, trade):
        times = [trade["maturity"], *trade.get("cash_dividends", {}).get("times", [])]
        self.days = 365 if all(abs(t * 365 - round(t * 365)) < 1e-6 for t in times) else 360
        self.count = ql.Actual365Fixed() if self.days == 365 else ql.Actual360()

    def dates(self, times):
        return [TODAY + round(t * self.days) for t in times]


def process_of(trade, calendar):
    """A quanto's drift goes into the yield."""
    if not (curves := trade.get("curves")):
        rate, vol, dividend = trade["rate"], trade["vol"][0], trade["dividend"][0]
        if quanto := trade.get("quanto"):
            dividend += rate - quanto["foreign_rate"] + quanto["fx_corr"] * vol * quanto["fx_vol"]
        curves = {"times": [10], "zero_rates": [rate], "dividend_yields": [dividend], "vols": [vol]}
    dates = calendar.dates(curves["times"])

    def discounts(name):
        factors = [math.exp(-rate * t) for rate, t in zip(curves[name], curves["times"])]
        return ql.YieldTermStructureHandle(ql.DiscountCurve([TODAY, *dates], [1, *factors], calendar.count))

    vols = ql.BlackVolTermStructureHandle(ql.BlackVarianceCurve(TODAY, dates, curves["vols"], calendar.count))
    spot = ql.QuoteHandle(ql.SimpleQuote(trade["spot"][0]))
    return ql.BlackScholesMertonProcess(spot, discounts("dividend_yields"), discounts("zero_rates"), vols)


def quantlib_price(trade):
    calendar, product = Calendar(trade), trade["product"]
    process, [expiry] = process_of(trade, calendar), calendar.dates([trade["maturity"]])
    payoff = ql.PlainVanillaPayoff(ql.Option.Call if "call" in product else ql.Option.Put, trade["strike"])
    exercise = ql.AmericanExercise(TODAY, expiry) if "american" in product else ql.EuropeanExercise(expiry)
    option, has_curves = ql.VanillaOption(payoff, exercise), "curves" in trade
    if "asian" in product:
        geometric = trade["average"] == "geometric"
        average = ql.Average.Geometric if geometric else ql.Average.Arithmetic
        fixings = calendar.dates(trade["fixings"])
        option = ql.DiscreteAveragingAsianOption(average, float(geometric), 0, fixings, payoff, exercise)
        engine = (ql.AnalyticDiscreteGeometricAveragePriceAsianEngine if geometric else ql.ChoiAsianEngine)(
            process
        )
    elif "barrier" in product:
        option = ql.BarrierOption(BARRIERS[trade["barrier_type"]], trade["barrier"], 0, payoff, exercise)
        engine = (
            ql.FdBlackScholesBarrierEngine(process, NODES, NODES)
            if has_curves
            else ql.AnalyticBarrierEngine(process)
        )
    elif cash := trade.get("cash_dividends"):
        schedule = ql.DividendVector(calendar.dates(cash["times"]), cash["amounts"])
        engine = ql.FdBlackScholesVanillaEngine(process, schedule, NODES, NODES)
    elif "american" in product:
        engine = ql.FdBlackScholesVanillaEngine(process, NODES, NODES)
    else:
        engine = ql.AnalyticEuropeanEngine(process)
    option.setPricingEngine(engine)
    return option.NPV()


def measured(price, trades):
    """The largest miss in bp of the strike, and the mean CPU milliseconds."""
    start = time.process_time()
    misses = [1e4 * abs(price(trade) - trade["price"]) / trade["strike"] for trade in trades]
    return max(misses), 1e3 * (time.process_time() - start) / len(trades)


def our_price(trade):
    return pn.classical_price(*trade_of(trade)).value


def main(options: Namespace) -> None:
    ql.Settings.instance().evaluationDate = TODAY
    our_price(ROWS[0])  # so that no import is timed
    header("trades", "count", "largest miss, bp", "CPU ms a price", "QuantLib's miss, bp", "its CPU ms")
    for group in ("curves", "cash_dividends", "quanto"):
        if wanted(options, group):
            trades = [trade for trade in ROWS if trade["group"] == group]
            with one_thread():
                miss, milliseconds = measured(our_price, trades)
            row(group, len(trades), at_most(miss, 0.2), milliseconds, *measured(quantlib_price, trades))
