"""The picture of where to exercise."""

import torch
from matplotlib.figure import Figure

from pricing_nn.evaluation.plotting import panels
from pricing_nn.evaluation.points import central_trades
from pricing_nn.pricer import Pricer
from pricing_nn.surrogates import StoppingSurrogate


@torch.no_grad()
def exercise_region(pricer: Pricer) -> Figure:
    """Over spot and time for one asset. For more, over two spots halfway through the option's life."""
    problem, surrogate, d = pricer.problem, pricer.surrogate, pricer.problem.n_assets
    figure, axes = panels()
    if not isinstance(surrogate, StoppingSurrogate):
        maturity = torch.linspace(*problem.ends("maturity"), 60, dtype=torch.float64)[1:]
        trades = central_trades(problem, maturity.new_full((len(maturity), 1), problem.spot.middle), maturity)
        boundary, shape = pricer.boundary_of(trades), trades.payoff.shape()
        assert shape is not None
        axes.fill_between(
            maturity, boundary, problem.spot.high if shape.sign > 0 else problem.spot.low, alpha=0.5
        )
        axes.set(
            xlabel="maturity",
            ylabel="spot",
            title="exercise where shaded",
            ylim=(problem.spot.low, problem.spot.high),
        )
        return figure
    trade = central_trades(
        problem, torch.ones(1, d, dtype=torch.float64), torch.tensor([problem.longest], dtype=torch.float64)
    )
    levels, steps = (
        torch.linspace(0.6 * problem.spot.low, 1.6 * problem.spot.high, 120).double(),
        surrogate.grid.n_steps,
    )
    if d == 1:
        dates, spot = slice(steps), levels[:, None, None, None].expand(-1, 1, steps, 1)
        across, labels = (
            surrogate.fractions[dates] * problem.longest,
            ("time", "spot", "exercise where shaded"),
        )
    else:
        dates, (second, first) = (
            slice(steps // 2, steps // 2 + 1),
            torch.meshgrid(levels, levels, indexing="ij"),
        )
        behind = {1: problem.spot.low, 0: problem.spot.middle, -1: problem.spot.high}[surrogate.side]
        spot = torch.stack([first, second, *[torch.full_like(first, behind)] * (d - 2)], -1)[:, :, None, None]
        when = f"exercise where shaded, at time {surrogate.fractions[dates].item() * problem.longest:.2g}"
        across, labels = levels, ("spot 1", "spot 2", when + f", others at {behind:g}" * (d > 2))
    stops = surrogate.stops(surrogate.claim(trade, spot), surrogate.holding(trade, spot, dates), dates)
    axes.pcolormesh(across, levels, stops.view(len(levels), -1), cmap="Blues", vmin=0, vmax=1.6)
    axes.set(xlabel=labels[0], ylabel=labels[1])
    axes.set_title(labels[2], fontsize=10)
    return figure
