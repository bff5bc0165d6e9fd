"""Prices and Greeks from the PDE at one level of refinement."""

from collections.abc import Collection

import numpy as np
import torch

from pricing_nn.contracts import American
from pricing_nn.engines.early_exercise.refinement import Solution, bounded
from pricing_nn.engines.heston import layout
from pricing_nn.engines.heston.adi import Operator, march
from pricing_nn.engines.heston.layout import as_array
from pricing_nn.engines.heston.mesh import Floats, Mesh, polynomial_weights
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Trades

_BUMP = 1e-6  # on fixed nodes the solution is smooth enough for so small a step to one side
_NODES_TOGETHER = 2**14  # so that a step's arrays stay in the cache
_SPOT_POINTS, _VARIANCE_POINTS = 6, 4


class Reader:
    """Reads values on a mesh at each trade's own spot and variance. `solved` (n,) is its row of the mesh."""

    def __init__(self, mesh: Mesh, solved: np.ndarray, spot: Floats, variance: Floats) -> None:
        spots = mesh.spots[solved]
        above = (spots < spot[:, None]).sum(1)
        columns = (above - _SPOT_POINTS // 2).clip(0, spots.shape[1] - _SPOT_POINTS)[:, None] + np.arange(
            _SPOT_POINTS
        )
        self.spots = np.take_along_axis(spots, columns, 1)
        self.spot_weights = polynomial_weights(self.spots, spot)

        scale, step = mesh.variance_scale[solved], mesh.variance_step[solved]
        place = np.arcsinh(variance / scale) / step
        rows = (place.astype(int) - 1).clip(0, mesh.n_variances - _VARIANCE_POINTS)[:, None] + np.arange(
            _VARIANCE_POINTS
        )
        self.variance_weights = polynomial_weights(rows.astype(float), place)[:2]
        self.variance_weights[1] /= (step * np.hypot(scale, variance))[:, None]
        self.near_rows = np.abs(rows - place[:, None]) < 1
        self.index = (solved[:, None, None], rows[:, :, None], columns[:, None])

    def _line(self, values: Floats, order: int) -> Floats:
        return (self.variance_weights[order, :, :, None] * values[self.index]).sum(1)

    def read(self, values: Floats, spot_order: int = 0, variance_order: int = 0) -> Floats:
        """(n,): the values (rows, j, i), or a derivative of them."""
        return (self.spot_weights[spot_order] * self._line(values, variance_order)).sum(1)

    def bend(self, values: Floats, spot_order: int = 0, variance_order: int = 0) -> Floats:
        """(n,): the values' largest curvature nearby, times the step in spot to the power 2 - `spot_order`."""
        gaps = np.diff(self.spots)
        curvature = (
            2 * np.diff(np.diff(self._line(values, variance_order)) / gaps) / (gaps[:, 1:] + gaps[:, :-1])
        )
        return np.abs(curvature).max(1) * gaps[:, 2] ** (2 - spot_order)

    def straddles(self, region: np.ndarray) -> np.ndarray:
        """(n,): whether the edge of a region (rows, j, i) passes within a node or two."""
        inside, near = region[self.index][:, :, 1:-1], self.near_rows[:, :, None]
        return (inside & near).any((1, 2)) & (~inside & near).any((1, 2))


def _solve_block(
    leaders: Trades, solved: np.ndarray, spot: Floats, level: int, names: Collection[str]
) -> dict[str, Floats]:
    """Each name's value and doubt (2, n) at the spots (n,), which are in the units of their rows of `leaders`."""
    mesh = layout.mesh_of(leaders, level)
    final, claim = layout.payments(leaders, mesh)
    market = {
        name: as_array(leaders.rows(value.flatten())) for name, value in parameters_of(leaders.market).items()
    }
    american = isinstance(leaders.contract.exercise, American)

    def values_with(bumped: str | None) -> Floats:
        numbers = {name: value + _BUMP * (name == bumped) for name, value in market.items()}
        periods = layout.periods_of(leaders, level, _BUMP * (bumped == "maturity"))
        return march(
            Operator(mesh, numbers), final, periods, claim if leaders.contract.is_early else None, american
        )

    values = values_with(None)
    reader = Reader(mesh, solved, spot, market["variance"][solved])
    # An American's curvature jumps at the exercise boundary, whose place is known only to a node or so.
    beside = american * reader.straddles((values == claim[:, None]) & (claim[:, None] > 0))

    def read(field: Floats, share: float, spot_order: int = 0, variance_order: int = 0) -> Floats:
        doubt = share * beside * reader.bend(field, spot_order, variance_order)
        return np.stack([reader.read(field, spot_order, variance_order), doubt])

    found = {
        "price": read(values, 1 / 16),
        "delta": read(values, 1 / 4, spot_order=1),
        "gamma": read(values, 1, spot_order=2),
        "variance_slope": read(values, 1 / 2, variance_order=1),
        "corr_delta": np.zeros((2, len(spot))),
    }
    for greek, name in leaders.greek_inputs().items():
        if greek not in found and (greek in names or (name == "mean_variance" and "vega" in names)):
            found[greek] = read((values_with(name) - values) / _BUMP, 1 / 2)
    if "theta" in found:
        found["theta"] *= np.array([[-1], [1]]) / as_array(leaders.maturity)[solved]
    if "vega" in names:
        roots = {name: np.sqrt(market[name][solved]) for name in ("variance", "mean_variance")}
        found["vega"] = sum(2 * root * found[f"{name}_slope"] for name, root in roots.items())
    found["gamma_diagonal"] = found["gamma"]
    return {name: found[name] for name in names}


def solve(names: Collection[str], trades: Trades, level: int) -> Solution:
    """The price or Greeks of those names, each with the part of its error that no comparison of levels shows."""
    leaders, group = layout.sharing(trades)
    units = layout.unit(trades)
    scale, solved = as_array(units / units[leaders][group]), group.cpu().numpy()
    spot = as_array(trades.spot[:, 0]) / scale
    found = {name: np.empty((2, len(trades))) for name in names}
    size = max(1, _NODES_TOGETHER // (layout.SPOTS * layout.VARIANCES * level**2))
    for start in range(0, len(leaders), size):
        rows = (solved >= start) & (solved < start + size)
        block = _solve_block(
            trades[leaders[start : start + size]], solved[rows] - start, spot[rows], level, names
        )
        for name in names:
            found[name][:, rows] = block[name]

    axes = trades.greek_axes() | {"price": 0, "gamma_diagonal": 1}
    spot_orders = {"delta": 1, "gamma": 2, "gamma_diagonal": 2}
    solution = {}
    for name, pair in found.items():
        scaled = torch.from_numpy(pair * scale ** (1 - spot_orders.get(name, 0))).to(trades.spot)
        solution[name] = bounded(*scaled.view(2, -1, *[1] * axes[name]))
    return solution
