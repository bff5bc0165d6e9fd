"""The pictures of one run."""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from pricing_nn.engines import reference_greeks
from pricing_nn.evaluation.evidence import Evaluation
from pricing_nn.evaluation.exercise import exercise_region
from pricing_nn.evaluation.metrics import in_chunks
from pricing_nn.evaluation.plotting import panels
from pricing_nn.evaluation.points import (
    central_trades,
    greek_effort_for,
    has_costly_greeks,
    has_reference,
    has_stepped_paths,
)
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem, Trades

History = list[dict[str, float]]  # a row for each validation: step, seconds, losses and errors


def _spots(problem: Problem, count: int) -> torch.Tensor:
    return torch.linspace(problem.spot.low, problem.spot.high, count, dtype=torch.float64)


def _where_known(pricer: Pricer, trades: Trades, values: torch.Tensor) -> torch.Tensor:
    """`values` (n,), with NaN for the trades that a pricer's labels do not reach."""
    return torch.where(pricer.domain.covers(trades), values, torch.nan) if pricer.label_spans else values


def price_surface(pricer: Pricer) -> Figure:
    """Over two spots, or for any other number of assets over their common level and maturity."""
    problem, d = pricer.problem, pricer.problem.n_assets
    times = torch.linspace(*problem.ends("maturity"), 41, dtype=torch.float64)
    by_spots = d == 2 or (d > 2 and "maturity" not in problem.ranges)
    x, y = torch.meshgrid(_spots(problem, 41), _spots(problem, 41) if by_spots else times, indexing="ij")
    spot = torch.stack([x.flatten(), *[(y if by_spots else x).flatten()] * (d - 1)], 1)
    trades = central_trades(problem, spot, times[-1:] if by_spots else y.flatten())
    values = in_chunks(pricer.value, trades, pricer.surrogate.row_size)
    prices = _where_known(pricer, trades, values).view(x.shape).numpy()
    if d == 1 and "maturity" not in problem.ranges:
        figure, axes = panels()
        axes.plot(x[:, 0], prices[:, 0])
        axes.set(xlabel="spot", ylabel="price")
        return figure
    figure = Figure(figsize=(5.2, 4.2))
    space: Any = figure.add_axes((0, 0.07, 0.95, 0.95), projection="3d")
    space.plot_surface(x.numpy(), y.numpy(), prices, cmap="viridis", linewidth=0)
    labels = (
        ("spot 1", "spot 2" if d == 2 else "other spots")
        if by_spots
        else ("spot" if d == 1 else "every spot", "maturity")
    )
    space.set(xlabel=labels[0], ylabel=labels[1], zlabel="price")
    space.locator_params(nbins=5)
    space.view_init(25, -125)
    return figure


def error_map(evaluation: Evaluation) -> Figure:
    trades = evaluation.points.trades
    errors = ((evaluation.prices - evaluation.points.reference.value) / trades.basis_point()).numpy()
    shown = np.abs(errors[:8000]).argsort()  # the largest on top
    figure, axes = panels(width=6)
    moneyness, limit = trades.moneyness().clamp(0.2, 5).numpy()[shown], np.abs(errors).max() or 1
    if trades.maturity.min() == trades.maturity.max():
        axes.scatter(moneyness, errors[shown], s=6)
        axes.set(xlabel="moneyness", ylabel="error, bp")
        return figure
    dots = axes.scatter(
        moneyness,
        trades.maturity.numpy()[shown],
        c=errors[shown],
        s=8,
        cmap="coolwarm",
        vmin=-limit,
        vmax=limit,
    )
    axes.set(xlabel="moneyness", ylabel="maturity")
    figure.subplots_adjust(0.13, right=0.92)
    figure.colorbar(dots, label="error, bp")
    return figure


def _histogram(axes: Any, values: np.ndarray, log: bool) -> None:
    """Over a range that takes in 0, since homogeneity can make every error the same."""
    axes.hist(values, 60, range=(min(values.min(), 0), max(values.max(), 0)), log=log, histtype="stepfilled")


def error_histogram(evaluation: Evaluation) -> Figure:
    reference, trades = evaluation.points.reference.value, evaluation.points.trades
    errors = evaluation.prices - reference
    figure, (left, right) = panels(2)
    _histogram(left, (errors / trades.basis_point()).numpy(), log=True)
    left.set(xlabel="price - reference, bp", ylabel="points")
    _histogram(right, (-100 * errors / (reference.mean() or 1)).numpy(), log=False)
    right.set(xlabel="(reference - price) / mean reference, %")
    for axes in (left, right):
        axes.locator_params(axis="x", nbins=5)
    return figure


def greek_curves(pricer: Pricer) -> Figure:
    """In the first spot, the others staying at the middle of their range. The band is the measured error."""
    problem = pricer.problem
    spot = torch.full((120, problem.n_assets), problem.spot.middle, dtype=torch.float64)
    spot[:, 0] = _spots(problem, 121)[1:]
    trades = central_trades(problem, spot, spot.new_tensor([sum(problem.ends("maturity")) / 2]))
    ours = pricer.sensitivities(trades, ("delta", "gamma_diagonal", "theta"))
    has_engine = pricer.follows_its_market and has_reference(problem) and not has_stepped_paths(problem)
    is_costly = problem.n_assets > 10 or (has_engine and has_costly_greeks(problem))
    sparse = trades[3 :: 24 if is_costly else 6]
    theirs = reference_greeks(sparse, greek_effort_for(problem, ours.known, 0)) if has_engine else {}

    def first_entry(greek: torch.Tensor) -> torch.Tensor:
        return greek.reshape(len(greek), -1)[:, 0]

    figure, row = panels(len(ours.known), width=4.2)
    for name, axes in zip(ours.known, np.atleast_1d(row)):
        curve = _where_known(pricer, trades, first_entry(ours.known[name]))
        axes.plot(spot[:, 0], curve, label="network")
        if name in ours.errors:
            error = first_entry(ours.errors[name])
            axes.fill_between(spot[:, 0], curve - error, curve + error, alpha=0.25, label="its error")
        if name in theirs:
            axes.plot(sparse.spot[:, 0], first_entry(theirs[name].value), "k.", label="reference")
        axes.set(
            xlabel="first spot" if problem.n_assets > 1 else "spot", title=name.removesuffix("_diagonal")
        )
    figure.axes[0].legend()
    return figure


def loss_curves(history: History) -> Figure:
    figure, (left, right) = panels(2)
    for name in sorted({name for row in history for name in row if "loss" in name}):
        left.plot(*zip(*((row["step"], row[name]) for row in history if name in row)), label=name)
    measured = [row for row in history if "val/rel_l2" in row]
    right.plot([row["seconds"] for row in measured], [row["val/rel_l2"] for row in measured])
    right.set_visible(bool(measured))
    left.set(xlabel="step", yscale="log", title="loss")
    right.set(xlabel="seconds", yscale="log", title="relative L2 error on validation points")
    left.legend()
    return figure


def run_figures(pricer: Pricer, evaluation: Evaluation | None, history: History) -> dict[str, Figure]:
    """With no `evaluation`, no errors were measured."""
    figures = {"Price surface": price_surface(pricer)}
    if evaluation:
        figures["Error map"] = error_map(evaluation)
        figures["Error histogram"] = error_histogram(evaluation)
    figures["Greeks"] = greek_curves(pricer)
    if pricer.problem.contract.is_early:
        figures["Exercise region"] = exercise_region(pricer)
    return figures | ({"Loss curves": loss_curves(history)} if history else {})
