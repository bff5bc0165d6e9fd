"""The exchange option beside DeepXDE, on the same 60,000 points. Needs the benchmark extra."""

import math
import os
import time
from argparse import Namespace
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.common import at_least, at_most, header, row, train
from pricing_nn.evaluation.metrics import relative_l2
from pricing_nn.evaluation.points import scored
from pricing_nn.problem import Trades
from pricing_nn.training import Result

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


def seconds_to_reach(run: Result, error: float) -> float:
    """When a run's validation first had that relative L2 error; infinite if it never did."""
    return next((check["seconds"] for check in run.history if check["val/rel_l2"] <= error), math.inf)


def main(options: Namespace) -> None:
    """The plain form is DeepXDE's kind of network and loss. The default also builds the payoff in."""
    default = train("model=pinn asset=exchange")
    plain = train("model=pinn asset=exchange model.form=plain")
    problem = default.pricer.problem
    network, their_seconds = fit_deepxde(list(problem.market.vol), problem.market.corr, problem.market.rate)
    test = scored(problem, 60_000, 0, "beside DeepXDE")

    @torch.no_grad()
    def error(price: Callable[[Trades], torch.Tensor]) -> float:
        return relative_l2(price(test.trades), test.reference.value)

    theirs = error(lambda trades: network(torch.cat([trades.spot, trades.maturity[:, None]], 1))[:, 0])
    header("", "relative L2", "seconds", "seconds to DeepXDE's final error")
    row("DeepXDE", theirs, their_seconds, their_seconds)
    for label, run in (("pricing_nn, model.form=plain", plain), ("pricing_nn", default)):
        reached = seconds_to_reach(run, theirs)
        # The network's own output, since DeepXDE's is not held within the bounds of arbitrage either.
        own = error(run.pricer.unbounded_value)
        row(label, own, run.metrics["train_seconds"], reached if reached < math.inf else "never")
    print(f"\nThe default, times sooner: {at_least(their_seconds / seconds_to_reach(default, theirs), 50)}")
    print(f"Times more accurate: {at_least(theirs / error(default.pricer.unbounded_value), 500)}")
    print(f"Share of its time: {at_most(default.metrics['train_seconds'] / their_seconds, 0.333)}")
