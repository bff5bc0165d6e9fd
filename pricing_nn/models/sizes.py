"""The problems that are too large for a model."""

from pricing_nn.contracts import Grid
from pricing_nn.errors import Unsupported
from pricing_nn.problem import Problem, sample, stream
from pricing_nn.surrogates import check_path_size

# With a range of corr every trade has its own matrix, so memory grows as the square of the assets.
MAX_ASSETS_SEEN_IN_PAIRS = 64  # by a network that has an input for each pair
MAX_ASSETS_LABELLED = 32  # in the default number of labels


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
