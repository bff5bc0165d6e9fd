"""Lookbacks that are watched continuously, under GBM with curves.

Let y >= 0 be the log distance from the spot to the level that it must pass, and F(t) the forward to maturity. The
mean of what the extreme will add is F(t) g(t, y). With a growth mu, and a side of 1 for a maximum and -1 for a minimum,

    g_t + vol^2 g_yy / 2 - side (mu + vol^2 / 2) g_y = 0,    g(T, y) = 0,    g_y(t, 0) = -S / F(t)

The last says that a record which the spot is just setting does not matter (Goldman, Sosin and Gatto, 1979).
"""

from typing import Any

import numpy as np
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts import Contract
from pricing_nn.contracts.lookback import LOOKBACKS
from pricing_nn.contracts.path import log
from pricing_nn.engines.first_passage import lookback_level
from pricing_nn.engines.one_factor.mesh import Floats, as_array
from pricing_nn.engines.one_factor.reduced import ReducedPDE, Solver, near, step_ends
from pricing_nn.engines.one_factor.stepping import STAGE, step_back
from pricing_nn.markets import CurveGBM, Market
from pricing_nn.problem import Trades

_NODES = 16  # that each level adds
_STEPS = 4  # likewise in time, between two points of the curves
_REACH = 8.0  # standard deviations to the far edge
_CROWDING = 4.0  # the far nodes are cosh of this times as far apart as the near ones


def _totals(trades: Trades, n_steps: int) -> tuple[Floats, Floats]:
    """(n, steps + 1) each: the log spot's variance and log(forward / spot). Steps are short near the maturity."""
    times = trades.rows(trades.maturity)[:, None] * step_ends(trades, n_steps, power=2)
    market = trades.lognormal
    return as_array(market.variances(times)[:, 0]), as_array(market.log_mean_growth(times)[:, 0])


def _nodes(trades: Trades, level: int) -> Floats:
    """(n, i): values of y."""
    variances, growths = _totals(trades, 1)
    edge = _REACH * np.sqrt(variances[:, -1]) + variances[:, -1] / 2 + np.ptp(growths, axis=1)
    shares = np.sinh(np.linspace(0, _CROWDING, _NODES * level + 1)) / np.sinh(_CROWDING)
    return edge.clip(1e-9)[:, None] * shares


def _march(side: int, variances: Floats, growths: Floats, nodes: Floats) -> Floats:
    """g (n, i) today. Column 0 of the system holds -g_y(t, 0), which is constant over a step and feeds the first node."""
    down, up = np.diff(nodes)[:, :-1], np.diff(nodes)[:, 1:]
    first = nodes[:, 1]
    values = np.zeros((len(nodes), nodes.shape[1] + 1))
    bands = np.zeros((3, *values.shape))
    inflows = np.exp((growths[:, 1:] + growths[:, :-1]) / 2 - growths[:, -1:])
    steps = zip(np.diff(variances).T[::-1], np.diff(growths).T[::-1], inflows.T[::-1])
    for variance, growth, inflow in steps:
        drift = -side * (growth + variance / 2)[:, None]
        # Where the drift outruns the noise across a cell, just enough is added to keep wiggles out.
        noise = np.maximum(variance[:, None], np.maximum(drift * up, -drift * down))
        bands[0, :, 2:-1] = -STAGE * (noise - drift * up) / (down * (down + up))
        bands[2, :, 2:-1] = -STAGE * (noise + drift * down) / (up * (down + up))
        bands[1] = 1 - bands[0] - bands[2]
        # On the edge, a mirrored node carries the slope.
        edge_noise = np.maximum(variance, np.abs(drift[:, 0]) * first)
        bands[0, :, 1] = -STAGE * (edge_noise / first - drift[:, 0])
        bands[2, :, 1] = -STAGE * edge_noise / first**2
        bands[1, :, 1] = 1 - bands[2, :, 1]
        values[:, 0] = inflow
        values = step_back(bands, values)
    progress.tick()
    return values[:, 1:]


def _read(trades: Trades, nodes: Floats, n_steps: int) -> Floats:
    """(3, n): the price, delta and gamma."""
    payoff: Any = trades.payoff
    side = payoff.side
    variances, growths = _totals(trades, n_steps)
    values = _march(side, variances, growths, nodes)
    level, level_is_spot = lookback_level(trades)
    distances = as_array(side * (log(level) - log(trades.spot[:, 0])))
    added = np.zeros((3, len(trades)))
    for row in np.flatnonzero(distances < nodes[:, -1]):
        curve = near(nodes[row], values[row], distances[row])
        added[:, row] = [curve(distances[row], order) for order in range(3)]

    spot, growth = as_array(trades.spot[:, 0]), np.exp(growths[:, -1])
    follows = level_is_spot.cpu().numpy()
    g, slope, curvature = added * growth
    has_strike = hasattr(payoff, "strike")
    against = as_array(payoff.strike) if has_strike else spot * growth
    price = side * (as_array(level) - against) + spot * g
    delta = g + side * np.where(follows, 1, -slope) - (0 if has_strike else side * growth)
    gamma = np.where(follows, 0, curvature - side * slope) / spot.clip(1e-100)
    return as_array(trades.discount()) * np.stack([price, delta, gamma])


class CurveLookback(ReducedPDE):
    def serves(self, contract: Contract, market: Market) -> bool:
        """By exact type, since a subclass may pay something else."""
        payoff: Any = contract.payoff
        is_continuous = type(payoff) in LOOKBACKS and payoff.monitoring == "continuous"
        return is_continuous and isinstance(market, CurveGBM) and market.scales_with_spot

    def solver(self, trades: Trades, level: int) -> Solver:
        nodes = _nodes(trades, level)

        def solve(moved: Trades, passed: Tensor) -> Floats:
            return _read(moved, nodes, _STEPS * level)

        return solve
