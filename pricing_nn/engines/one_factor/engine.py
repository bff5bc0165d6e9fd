"""Europeans, Americans, Bermudans and barriers on one asset, from its PDE on finer and finer meshes."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT, American, Bermudan, Contract
from pricing_nn.contracts.corridor import CORRIDORS
from pricing_nn.engines.early_exercise.refinement import Solution, bounded, refine
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.one_factor.layout import SPOTS
from pricing_nn.engines.one_factor.limits import LEAST_LEVELS, at_level, clipped, extrapolated, knocked_in
from pricing_nn.engines.one_factor.settled import by_rows, exact, is_settled
from pricing_nn.engines.one_factor.solver import solve, timeline_of
from pricing_nn.engines.one_factor.terms import is_solvable
from pricing_nn.markets import GBM, CurveGBM, LocalVol, Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEVELS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_WORK_A_PATH = 2  # the nodes times steps that each of `max_paths` buys, up to
_MOST_WORK = 2**23  # which takes about half a second
_TABLE_BP = (
    0.3  # allowed for reading smiles from their table, which is done where the tolerance is well above it
)
_LEAST_WIDTH = 1e-3  # vol x sqrt(maturity), below which a flat market's few paths do better than a mesh
_AMERICAN_WORK = 4  # times that of a step without exercise


def _solve_whole(names: Collection[str], trades: Trades, level: int, tabled: bool) -> Solution:
    """A knock-in's two parts are refined as one, since their difference may be far smaller than either."""
    solved = partial(solve, names, level=level, tabled=tabled)
    solution = knocked_in(trades, solved(trades), solved)
    if tabled:
        price = solution["price"]
        solution["price"] = bounded(price.value, price.error + _TABLE_BP * trades.basis_point())
    return solution


def _refined(names: tuple[str, ...], effort: Effort, trades: Trades) -> Solution:
    longest = trades[trades.maturity.argmax()[None]]
    work = SPOTS * timeline_of(longest, 2).times.size / 2 * len(names)
    if isinstance(trades.contract.exercise, American):
        work *= _AMERICAN_WORK
    most = min(_WORK_A_PATH * effort.max_paths, _MOST_WORK)
    levels = LEVELS[: max(LEAST_LEVELS, sum(work * level**2 <= most for level in LEVELS))]
    tabled = isinstance(trades.market, LocalVol) and (
        "price" not in names or effort.tolerance > 3 * _TABLE_BP
    )
    solver = partial(at_level, partial(_solve_whole, tabled=tabled), names, effort)
    return refine(solver, levels, extrapolated, trades, effort, LEAST_LEVELS)


def _solution(names: tuple[str, ...], trades: Trades, effort: Effort) -> Solution:
    """The price, or else Greeks."""

    def without_mesh(known: Trades) -> Solution:
        return knocked_in(known, exact(names, known), lambda european: _solution(names, european, effort))

    settled = is_settled(trades)
    solution = by_rows(names, trades, [(settled, without_mesh), (~settled, partial(_refined, names, effort))])
    return clipped(trades, solution)


def _with_curves(trades: Trades) -> Trades:
    """A flat market as the solver reads it."""
    flat = trades.market
    if type(flat) is not GBM:
        return trades
    age = trades.spot.new_zeros(1)
    return replace(
        trades, market=CurveGBM(flat.vol, rate=flat.rate, dividend=flat.dividend, corr=flat.corr, age=age)
    )


class OneFactor(Engine):
    name = "finite_differences"
    handles = frozenset([American.trait, Bermudan.trait, PATH_DEPENDENT])
    markets = (CurveGBM, LocalVol)
    cost = 1
    batch_size = 256

    def serves(self, contract: Contract, market: Market) -> bool:
        """Under flat GBM, only double barriers and touches lack a better engine."""
        if type(market) is GBM:
            return type(contract.payoff) in CORRIDORS
        return is_solvable(contract) and isinstance(market, self.markets)

    def covers(self, trades: Trades) -> Tensor:
        if type(trades.market) is GBM:
            return trades.rows(trades.gbm.vol[:, 0] * trades.maturity.sqrt()) > _LEAST_WIDTH
        return self.everywhere(trades, trades.n_assets == 1)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _solution(("price",), _with_curves(trades), effort)["price"]

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return _solution(effort.greeks, _with_curves(trades), effort)
