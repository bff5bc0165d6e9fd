"""How large a network, and how long a run, each kind of problem gets by default, and what is too large."""

from dataclasses import dataclass
from typing import Any

from pricing_nn.contracts import Grid
from pricing_nn.errors import Unsupported
from pricing_nn.problem import Problem, sample, stream
from pricing_nn.surrogates import AmericanSurrogate, Gated, KinkSurrogate, RainbowSurrogate, check_path_size
from pricing_nn.surrogates.diffusion import DiffusionSurrogate
from pricing_nn.surrogates.kink import structure

# With a range of corr every trade has its own matrix, so memory grows as the square of the assets.
MAX_ASSETS_SEEN_IN_PAIRS = 64  # by a network that has an input for each pair
MAX_ASSETS_LABELLED = 32  # in the default number of labels


@dataclass(frozen=True)
class Size:
    network: dict[str, Any]
    lm: dict[str, Any]  # the Levenberg-Marquardt stage


def _exact(width: int, depth: int, points: int, steps: int) -> Size:
    """For a function of two features, which a small network matches to seven digits."""
    return Size({"width": width, "depth": depth}, {"batch_size": points, "steps": steps})


def _fitted(width: int, depth: int, points: int, steps: int, resample_every: int) -> Size:
    """For a function that no small network matches exactly, so that fresh points matter more than digits."""
    return Size(
        {"width": width, "depth": depth, "activation": "swish", "precision": 32},
        {"batch_size": points, "steps": steps, "resample_every": resample_every, "schedule": "cooldown"},
    )


def default_size(problem: Problem, form: type[Gated], model: str) -> Size:
    d, parametric = problem.n_assets, bool({"vol", "corr"} & problem.ranges.keys())
    if form is DiffusionSurrogate:
        n_inputs = len({"spot", "maturity", *problem.market.states, *problem.ranges})
        return _fitted(16, 3, 2500, 200, 4) if n_inputs <= 2 else _fitted(22, 3, 4000, 200, 2)
    if form is AmericanSurrogate:
        return _fitted(24, 3, 5000, 240, 2) if parametric else _fitted(16, 3, 3000, 200, 4)
    if issubclass(form, KinkSurrogate):
        if structure(problem).lognormal:
            return _exact(16, 2, 1200, 320)
        resample_every = 2 + d // 8  # a batch costs more with every asset
        if not parametric:
            return _fitted(16, 2, 3000, 80, resample_every)
        # A few assets are further from one lognormal than many are.
        if 2 < d <= 30:
            return _fitted(30 if d <= 10 else 28, 3, 7000, 280, resample_every)
        return _fitted(26, 3, 6000, 240, resample_every)
    if form is RainbowSurrogate:
        if parametric and model == "mlp" and d > 2:  # a label costs a fraction of a residual
            return _fitted(32, 3, 8000, 220, 2) if d == 3 else _fitted(28, 3, 6000, 200, 2)
        if parametric:
            return _fitted(26, 3, 5500, 180, 3) if d == 3 else _fitted(20, 3, 4000, 100, 4)
        return _fitted(20, 2, 2500, 56 if d <= 2 else 110, 4)
    return _exact(20, 3, 3000, 200)


def check_pairs(problem: Problem, model: str) -> None:
    """For a network that has an input for each correlation that varies."""
    if "corr" in problem.ranges and problem.n_assets > MAX_ASSETS_SEEN_IN_PAIRS:
        raise Unsupported(
            f"n_assets is {problem.n_assets}, and with a range of corr this form of model={model} takes at most "
            f"{MAX_ASSETS_SEEN_IN_PAIRS}. Give one corr, or a matrix."
        )


def check_default_labels(problem: Problem, model: str) -> None:
    if "corr" in problem.ranges and problem.n_assets > MAX_ASSETS_LABELLED:
        others = "use model=resnet" if problem.contract.traits else "give model.n_labels, or use model=pinn"
        raise Unsupported(
            f"n_assets is {problem.n_assets}, and with a range of corr the labels of model={model} fit in memory "
            f"for at most {MAX_ASSETS_LABELLED}. Give one corr, or {others}."
        )


def path_size(problem: Problem, n_steps: int | None, model: str) -> int:
    """How many numbers one path gives a network that reads every date. Too many are refused."""
    check_pairs(problem, model)
    trades = sample(problem, 2, stream(0, "calibration"))
    n_dates = trades.grid(n_steps).n_steps
    n_states = sum(trades.values()[name][0].numel() for name in problem.market.states)
    per_date = problem.n_assets + n_states + len(problem.range_columns(trades))
    check_path_size(n_dates, per_date)
    return n_dates * per_date


def normals_a_path(problem: Problem, grid: Grid) -> int:
    return sample(problem, 2, stream(0, "calibration")).n_drivers * grid.fine.n_steps
