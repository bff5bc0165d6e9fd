"""Europeans, Americans, Bermudans and barriers on one asset, from its PDE on finer and finer meshes."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT, American, Bermudan, Contract
from pricing_nn.engines.early_exercise.refinement import Solution, refine
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.one_factor.layout import SPOTS
from pricing_nn.engines.one_factor.limits import LEAST_LEVELS, at_level, completed, extrapolated
from pricing_nn.engines.one_factor.settled import unless_settled
from pricing_nn.engines.one_factor.solver import solve, timeline_of
from pricing_nn.engines.one_factor.terms import is_solvable, knock_in_whole
from pricing_nn.markets import CurveGBM, Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEVELS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_WORK_A_PATH = 2  # the nodes times steps of one solve that each of `max_paths` buys, up to
_MOST_WORK = 2**23  # which takes about half a second


def _refined(names: tuple[str, ...], effort: Effort, trades: Trades) -> Solution:
    longest = trades[trades.maturity.argmax()[None]]
    work = SPOTS * timeline_of(longest, 2).times.size / 2
    most = min(_WORK_A_PATH * effort.max_paths, _MOST_WORK)
    levels = LEVELS[: max(LEAST_LEVELS, sum(work * level**2 <= most for level in LEVELS))]
    return refine(partial(at_level, solve, names, effort), levels, extrapolated, trades, effort, LEAST_LEVELS)


def _solution(names: tuple[str, ...], trades: Trades, effort: Effort) -> Solution:
    """The price, or else Greeks."""
    if knock_in_whole(trades):  # its two parts share the error
        effort = replace(effort, tolerance=effort.tolerance / 2, greek_tolerance=effort.greek_tolerance / 2)
    solved = partial(unless_settled, names, partial(_refined, names, effort))
    return completed(trades, solved(trades), solved)


class OneFactor(Engine):
    name = "finite_differences"
    handles = frozenset([American.trait, Bermudan.trait, PATH_DEPENDENT])
    markets = (CurveGBM,)
    cost = 1
    batch_size = 256

    def serves(self, contract: Contract, market: Market) -> bool:
        return is_solvable(contract) and isinstance(market, self.markets)

    def covers(self, trades: Trades) -> Tensor:
        return self.everywhere(trades, trades.n_assets == 1)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _solution(("price",), trades, effort)["price"]

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return _solution(effort.greeks, trades, effort)
