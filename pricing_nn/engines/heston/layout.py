"""Where a trade's nodes lie, which trades can share them, and what is paid on them."""

import math

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Bermudan, european
from pricing_nn.contracts.barrier import BARRIERS, BarrierCall, BarrierPut
from pricing_nn.engines.heston.adi import Period
from pricing_nn.engines.heston.batches import distinct
from pricing_nn.engines.heston.characteristic import Law
from pricing_nn.engines.heston.mesh import Floats, Mesh, crowded
from pricing_nn.problem import Trades

# A level is this many intervals in spot and in variance, and at least this many time steps.
SPOTS = 8
VARIANCES = 3
STEPS = 4

_SPOT_SCALE = 0.4  # of the log spot's typical move: nodes are about even within this of where they crowd
_VARIANCE_SCALE = 0.25  # of the mean variance, likewise
_REACH = 5.5  # typical moves, from today's spot to the edges
_TAILS = 3.0  # the root of the largest variance is this many roots of its tail's mean above the usual
_SCALABLE = (european.Call, european.Put, *BARRIERS)  # twice every amount of money gives twice the price
_STAGES = (0.12, 0.26, 0.31, 0.31)  # of the maturity: steps are short while the payoff's kink is sharp
_SAMPLES = 32  # of the payoff around each node


def as_array(value: Tensor) -> Floats:
    return value.detach().double().cpu().numpy()


def barrier_of(trades: Trades) -> BarrierCall | BarrierPut | None:
    return trades.payoff if isinstance(trades.payoff, BARRIERS) else None


def unit(trades: Trades) -> Tensor:
    """(n,): the amount of money at which the nodes crowd. It is the strike, if the payoff is known to bend there."""
    return trades.level() if type(trades.payoff) in _SCALABLE else trades.spot[:, 0]


def _width(trades: Trades) -> Tensor:
    """(n,): how far the log spot typically moves."""
    drift = (trades.forward() / trades.spot).log()[:, 0]
    return (Law.of(trades).total_variance() + drift.square()).sqrt().clamp(1e-4, 2)


def _near_spot(trades: Trades) -> Tensor:
    """(n,): log(spot / unit), rounded so that near spots have the same nodes."""
    cell = 3 * _width(trades)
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


def mesh_of(trades: Trades, level: int) -> Mesh:
    """Spots crowd at the strike, and at the barrier or today's spot. Variances crowd at 0."""
    law, width, units = Law.of(trades), _width(trades), unit(trades)
    # The variance's tail is exponential, with about this mean.
    tail = law.vol_of_vol.square() * law.memory() / 2
    highest_mean = law.variance.maximum(law.total_variance() / law.maturity)
    highest_mean = highest_mean.maximum(
        law.variance + (law.mean_variance - law.variance) * law.reversion * law.memory()
    )
    top = (
        (1.2 * highest_mean.sqrt() + _TAILS * tail.sqrt())
        .square()
        .maximum(1.2 * law.mean_variance)
        .clamp(min=1e-4)
    )
    variance_scale = (_VARIANCE_SCALE * law.total_variance() / law.maturity).maximum(1e-4 * top)

    centre = 3 * width * _near_spot(trades)
    reach = (_REACH * width + 2.5 * (tail * law.maturity).sqrt()).clamp(max=14)
    edges = [centre - reach, centre + reach]
    absorbing = np.zeros((len(trades), SPOTS * level + 1), dtype=bool)
    if payoff := barrier_of(trades):
        barrier = (payoff.barrier / units).log()
        within = (barrier - centre).abs() < reach
        edge = 0 if payoff.side == 1 else -1
        edges[edge] = barrier.where(within, edges[edge])
        centre = barrier.where(within, centre)
        absorbing[:, edge] = within.cpu().numpy()
    low, high = map(as_array, edges)
    centres = (np.clip(0, low, high), as_array(centre))
    logs = crowded(low, high, centres, as_array(_SPOT_SCALE * width), absorbing.shape[1])
    return Mesh(
        spots=as_array(units)[:, None] * np.exp(logs),
        variance_scale=as_array(variance_scale),
        variance_step=as_array((top / variance_scale).asinh()) / (VARIANCES * level),
        n_variances=VARIANCES * level + 1,
        absorbing=absorbing,
    )


def periods_of(trades: Trades, level: int, ageing: float = 0.0) -> list[Period]:
    """Back from maturity, with an exercise date between each two of a Bermudan's.

    The maturity is longer by the share `ageing`, and the dates move as they do for theta.
    """
    longer = trades.with_values(maturity=trades.maturity * (1 + ageing))
    if not isinstance(trades.contract.exercise, Bermudan):
        return [Period(share * as_array(longer.maturity), STEPS * level // len(_STAGES)) for share in _STAGES]
    grid = trades.grid()
    years, shares = as_array(longer.times(grid).diff()).T, np.diff(grid.fractions)
    return [Period(one, level * math.ceil(STEPS * share - 1e-6)) for one, share in zip(years, shares)][::-1]


def paid(trades: Trades, spot: Tensor) -> Tensor:
    """(..., n, 1) -> (..., n): what is paid on exercise, or at maturity if the barrier was never hit.

    A knock-in is the European option less this, which is the European's payoff less the rebate.
    """
    payoff = barrier_of(trades)
    if payoff is None:
        return trades.payoff(spot)
    vanilla = (payoff.sign * (spot[..., 0] - payoff.strike)).relu()
    return vanilla if payoff.knocks_out else vanilla - payoff.rebate


def paid_on_hit(trades: Trades) -> Tensor:
    """(n,), likewise."""
    payoff = barrier_of(trades)
    return trades.rows(payoff.rebate if payoff and payoff.knocks_out else 0.0)


def payments(trades: Trades, mesh: Mesh) -> tuple[Floats, Floats]:
    """(n, i) each: the payoff's mean around each node, in which a kink's place hardly shows, and its value there."""
    spots = torch.from_numpy(mesh.spots.T).to(trades.spot)
    widths = torch.zeros_like(spots)
    widths[1:-1] = ((spots[2:] - spots[:-2]) / 2).minimum(spots[1:-1])
    offsets = (torch.arange(_SAMPLES).to(spots) + 0.5) / _SAMPLES - 0.5
    around = spots + offsets[:, None, None] * widths
    mean = as_array(paid(trades, around.flatten(0, 1)[..., None]).view(around.shape).mean(0)).T
    final = np.where(mesh.absorbing, as_array(paid_on_hit(trades))[:, None], mean)
    return final, np.ascontiguousarray(as_array(paid(trades, spots[..., None])).T)
