"""Americans, Bermudans, barriers and cash dividends on one asset, from Heston's PDE on finer and finer meshes.

Level k has 8k intervals in spot, 3k in variance and 4k time steps, or at least k between two dates. Spot nodes crowd
at the strike, and at the barrier or today's spot. Variance nodes crowd at 0, where the PDE itself is the boundary
condition. Delta, gamma and the slope in the variance are read from the mesh, and each other Greek takes one more solve.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT, American, Bermudan, Contract, european
from pricing_nn.engines.early_exercise.refinement import Solution, bounded, refine
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.heston import layout
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.fourier import Fourier
from pricing_nn.engines.heston.periods import periods_of, timeline_of
from pricing_nn.engines.heston.solver import solve
from pricing_nn.engines.one_factor.limits import LEAST_LEVELS, at_level, clipped, extrapolated, knocked_in
from pricing_nn.engines.one_factor.settled import by_rows, unless_settled
from pricing_nn.engines.one_factor.terms import barriers_of, is_solvable
from pricing_nn.markets import CurveHeston, Heston, Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEVELS = (2, 3, 4, 6, 8, 12, 16, 24, 32)  # each is twice the last but one
_LEAST_IF_DEGENERATE = 6
_WORK_A_PATH = 256  # the nodes times steps that each of `max_paths` buys, up to
_MOST_WORK = 2**26  # which takes a few seconds
_MOST_DATES = 400  # of a barrier, past which the meshes that can be afforded are too coarse


def _levels(trades: Trades, effort: Effort, n_solves: int) -> Sequence[int]:
    """Those that the effort pays for."""
    longest = trades[trades.maturity.argmax()[None]]
    steps = sum(period.n_steps for period in periods_of(longest, timeline_of(longest), 1))
    work = n_solves * layout.SPOTS * layout.VARIANCES * steps
    most = min(_WORK_A_PATH * effort.max_paths, _MOST_WORK)
    return LEVELS[: max(LEAST_LEVELS, sum(work * level**3 <= most for level in LEVELS))]


def _by_fourier(names: tuple[str, ...], effort: Effort, trades: Trades) -> Solution:
    if "price" in names:
        return {"price": Fourier().price(trades, effort)}
    return Fourier().greeks(trades, effort)


def _is_degenerate(trades: Trades) -> Tensor:
    """(n,): whether one direction has hardly any noise, since the variance sticks at 0 or moves with the spot.

    A kink then stays sharp, and several meshes can agree on a wrong value.
    """
    law = Law.of(trades)
    sticks = 2 * law.reversion * law.mean_variance < 0.05 * law.vol_of_vol.square()
    return sticks | ((law.spot_vol_corr.abs() > 0.9) & (law.vol_of_vol > 0))


def _solve_checked(names: tuple[str, ...], effort: Effort, trades: Trades, level: int) -> Solution:
    """With an error that also counts this level's miss of a European put in a flat market, whose price is known."""
    flat = trades.flattened() if isinstance(trades.market, CurveHeston) else trades
    put = replace(flat, contract=Contract(european.Put(trades.level())))
    solved = solve(names, put, level)
    known = _by_fourier(names, effort, put)
    return {
        name: bounded(part.value, part.error + (solved[name].value - known[name].value).abs())
        for name, part in at_level(solve, names, effort, trades, level).items()
    }


def _refined(names: tuple[str, ...], effort: Effort, trades: Trades, degenerate: bool) -> Solution:
    levels = _levels(trades, effort, n_solves=1 + len(set(names) & {"vega", *trades.greek_inputs()}))
    if not degenerate:
        return refine(
            partial(at_level, solve, names, effort), levels, extrapolated, trades, effort, LEAST_LEVELS
        )
    least = min(_LEAST_IF_DEGENERATE, len(levels))
    return refine(partial(_solve_checked, names, effort), levels, extrapolated, trades, effort, least)


def _on_meshes(names: tuple[str, ...], effort: Effort, trades: Trades) -> Solution:
    rows = _is_degenerate(trades)
    ways = [(rows == kind, partial(_refined, names, effort, degenerate=kind)) for kind in (False, True)]
    return by_rows(names, trades, ways)


def _solution(names: tuple[str, ...], trades: Trades, effort: Effort) -> Solution:
    """The price, or else Greeks."""
    solved = partial(unless_settled, names, partial(_on_meshes, names, effort))
    european_option = partial(_by_fourier, names, effort) if isinstance(trades.market, Heston) else solved
    return clipped(trades, knocked_in(trades, solved(trades), european_option))


class FiniteDifferences(Engine):
    name = "finite_differences"
    handles = frozenset([American.trait, Bermudan.trait, PATH_DEPENDENT])
    markets = (Heston, CurveHeston)
    cost = 2
    batch_size = 16
    shared_batch_size = 256

    def serves(self, contract: Contract, market: Market) -> bool:
        """Europeans too, where cash dividends or a quanto may leave them without a characteristic function."""
        is_needed = bool(contract.traits) or isinstance(market, CurveHeston)
        return is_needed and is_solvable(contract) and isinstance(market, self.markets)

    def covers(self, trades: Trades) -> Tensor:
        if any(barrier.dates for barrier in barriers_of(trades)):
            return self.everywhere(trades, trades.grid().n_steps <= _MOST_DATES)
        return self.everywhere(trades, trades.n_assets == 1)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _solution(("price",), trades, effort)["price"]

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return _solution(effort.greeks, trades, effort)
