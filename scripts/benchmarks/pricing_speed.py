"""A pricer's cost a price on one thread, domain check included: one alone, and a batch at matched error."""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks import peers
from benchmarks.common import (
    at_least,
    at_most,
    basket_pricer,
    header,
    one_thread,
    peak_gb,
    row,
    seconds,
    train,
    wanted,
)
from pricing_nn.engines import Effort, reference_price
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.points import effort_for
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades, sample, stream

N_SCORED = 300
BATCH = 100_000
ONE_PRICE_MICROSECONDS = 200
CHOI_LAMBDAS = (1, 1.5, 2, 3, 4, 5, 6, 7, 8, 11, 15, 20)


class Cost(NamedTuple):
    method: str
    error: float  # rms, in bp
    seconds: float  # a price


def with_four_factors(trades: Trades, highest: float, rng: np.random.Generator) -> Trades:
    """Correlations from positive loadings on four factors, which explain 0.3 to `highest` of each variance."""
    n, d = trades.spot.shape
    loadings = rng.random((n, d, 4))
    explained = rng.uniform(0.3, highest, (n, d, 1))
    loadings *= np.sqrt(explained / np.square(loadings).sum(2, keepdims=True))
    corr = np.where(np.eye(d, dtype=bool), 1, loadings @ loadings.transpose(0, 2, 1))
    return trades.with_values(corr=torch.from_numpy(corr))


def choi_bracket(trades: Trades, error_of: Callable[[Tensor], float], target: float) -> list[Cost]:
    """The first setting whose error is at most `target`, after the one before it."""
    tried = []
    for accuracy in CHOI_LAMBDAS:
        baskets = peers.choi_baskets(trades, accuracy)
        start = time.perf_counter()
        prices = [basket.NPV() for basket in baskets]
        cost = (time.perf_counter() - start) / len(baskets)
        error = error_of(torch.tensor(prices, dtype=torch.float64))
        tried.append(Cost(f"QuantLib Choi, lambda {accuracy}", error, cost))
        if error <= target:
            break
    return tried[-2:]


def compare(pricer: Pricer, many: Trades) -> None:
    """Times the pricer on all of `many`, and scores every method on the first few."""
    trades = many[:N_SCORED]
    reference = reference_price(trades, effort_for(pricer.problem, seed=1))

    def error_of(prices: Tensor) -> float:
        return rms((prices - reference.value) / trades.basis_point())

    inputs = {name: many.values()[name].numpy() for name in pricer.problem.ranges}
    singles = [{name: value[k] for name, value in inputs.items()} for k in range(len(trades))]
    error = error_of(pricer.value(trades))
    batched = seconds(lambda: pricer.price(**inputs)) / len(many)
    alone = seconds(lambda: [pricer.price(**single) for single in singles]) / len(singles)
    choi = choi_bracket(trades, error_of, error)
    start = time.perf_counter()
    prices = reference_price(trades, Effort(2 * error)).value
    sobol = Cost("our conditional Sobol", error_of(prices), (time.perf_counter() - start) / len(trades))

    header("method", "rms bp", "microseconds a price", "times the pricer's in a batch")
    ours = [
        Cost(f"the pricer, {len(many):,} a call", error, batched),
        Cost("the pricer, one a call", error, alone),
    ]
    for cost in (*ours, *choi, sobol):
        row(cost.method, cost.error, 1e6 * cost.seconds, cost.seconds / batched)
    print(f"\nThe reference's own standard error, rms bp: {rms(reference.stderr / trades.basis_point()):.2g}")
    if not choi[0].error > error >= choi[-1].error:
        print("No two of Choi's settings bracket the pricer's error")
    print(
        f"Times faster than Choi in a batch: {' to '.join(at_least(c.seconds / batched, 200) for c in choi)}"
    )
    print(f"And for one price alone: {' to '.join(f'{c.seconds / alone:.2g}' for c in choi)}")
    training = pricer.origin["train_seconds"]
    saving = min(choi[-1].seconds, sobol.seconds) - batched
    print(f"Training ({training:.0f} s) is repaid after {training / saving:,.0f} prices in batches\n")


def large_batches(pricer: Pricer, trades: Trades) -> None:
    trade = {name: trades.values()[name][0].numpy() for name in pricer.problem.ranges}
    timings, peaks = [], []
    for n in (10**6, 10**7):
        maturity = np.linspace(0, 3, n)
        timings.append(seconds(lambda maturity=maturity: pricer.price(**trade | {"maturity": maturity}), 1))
        peaks.append(peak_gb())
    print(
        f"1 and 10 million prices: {timings[0]:.2f} and {timings[1]:.1f} s; "
        f"the peak memory rose {peaks[1] - peaks[0]:.2f} GB"
    )


def one_price(label: str, pricer: Pricer) -> None:
    """A loop over different trades in Python's own numbers. A batch of one is never replayed."""
    values = sample(pricer.problem, N_SCORED, stream(0, "one price")).values()
    singles = [
        {name: values[name][k].squeeze().tolist() for name in pricer.problem.ranges} for k in range(N_SCORED)
    ]
    batches = [single | {"maturity": [single["maturity"]]} for single in singles]

    def microseconds(method: Callable[..., object], trades: list[dict]) -> float:
        return 1e6 * seconds(lambda: [method(**trade) for trade in trades], 5) / len(trades)

    ordinary = microseconds(pricer.price, batches)
    slowest = max(seconds(partial(pricer.price, **single), 1) for single in singles)
    alone = microseconds(pricer.price, singles)
    same = sum(pricer.price(**single) == pricer.price(**batch)[0] for single, batch in zip(singles, batches))
    row(
        label,
        at_most(alone, ONE_PRICE_MICROSECONDS),
        f"{ordinary:,.0f}",
        microseconds(pricer.error, singles),
        1e3 * slowest,
        f"{same} of {N_SCORED}",
    )


def single_prices() -> None:
    """The cost does not depend on the weights, so the small pricers train for a few steps only."""
    pricers = {
        asset: train(f"model=pinn asset={asset} trainer.max_steps=20").pricer
        for asset in ("exchange", "call")
    }
    pricers["basket on 5, over ranges"] = basket_pricer()
    header(
        "pricer",
        "one price, us",
        "as a batch of one, us",
        "one error, us",
        "the call that records, ms",
        "equal to the last bit",
    )
    with one_thread():
        for label, pricer in pricers.items():
            one_price(label, pricer)
    print()


def basket_batches() -> None:
    """Choi's cost at a given error depends on the correlations, so there are two kinds of them."""
    pricer = basket_pricer()
    rng = stream(0, "speed")
    whole = sample(pricer.problem, BATCH, rng)
    four_factors = with_four_factors(whole, pricer.problem.ends("corr")[1], rng)
    with one_thread():
        print("Correlations from the whole domain\n")
        compare(pricer, whole)
        print("Positive four-factor correlations\n")
        compare(pricer, four_factors)
    large_batches(pricer, whole)


def main(options: Namespace) -> None:
    if wanted(options, "one price"):
        single_prices()
    if wanted(options, "batches"):
        basket_batches()
