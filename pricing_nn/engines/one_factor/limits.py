"""From one level's solution to a price or Greek with its whole error."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import Bermudan
from pricing_nn.engines.early_exercise.refinement import Solution, bounded
from pricing_nn.engines.early_exercise.structure import within_bounds
from pricing_nn.engines.engine import Effort
from pricing_nn.engines.one_factor.settled import formula_without_vol
from pricing_nn.engines.one_factor.terms import barriers_of, knock_in_whole
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEAST_LEVELS = 5  # which give three extrapolations
PRICE_FLOOR_BP = 0.01  # for the edges, which are the same at every level
GREEK_FLOOR = 0.1  # of the aim, likewise


def extrapolated(levels: Sequence[int], values: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A `Limit`: Richardson's, for a scheme of second order and levels that are each twice the last but one.

    Two can agree by accident, so three are compared.
    """
    coarse, middle, fine = (new + (new - old) / 3 for old, new in zip(values[-5:], values[-3:]))
    spread = torch.maximum(2 * (fine - middle).abs(), (fine - coarse).abs())
    # Where there is hardly any noise a kink stays sharp, and the changes shrink by less than the quarter assumed.
    change = values[-1] - values[-3]
    shrinkage = (change / (values[-3] - values[-5])).nan_to_num().clamp(1 / 4, 3 / 4)
    left_out = change.abs() * (shrinkage / (1 - shrinkage) - 1 / 3)
    return fine, spread.maximum(left_out) + change.abs() / 16


def at_level(
    solve: Callable[[Collection[str], Trades, int], Solution],
    names: Collection[str],
    effort: Effort,
    trades: Trades,
    level: int,
) -> Solution:
    """What `solve` finds, with a Bermudan's choice today and a floor under each error."""
    solution = solve({"price", *names}, trades, level)
    if isinstance(trades.contract.exercise, Bermudan) and trades.contract.can_be_claimed_today:
        claimed = formula_without_vol(lambda trades: trades.payoff(trades.spot), trades)
        rows = claimed["price"] > solution["price"].value
        for name in names:
            solution[name].value[rows] = claimed[name][rows]

    def floor(name: str, value: Tensor) -> Tensor:
        if name == "price":
            return PRICE_FLOOR_BP * trades.basis_point() + 1e-7 * value.abs()
        return GREEK_FLOOR * min(1, effort.greek_tolerance) * greek_aim(name, value, trades)

    return {
        name: bounded(solution[name].value, solution[name].error + floor(name, solution[name].value))
        for name in names
    }


def knocked_in(trades: Trades, part: Solution, european: Callable[[Trades], Solution]) -> Solution:
    """For a knock-in, its `european` option less the knock-out `part`. For any other trade, that part."""
    contract = knock_in_whole(trades)
    if contract is None:
        return part
    whole = european(replace(trades, contract=contract))
    return {
        name: Estimate(whole[name].value - own.value, whole[name].stderr + own.stderr)
        for name, own in part.items()
    }


def clipped(trades: Trades, solution: Solution) -> Solution:
    """Within the bounds that the true values keep."""
    if barriers_of(trades) and "price" in solution:
        return solution | {"price": replace(solution["price"], value=solution["price"].value.relu())}
    return within_bounds(trades, solution)
