"""Where a trade's nodes and time steps lie, and which trades can share them."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pricing_nn.contracts import Bermudan, european
from pricing_nn.contracts.barrier import BARRIERS, BarrierCall, BarrierPut
from pricing_nn.engines.heston.adi import Period
from pricing_nn.engines.heston.batches import distinct
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.mesh import Floats, Mesh, crowded
from pricing_nn.problem import Trades

# Each level adds this many intervals in spot and in variance, and at least this many time steps.
SPOTS = 8
VARIANCES = 3
STEPS = 4

_SPOT_SCALE = 0.4  # of the log spot's typical move: nodes are about even within this of where they crowd
_VARIANCE_SCALE = 0.25  # of the mean variance, likewise
_CELL = 3.0  # typical moves: spots within a cell this wide share their nodes
_REACH = 5.5  # typical moves, from the middle of that cell to the edges
_TAILS = 3.0  # the root of the largest variance is this many roots of its tail's mean above the usual
_SCALABLE = (european.Call, european.Put, *BARRIERS)  # twice every amount of money gives twice the price
_STAGES = (0.12, 0.26, 0.31, 0.31)  # of the maturity: steps are short while the payoff's kink is sharp


def as_array(value: Tensor) -> Floats:
    return value.detach().double().cpu().numpy()


def barrier_of(trades: Trades) -> BarrierCall | BarrierPut | None:
    return trades.payoff if isinstance(trades.payoff, BARRIERS) else None


def watched_on_dates(trades: Trades) -> BarrierCall | BarrierPut | None:
    payoff = barrier_of(trades)
    return payoff if payoff and payoff.monitoring == "discrete" else None


def unit(trades: Trades) -> Tensor:
    """(n,): the amount of money at which the nodes crowd. It is the strike, if the payoff is known to bend there."""
    return trades.level() if type(trades.payoff) in _SCALABLE else trades.spot[:, 0]


def _width(trades: Trades) -> Tensor:
    """(n,): how far the log spot typically moves."""
    drift = (trades.forward() / trades.spot).log()[:, 0]
    return (Law.of(trades).total_variance() + drift.square()).sqrt().clamp(1e-4, 2)


def _near_spot(trades: Trades) -> Tensor:
    """(n,): log(spot / unit), rounded so that near spots have the same nodes."""
    cell = _CELL * _width(trades)
    return ((trades.spot[:, 0] / unit(trades)).log() / cell).round()


def sharing(trades: Trades) -> tuple[Tensor, Tensor]:
    """The rows to solve, and for each trade the one of those whose solution is its own in another unit."""
    units = unit(trades)
    columns = [_near_spot(trades)] + ([] if type(trades.payoff) in _SCALABLE else [units])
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


def _spots(trades: Trades, size: int) -> tuple[Floats, NDArray[np.bool_]]:
    """(n, size) each: the nodes, and whether each is a barrier that is watched continuously."""
    law, width, units = Law.of(trades), _width(trades), unit(trades)
    centre = _CELL * width * _near_spot(trades)
    reach = (_REACH * width + 2.5 * (_tail(law) * law.maturity).sqrt()).clamp(max=14)
    payoff = barrier_of(trades)
    strike = torch.zeros_like(centre)
    barrier = (payoff.barrier / units).log() if payoff else strike

    def matters(mark: Tensor) -> Tensor:
        """An edge may be where the spot seldom goes, but a kink or a jump is left out only if it never does."""
        return (mark - centre).abs() < 3 * reach

    marks = torch.stack([mark.where(matters(mark), centre) for mark in (strike, barrier)])
    edges = [
        (centre - reach).minimum(marks.amin(0) - reach / 2),
        (centre + reach).maximum(marks.amax(0) + reach / 2),
    ]
    absorbing = np.zeros((len(trades), size), dtype=bool)
    if payoff and payoff.monitoring == "continuous":
        edge = 0 if payoff.side == 1 else -1
        edges[edge] = barrier.where(matters(barrier), edges[edge])
        absorbing[:, edge] = matters(barrier).cpu().numpy()
    if payoff:
        centre = barrier.where((barrier - centre).abs() < reach, centre)
    low, high = map(as_array, edges)
    centres = (as_array(marks[0]).clip(low, high), as_array(centre))
    logs = crowded(low, high, centres, as_array(_SPOT_SCALE * width), size)
    return as_array(units)[:, None] * np.exp(logs), absorbing


def mesh_of(trades: Trades, level: int) -> Mesh:
    """Spots crowd at the strike, and at the barrier or today's spot. Variances crowd at 0."""
    law = Law.of(trades)
    largest = _largest_variance(law)
    variance_scale = (_VARIANCE_SCALE * law.total_variance() / law.maturity).maximum(1e-4 * largest)
    spots, absorbing = _spots(trades, SPOTS * level + 1)
    return Mesh(
        spots=spots,
        variance_scale=as_array(variance_scale),
        variance_step=as_array((largest / variance_scale).asinh()) / (VARIANCES * level),
        n_variances=VARIANCES * level + 1,
        absorbing=absorbing,
    )


def periods_of(trades: Trades, level: int, ageing: float = 0.0) -> list[Period]:
    """Back from maturity, with one of the contract's dates between each two, if it has any.

    The maturity is longer by the share `ageing`, and the dates move as they do for theta.
    """
    longer = trades.with_values(maturity=trades.maturity * (1 + ageing))
    if not isinstance(trades.contract.exercise, Bermudan) and not watched_on_dates(trades):
        return [Period(share * as_array(longer.maturity), STEPS * level // len(_STAGES)) for share in _STAGES]
    grid = trades.grid()
    years, shares = as_array(longer.times(grid).diff()).T, np.diff(grid.fractions)
    return [Period(one, level * math.ceil(STEPS * share - 1e-6)) for one, share in zip(years, shares)][::-1]
