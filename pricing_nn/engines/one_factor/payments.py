"""What happens to the values on the nodes: at maturity, on exercise, at a barrier and on an ex-date.

Each kink and jump is spread over its nearest nodes, so that its place among them hardly shows. Errors then shrink
evenly as the mesh is refined, and a slope in any input does not jump when a node changes sides.
"""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array, cubic, curvatures, linear
from pricing_nn.engines.one_factor.terms import barriers_of, bend_of, paid
from pricing_nn.problem import Trades

_GAUSS = np.polynomial.legendre.leggauss(3)  # points and weights from -1 to 1
_HALVINGS = 16  # of a cell, in search of a kink or a jump


def _sharpest_places(trades: Trades, low: Tensor, high: Tensor) -> Tensor:
    """In each cell from `low` to `high` (cells, n): where the payoff has its kink or jump, if it has one there."""
    if (bend := bend_of(trades)) is not None:
        return bend.clamp(low, high)
    quarters = torch.linspace(0, 1, 5).to(low)[:, None, None]
    width = high - low
    for _ in range(_HALVINGS):
        spots = low + quarters * width
        bends = paid(trades, spots.flatten(0, 1)[..., None]).view(spots.shape).diff(n=2, dim=0).abs()
        width = width / 2
        low = low + width * (bends[2] > bends[0])
    return low + width / 2


def _smoothed_payoff(trades: Trades, spots: Floats, claim: Floats) -> Floats:
    """(n, i): the payoff's mean under each node's hat function. On the edges it is `claim`, its value there."""
    nodes = torch.from_numpy(spots.T).to(trades.spot)
    low, high = nodes[:-1], nodes[1:]
    ends = torch.stack([low, _sharpest_places(trades, low, high), high])
    points, weights = (torch.from_numpy(part).to(nodes)[:, None, None, None] for part in _GAUSS)
    half = ends.diff(dim=0) / 2
    places = ends[:-1] + half * (1 + points)
    areas = half * weights * paid(trades, places.flatten(0, 2)[..., None]).view(places.shape)
    rising = as_array((areas * (places - low)).sum((0, 1)) / (high - low)).T
    falling = as_array(areas.sum((0, 1))).T - rising

    down, up = np.diff(spots)[:, :-1], np.diff(spots)[:, 1:]
    mean = claim.copy()
    mean[:, 1:-1] = 2 * (rising[:, :-1] + falling[:, 1:]) / (down + up)
    # A lopsided hat's centre is off its node, and a hat blurs twice as much as offsets the scheme's own error.
    centres = spots.copy()
    centres[:, 1:-1] += (up - down) / 3
    slope = (mean[:, 2:] - mean[:, :-2]) / (centres[:, 2:] - centres[:, :-2])
    mean[:, 1:-1] -= slope * (up - down) / 3 + curvatures(centres, mean) * down * up / 24
    return mean


def _kink_rounding(excess: Floats) -> Floats:
    """What to add to max(excess, 0), (n, j, i): its mean over a cell, less the little value that this adds."""
    across = np.abs(np.gradient(excess, axis=2)) + 1e-300  # its change over a cell
    rounded = np.maximum(across / 2 - np.abs(excess), 0) ** 2 / (2 * across)
    return rounded - np.maximum(across - np.abs(excess), 0) / 24


def _share_alive(spots: Floats, barrier: Floats, side: int) -> Floats:
    """(n, 1, i): the share of each node's hat function that is on the living side of `barrier` (n,)."""
    nodes = np.broadcast_to(np.arange(spots.shape[1], dtype=float), spots.shape)
    place = linear(spots, nodes, barrier[:, None])
    clear = (side * (nodes - place)).clip(-1, 1)
    # A barrier that is past an edge is well past it.
    clear = np.where((place <= 0) | (place >= nodes[:, -1:]), np.where(clear > 0, 1.0, -1.0), clear)
    return (1 / 2 + clear * (1 - np.abs(clear) / 2))[:, None]


class Payments:
    """Of trades on the nodes `spots` (n, i). An edge is `absorbing` (n, i) if it is a continuous barrier.

    The methods take the values (n, j, i) just after an event, and give those just before it.
    """

    def __init__(self, trades: Trades, spots: Floats, absorbing: Flags) -> None:
        self.spots = spots
        self.absorbing = absorbing[:, None]
        self.is_american = isinstance(trades.contract.exercise, American)
        self.is_bermudan = isinstance(trades.contract.exercise, Bermudan)
        claim = as_array(paid(trades, torch.from_numpy(spots.T).to(trades.spot)[..., None])).T.copy()
        self.claim = claim[:, None]
        self.final = _smoothed_payoff(trades, spots, claim)[:, None]
        self.alive = np.ones_like(self.final)  # on a date
        self.rebates = np.zeros_like(self.final)  # likewise
        for barrier in barriers_of(trades):
            rebate = as_array(barrier.rebate)[:, None, None]
            if barrier.dates is None:
                edge = [0 if barrier.side == 1 else -1]
                self.final[..., edge] = np.where(self.absorbing[..., edge], rebate, self.final[..., edge])
            else:
                dead = 1 - _share_alive(spots, as_array(barrier.level), barrier.side)
                self.alive -= dead
                self.rebates += dead * rebate

    def _exercised(self, values: Floats) -> Floats:
        return np.maximum(values, self.claim) + _kink_rounding(self.claim - values)

    def before_events(self, values: Floats, is_date: Flags, drop: Floats) -> Floats:
        """Each trade may have a date now, or a cash dividend, or both: (n,) each. The date sees the dropped spot."""
        if is_date.any():
            seen = self._exercised(values) if self.is_bermudan else self.alive * values + self.rebates
            values = np.where(is_date[:, None, None], seen, values)
        return self._before_drop(values, drop) if drop.any() else values

    def _before_drop(self, values: Floats, amount: Floats) -> Floats:
        """A spot that falls by `amount` (n,) stops on the lower edge, which is 0 or a barrier."""
        room = self.spots - amount[:, None] - self.spots[:, :1]
        dropped = cubic(self.spots, values, self.spots[:, :1] + room.clip(0))
        slope = (values[..., 1:2] - values[..., :1]) / np.diff(self.spots[:, None, :2])
        dropped[..., 1:] += slope * _kink_rounding(room[:, None])[..., 1:]
        dropped = np.where(self.absorbing, values, dropped)
        before = self._exercised(dropped) if self.is_american else dropped
        return np.where(amount[:, None, None] > 0, before, values)

    def exercise_region(self, values: Floats) -> Flags:
        """(n, j, i): where an American of these values is exercised today."""
        return (values <= self.claim * (1 + 1e-12)) & (self.claim > 0) & self.is_american
