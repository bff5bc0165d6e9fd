"""Engines for payoffs whose path state and spot reduce to one variable, since a lognormal market scales."""

from collections.abc import Callable, Collection

import numpy as np
import torch
from scipy.interpolate import BSpline, make_interp_spline
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import PATH_DEPENDENT
from pricing_nn.engines.early_exercise.refinement import Solution, refine
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.one_factor.limits import GREEK_FLOOR, LEAST_LEVELS, PRICE_FLOOR_BP, extrapolated
from pricing_nn.engines.one_factor.mesh import Floats, as_array
from pricing_nn.engines.one_factor.solver import as_solution
from pricing_nn.markets import Carry
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEVELS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # each is twice the last but one
_BUMP = 1e-3  # of a standard deviation, to each side

# On one mesh: from trades, and the years (n,) by which they have aged, to the price, delta and gamma (3, n).
Solver = Callable[[Trades, Tensor], Floats]


def within_pieces(trades: Trades, shares: Tensor) -> tuple[Tensor, Tensor]:
    """The points of the curves cut each life into pieces, of which those past its maturity have no length.

    Gives the places at `shares` (k,) of each piece, (n, pieces, k), and the lengths (n, pieces, 1), as fractions of
    the maturity.
    """
    maturity = trades.rows(trades.maturity).detach()[:, None]
    longest = maturity.max().item()
    knots = trades.market.breakpoints() if isinstance(trades.market, Carry) else ()
    times = maturity.new_tensor([0.0, *(knot for knot in knots if knot < longest), torch.inf])
    ends = (times / maturity.clamp(min=1e-100)).clamp(max=1)
    lengths = ends.diff()[..., None]
    return ends[:, :-1, None] + lengths * shares, lengths


def step_ends(trades: Trades, n_steps: int, power: int = 1) -> Tensor:
    """(n, steps + 1): fractions of the maturity, with `n_steps` in each piece. A power of 2 shortens its last ones.

    A step across a curve's point would make the errors shrink unevenly.
    """
    shares = 1 - torch.linspace(1, 0, n_steps + 1, dtype=torch.float64)[1:].to(trades.spot) ** power
    return torch.nn.functional.pad(within_pieces(trades, shares)[0].flatten(1), (1, 0))


def near(nodes: Floats, values: Floats, place: float) -> BSpline:
    """The polynomial through the six of one row's values (i,) that are nearest a place."""
    start = np.clip(np.searchsorted(nodes, place) - 3, 0, len(nodes) - 6)
    return make_interp_spline(nodes[start : start + 6], values[start : start + 6], k=5)


def _slope(greek: str, trades: Trades, solver: Solver) -> Floats:
    """(n,): by a central difference."""
    maturity = trades.rows(trades.maturity)
    vol = trades.rows(trades.typical_vol()[:, 0])
    width = (vol * maturity.sqrt()).clamp(1e-4, 1)
    no_time = torch.zeros_like(maturity)
    if greek == "theta":
        bump = _BUMP * width * maturity.clamp(1e-6, 1)
        changes = (bump.minimum(maturity), -bump)
        prices = [solver(trades.with_values(maturity=maturity - years), years)[0] for years in changes]
    elif greek == "vega":
        bump = _BUMP * vol.clamp(min=1e-4)
        changes = (bump, -bump)
        prices = [solver(trades.with_vol_shifted(change[:, None]), no_time)[0] for change in changes]
    else:
        name = trades.greek_inputs()[greek]
        value = trades.values()[name]
        bump = _BUMP * width / maturity.clamp(min=1)
        changes = (bump, -bump)
        moved = (value + change.view(-1, *value.shape[1:]) for change in changes)
        prices = [solver(trades.with_values(**{name: each}), no_time)[0] for each in moved]
    return (prices[0] - prices[1]) / as_array(changes[0] - changes[1])


def _floor(name: str, value: Floats, trades: Trades) -> Floats:
    if name == "price":
        return PRICE_FLOOR_BP * as_array(trades.basis_point()) + 1e-7 * np.abs(value)
    shaped = torch.from_numpy(value).to(trades.spot).view(-1, *[1] * trades.greek_axes().get(name, 1))
    return GREEK_FLOOR * as_array(greek_aim(name, shaped, trades).flatten())


class ReducedPDE(Engine):
    """The error is the spread of three extrapolations from finer and finer meshes."""

    name = "finite_differences"
    handles = frozenset([PATH_DEPENDENT])
    cost = 1
    batch_size = 256

    def solver(self, trades: Trades, level: int) -> Solver:
        """On a mesh for these trades, of second order in 1 / level."""
        raise NotImplementedError

    def _solution(self, names: Collection[str], trades: Trades, effort: Effort) -> Solution:
        def solve(trades: Trades, level: int) -> Solution:
            solver = self.solver(trades, level)
            price, delta, gamma = solver(trades, trades.rows(0.0))
            found = {"price": price, "delta": delta, "gamma": gamma, "gamma_diagonal": gamma}
            found["corr_delta"] = np.zeros_like(price)
            found |= {name: _slope(name, trades, solver) for name in names if name not in found}
            pairs = {name: np.stack([found[name], _floor(name, found[name], trades)]) for name in names}
            return as_solution(trades, pairs)

        return refine(solve, LEVELS, extrapolated, trades, effort, LEAST_LEVELS)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return self._solution(("price",), trades, effort)["price"].map(Tensor.relu)

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return self._solution(effort.greeks, trades, effort)
