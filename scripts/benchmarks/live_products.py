"""Live Asians beside QuantLib, and notes with coupons beside plain Sobol paths, in CPU time on one thread."""

from argparse import Namespace
from functools import partial

import QuantLib as ql

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row, timed, trades_of, wanted
from pricing_nn.engines import Effort
from pricing_nn.engines.monte_carlo import ConditionalMonteCarlo, MonteCarlo

DAYS = [12, 42, 72, 102, 132, 162]
STRIKE = 100.0
PASTS = {
    "near the spot": [97.0, 99.0, 104.0, 102.0],
    "far below the spot": [60.0, 70.0, 75.0, 80.0],
    "far above the spot": [150.0, 140.0, 130.0, 120.0],
}
NOTES = {
    "phoenix": pn.Phoenix(),
    "phoenix with memory and a step-down": pn.Phoenix(
        autocall_level=[1.05 - 0.02 * k for k in range(12)], memory=True, missed_coupons=2
    ),
    "reverse_convertible": pn.ReverseConvertible(observation_dates=12, monitoring_dates=120),
}


def quantlib_asian(spot: float, past: list[float]) -> float:
    today = ql.Date(2, 3, 2026)
    ql.Settings.instance().evaluationDate = today
    days = ql.Actual365Fixed()
    process = ql.BlackScholesProcess(
        ql.QuoteHandle(ql.SimpleQuote(spot)),
        ql.YieldTermStructureHandle(ql.FlatForward(today, 0.03, days)),
        ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), 0.3, days)),
    )
    option = ql.DiscreteAveragingAsianOption(
        ql.Average.Arithmetic,
        sum(past),
        len(past),
        [today + day for day in DAYS],
        ql.PlainVanillaPayoff(ql.Option.Call, STRIKE),
        ql.EuropeanExercise(today + DAYS[-1]),
    )
    option.setPricingEngine(ql.ChoiAsianEngine(process))
    return option.NPV()


def asians(options: Namespace) -> None:
    header("Past fixings", "Gap to QuantLib's Choi engine, bp", "Our error, bp", "Seconds", "QuantLib's")
    fixings = tuple(day / 365 for day in DAYS)
    for label, past in PASTS.items():
        if wanted(options, f"Asian {label}"):
            contract = pn.Contract(pn.AsianCall(STRIKE, fixings=fixings, past_fixings=past))
            ours, seconds = timed(partial(pn.classical_price, contract, pn.GBM(0.3, 0.03), 110, fixings[-1]))
            theirs, peer_seconds = timed(partial(quantlib_asian, 110.0, past))
            bp = 1e-4 * STRIKE
            row(label, at_most(abs(ours.value - theirs) / bp, 1), ours.error / bp, seconds, peer_seconds)


def notes(options: Namespace) -> None:
    header("Three assets, three years, to a standard error of 1 bp", "Seconds", "Plain paths", "Gap, bp")
    market = pn.GBM(0.25, 0.03, 0.0, 0.5)
    for label, note in NOTES.items():
        if wanted(options, label):
            contract = pn.Contract(note)
            trades = trades_of(contract, market, [1.0] * 3, 3.0)
            ours, seconds = timed(partial(ConditionalMonteCarlo().price, trades, Effort(1.0)))
            plain, plain_seconds = timed(partial(MonteCarlo().price, trades, Effort(1.0)))
            row(label, seconds, plain_seconds, 1e4 * (ours.value - plain.value).abs().item())


def main(options: Namespace) -> None:
    with one_thread():
        asians(options)
        print()
        notes(options)
