"""Prices and Greeks from the PDE at one level of refinement."""

from collections.abc import Collection

import numpy as np
import torch

from pricing_nn.engines.early_exercise.refinement import Solution
from pricing_nn.engines.heston import layout
from pricing_nn.engines.heston.adi import march
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.mesh import Mesh
from pricing_nn.engines.heston.periods import periods_of, timeline_of
from pricing_nn.engines.one_factor.mesh import Flags, Floats, SpotReader, around, as_array, polynomial_weights
from pricing_nn.engines.one_factor.payments import Payments
from pricing_nn.engines.one_factor.solver import as_solution
from pricing_nn.engines.one_factor.timeline import Timeline, ageing, first_wait, has_sharp_drops
from pricing_nn.markets import Carried
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Trades

_BUMP = 1e-6  # on fixed nodes the solution is smooth enough for so small a step to one side
_NODES_TOGETHER = 2**14  # so that a step's arrays stay in the cache
_VARIANCE_POINTS = 4  # through which values are interpolated


class Reader:
    """Reads values on a mesh at each trade's own spot and variance. `solved` (n,) is its row of the mesh."""

    def __init__(self, mesh: Mesh, solved: np.ndarray, spot: Floats, variance: Floats) -> None:
        self.in_spot = SpotReader(mesh.spots[solved], spot)
        scale, step = mesh.variance_scale[solved], mesh.variance_step[solved]
        place = np.arcsinh(variance / scale) / step
        rows = around(place.astype(int) + 1, _VARIANCE_POINTS, mesh.n_variances)
        self.variance_weights = polynomial_weights(rows.astype(float), place)[:2]
        self.variance_weights[1] /= (step * np.hypot(scale, variance))[:, None]
        self.near_rows = np.abs(rows - place[:, None]) < 1
        self.index = (solved[:, None, None], rows[:, :, None], self.in_spot.columns[:, None])

    def near(self, values: Floats, order: int) -> Floats:
        """(n, 6): the values (rows, j, i), or their slope in the variance, on the nearest spots."""
        return (self.variance_weights[order, :, :, None] * values[self.index]).sum(1)

    def straddles(self, region: Flags) -> Flags:
        """(n,): whether the edge of a region (rows, j, i) passes within a node or two."""
        inside, near = region[self.index][:, :, 1:-1], self.near_rows[:, :, None]
        return (inside & near).any((1, 2)) & (~inside & near).any((1, 2))


def _numbers(trades: Trades) -> dict[str, Floats]:
    """The market's, (n,) each."""
    return {
        name: as_array(trades.rows(value.flatten())) for name, value in parameters_of(trades.market).items()
    }


def _solve_block(
    leaders: Trades, solved: np.ndarray, spot: Floats, level: int, names: Collection[str]
) -> dict[str, Floats]:
    """Each name's value and doubt (2, n) at the spots (n,), which are in the units of their rows of `leaders`."""
    line = timeline_of(leaders)
    mesh = layout.mesh_of(leaders, line, level)
    payments = Payments(leaders, mesh.spots, mesh.absorbing)

    def values_of(trades: Trades, line: Timeline) -> Floats:
        return march(mesh, _numbers(trades), payments, periods_of(trades, line, level))

    def values_after(years: Floats) -> Floats:
        aged = leaders.aged(torch.from_numpy(years).to(leaders.spot))
        return values_of(aged, timeline_of(leaders, aged))

    market = _numbers(leaders)
    values = values_of(leaders, line)
    reader = Reader(mesh, solved, spot, market["variance"][solved])
    beside = reader.straddles(payments.exercise_region(values))
    wait = first_wait(line, has_sharp_drops(leaders))
    until_then = Law.of(leaders)._replace(maturity=torch.from_numpy(wait).to(leaders.spot))
    move = as_array(until_then.total_variance().sqrt())[solved] * spot
    too_soon = (wait < line.times[:, -1])[solved] & (reader.in_spot.step > 2 * move)

    def read(field: Floats, share: float, spot_order: int = 0, variance_order: int = 0) -> Floats:
        return reader.in_spot.read(reader.near(field, variance_order), spot_order, share * beside, too_soon)

    found = {
        "price": read(values, 1 / 16),
        "delta": read(values, 1 / 4, spot_order=1),
        "gamma": read(values, 1, spot_order=2),
        "variance_slope": read(values, 1 / 2, variance_order=1),
        "corr_delta": np.zeros((2, len(spot))),
    }
    if "theta" in names:
        # Ageing parts an ex-date or a knot from a date, which adds a period. Both ends of the difference have it.
        years = ageing(line)
        is_carried = isinstance(leaders.market, Carried)
        sooner = values_after(years) if is_carried else values
        later = values_after(2 * years if is_carried else years)
        found["theta"] = read((later - sooner) / years[:, None, None], 1 / 2)
    for greek, name in leaders.greek_inputs().items():
        if greek not in found and (greek in names or (name == "mean_variance" and "vega" in names)):
            bumped = leaders.with_values(**{name: leaders.values()[name] + _BUMP})
            found[greek] = read((values_of(bumped, line) - values) / _BUMP, 1 / 2)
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

    spot_orders = {"delta": 1, "gamma": 2, "gamma_diagonal": 2}
    scaled = {name: pair * scale ** (1 - spot_orders.get(name, 0)) for name, pair in found.items()}
    return as_solution(trades, scaled)
