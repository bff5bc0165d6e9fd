"""The five-asset basket's cost a price on one thread, domain check included, at matched error."""

import time
from argparse import Namespace

import numpy as np
import torch

from benchmarks import peers
from benchmarks.common import at_least, basket_pricer, header, one_thread, peak_gb, row, seconds
from pricing_nn.engines import Effort, reference_price
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.points import scored
from pricing_nn.problem import sample, stream


def main(options: Namespace) -> None:
    pricer = basket_pricer()
    test, many = scored(pricer.problem, 300, 0, "speed"), sample(pricer.problem, 100_000, stream(0, "speed"))

    def error(prices: torch.Tensor) -> float:
        return rms((prices - test.reference.value) / test.trades.basis_point())

    header("method", "rms bp", "microseconds a price")
    with one_thread():
        inputs, ours = (
            {name: many.values()[name].numpy() for name in pricer.problem.ranges},
            error(pricer.value(test.trades)),
        )
        cost = seconds(lambda: pricer.price(**inputs)) / len(many)
        row("the pricer", ours, 1e6 * cost)
        for accuracy in (2, 3, 4, 6, 8, 11, 15, 20):  # the cheapest setting that is as good
            baskets, start = peers.choi_baskets(test.trades, accuracy), time.perf_counter()
            prices = torch.tensor([basket.NPV() for basket in baskets], dtype=torch.float64)
            choi = (time.perf_counter() - start) / len(baskets)
            row(f"QuantLib Choi, lambda {accuracy}", error(prices), 1e6 * choi)
            if error(prices) <= ours:
                break
        effort = Effort(2 * ours)
        own = seconds(lambda: reference_price(test.trades, effort), 1) / len(test.trades)
        row("our conditional Sobol", error(reference_price(test.trades, effort).value), 1e6 * own)
    training = pricer.origin["train_seconds"]
    print(f"\nTimes faster than Choi: {at_least(choi / cost, 200)}")
    print(f"Training ({training:.0f} s) is repaid after {training / (min(choi, own) - cost):,.0f} prices")

    trade, timings, peaks = {name: value[0] for name, value in inputs.items()}, [], []
    for n in (10**6, 10**7):
        maturity = np.linspace(0, 3, n)
        timings.append(seconds(lambda maturity=maturity: pricer.price(**trade | {"maturity": maturity}), 1))
        peaks.append(peak_gb())
    print(
        f"1 and 10 million prices: {timings[0]:.2f} and {timings[1]:.1f} s; the peak memory rose {peaks[1] - peaks[0]:.2f} GB"
    )
