"""The simulated results of a run, at the middle of its domain."""

from typing import Any

import torch

from pricing_nn.engines import Effort, reference_price
from pricing_nn.evaluation.points import central_trades
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.monte_carlo import Simulation


def monte_carlo_evidence(pricer: Pricer, seed: int, n_paths: int) -> dict[str, Any]:
    """At the middle of the domain, beside plain paths of the same steps."""
    problem = pricer.problem
    spot = torch.full((1, problem.n_assets), problem.spot.middle, dtype=torch.float64)
    trade = central_trades(problem, spot, spot.new_tensor([problem.longest]))
    ours, plain = (
        pricer.simulate(trade, Simulation(n_paths, seed=seed, control=control)).map(torch.Tensor.item)
        for control in (True, False)
    )
    reference = reference_price(trade, Effort(0.1, 8 * n_paths, seed)).map(torch.Tensor.item)
    ratio = (plain.stderr / ours.stderr) ** 2 if ours.stderr else 1.0
    return {
        "spot": problem.spot.middle,
        "price": ours.value,
        "stderr": ours.stderr,
        "interval": list(ours.interval(0.95)),
        "n_paths": n_paths,
        "variance_ratio": ratio,
        "plain_paths": ratio * n_paths,
        "reference_price": reference.value,
        "reference_stderr": reference.stderr,
    }


def bounds_evidence(pricer: Pricer, seed: int, n_paths: int) -> dict[str, Any]:
    """At the middle of the domain."""
    problem = pricer.problem
    spot = torch.full((1, problem.n_assets), problem.spot.middle, dtype=torch.float64)
    lower, upper = pricer.bounds_of(
        central_trades(problem, spot, spot.new_tensor([problem.longest])), seed, n_paths
    )
    return {
        "spot": problem.spot.middle,
        "lower": lower.value.item(),
        "lower_stderr": lower.stderr.item(),
        "upper": upper.value.item(),
        "upper_stderr": upper.stderr.item(),
    }
