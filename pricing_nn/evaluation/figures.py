"""The pictures of one run."""

from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from pricing_nn.engines import reference_greeks
from pricing_nn.evaluation.evidence import Evaluation
from pricing_nn.evaluation.exercise import exercise_region
from pricing_nn.evaluation.live.figures import live_figures
from pricing_nn.evaluation.metrics import TOLD_FROM_NOISE, in_chunks, is_within_noise, rms
from pricing_nn.evaluation.plotting import error_band, error_bars, panels
from pricing_nn.evaluation.points import (
    central_trades,
    greek_effort_for,
    has_costly_greeks,
    has_reference,
    has_stepped_paths,
)
from pricing_nn.evaluation.slices import slice_figure, slices
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.history import History
from pricing_nn.pricer.live.pricer import LivePricer
from pricing_nn.problem import Trades

MOST_DOTS = 8000


def _spots(pricer: Pricer, count: int, maturity: float) -> torch.Tensor:
    """Across those that it covers at that maturity, which may be a small part of their range."""
    problem = pricer.problem
    spots = torch.linspace(problem.spot.low, problem.spot.high, 401, dtype=torch.float64)
    trades = central_trades(
        problem, spots[:, None].expand(-1, problem.n_assets), spots.new_tensor([maturity])
    )
    covered = pricer.domain.covers(trades)
    spots = spots[covered] if covered.sum() > 1 else spots
    return torch.linspace(spots[0], spots[-1], count, dtype=torch.float64)


def _where_known(pricer: Pricer, trades: Trades, values: torch.Tensor) -> torch.Tensor:
    """`values` (n,), with NaN for the trades that the pricer would refuse."""
    return torch.where(pricer.domain.covers(trades), values, torch.nan)


def price_surface(pricer: Pricer) -> Figure:
    """Over two spots, or for any other number of assets over their common level and maturity."""
    problem, d = pricer.problem, pricer.problem.n_assets
    times = torch.linspace(*problem.ends("maturity"), 41, dtype=torch.float64)
    by_spots = d == 2 or (d > 2 and "maturity" not in problem.ranges)
    spots = _spots(pricer, 41, problem.longest)
    x, y = torch.meshgrid(spots, spots if by_spots else times, indexing="ij")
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
    falls = np.nansum(prices[0]) > np.nansum(prices[-1])  # as a put's does, whose slope would face away
    space.view_init(25, -55 if falls else -125)
    return figure


def error_map(evaluation: Evaluation) -> Figure:
    """At one maturity each error has the reference's as a bar. Over many, those within that bar are crosses."""
    points = evaluation.points.first(MOST_DOTS)
    trades = points.trades
    errors = (evaluation.prices[:MOST_DOTS] - points.reference.value) / trades.basis_point()
    noise = points.reference.error / trades.basis_point()
    moneyness = trades.moneyness().clamp(0.2, 5)
    figure, axes = panels(width=6)
    figure.subplots_adjust(0.13, right=0.92)
    if trades.maturity.min() == trades.maturity.max():
        error_bars(axes, moneyness, errors, noise, "network - reference")
        axes.axhline(0, color="grey", linewidth=0.6)
        axes.set(xlabel="moneyness", ylabel="error, bp")
        return figure
    order = errors.abs().argsort()  # the largest on top
    is_noise = (errors.abs() < noise)[order]
    crossed = order[is_noise]
    coloured = order[~is_noise]
    if len(crossed):
        label = "within the reference's error"
        axes.scatter(
            moneyness[crossed], trades.maturity[crossed], 10, "0.45", marker="x", lw=0.5, label=label
        )
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    limit = errors.abs().max().item() or 1
    dots = axes.scatter(
        moneyness[coloured],
        trades.maturity[coloured],
        8,
        errors[coloured].numpy(),
        cmap="coolwarm",
        vmin=-limit,
        vmax=limit,
    )
    axes.set(xlabel="moneyness", ylabel="maturity")
    figure.colorbar(dots, label="error, bp")
    return figure


def _histogram(axes: Any, values: np.ndarray, log: bool) -> None:
    """Over a range that takes in 0, since homogeneity can make every error the same."""
    axes.hist(values, 60, range=(min(values.min(), 0), max(values.max(), 0)), log=log, histtype="stepfilled")


def error_histogram(evaluation: Evaluation) -> Figure:
    """In bp and, unless the reference's noise may be most of them, relative to the mean price."""
    reference = evaluation.points.reference
    basis_point = evaluation.points.trades.basis_point()
    errors = evaluation.prices - reference.value
    is_noise = is_within_noise(rms(errors / basis_point), rms(reference.stderr / basis_point))
    figure, _ = panels(1 if is_noise else 2)
    left = figure.axes[0]
    _histogram(left, (errors / basis_point).numpy(), log=len(errors) > 300)
    left.set(xlabel="price - reference, bp", ylabel="points")
    if noise := rms(reference.error / basis_point):
        left.axvspan(
            -noise, noise, color="k", alpha=0.15, linewidth=0, label=f"the reference's error, {noise:.2g} rms"
        )
        left.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    if not is_noise:
        right = figure.axes[1]
        _histogram(right, (-100 * errors / (reference.value.mean() or 1)).numpy(), log=False)
        right.set(xlabel="(reference - price) / mean reference, %")
    for axes in figure.axes:
        axes.locator_params(axis="x", nbins=5)
    return figure


def greek_curves(pricer: Pricer) -> Figure:
    """In the first spot, the others staying at the middle of their range. The band is the measured error."""
    problem = pricer.problem
    spot = torch.full((120, problem.n_assets), problem.spot.middle, dtype=torch.float64)
    maturity = sum(problem.ends("maturity")) / 2
    spot[:, 0] = _spots(pricer, 121, maturity)[1:]
    trades = central_trades(problem, spot, spot.new_tensor([maturity]))
    ours = pricer.sensitivities(trades, ("delta", "gamma_diagonal", "theta"))
    has_engine = pricer.follows_its_market and has_reference(problem) and not has_stepped_paths(problem)
    is_costly = problem.n_assets > 10 or (has_engine and has_costly_greeks(problem))
    covered = pricer.domain.covers(trades).nonzero()[:, 0]
    count = 5 if is_costly else 20
    places = (torch.arange(count) + 0.5) / count
    theirs = {}
    if has_engine and len(covered):
        sparse = trades[covered[(len(covered) * places).long()].unique()]
        theirs = reference_greeks(sparse, greek_effort_for(problem, ours.known, 0))

    def first_entry(greek: torch.Tensor) -> torch.Tensor:
        return greek.reshape(len(greek), -1)[:, 0]

    figure, row = panels(len(ours.known), width=4.2)
    for name, axes in zip(ours.known, np.atleast_1d(row)):
        curve = _where_known(pricer, trades, first_entry(ours.known[name]))
        axes.plot(spot[:, 0], curve, label="network")
        if name in theirs:
            reference = theirs[name].map(first_entry)
            error_bars(axes, sparse.spot[:, 0], reference.value, reference.error, "reference")
        if name in ours.errors:
            error = first_entry(ours.errors[name])
            error_band(axes, spot[:, 0], curve, error)
        axes.set_xlabel("first spot" if problem.n_assets > 1 else "spot")
        axes.set_title(f"{name.removesuffix('_diagonal')}, maturity {maturity:.3g}")
    figure.axes[0].legend()
    return figure


def loss_curves(history: History, noise_bp: float) -> Figure:
    """`noise_bp` is the reference's rms standard error. The errors that it hides are shaded over."""
    figure, (left, right) = panels(2)
    for name in sorted({name for row in history for name in row if "loss" in name}):
        left.plot(
            *zip(*((row["step"], row[name]) for row in history if name in row)),
            ".-",
            markersize=3,
            label=name,
        )
    measured = [row for row in history if "val/rel_l2" in row]
    right.plot(
        [row["seconds"] for row in measured], [row["val/rel_l2"] for row in measured], ".-", markersize=3
    )
    right.set_visible(bool(measured))
    left.set(xlabel="step", yscale="log", title="loss")
    right.set(xlabel="seconds", yscale="log", title="relative L2 error on validation points")
    hidden = [row for row in measured if 0 < row["val/rms_bp"] <= TOLD_FROM_NOISE * noise_bp]
    if hidden:
        floor = TOLD_FROM_NOISE * noise_bp * hidden[-1]["val/rel_l2"] / hidden[-1]["val/rms_bp"]
        bottom = min(right.get_ylim()[0], floor / 1.5)
        right.axhspan(bottom, floor, color="0.88", zorder=3, label="within the reference's noise")
        right.set_ylim(bottom=bottom)
        right.legend()
    left.legend()
    return figure


def run_figures(pricer: Pricer, evaluation: Evaluation | None, history: History) -> dict[str, Figure]:
    """With no `evaluation`, no errors were measured."""
    if isinstance(pricer, LivePricer) and evaluation:
        figures = live_figures(pricer, evaluation) | {"Error histogram": error_histogram(evaluation)}
    else:
        figures = _price_figures(pricer, evaluation)
    if history:
        noise_bp = pricer.evidence.get("validation_error_bp", pricer.evidence.get("reference_error_bp", 0.0))
        figures["Loss curves"] = loss_curves(history, noise_bp)
    return figures


def _price_figures(pricer: Pricer, evaluation: Evaluation | None) -> dict[str, Figure]:
    figures = {"Price surface": price_surface(pricer)}
    if evaluation:
        figures["Error map"] = error_map(evaluation)
    for lines in slices(pricer, len(evaluation.prices) if evaluation else 0):
        figures[f"Across the {lines[0].name}"] = slice_figure(lines)
    if evaluation:
        figures["Error histogram"] = error_histogram(evaluation)
    figures["Greeks"] = greek_curves(pricer)
    if pricer.problem.contract.is_early:
        figures["Exercise region"] = exercise_region(pricer)
    return figures
