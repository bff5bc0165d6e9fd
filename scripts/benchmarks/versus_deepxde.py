"""The exchange option beside DeepXDE, on the same 60,000 points. Needs the benchmark extra."""

import os
import time
from argparse import Namespace

import numpy as np
import torch

from benchmarks.common import at_least, at_most, header, row, train
from pricing_nn.evaluation.metrics import relative_l2
from pricing_nn.evaluation.points import scored

BUDGET = 240.0  # seconds


def fit_deepxde(vol: list[float], corr: float, rate: float) -> tuple[torch.nn.Module, float]:
    """4 x 40 sine on 2,500 points, Adam then L-BFGS, with exact values at expiry and where a spot is 0."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)

    def pde(x: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        total = dde.grad.jacobian(v, x, j=2) + rate * v
        for i in range(2):
            total = total - rate * x[:, i : i + 1] * dde.grad.jacobian(v, x, j=i)
            for j in range(2):
                covariance = vol[i] * vol[j] * (1 if i == j else corr)
                total = total - covariance / 2 * x[:, i : i + 1] * x[:, j : j + 1] * dde.grad.hessian(
                    v, x, i=i, j=j
                )
        return total

    def payoff(x: np.ndarray) -> np.ndarray:
        return np.maximum(x[:, :1] - x[:, 1:2], 0)

    box = dde.geometry.GeometryXTime(dde.geometry.Rectangle([0, 0], [5, 5]), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(box, payoff, lambda x, on_face: on_face and np.isclose(x[:2].min(), 0)),
        dde.icbc.IC(box, payoff, lambda _, at_expiry: at_expiry),
    ]
    data = dde.data.TimePDE(box, pde, conditions, num_domain=2500, num_boundary=400, num_initial=1000)
    model = dde.Model(data, dde.nn.FNN([3, *[40] * 4, 1], "sin", "Glorot normal"))
    start = time.perf_counter()
    model.compile("adam", lr=1e-3, verbose=0)
    model.train(iterations=1500, verbose=0)
    dde.optimizers.set_LBFGS_options(maxiter=200, ftol=0, gtol=0)
    model.compile("L-BFGS", verbose=0)
    while time.perf_counter() - start < BUDGET:  # the optimiser keeps its history between calls
        model.train(verbose=0)
    torch.set_default_dtype(torch.float32)
    return model.net, time.perf_counter() - start


def main(options: Namespace) -> None:
    ours = train("model=pinn asset=exchange")
    problem = ours.pricer.problem
    network, their_seconds = fit_deepxde(list(problem.market.vol), problem.market.corr, problem.market.rate)
    test = scored(problem, 60_000, 0, "beside DeepXDE")
    with torch.no_grad():
        their_prices = network(torch.cat([test.trades.spot, test.trades.maturity[:, None]], 1))[:, 0]
        theirs, own = (
            relative_l2(p, test.reference.value) for p in (their_prices, ours.pricer.value(test.trades))
        )
    reached = next(check["seconds"] for check in ours.history if check["val/rel_l2"] <= theirs)
    header("", "relative L2", "seconds")
    row("DeepXDE", theirs, their_seconds)
    row("pricing_nn", own, ours.metrics["train_seconds"])
    print(
        f"\nReaches DeepXDE's final error in {reached:.2f} s: {at_least(their_seconds / reached, 50)} times sooner"
    )
    print(f"Times more accurate: {at_least(theirs / own, 500)}")
    print(f"Share of its time: {at_most(ours.metrics['train_seconds'] / their_seconds, 0.333)}")
