"""The simulated results of a run, at the middle of its domain."""

from typing import Any

import torch

from pricing_nn.engines import Effort, reference_price
from pricing_nn.evaluation.points import central_trades
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.monte_carlo import Simulation
from pricing_nn.problem import Problem, Trades


def _central_trade(problem: Problem) -> Trades:
    spot = torch.full((1, problem.n_assets), problem.spot.middle, dtype=torch.float64)
    return central_trades(problem, spot, spot.new_tensor([problem.longest]))


def monte_carlo_evidence(pricer: Pricer, seed: int, n_paths: int) -> dict[str, Any]:
    """Beside plain paths of the same steps. Under a stepped market every `stderr` counts the steps' bias."""
    problem = pricer.problem
    trade = _central_trade(problem).to(pricer.surrogate.device)
    ours = pricer.simulate(trade, Simulation(n_paths, seed=seed)).map(torch.Tensor.item)
    plain = pricer.simulate(trade, Simulation(n_paths, seed=seed, control=False)).map(torch.Tensor.item)
    # A stepped path costs many exact ones, and at a finer tolerance the engine would go on halving its steps.
    effort = Effort(1.0, n_paths, seed) if problem.market.steps_a_year else Effort(0.1, 8 * n_paths, seed)
    reference = reference_price(trade, effort).map(torch.Tensor.item)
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
    """It needs no engine, so it can judge a rule that none can check."""
    trade = _central_trade(pricer.problem).to(pricer.surrogate.device)
    lower, upper = pricer.bounds_of(trade, seed, n_paths)
    return {
        "spot": pricer.problem.spot.middle,
        "lower": lower.value.item(),
        "lower_stderr": lower.stderr.item(),
        "upper": upper.value.item(),
        "upper_stderr": upper.stderr.item(),
    }
