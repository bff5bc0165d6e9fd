"""Americans, Bermudans and barriers on one asset, from Heston's PDE on finer and finer meshes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import PATH_DEPENDENT, American, Bermudan, Contract, european
from pricing_nn.contracts.barrier import BARRIERS
from pricing_nn.engines.early_exercise.refinement import Solution, bounded, refine
from pricing_nn.engines.early_exercise.structure import within_bounds
from pricing_nn.engines.engine import Effort, Engine, gathered, greek_rounding, rounding
from pricing_nn.engines.heston import layout
from pricing_nn.engines.heston.batches import formula_greeks
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.fourier import Fourier
from pricing_nn.engines.heston.payments import paid, paid_on_hit
from pricing_nn.engines.heston.solver import solve
from pricing_nn.markets import Heston, Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEVELS = (2, 3, 4, 6, 8, 12, 16, 24, 32)  # each is twice the last but one
_LEAST_LEVELS = 5  # which give three extrapolations
_LEAST_IF_DEGENERATE = 6
_WORK_A_PATH = 256  # the nodes times steps that each of `max_paths` buys, up to
_MOST_WORK = 2**26  # which takes a few seconds
_MOST_DATES = 400  # of a barrier, past which the meshes that can be afforded are too coarse
_PRICE_FLOOR_BP = 0.01  # for the edges, which are the same at every level
_GREEK_FLOOR = 0.1  # of the aim, likewise


def _extrapolated(levels: Sequence[int], values: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A `Limit`: Richardson's, for a scheme of second order. Two can agree by accident, so three are compared."""
    coarse, middle, fine = (new + (new - old) / 3 for old, new in zip(values[-5:], values[-3:]))
    spread = torch.maximum(2 * (fine - middle).abs(), (fine - coarse).abs())
    # Where the variance sticks at 0 a kink stays sharp, and the changes shrink by less than the quarter assumed.
    change = values[-1] - values[-3]
    shrinkage = (change / (values[-3] - values[-5])).nan_to_num().clamp(1 / 4, 3 / 4)
    left_out = change.abs() * (shrinkage / (1 - shrinkage) - 1 / 3)
    return fine, spread.maximum(left_out) + change.abs() / 16


def _levels(trades: Trades, effort: Effort, n_solves: int) -> Sequence[int]:
    """Those that the effort pays for."""
    steps = sum(period.n_steps for period in layout.periods_of(trades, 1))
    work = n_solves * layout.SPOTS * layout.VARIANCES * steps
    most = min(_WORK_A_PATH * effort.max_paths, _MOST_WORK)
    return LEVELS[: max(_LEAST_LEVELS, sum(work * level**3 <= most for level in LEVELS))]


def _is_past_barrier(trades: Trades) -> Tensor:
    payoff = layout.barrier_of(trades)
    if payoff is None:
        return Engine.everywhere(trades, False)
    return payoff.side * (trades.spot[:, 0] - payoff.barrier) <= 0


def _first_look(trades: Trades) -> Tensor:
    """(n,): the years until a barrier is first watched, or until the first chance to exercise."""
    dates = next(iter(trades.contract.schedules(1.0).values()), None)
    if dates is None or (layout.barrier_of(trades) and not layout.watched_on_dates(trades)):
        return trades.rows(0.0)
    grid = trades.grid()
    return trades.times(grid)[:, grid.columns(dates)[0]]


def _is_settled(trades: Trades) -> Tensor:
    """(n,): whether what will be paid is known today."""
    is_hit = _is_past_barrier(trades) & (_first_look(trades) == 0)
    return is_hit | (trades.maturity == 0) | (trades.spot[:, 0] < 1e-12 * trades.level())


def _settled_price(trades: Trades) -> Tensor:
    """The spot has no time to move, or stays at 0. So only the first date and the last can matter."""
    last = trades.discount() * paid(trades, trades.forward())
    time = _first_look(trades)
    if not trades.contract.is_early:
        return torch.where(_is_past_barrier(trades), trades.market.discount(time) * paid_on_hit(trades), last)
    first = trades.market.discount(time) * trades.payoff(trades.market.forward(trades.spot, time))
    return torch.where(first > last, first, last)


def _exact(names: tuple[str, ...], trades: Trades, found: dict[str, Tensor]) -> Solution:
    def error(name: str, value: Tensor) -> Tensor:
        return 100 * rounding(trades, value) if name == "price" else greek_rounding(name, value, trades)

    return {name: Estimate(found[name], error(name, found[name])) for name in names}


def _solve_level(names: tuple[str, ...], effort: Effort, trades: Trades, level: int) -> Solution:
    solution = solve({"price", *names}, trades, level)
    if isinstance(trades.contract.exercise, Bermudan) and trades.contract.can_be_claimed_today:
        claimed = formula_greeks(lambda trades: trades.payoff(trades.spot), trades)
        rows = claimed["price"] > solution["price"].value
        for name in names:
            solution[name].value[rows] = claimed[name][rows]

    def floor(name: str, value: Tensor) -> Tensor:
        if name == "price":
            return _PRICE_FLOOR_BP * trades.basis_point() + 1e-7 * value.abs()
        return _GREEK_FLOOR * min(1, effort.greek_tolerance) * greek_aim(name, value, trades)

    return {
        name: bounded(solution[name].value, solution[name].error + floor(name, solution[name].value))
        for name in names
    }


def _european(names: tuple[str, ...], trades: Trades, effort: Effort) -> Solution:
    return (
        {"price": Fourier().price(trades, effort)} if "price" in names else Fourier().greeks(trades, effort)
    )


def _is_degenerate(trades: Trades) -> Tensor:
    """(n,): whether one direction has hardly any noise, since the variance sticks at 0 or moves with the spot.

    A kink then stays sharp, and several meshes can agree on a wrong value.
    """
    law = Law.of(trades)
    sticks = 2 * law.reversion * law.mean_variance < 0.05 * law.vol_of_vol.square()
    return sticks | ((law.spot_vol_corr.abs() > 0.9) & (law.vol_of_vol > 0))


def _solve_checked(names: tuple[str, ...], effort: Effort, trades: Trades, level: int) -> Solution:
    """With an error that also counts this level's miss of a European put, whose price is known."""
    put = replace(trades, contract=Contract(european.Put(trades.level())))
    solved, known = solve(names, put, level), _european(names, put, effort)
    return {
        name: bounded(part.value, part.error + (solved[name].value - known[name].value).abs())
        for name, part in _solve_level(names, effort, trades, level).items()
    }


def _refined(names: tuple[str, ...], trades: Trades, effort: Effort, degenerate: bool) -> Solution:
    levels = _levels(trades, effort, n_solves=1 + len(set(names) & {"vega", *trades.greek_inputs()}))
    least = min(_LEAST_IF_DEGENERATE, len(levels)) if degenerate else _LEAST_LEVELS
    solver = partial(_solve_checked if degenerate else _solve_level, names, effort)
    return refine(solver, levels, _extrapolated, trades, effort, least)


def _solution(names: tuple[str, ...], trades: Trades, effort: Effort) -> Solution:
    """The price, or else Greeks."""
    settled, parts = _is_settled(trades), []
    if settled.any():
        known = trades[settled]
        parts.append((settled.nonzero()[:, 0], _exact(names, known, formula_greeks(_settled_price, known))))
    for degenerate in (False, True):
        rows = ~settled & (_is_degenerate(trades) == degenerate)
        if rows.any():
            parts.append((rows.nonzero()[:, 0], _refined(names, trades[rows], effort, degenerate)))
    solution = {name: gathered([(rows, part[name]) for rows, part in parts]) for name in names}

    payoff = layout.barrier_of(trades)
    if payoff is None:
        return within_bounds(trades, solution)
    if not payoff.knocks_out:
        vanilla = Contract((european.Call if payoff.sign == 1 else european.Put)(payoff.strike))
        whole = _european(names, replace(trades, contract=vanilla), effort)
        solution = {
            name: Estimate(whole[name].value - part.value, whole[name].stderr + part.stderr)
            for name, part in solution.items()
        }
    if "price" in solution:
        solution["price"] = replace(solution["price"], value=solution["price"].value.relu())
    return solution


class FiniteDifferences(Engine):
    name = "finite_differences"
    handles = frozenset([American.trait, Bermudan.trait, PATH_DEPENDENT])
    markets = (Heston,)
    cost = 2
    batch_size = 16
    shared_batch_size = 256

    def serves(self, contract: Contract, market: Market) -> bool:
        known = contract.is_early or type(contract.payoff) in BARRIERS
        return known and super().serves(contract, market)

    def covers(self, trades: Trades) -> Tensor:
        if layout.watched_on_dates(trades):
            return self.everywhere(trades, trades.grid().n_steps <= _MOST_DATES)
        return self.everywhere(trades, trades.n_assets == 1)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _solution(("price",), trades, effort)["price"]

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return _solution(effort.greeks, trades, effort)
