"""Live pricers of barriers and Asians, and of trades on a stock that pays cash: their errors, beside the engines.

The trades and their markets are made up here. Times are CPU seconds, and leave the references out.
"""

import tempfile
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pricing_nn as pn
from benchmarks.common import at_most, header, row, timed, wanted
from benchmarks.desk import DATE, made_up_market
from benchmarks.live_notes import MARKET_SEED, trained
from pricing_nn.books.history.base import dates_left
from pricing_nn.evaluation.live.references import live_points
from pricing_nn.evaluation.metrics import rms
from pricing_nn.problem import sample, stream
from pricing_nn.training import Recipe, TrainerOptions

RMS_BP = 0.5
TAIL_BP = 3
CPU_SECONDS = 120
TEST_POINTS = 768  # of each kind, on 24 days
NOISE_BP = 0.16
RANGES = pn.GBM(vol=pn.Range(0.15, 0.45), rate=pn.Range(0.0, 0.06), dividend=pn.Range(0.0, 0.05))
PAYER = pn.GBM(vol=0.3, rate=0.03, cash_dividends=pn.Dividends([80 / 365, 262 / 365], [2.5, 2.5]))
ROWS = {
    "barrier": {
        "product": "barrier_put",
        "issue_date": str(DATE.date()),
        "barrier": 75,
        "barrier_type": "down_in",
        "monitoring": "discrete",
        "monitoring_dates": "daily",
    },
    "Asian": {
        "product": "asian_call",
        "fixings": "|".join(str(day.date()) for day in pd.bdate_range(DATE, periods=14, freq="4W-MON")[1:]),
        "past_fixings": "97|104|101",
    },
}


def weekdays(years: int) -> tuple[float, ...]:
    return tuple(day / 365 for day in range(1, 365 * years + 1) if day % 7 not in (5, 6))


def flat_problems() -> dict[str, pn.Problem]:
    up_and_out = pn.BarrierCall(100, pn.Range(110, 140), "up_out", rebate=2, monitoring_dates=weekdays(1))
    down_and_in = pn.BarrierPut(100, 75, "down_in", monitoring_dates=weekdays(1))
    note = pn.ReverseConvertible(100, barrier=70, monitoring_dates=weekdays(1))
    cases = {
        "barrier, ranges": (up_and_out, RANGES, 1),
        "daily Asian, ranges": (pn.AsianCall(100, fixings=weekdays(2)), RANGES, 2),
        "floating geometric Asian, ranges": (pn.AsianStrikePut(fixings=12, average="geometric"), RANGES, 1),
        "barrier, cash dividends": (down_and_in, PAYER, 1),
        "note, cash dividends": (note, PAYER, 1),
    }
    return {
        label: pn.Problem(pn.Contract(payoff), market, pn.Range(80, 120), years, n_assets=1)
        for label, (payoff, market, years) in cases.items()
    }


def measured(label: str, problem: pn.Problem, seed: int) -> pn.Pricer:
    """The run's own evaluation is kept short, since it would refine its references far below the targets."""
    options = TrainerOptions(progress=False, test_points=8)
    name = label.replace(",", "").replace(" ", "_")
    pricer = trained(Recipe(problem, {"name": "mlp"}, trainer=options, seed=seed), name)
    row(f"{label}: CPU seconds", at_most(pricer.origin["cpu_seconds"], CPU_SECONDS))
    for kind in ("uniform", "hard"):
        points = live_points(pricer.problem, kind, TEST_POINTS, seed, "benchmark", lambda _: NOISE_BP)
        basis_point = points.trades.basis_point()
        misses = (pricer.value(points.trades) - points.reference.value) / basis_point
        tail = misses.abs().quantile(0.99).item()
        noise = rms(points.reference.stderr / basis_point)
        found = f"{at_most(rms(misses), RMS_BP)}; {at_most(tail, TAIL_BP)}; {noise:.2g}"
        row(f"{label}, {kind}: bp rms, 99% within, and the references' noise", found)
    return pricer


def beside_the_engines(label: str, pricer: pn.Pricer, count: int = 12) -> None:
    """On later days, by other code than the labels': the PDE, a formula or the ordinary simulation. None is hit yet."""
    problem = pricer.problem
    payoff = problem.contract.payoff
    rng = stream(1, "aged trades")
    drawn = sample(problem, count, rng).values()
    misses, noises, costs = [], [], []
    for trade in range(count):
        day = int(rng.integers(365 * problem.life)) / 365
        spot = rng.uniform(75, 125)
        numbers = {name: drawn[name][trade].item() for name in problem.ranges.keys() & vars(problem.market)}
        terms = {name: drawn[name][trade].item() for name in problem.ranges.keys() & {"barrier"}}
        schedules = problem.contract.schedules(problem.life)
        aged = {name: dates_left(dates, problem.life, day) for name, dates in schedules.items()}
        if "fixings" in aged:
            terms["running_average"] = spot * rng.uniform(0.85, 1.15)
            aged["past_count"] = float(len(problem.contract.dates("fixings")) - len(aged["fixings"]))
        market = replace(problem.market, **numbers, **{"age": day} if problem.dividends else {})
        contract = pn.Contract(replace(payoff, **terms, **aged))
        expected, seconds = timed(
            partial(pn.classical_price, contract, market, spot, problem.life - day, 0.5)
        )
        basis_point = 1e-4 * (payoff.notional() or getattr(payoff, "strike", spot))
        misses.append(
            (pricer.price(spot=spot, elapsed=day, **numbers, **terms) - expected.value) / basis_point
        )
        noises.append(expected.error / basis_point)
        costs.append(seconds)
    miss, noise = (np.sqrt(np.mean(np.square(column))) for column in (misses, noises))
    row(f"{label}: bp rms from the engines on {count} days, and their error", f"{miss:.2g}; {noise:.2g}")
    spots = rng.uniform(75, 125, 20_000)
    own = timed(partial(pricer.price, spot=spots, elapsed=day, **numbers, **terms), repeats=2)[1] / len(spots)
    row(
        f"{label}: microseconds a price in a batch, and the engines'",
        f"{1e6 * own:.2g}; {1e6 * np.mean(costs):,.0f}",
    )


def from_a_book(label: str, terms: dict[str, object], market: Path, dynamics: str, seed: int) -> None:
    expiry = str((DATE + pd.Timedelta(weeks=53)).date())
    book = pd.DataFrame([{"underlyings": "U00", "currency": "EUR", "expiry": expiry, "strike": 102} | terms])
    where = {"market": market, "date": DATE.date(), "dynamics": dynamics}
    pricer = measured(label, pn.live_problem(book, **where), seed)
    ours = pricer.price(spot=pricer.problem.booking.spots[0])
    theirs = pn.price_book(book, **where, progress=False).iloc[0]
    miss, error = 1e4 / 102 * np.array([ours - theirs.price, theirs.error])
    row(f"{label}: today's price less that of {theirs.method}, and its error, bp", f"{miss:.2g}; {error:.2g}")


def main(options: Namespace) -> None:
    header("", "measured (target)")
    for label, problem in flat_problems().items():
        if wanted(options, label):
            beside_the_engines(label, measured(label, problem, options.seed))
    with tempfile.TemporaryDirectory() as scratch:
        market = Path(scratch, "market")
        made_up_market(market, 3, np.random.default_rng(MARKET_SEED))
        for dynamics, words in {"gbm": "curves", "local_vol": "local volatility"}.items():
            for name, terms in ROWS.items():
                if wanted(options, label := f"{name}, {words}"):
                    from_a_book(label, terms, market, dynamics, options.seed)
