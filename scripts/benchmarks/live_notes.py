"""Instant prices of live notes: their errors, retraining, par coupons, and their cost beside simulation.

The trades and their market are made up here. Times are CPU seconds, and leave the references out. The pricers are
kept for the later rows.
"""

import os
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightning import Callback

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, recipe, row, stored, timed, wanted
from benchmarks.desk import CORES, DATE, made_up_market
from pricing_nn.books.book import Book
from pricing_nn.engines import Effort
from pricing_nn.engines.common_paths.engine import CommonPaths
from pricing_nn.engines.monte_carlo import MonteCarlo
from pricing_nn.problem import sample, stream
from pricing_nn.training import Recipe, Run, TrainerOptions

MARKET_SEED = 7
RANGES = (
    "model=mlp asset=autocallable market=gbm_ranges asset.barrier={low:0.5,high:0.75} "
    "market.vol={low:0.15,high:0.45} market.rate={low:0,high:0.06} market.dividend={low:0,high:0.05} "
    "asset.min_maturity=3"
)
# Each trade's dynamics, and its targets: the rms error in bp, and the minutes of training on the clock.
TRADES = {"gbm": ("gbm", 2, 10), "local_vol": ("local_vol", 3, 30), "one_asset": ("gbm", 0.5, 10)}


def made_up_book() -> pd.DataFrame:
    """Notes of three years, a month old, that are called quarterly and watched daily."""
    issue = DATE - pd.Timedelta(days=31)
    dates = [str((issue + pd.DateOffset(months=3 * k) + pd.offsets.BDay(0)).date()) for k in range(1, 13)]
    shared = {
        "issue_date": str(issue.date()),
        "expiry": dates[-1],
        "observation_dates": "|".join(dates),
        "monitoring_dates": "daily",
        "strike": 1,
        "barrier": 0.6,
        "knocked_in": "no",
    }
    three = {"underlyings": "U00|U01|U02", "initial_fixings": "104|109|97"}
    one = {"underlyings": "U01", "initial_fixings": "105"}
    autocallable = {"product": "autocallable", "coupon": 0.09, "autocall_level": "1"}
    phoenix = {
        "product": "phoenix",
        "period_coupon": 0.02,
        "coupon_barrier": 0.7,
        "memory": "yes",
        "missed_coupons": 0,
        "autocall_level": "|".join(f"{1.05 - 0.01 * k:.2f}" for k in range(12)),
    }
    trades = {"gbm": three | phoenix, "local_vol": three | autocallable, "one_asset": one | autocallable}
    return pd.DataFrame({"id": name} | shared | terms for name, terms in trades.items())


def next_days_market(today: Path, folder: Path) -> Path:
    """A lively day: the spots move by 2%, the surfaces by a point with a twist, the curves by 8 bp."""
    rng = np.random.default_rng(MARKET_SEED)
    folder.mkdir()
    spots, curves, vols = (pd.read_csv(today / f"{name}.csv") for name in ("spots", "curves", "vols"))
    spots["spot"] *= 1 + 0.02 * rng.standard_normal(len(spots))
    curves["rate"] += 0.0008 * rng.standard_normal(len(curves))
    lifts = vols["underlying"].map(dict(zip(spots["underlying"], 0.01 * rng.standard_normal(len(spots)))))
    vols["vol"] += lifts / np.sqrt(vols["maturity"].clip(lower=0.5))
    for name, table in {"spots": spots, "curves": curves, "vols": vols}.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    corr = pd.read_csv(today / "correlations.csv", index_col=0)
    (corr + 0.02 * (1 - corr)).to_csv(folder / "correlations.csv")
    return folder


class Stopwatch(Callback):
    """From before the labels to the last step."""

    def setup(self, *_: object, **__: object) -> None:
        self.start = time.process_time()

    def on_train_end(self, *_: object) -> None:
        self.seconds = time.process_time() - self.start


def trained(plan: Recipe, name: str) -> pn.Pricer:
    stopwatch = Stopwatch()
    pricer = Run(replace(plan, callbacks=[stopwatch])).execute().pricer
    pricer.origin["cpu_seconds"] = stopwatch.seconds
    pricer.save(stored(f"live_{name}"))
    return pricer


def kept(name: str) -> pn.Pricer:
    return pn.Pricer.load(stored(f"live_{name}"))


def plan_for(name: str, market: Path, day: pd.Timestamp, seed: int, **options: object) -> Recipe:
    problem = pn.live_problem(made_up_book(), name, market=market, date=day.date(), dynamics=TRADES[name][0])
    return Recipe(problem, {"name": "mlp", **options}, trainer=TrainerOptions(progress=False), seed=seed)


def accuracy(
    label: str, pricer: pn.Pricer, rms_bp: float, cpu_seconds: float, tail_bp: float | None = 8
) -> None:
    evidence = pricer.evidence
    row(f"{label}: CPU seconds", at_most(pricer.origin["cpu_seconds"], cpu_seconds))
    for kind in ("uniform", "hard"):
        errors = evidence["price_bp"][kind]
        rms = at_most(errors["rms"], rms_bp) if kind == "uniform" else f"{errors['rms']:.3g}"
        row(f"{label}: rms bp, {kind}", f"{rms}, with references to {errors['noise']:.2g}")
        row(f"{label}: 99% within bp, {kind}", at_most(errors["p99"], tail_bp) if tail_bp else errors["p99"])
    for greek, target in {"delta": 2, "vega": 5}.items():
        row(f"{label}: {greek}, %", at_most(100 * evidence["greeks"][greek]["rel_l2"], target))


def beside_the_engines(name: str, market: Path) -> None:
    """The references are the labels' simulation on finer steps. This checks the trade itself by other code."""
    pricer = kept(name)
    table = made_up_book().query("id == @name")
    price = partial(
        pn.price_book, table, date=DATE.date(), market=market, dynamics=TRADES[name][0], progress=False
    )
    ours = price(pricer).iloc[0]
    theirs = price(tolerance_bp=2).iloc[0]
    found = (
        f"{1e4 * (ours.price - theirs.price):.2g}; errors {1e4 * ours.error:.2g} and {1e4 * theirs.error:.2g}"
    )
    row(f"{name}: today's price by {ours.method}, less {theirs.method}'s, bp", found)


def like_assets() -> None:
    pricer = (
        Run(
            recipe(
                "model=mlp asset=autocallable model.n_paths=200000 optimizer.steps=300 trainer.test_points=16"
            )
        )
        .execute()
        .pricer
    )
    delta = pricer.greeks(spot=[0.9, 0.9, 0.9], elapsed=0.4).delta
    row("like assets: the spread of their deltas", at_most(float(np.ptp(delta)), 1e-9))


def par_coupons(count: int = 24) -> None:
    """Of new notes at the money. The engine's price at our coupon, less par, is our miss times the annuity."""
    pricer = kept("ranges")
    values = sample(pricer.problem, count, stream(1, "par coupons")).values()
    misses, noises = [], []
    for trade in range(count):
        numbers = {name: values[name][trade].numpy() for name in ("vol", "rate", "dividend", "corr")}
        barrier = values["barrier"][trade].item()
        without, with_half = pricer.price(spot=[1, 1, 1], coupon=[0, 0.5], barrier=barrier, **numbers)
        annuity = 2 * (with_half - without)
        coupon = (1 - without) / annuity
        if coupon > pricer.problem.ends("coupon")[1]:  # no note may have one so high
            continue
        note = pn.Contract(pn.Autocallable(coupon=coupon, barrier=barrier))
        price = pn.classical_price(note, pn.GBM(**numbers), [1, 1, 1], 3, tolerance_bp=0.7, seed=trade)
        misses.append(1e4 * (price.value - 1) / annuity)
        row(f"par coupon {coupon:.1%}, annuity {annuity:.2f}: our miss, bp a year", misses[-1].item())
        noises.append(1e4 * price.stderr / annuity)
    rms, noise = (np.sqrt(np.mean(np.square(column))) for column in (misses, noises))
    row(
        f"par coupon of {len(misses)} notes: rms bp a year",
        f"{at_most(rms, 5)}, with references to {noise:.2g}",
    )
    row("par coupon: the worst miss", at_most(np.abs(misses).max(), 5))


def cost(market: Path) -> None:
    """At a standard error of the pricer's rms error, by the quicker of our two simulations, compiled and warm."""
    os.environ["PRICING_NN_COMPILE"] = "soon"
    pricer = kept("gbm")
    data = pn.MarketData.load(market, DATE.date())
    trade = Book(made_up_book().query("id == 'gbm'"), DATE.date(), dynamics="gbm", data=data).blocks[0].trades
    effort = Effort(pricer.evidence["price_bp"]["uniform"]["rms"])
    costs = {}
    for engine in (MonteCarlo(), CommonPaths()):
        estimate, seconds = timed(partial(engine.price, trade, effort), repeats=2)
        name = type(engine).__name__
        costs[name] = seconds * min(1, (1e4 * estimate.stderr.item() / effort.tolerance) ** 2)
        row(f"cost: {name}, CPU seconds at {effort.tolerance:.2g} bp", costs[name])
    simulated = min(costs.values())

    rng = np.random.default_rng(0)
    spots = rng.uniform(0.6, 1.2, (50_000, 3))
    days = pricer.domain.elapsed.low + rng.uniform(0, 2.9, len(spots))
    batch = timed(partial(pricer.price, spot=spots, elapsed=days), repeats=3)[1] / len(spots)
    alone = timed(partial(pricer.price, spot=spots[0], elapsed=days[0]), repeats=50)[1]
    row("cost: microseconds a price, in a batch and alone", f"{1e6 * batch:.3g}; {1e6 * alone:.3g}")
    row("cost: times below simulation, in a batch", at_least(simulated / batch, 10_000))
    row("cost: times below simulation, alone", f"{simulated / alone:,.0f}")
    row("cost: prices that repay the training", f"{pricer.origin['cpu_seconds'] / (simulated - batch):,.0f}")


def main(options: Namespace) -> None:
    header("", "measured (target)")
    with tempfile.TemporaryDirectory() as scratch:
        today = Path(scratch, "today")
        made_up_market(today, 3, np.random.default_rng(MARKET_SEED))
        tomorrow = next_days_market(today, Path(scratch, "tomorrow"))
        for name, (_, rms_bp, minutes) in TRADES.items():
            if wanted(options, f"train {name}"):
                pricer = trained(plan_for(name, today, DATE, options.seed), name)
                accuracy(name, pricer, rms_bp, 60 * minutes * CORES)
            if wanted(options, f"engines {name}"):
                beside_the_engines(name, today)
            if wanted(options, f"retrain {name}"):
                plan = plan_for(
                    name, tomorrow, DATE + pd.Timedelta(days=1), options.seed, start_from=kept(name)
                )
                most = kept(name).origin["cpu_seconds"] / 5
                accuracy(f"{name}, the next day", trained(plan, f"{name}_next"), rms_bp, most)
        if wanted(options, "like assets"):
            like_assets()
        if wanted(options, "train ranges"):
            pricer = trained(recipe(f"{RANGES} seed={options.seed}"), "ranges")
            accuracy("ranges", pricer, 5, 20 * 60 * CORES, tail_bp=None)
        if wanted(options, "par coupons"):
            par_coupons()
        if wanted(options, "cost"):
            cost(today)
