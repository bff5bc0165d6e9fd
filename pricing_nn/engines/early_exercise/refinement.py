"""Solves at finer and finer levels, until three in a row agree."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.calculus.tolerances import greek_aim
from pricing_nn.engines.engine import Effort
from pricing_nn.problem import Trades
from pricing_nn.values import SIGMAS, Estimate

# Values by name, each with the part of its error that no comparison of levels would show.
Solution = dict[str, Estimate]
# From the levels so far and a quantity's value at each: its best value, and a bound on that value's error.
Limit = Callable[[Sequence[int], list[Tensor]], tuple[Tensor, Tensor]]


def bounded(value: Tensor, error: Tensor) -> Estimate:
    """An estimate whose `error` is this bound."""
    return Estimate(value, error.expand(value.shape) / SIGMAS)


def aim(name: str, value: Tensor, trades: Trades, effort: Effort) -> Tensor:
    """The `error` that is good enough."""
    if name == "price":
        # The tolerance is a standard error. One asset is cheap enough for the whole error to meet it.
        return effort.tolerance * trades.basis_point() * (1 if trades.n_assets == 1 else SIGMAS)
    return effort.greek_tolerance * greek_aim(name, value, trades)


def last_level(levels: Sequence[int], values: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A `Limit`. Two levels can agree by accident, so the last is compared with both before it."""
    coarse, middle, fine = values[-3:]
    return fine, torch.maximum(2 * (fine - middle).abs(), (fine - coarse).abs())


def refine(
    solve: Callable[[Trades, int], Solution],
    levels: Sequence[int],
    limit: Limit,
    trades: Trades,
    effort: Effort,
    least_levels: int = 3,
) -> Solution:
    """Each row stops at the first level where all its errors meet their aims, or else at the last."""
    rows = torch.arange(len(trades), device=trades.spot.device)
    history: list[dict[str, Tensor]] = []
    found: Solution = {}
    for count, level in enumerate(levels, 1):
        active = trades[rows]
        solution = solve(active, level)
        history.append({name: part.value for name, part in solution.items()})
        progress.tick()
        if count < least_levels:
            continue
        unfinished = torch.zeros_like(rows, dtype=torch.bool)
        for name, part in solution.items():
            value, error = limit(levels[:count], [values[name] for values in history])
            error = error + part.error
            whole = found.setdefault(name, Estimate(torch.empty_like(value), torch.empty_like(value)))
            whole.value[rows] = value
            whole.stderr[rows] = error / SIGMAS
            unfinished |= (error > aim(name, value, active, effort)).reshape(len(rows), -1).any(1)
        rows = rows[unfinished]
        history = [{name: value[unfinished] for name, value in values.items()} for values in history]
        if not len(rows):
            break
    return found
