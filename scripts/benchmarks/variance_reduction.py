"""The martingale control beside plain paths of the same steps, and beside the classical remedies.

Under Heston, the control and its plain paths both measure the bias of their steps, and count it in their errors.
"""

import math
import time
from argparse import Namespace
from collections.abc import Callable

import numpy as np
import torch

import pricing_nn as pn
from benchmarks.common import at_least, header, one_thread, row, train, wanted
from pricing_nn.evaluation.points import central_trades
from pricing_nn.models import build_model
from pricing_nn.simulation import average, replicates
from pricing_nn.simulation.averaging import path_cost

# The overrides, the spot, and the targets for the variance and for the gain.
CASES = {
    "call": ("asset=call", 1.0, 8000, 500),
    "call, S 120, K 110": ("asset=call asset.strike=110 market.vol=0.25", 120.0, 8000, 500),
    "Asian call": ("asset=asian_call", 1.0, 10_000, 500),
    "worst-of barrier put": ("asset=worst_of_barrier_put", [1.0] * 3, 50, 10),
    "autocallable": ("asset=autocallable", [1.0] * 3, 20, 5),
    "Heston Asian call": ("asset=asian_call market=heston", 1.0, None, 50),
    "Heston autocallable": ("asset=autocallable market=heston", [1.0] * 3, None, 3),
}
N_PATHS = 2**16
N_STEPPED_PATHS = 2**14
Method = Callable[[int], pn.Estimate]  # from a seed


def measure(method: Method, repeats: int = 3) -> tuple[float, float]:
    """The variance of one run's price, and its seconds."""
    variances, timings = [], []
    for seed in range(repeats):
        start = time.perf_counter()
        variances.append(float(method(seed).stderr) ** 2)
        timings.append(time.perf_counter() - start)
    return float(np.mean(variances)), min(timings)


def classical_remedy(label: str, problem: pn.Problem, spot: float) -> dict[str, Method]:
    market, strike, discount = problem.market, problem.contract.payoff.strike, math.exp(-problem.market.rate)

    def simulate(times: np.ndarray, payoff: Callable, sampling: str = "pseudo") -> Method:
        return lambda seed: pn.Simulator(market, spot, times, sampling, seed, torch.float32).expectation(
            lambda paths: discount * payoff(paths[:, 1:, 0]), N_PATHS
        )

    def call(level: torch.Tensor) -> torch.Tensor:
        return (level - strike).relu()

    if label.startswith("call"):
        ways = {"one exact step": "pseudo", "one exact step and Sobol": "sobol"}
        return {
            name: simulate(np.ones(1), lambda spots: call(spots[:, 0]), way) for name, way in ways.items()
        }
    if label.startswith("Asian"):
        times = np.arange(1, 101) / 100

        def excess(spots: torch.Tensor) -> torch.Tensor:
            return call(spots.mean(1)) - 1.03 * call(spots.log().mean(1).exp())  # near the best coefficient

        return {
            "geometric control": simulate(times, excess),
            "Sobol and geometric control": simulate(times, excess, "sobol_pca"),
        }
    return {}


def with_bias_unmeasured(pricer: pn.Pricer, spot: float) -> Method:
    """The cheapest plain paths: on whole steps alone, so that their error is only their noise."""
    problem, grid = pricer.problem, pricer.surrogate.grid
    spots = torch.tensor(spot, dtype=torch.float64).view(1, -1)
    trade = central_trades(problem, spots, spots.new_tensor([problem.longest])).to(torch.float32)

    def payments(_: torch.Tensor, normals: torch.Tensor) -> torch.Tensor:
        return trade.discounted_payoff(trade.path(grid, normals))

    def run(seed: int) -> pn.Estimate:
        noises = replicates("pseudo", trade.n_drivers, grid, trade.spot, seed)
        n_paths = N_STEPPED_PATHS
        return average(payments, noises, torch.zeros(1), n_paths, n_paths, path_cost(trade.market))

    return run


def coverage(pricer: pn.Pricer, spot: float, true: float) -> float:
    intervals = (pricer.monte_carlo(spot=spot, n_paths=500, seed=seed).interval(0.95) for seed in range(1000))
    return float(np.mean([low <= true <= high for low, high in intervals]))


def compare(label: str, overrides: str, spot: float, ratio_target: float | None, gain_target: float) -> str:
    result = train(f"model=resnet {overrides}")
    pricer, training = result.pricer, result.metrics["train_seconds"]
    sobol = "sobol_pca" if "Asian" in label else "sobol"
    is_stepped = bool(pricer.problem.market.steps_a_year)
    n_paths = N_STEPPED_PATHS if is_stepped else N_PATHS

    def method(**how: object) -> Method:
        return lambda seed: pricer.monte_carlo(spot=spot, n_paths=n_paths, seed=seed, **how)

    methods = {
        "control": method(),
        "Sobol": method(control=False, sampling=sobol),
        "control and Sobol": method(sampling=sobol),
    }
    if is_stepped:
        methods["plain, with no bias measured"] = with_bias_unmeasured(pricer, spot)
    with one_thread():
        plain_variance, plain_seconds = measure(method(control=False))
        wanted_variance = (0.1e-4 * (1 if "auto" in label else pricer.problem.money_unit)) ** 2
        plain_cost = (
            plain_variance * plain_seconds / wanted_variance
        )  # seconds for a standard error of 0.1 bp
        for name, run in (methods | classical_remedy(label, pricer.problem, spot)).items():
            variance, seconds = measure(run)
            ratio, gain = plain_variance / variance, plain_variance * plain_seconds / (variance * seconds)
            if name == "control":
                even = training / (plain_cost * (1 - 1 / gain))
                row(
                    label,
                    name,
                    at_least(ratio, ratio_target) if ratio_target else f"{ratio:,.1f}",
                    at_least(gain, gain_target),
                    f"{training:.0f}",
                    f"{even:.2g}",
                )
            else:
                row(label, name, f"{ratio:,.1f}", f"{gain:,.1f}", "", "")
    note = f"{label}: the instant price is within {result.metrics['rms_bp']:.2g} bp rms"
    if "120" in label or label.startswith("Asian"):
        true = pn.classical_price(
            pricer.problem.contract, pricer.problem.market, spot, 1, tolerance_bp=0.005
        ).value
        untrained = pn.Pricer(build_model(pricer.problem, {"name": "resnet"}, {}, {}, 0).surrogate)
        blind = untrained.monte_carlo(spot=spot, n_paths=2**18)
        note += f"; 95% intervals cover {true:.6f} in {coverage(pricer, spot, true):.1%} of 1,000 runs (93% to 97%)"
        note += (
            f"; an untrained control misses it by {(blind.value - true) / blind.stderr:.1f} standard errors"
        )
    return note


def main(options: Namespace) -> None:
    header(
        "contract",
        "method",
        "variance divided by",
        "gain at equal time",
        "training, s",
        "break-even prices at 0.1 bp",
    )
    notes = [compare(label, *case) for label, case in CASES.items() if wanted(options, label)]
    print("", *notes, sep="\n")
