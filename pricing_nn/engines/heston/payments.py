"""What a contract pays on the nodes: at maturity, on exercise and at a barrier."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.heston.layout import as_array, barrier_of, watched_on_dates
from pricing_nn.engines.heston.mesh import Floats, Mesh
from pricing_nn.problem import Trades

_SAMPLES = 32  # of the payoff around each node


class Payments(NamedTuple):
    """As `march` takes them."""

    final: Floats  # (n, i)
    on_date: Callable[[Floats], Floats] | None = None
    claim: Floats | None = None  # (n, 1, i)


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


def _payments(trades: Trades, mesh: Mesh) -> tuple[Floats, Floats]:
    """(n, i) each: the payoff's mean around each node, in which a kink's place hardly shows, and its value there."""
    spots = torch.from_numpy(mesh.spots.T).to(trades.spot)
    widths = torch.zeros_like(spots)
    widths[1:-1] = ((spots[2:] - spots[:-2]) / 2).minimum(spots[1:-1])
    offsets = (torch.arange(_SAMPLES).to(spots) + 0.5) / _SAMPLES - 0.5
    around = spots + offsets[:, None, None] * widths
    mean = as_array(paid(trades, around.flatten(0, 1)[..., None]).view(around.shape).mean(0)).T
    final = np.where(mesh.absorbing, as_array(paid_on_hit(trades))[:, None], mean)
    return final, np.ascontiguousarray(as_array(paid(trades, spots[..., None])).T)


def _better_of(values: Floats, claim: Floats) -> Floats:
    """The maximum, with its kink spread over a cell so that the kink's place among the nodes hardly shows.

    Otherwise a slope in any input would jump whenever a node changed sides. The mean over the cell adds a little
    value, which the last term takes back.
    """
    excess = claim - values
    across = np.abs(np.gradient(excess, axis=2)) + 1e-300  # its change over a cell
    rounded = np.maximum(across / 2 - np.abs(excess), 0) ** 2 / (2 * across)
    return np.maximum(values, claim) + rounded - np.maximum(across - np.abs(excess), 0) / 24


def _share_alive(spots: Floats, barrier: Floats, side: int) -> Floats:
    """(n, i): the share of each node's hat function that is on the living side, so that the jump is second order."""
    nodes = np.arange(spots.shape[1])
    # A barrier that is past an edge is well past it.
    place = np.array([np.interp(one, row, nodes, -2, len(nodes) + 1) for one, row in zip(barrier, spots)])
    clear = (side * (nodes - place[:, None])).clip(-1, 1)
    return 1 / 2 + clear * (1 - np.abs(clear) / 2)


def payments_of(trades: Trades, mesh: Mesh) -> Payments:
    final, claim = _payments(trades, mesh)
    if isinstance(trades.contract.exercise, American):
        return Payments(final, claim=claim[:, None])
    if isinstance(trades.contract.exercise, Bermudan):
        return Payments(final, partial(_better_of, claim=claim[:, None]))
    if not (payoff := watched_on_dates(trades)):
        return Payments(final)
    alive = _share_alive(mesh.spots, as_array(trades.rows(payoff.barrier)), payoff.side)[:, None]
    rebates = (1 - alive) * as_array(paid_on_hit(trades))[:, None, None]

    def watched(values: Floats) -> Floats:
        return alive * values + rebates

    grid = trades.grid()
    at_maturity = grid.n_steps in grid.columns(payoff.monitoring_dates)
    return Payments(watched(final[:, None])[:, 0] if at_maturity else final, watched)
