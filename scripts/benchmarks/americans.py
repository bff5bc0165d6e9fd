"""American puts and calls by PINN, under GBM and Heston, and their speed beside QuantLib's grid."""

import time
from argparse import Namespace
from functools import cache

import numpy as np
import QuantLib as ql
import torch
from torch import Tensor

import pricing_nn as pn
from benchmarks.common import (
    at_least,
    at_most,
    header,
    one_thread,
    recipe,
    row,
    seconds,
    stored,
    train,
    wanted,
)
from benchmarks.heston import TIME_STEPS
from benchmarks.peers import TODAY, heston_process
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.evaluation.greek_errors import pricer_greeks
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.points import hard_trades
from pricing_nn.problem import Trades, sample, stream

# By market: rms and largest errors in bp, and Greeks' relative errors in per cent.
TARGETS = {
    "early": {"rms": 0.07, "max": 0.38},
    "gbm_ranges": {"rms": 0.3, "max": 3, "gamma": 10},
    "heston": {"rms": 1, "max": 8, "delta": 1},
    "heston_ranges": {"rms": 1, "max": 8, "delta": 1, "vega": 1},
}
GREEKS = ("delta", "gamma", "vega")
N_RACED = 16
N_IN_A_BATCH = 100_000


def overrides(market: str, product: str) -> str:
    # Heston's own file has no dividend, without which a call is never exercised early.
    dividend = " market.dividend=0.05" if (market, product) == ("heston", "call") else ""
    return f"model=pinn asset=american_{product} market={market}{dividend}"


@cache
def references(market: str, product: str) -> tuple[Trades, Trades, dict[str, Tensor]]:
    """Uniform trades, hard ones, and the engines' figures, which are kept in a file since Heston's take a minute."""
    problem = recipe(overrides(market, product)).problem
    n_prices, n_greeks, tolerance = (1000, 200, 0.3) if "heston" in market else (4000, 4000, 0.02)
    uniform = sample(problem, n_prices, stream(0, "Americans"))
    hard = hard_trades(problem, n_prices // 4, stream(0, "hard Americans"))
    path = stored(f"american_{product}_{market}").with_suffix(".references")
    if not path.exists():
        effort = Effort(tolerance, 2**15)
        prices = reference_price(uniform, effort)
        greeks = reference_greeks(uniform[:n_greeks], Effort(0.5, 2**13, greeks=GREEKS))
        found = {"uniform": prices.value, "error": prices.error, "hard": reference_price(hard, effort).value}
        torch.save(found | {name: greek.value for name, greek in greeks.items()}, path)
    return uniform, hard, torch.load(path)


def accuracy(market: str, product: str, seed: int) -> None:
    start = time.process_time()
    pricer = train(f"{overrides(market, product)} seed={seed}").pricer
    taken = time.process_time() - start
    pricer.save(stored(f"american_{product}_{market}_{seed}"))

    uniform, hard, known = references(market, product)
    errors = (pricer.value(uniform) - known["uniform"]) / uniform.basis_point()
    hard_errors = (pricer.value(hard) - known["hard"]) / hard.basis_point()
    figures = {"rms": rms(errors), "max": errors.abs().max().item(), "hard": hard_errors.abs().max().item()}
    greeks = pricer_greeks(pricer, uniform[: len(known["delta"])])
    for name in greeks.keys() & GREEKS:
        figures[name] = 100 * ((greeks[name] - known[name]).norm() / known[name].norm()).item()
    targets = TARGETS[market]
    cells = [
        at_most(figures[name], targets[name]) if name in targets else figures.get(name, "")
        for name in ("rms", "max", "hard", *GREEKS)
    ]
    row(market, product, seed, *cells, rms(known["error"] / uniform.basis_point()), f"{taken:.0f}")


def quantlib_put(trade: Trades, steps: int) -> float:
    """At a strike of 1, on a grid of `steps` dates and variances, and twice as many spots."""
    names = ("variance", "mean_variance", "reversion", "vol_of_vol", "spot_vol_corr", "rate", "dividend")
    market = pn.Heston(*(trade.values()[name].item() for name in names))
    model = ql.HestonModel(heston_process(market, trade.spot.item(), trade.maturity.item()))
    option = ql.VanillaOption(ql.PlainVanillaPayoff(-1, 1.0), ql.AmericanExercise(TODAY, TODAY + 365))
    option.setPricingEngine(ql.FdHestonVanillaEngine(model, steps, 2 * steps, steps))
    try:
        return option.NPV()
    except RuntimeError:  # it refuses a few trades
        return np.nan


def our_seconds(pricer: pn.Pricer) -> tuple[float, float]:
    """For one price: in a batch, and alone."""
    values = sample(pricer.problem, N_IN_A_BATCH, stream(0, "timing")).values()
    batch = {name: values[name].flatten().numpy() for name in pricer.problem.ranges}
    one = {name: float(value[0]) for name, value in batch.items()}
    in_a_batch = seconds(lambda: pricer.price(**batch)) / N_IN_A_BATCH
    return in_a_batch, seconds(lambda: pricer.price(**one), 200)


def speed() -> None:
    """QuantLib's grid is refined until its rms error is the pricer's. Trades that it refuses are left out."""
    path = stored("american_put_heston_ranges_0")
    if not path.exists():
        train(overrides("heston_ranges", "put")).pricer.save(path)
    pricer = pn.Pricer.load(path)
    trades = sample(pricer.problem, N_RACED, stream(0, "race"))
    known = reference_price(trades, Effort(0.1, 2**15)).value
    our_error = 1e4 * rms(pricer.value(trades) - known)
    with one_thread():
        in_a_batch, alone = our_seconds(pricer)
    print(
        f"The pricer: rms {our_error:.2g} bp, {1e6 * in_a_batch:.2g} us in a batch, {1e6 * alone:.0f} us alone\n"
    )

    header("QuantLib's steps", "refused", "rms, bp", "ms", "times a price in a batch", "times one alone")
    for steps in TIME_STEPS[2:]:
        start = time.process_time()
        misses = known.new_tensor([quantlib_put(trade, steps) for trade in trades.chunks(1)]) - known
        priced = misses[misses.isfinite()]
        theirs = (time.process_time() - start) / len(priced)
        error = 1e4 * rms(priced)
        ratio = (
            at_least(theirs / in_a_batch, 5000)
            if error <= max(our_error, 1)
            else f"{theirs / in_a_batch:,.0f}"
        )
        row(steps, N_RACED - len(priced), error, 1e3 * theirs, ratio, f"{theirs / alone:,.0f}")
        if error <= our_error:
            break


def main(options: Namespace) -> None:
    errors = ("rms, bp", "max", "max on hard points", *(f"{name}, %" for name in GREEKS))
    header("market", "product", "seed", *errors, "reference's rms, bp", "CPU s")
    for seed in range(min(options.seeds, 3)):
        for market in TARGETS:
            for product in ("put", "call"):
                if wanted(options, f"{market} {product} {seed}"):
                    accuracy(market, product, seed)
    if wanted(options, "speed"):
        print()
        speed()
