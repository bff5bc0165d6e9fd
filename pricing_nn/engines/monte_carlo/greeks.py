"""One trade's simulated Greeks, each by the best estimator that is unbiased for it, run to its aim."""

from collections.abc import Callable

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import PAYOFFS
from pricing_nn.engines.engine import Effort, greek_rounding
from pricing_nn.engines.monte_carlo.differences import (
    SPOT_GREEKS,
    Bumps,
    differences,
    first_bumps,
    prices_a_draw,
)
from pricing_nn.engines.monte_carlo.estimators import Estimator
from pricing_nn.engines.monte_carlo.pathwise import PATHWISE, pathwise_means
from pricing_nn.engines.sampled import Goal, greek_goal, named_means, rare_payment
from pricing_nn.parameters import KINDS, eigenvalue_below
from pricing_nn.problem import Trades
from pricing_nn.simulation import Noise
from pricing_nn.simulation.averaging import path_cost
from pricing_nn.values import Estimate, sigmas

FIRST_PATHS = 2**13
MOST_WORK = 2**32  # paths x assets x steps x prices: some tens of seconds
# Of the gap between two bumps. Over a third, so that it covers the correction where a kink has made that wrong.
BIAS_SHARE = 0.4
_NOISE_PART = 0.7  # of a difference's aim; the rest is for its bias
_MOST_HALVINGS = 10

Noises = Callable[[], list[Noise]]  # the same points each time


@torch.inference_mode(False)
def simulated_greeks(
    estimator: Estimator, trade: Trades, effort: Effort, noises: Noises
) -> dict[str, Estimate]:
    trade = trade.map(lambda value: value.detach().clone())
    if not (trade.typical_vol() * trade.maturity).any():
        return _without_variance(estimator, trade, effort, noises())
    pathwise = set(PATHWISE) if estimator.is_continuous(trade) else set()
    if pathwise and eigenvalue_below(trade.lognormal.corr, 1e-6):
        pathwise.discard("corr_delta")
    greeks: dict[str, Estimate] = {}
    if names := [name for name in effort.greeks if name in pathwise]:
        greeks |= _along_paths(estimator, trade, names, effort, noises())
    if names := [name for name in effort.greeks if name not in pathwise]:
        greeks |= _by_differences(estimator, trade, names, effort, noises)
    return greeks


def _without_variance(
    estimator: Estimator, trade: Trades, effort: Effort, noises: list[Noise]
) -> dict[str, Estimate]:
    """At expiry or at no volatility the price has the payoff's own kinks and jumps.

    As in the formulas, gamma is 0 on a kink, and every Greek is 0 on a jump.
    """
    # A built-in payoff is straight between its kinks, so that volatility adds nothing to its theta.
    if type(trade.payoff) in PAYOFFS.values() and trade.market.has_vol():
        trade = trade.with_vol_shifted(torch.full_like(trade.spot, -KINDS["vol"].high))
    names = list(effort.greeks)
    most = FIRST_PATHS if trade.typical_vol().any() else 1
    bumps = first_bumps(estimator, trade, names)
    if trade.maturity > 0:  # nothing smooths an event that a little more time would bring about
        bumps["theta"] = bumps["theta"] / 1000
    greeks, gaps = _with_bumps(estimator, trade, names, effort, noises, bumps, most)
    for name, greek in greeks.items():
        # Across a jump, a slope halves as the bump doubles: the gap is 3/7 of the corrected value.
        share = gaps[name].value / greek.value
        undefined = share.abs() > 0.1 if name.startswith("gamma") else (share - 3 / 7).abs() < 0.01
        floor = greek_rounding(name, torch.zeros_like(greek.value), trade)
        greeks[name] = greek.map((~undefined).mul).widened(floor)
    return greeks


def _most_paths(estimator: Estimator, trade: Trades, effort: Effort, prices: int) -> int:
    """Drawing the normals costs about as much as four prices."""
    affordable = MOST_WORK // (trade.n_drivers * estimator.grid.fine.n_steps * (4 + prices))
    return min(effort.max_paths, max(256, affordable))


def _along_paths(
    estimator: Estimator, trade: Trades, names: list[str], effort: Effort, noises: list[Noise]
) -> dict[str, Estimate]:
    rare = rare_payment(trade, trade.payoff.is_continuous())
    goals = {name: greek_goal(name, trade, effort, rare, len(noises) - 1) for name in names}
    most = _most_paths(estimator, trade, effort, prices=4)
    found = named_means(
        lambda _, normals: pathwise_means(estimator, trade, estimator.draw(normals), names),
        goals,
        noises,
        min(FIRST_PATHS, most),
        most,
        estimator.path_cost,
    )
    return {name: mean.widened(greek_rounding(name, mean.value, trade)) for name, mean in found.items()}


def _by_differences(
    estimator: Estimator, trade: Trades, names: list[str], effort: Effort, noises: Noises
) -> dict[str, Estimate]:
    """Short runs halve the bumps that are too wide. A long one then narrows the noise, and checks them again."""
    bumps = first_bumps(estimator, trade, names)
    most = _most_paths(estimator, trade, effort, prices_a_draw(estimator, trade, names))
    paths, long_runs = min(FIRST_PATHS, most), 0
    for _ in range(_MOST_HALVINGS):
        greeks, gaps = _with_bumps(estimator, trade, names, effort, noises(), bumps, paths)
        aims = {name: effort.greek_tolerance * greek_aim(name, greeks[name].value, trade) for name in names}
        long_runs += paths > FIRST_PATHS
        if long_runs == 2 or all((greeks[name].error <= aims[name]).all() for name in names):
            break
        narrower = narrowed(bumps, gaps, aims)
        if narrower is None and paths == most:
            break
        bumps, paths = (bumps, most) if narrower is None else (narrower, paths)
    return greeks


def narrowed(bumps: Bumps, gaps: dict[str, Estimate], aims: dict[str, Tensor]) -> Bumps | None:
    """With those halved whose bias is beyond doubt and takes too much of the aim. None if there are none."""
    halved: Bumps = {}
    for name, gap in gaps.items():
        bias = BIAS_SHARE * gap.value.abs()
        wide = ((bias > (1 - _NOISE_PART) * aims[name]) & (gap.value.abs() > gap.error))[0]
        if wide.any():
            key = "spot" if name in SPOT_GREEKS else name
            wide = wide.any(1) if name == "gamma" else wide
            halved[key] = torch.where(wide, bumps[key] / 2, halved.get(key, bumps[key]))
    return bumps | halved if halved else None


def _with_bumps(
    estimator: Estimator,
    trade: Trades,
    names: list[str],
    effort: Effort,
    noises: list[Noise],
    bumps: Bumps,
    most: int,
) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """The Greeks, with their bias counted in their errors; and the gaps between the two bumps."""
    dof, rare = len(noises) - 1, rare_payment(trade, trade.payoff.is_continuous())
    goals = {name: greek_goal(name, trade, effort, rare, dof, _NOISE_PART) for name in names}
    goals |= {f"gap of {name}": Goal(torch.full_like(goals[name].floor, torch.inf)) for name in names}

    def means(_: Tensor, normals: Tensor) -> dict[str, Tensor]:
        pairs, found = differences(estimator, trade, estimator.draw(normals), names, bumps), {}
        for name in names:
            narrow, wide = pairs[name]
            found[name] = (narrow + (narrow - wide) / 3)[None]
            found[f"gap of {name}"] = (narrow - wide)[None]
        return found

    cost = estimator.path_cost * path_cost(trade.market)
    found = named_means(means, goals, noises, min(FIRST_PATHS, most), most, cost)
    gaps = {name: found[f"gap of {name}"] for name in names}
    greeks: dict[str, Estimate] = {}
    for name in names:
        bias = BIAS_SHARE * gaps[name].value.abs() + estimator.precision * size_over_bumps(name, trade, bumps)
        greeks[name] = found[name].widened(bias / sigmas(dof))
    return greeks, gaps


def size_over_bumps(name: str, trade: Trades, bumps: Bumps) -> Tensor:
    """Times the prices' precision, it is what their last digits add to a difference."""
    spot = bumps["spot"]
    divisors = bumps | {"delta": spot, "gamma_diagonal": spot.square(), "gamma": spot.outer(spot)}
    size = 1e4 * trade.basis_point() * (1 + trade.spot.sum() / trade.level())
    return size / divisors[name]
