"""Prices and Greeks as means over scrambled Sobol points, run until their errors meet the effort."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.calculus.tolerances import greek_share
from pricing_nn.engines.engine import Effort
from pricing_nn.problem import Trades
from pricing_nn.problem.domain import trial_payments
from pricing_nn.simulation import Noise, average
from pricing_nn.values import Estimate, sigmas

# From rows (m,) and normals (d, paths, steps): each named number's mean (m, ...) over those paths.
Means = Callable[[Tensor, Tensor], Mapping[str, Tensor]]


@dataclass(frozen=True)
class Goal:
    """For a number (n, ...): a standard error of `floor`, or of `share` of the number if that is more.

    An event that no path met leaves no trace in the paths' spread. `unseen` is about what one path that met it
    would add to their sum, so the standard error is never taken to be under `unseen` / paths.
    """

    floor: Tensor
    share: float = 0.0
    unseen: Tensor | float = 0.0


def named_means(
    means: Means, goals: Mapping[str, Goal], noises: list[Noise], first: int, most: int, cost: float = 1
) -> dict[str, Estimate]:
    """Doubles each row's paths from `first` until all its goals are met, up to `most`."""
    shapes = {name: goal.floor.shape for name, goal in goals.items()}
    n = len(next(iter(goals.values())).floor)

    def columns(field: str) -> Tensor:
        parts = (getattr(goal, field) + torch.zeros_like(goal.floor) for goal in goals.values())
        return torch.cat([part.reshape(n, -1) for part in parts], 1)

    def integrand(rows: Tensor, normals: Tensor) -> Tensor:
        found = means(rows, normals)
        return torch.cat([found[name].reshape(len(rows), -1) for name in goals], 1)[None]

    estimate = average(
        integrand,
        noises,
        columns("floor"),
        first,
        most,
        cost,
        share=columns("share"),
        unseen=columns("unseen"),
        rows_at_once=n,
    )
    sizes = [shape[1:].numel() for shape in shapes.values()]
    parts = zip(shapes.items(), estimate.value.split(sizes, 1), estimate.stderr.split(sizes, 1))
    return {
        name: Estimate(value.reshape(shape), stderr.reshape(shape), estimate.dof, estimate.n_paths)
        for (name, shape), value, stderr in parts
    }


def _width(trades: Trades) -> Tensor:
    return (trades.typical_vol().amax(1) * trades.maturity.sqrt()).clamp(max=1).expand(len(trades))


def rare_payment(trades: Trades, continuous: bool) -> Tensor:
    """(n,): about what a path adds that goes a little further than any that was drawn.

    Past a kink that is in proportion to the standard deviation. Past a jump it is not.
    """
    size, width = 1e4 * trades.basis_point(), _width(trades)
    if trades.payoff.notional() is None and not hasattr(trades.payoff, "strike"):
        # Nothing says that it pays in the spots' money, and a payoff on returns does not.
        largest = trial_payments(trades.to("cpu")).abs().amax(0).to(size)
        size = torch.where(largest > 0, size.minimum(largest), size)
    return 0.3 * size * (width if continuous else width.sign())


def price_goal(trades: Trades, effort: Effort, rare: Tensor) -> Goal:
    return Goal(effort.tolerance * trades.basis_point().expand(len(trades)), unseen=rare)


def greek_goal(name: str, trades: Trades, effort: Effort, rare: Tensor, dof: int, part: float = 1.0) -> Goal:
    """`part` of the Greek's aim. `rare` (n,) is a rare path's payment, which a small move can switch on or off."""
    n, width = len(trades), _width(trades).clamp(min=1e-9)
    shape = (n, *[trades.n_assets] * trades.greek_axes().get(name, 1))
    spot, years = trades.spot.maximum(0.1 * trades.level()[:, None]), trades.maturity.expand(n)
    slope = 3 * rare / width  # in the log spot
    # How far a unit of each input moves the log spot. For gamma, the slope changes over a width.
    moves = {
        "delta": 1 / spot,
        "gamma_diagonal": 1 / (width[:, None] * spot.square()),
        "gamma": 1 / (width[:, None, None] * spot[:, :, None] * spot[:, None, :]),
        "vega": years.sqrt(),
        "theta": width / years.clamp(min=1e-9),
        "rho": years,
        "dividend_rho": years,
    }
    unseen = (
        (slope[:, None] * moves.get(name, width).reshape(n, -1))
        .expand(n, math.prod(shape[1:]))
        .reshape(shape)
    )
    scale = part * effort.greek_tolerance / sigmas(dof)
    floor = greek_aim(name, trades.spot.new_zeros(shape), trades)
    return Goal(scale * floor, scale * greek_share(name), unseen)
