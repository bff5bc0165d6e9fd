"""Prices and Greeks from the PDE at one level of refinement."""

from collections.abc import Collection

import numpy as np
import torch

from pricing_nn.engines.early_exercise.refinement import Solution, bounded
from pricing_nn.engines.heston import layout
from pricing_nn.engines.heston.adi import Operator, march
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.layout import as_array
from pricing_nn.engines.heston.mesh import Floats, Mesh, polynomial_weights
from pricing_nn.engines.heston.payments import payments_of
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Trades

_BUMP = 1e-6  # on fixed nodes the solution is smooth enough for so small a step to one side
_NODES_TOGETHER = 2**14  # so that a step's arrays stay in the cache
_SPOT_POINTS = 6  # through which values are interpolated
_VARIANCE_POINTS = 4


def _around(above: np.ndarray, count: int, size: int) -> np.ndarray:
    """(n, count): the nodes on both sides of a place, from the first that is `above` it (n,), among `size`."""
    return (above - count // 2).clip(0, size - count)[:, None] + np.arange(count)


class Reader:
    """Reads values on a mesh at each trade's own spot and variance. `solved` (n,) is its row of the mesh."""

    def __init__(self, mesh: Mesh, solved: np.ndarray, spot: Floats, variance: Floats) -> None:
        spots = mesh.spots[solved]
        above = (spots < spot[:, None]).sum(1)
        columns = _around(above, _SPOT_POINTS, spots.shape[1])
        self.spots = np.take_along_axis(spots, columns, 1)
        self.gaps = np.diff(self.spots)
        self.spot_step = self.gaps[:, _SPOT_POINTS // 2 - 1]
        self.spot_weights = polynomial_weights(self.spots, spot)

        scale, step = mesh.variance_scale[solved], mesh.variance_step[solved]
        place = np.arcsinh(variance / scale) / step
        rows = _around(place.astype(int) + 1, _VARIANCE_POINTS, mesh.n_variances)
        self.variance_weights = polynomial_weights(rows.astype(float), place)[:2]
        self.variance_weights[1] /= (step * np.hypot(scale, variance))[:, None]
        self.near_rows = np.abs(rows - place[:, None]) < 1
        self.index = (solved[:, None, None], rows[:, :, None], columns[:, None])

    def _line(self, values: Floats, order: int) -> Floats:
        return (self.variance_weights[order, :, :, None] * values[self.index]).sum(1)

    def read(self, values: Floats, spot_order: int = 0, variance_order: int = 0) -> Floats:
        """(n,): the values (rows, j, i), or a derivative of them."""
        return (self.spot_weights[spot_order] * self._line(values, variance_order)).sum(1)

    def curvatures(self, values: Floats, variance_order: int = 0) -> Floats:
        """(n, 4): in spot, on the nearest nodes."""
        slopes = np.diff(self._line(values, variance_order)) / self.gaps
        return 2 * np.diff(slopes) / (self.gaps[:, 1:] + self.gaps[:, :-1])

    def straddles(self, region: np.ndarray) -> np.ndarray:
        """(n,): whether the edge of a region (rows, j, i) passes within a node or two."""
        inside, near = region[self.index][:, :, 1:-1], self.near_rows[:, :, None]
        return (inside & near).any((1, 2)) & (~inside & near).any((1, 2))


def _solve_block(
    leaders: Trades, solved: np.ndarray, spot: Floats, level: int, names: Collection[str]
) -> dict[str, Floats]:
    """Each name's value and doubt (2, n) at the spots (n,), which are in the units of their rows of `leaders`."""
    mesh = layout.mesh_of(leaders, level)
    final, on_date, claim = payments_of(leaders, mesh)
    market = {
        name: as_array(leaders.rows(value.flatten())) for name, value in parameters_of(leaders.market).items()
    }

    def values_with(bumped: str | None) -> Floats:
        numbers = {name: value + _BUMP * (name == bumped) for name, value in market.items()}
        periods = layout.periods_of(leaders, level, _BUMP * (bumped == "maturity"))
        return march(Operator(mesh, numbers), final, periods, on_date, claim)

    values = values_with(None)
    reader = Reader(mesh, solved, spot, market["variance"][solved])
    # An American's curvature jumps at the exercise boundary, whose place is known only to a node or so.
    beside = claim is not None and reader.straddles((values == claim) & (claim > 0))
    # A date's kink or jump is still sharper than the mesh, if the spot moves by less than a node until then.
    wait = torch.from_numpy(layout.periods_of(leaders, level)[-1].years).to(leaders.spot)
    move = as_array(Law.of(leaders)._replace(maturity=wait).total_variance().sqrt())[solved] * spot
    too_soon = on_date is not None and reader.spot_step > 2 * move

    def read(field: Floats, share: float, spot_order: int = 0, variance_order: int = 0) -> Floats:
        curvatures = reader.curvatures(field, variance_order)
        unseen = share * beside * np.abs(curvatures).max(1) + too_soon * np.ptp(curvatures, axis=1)
        doubt = unseen * reader.spot_step ** (2 - spot_order)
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
        vol, mean_vol = (np.sqrt(market[name][solved]) for name in ("variance", "mean_variance"))
        found["vega"] = 2 * (vol * found["variance_slope"] + mean_vol * found["mean_variance_slope"])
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
