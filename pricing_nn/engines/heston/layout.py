"""Where a trade's nodes lie, and which trades can share them."""

import numpy as np
from torch import Tensor

from pricing_nn.contracts import european
from pricing_nn.contracts.barrier import BARRIERS
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.mesh import Mesh
from pricing_nn.engines.one_factor.batches import distinct
from pricing_nn.engines.one_factor.layout import Crowd, log_drift, nodes_between, place_of
from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array
from pricing_nn.engines.one_factor.terms import barriers_of, bend_of
from pricing_nn.engines.one_factor.timeline import Timeline
from pricing_nn.problem import Trades

# Each level adds this many intervals in spot and in variance.
SPOTS = 8
VARIANCES = 3

_SPOT_SCALE = 0.4  # of the log spot's typical move: nodes are about even within this of where they crowd
_VARIANCE_SCALE = 0.25  # of the mean variance, likewise
_CELL = 3.0  # typical moves: spots within a cell this wide share their nodes
_REACH = 5.5  # typical moves, from the middle of that cell to the edges
_TAILS = 3.0  # the root of the largest variance is this many roots of its tail's mean above the usual
_SCALABLE = (european.Call, european.Put, *BARRIERS)  # twice every amount of money gives twice the price


def _scales(trades: Trades) -> bool:
    return type(trades.payoff) in _SCALABLE and trades.market.scales_with_spot


def unit(trades: Trades) -> Tensor:
    """(n,): the amount of money in which trades that share a solution are alike."""
    return trades.level() if _scales(trades) else trades.spot[:, 0]


def _width(trades: Trades) -> Tensor:
    """(n,): how far the log spot typically moves."""
    return (Law.of(trades).total_variance() + log_drift(trades).square()).sqrt().clamp(1e-4, 2)


def _near_spot(trades: Trades) -> Tensor:
    """(n,): log(spot / unit), rounded so that near spots have the same nodes."""
    cell = _CELL * _width(trades)
    return ((trades.spot[:, 0] / unit(trades)).log() / cell).round()


def sharing(trades: Trades) -> tuple[Tensor, Tensor]:
    """The rows to solve, and for each trade the one of those whose solution is its own in another unit."""
    units = unit(trades)
    columns = [_near_spot(trades)] + ([] if _scales(trades) else [units])
    for name, value in trades.values().items():
        if name != "spot":
            value = trades.rows(value, *value.shape[1:]).reshape(len(trades), -1).T
            columns.extend(value / units if trades.kinds[name].money else value)
    return distinct(columns)


def _tail(law: Law) -> Tensor:
    """(n,): the variance's upper tail is exponential, with about this mean."""
    return law.vol_of_vol.square() * law.memory() / 2


def _largest_variance(law: Law) -> Tensor:
    """(n,). It is past the mean variance, so that the drift there is down and needs no boundary condition."""
    last_mean = law.variance + (law.mean_variance - law.variance) * law.reversion * law.memory()
    root = 1.2 * law.variance.maximum(last_mean).sqrt() + _TAILS * _tail(law).sqrt()
    return root.square().maximum(1.2 * law.mean_variance).clamp(min=1e-4)


def _spots(trades: Trades, line: Timeline, size: int) -> tuple[Floats, Flags]:
    """(n, size) each: the nodes, and whether each is a barrier that is watched continuously."""
    law = Law.of(trades)
    width = _width(trades)
    centre = as_array(unit(trades).log() + _CELL * width * _near_spot(trades))
    reach = as_array((_REACH * width + 2.5 * (_tail(law) * law.maturity).sqrt()).clamp(max=14))
    bend = bend_of(trades)
    places = [centre if bend is None else place_of(as_array(bend), centre, reach)[0]]
    for barrier in barriers_of(trades):
        place = place_of(as_array(barrier.level), centre, reach)[0]
        places.append(np.where(np.abs(place - centre) < reach, place, centre))
    if len(places) == 1:
        places.append(centre)
    crowds = [Crowd(place, as_array(_SPOT_SCALE * width)) for place in places]
    return nodes_between(trades, line, centre, reach, crowds, size)


def mesh_of(trades: Trades, line: Timeline, level: int) -> Mesh:
    """Spots crowd at the strike, and at the barrier or today's spot. Variances crowd at 0."""
    law = Law.of(trades)
    largest = _largest_variance(law)
    variance_scale = (_VARIANCE_SCALE * law.total_variance() / law.maturity).maximum(1e-4 * largest)
    spots, absorbing = _spots(trades, line, SPOTS * level + 1)
    return Mesh(
        spots=spots,
        variance_scale=as_array(variance_scale),
        variance_step=as_array((largest / variance_scale).asinh()) / (VARIANCES * level),
        n_variances=VARIANCES * level + 1,
        absorbing=absorbing,
    )
