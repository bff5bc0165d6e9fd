"""The picture of where to exercise."""

import torch
from matplotlib.figure import Figure
from torch import Tensor

from pricing_nn.evaluation.plotting import panels
from pricing_nn.evaluation.points import central_trades
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.boundary import first_exercised
from pricing_nn.surrogates import StoppingSurrogate
from pricing_nn.surrogates.free_boundary import FreeBoundarySurrogate

_TITLE = "exercise where shaded"


@torch.no_grad()
def exercise_region(pricer: Pricer) -> Figure:
    """Over spot and time for one asset. For more, over two spots halfway through the option's life."""
    if isinstance(pricer.surrogate, StoppingSurrogate):
        return _region_of_rule(pricer.surrogate)
    return _region_past_boundary(pricer)


def _region_past_boundary(pricer: Pricer) -> Figure:
    problem, spots = pricer.problem, pricer.problem.spot
    maturity = torch.linspace(*problem.ends("maturity"), 60, dtype=torch.float64)[1:]
    trades = central_trades(problem, maturity.new_full((len(maturity), 1), spots.middle), maturity)
    shape = trades.payoff.shape()
    assert shape is not None
    deepest = trades.rows(spots.high if shape.sign > 0 else spots.low)
    if isinstance(pricer.surrogate, FreeBoundarySurrogate):  # under negative rates the region has a far end
        deepest = first_exercised(pricer.surrogate.margin, trades, deepest, trades.level())
    figure, axes = panels()
    axes.fill_between(maturity, pricer.boundary_of(trades), deepest, alpha=0.5)
    axes.set(xlabel="maturity", ylabel="spot", title=_TITLE, ylim=(spots.low, spots.high))
    return figure


def _stops(rule: StoppingSurrogate, spot: Tensor, dates: slice) -> Tensor:
    """For spots (..., 1, dates, d) of the central trade, with the market's own states as they are today."""
    problem = rule.problem
    trade = central_trades(problem, spot.new_ones(1, problem.n_assets), spot.new_tensor([problem.longest]))
    states = rule.today(trade)[..., problem.n_assets :]
    state = torch.cat([spot, states.expand(*spot.shape[:-1], -1)], -1)
    return rule.stops(rule.claim(trade, state), rule.holding(trade, state, dates), dates)


def _region_of_rule(rule: StoppingSurrogate) -> Figure:
    problem, n_steps = rule.problem, rule.grid.n_steps
    spots, n_others = problem.spot, problem.n_assets - 2
    levels = torch.linspace(0.6 * spots.low, 1.6 * spots.high, 120, dtype=torch.float64)
    times = rule.fractions * problem.longest
    figure, axes = panels()
    if problem.n_assets == 1:
        across, title = times[:-1], _TITLE
        stops = _stops(rule, levels[:, None, None, None].expand(-1, 1, n_steps, 1), slice(n_steps))
        axes.set(xlabel="time", ylabel="spot")
    else:
        halfway = n_steps // 2
        across, title = levels, f"{_TITLE}, at time {times[halfway].item():.2g}"
        second, first = torch.meshgrid(levels, levels, indexing="ij")
        behind = {1: spots.low, 0: spots.middle, -1: spots.high}[rule.side]
        spot = torch.stack([first, second, *[torch.full_like(first, behind)] * n_others], -1)
        stops = _stops(rule, spot[:, :, None, None], slice(halfway, halfway + 1))
        axes.set(xlabel="spot 1", ylabel="spot 2")
        if n_others:
            title += f", others at {behind:g}"
    if problem.market.states:
        title += f"\nwith today's {' and '.join(problem.market.states)}"
    axes.pcolormesh(across, levels, stops.view(len(levels), -1), cmap="Blues", vmin=0, vmax=1.6)
    axes.set_title(title, fontsize=10)
    return figure
