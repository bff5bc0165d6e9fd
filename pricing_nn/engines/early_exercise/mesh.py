"""Nodes for a Brownian motion on each date, and the weights of a step between them.

Time is in units of the maturity. Every axis of a lattice has the same nodes, and none depends on the market.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

_GOLDEN = (math.sqrt(5) - 1) / 2
_RESOLVED = 1.5  # a step's variance, in squared spacings, from which the trapezoid rule is exact to 1e-12
_NARROWEST = 1 / 3  # likewise, that of the narrowest bell that still spans five nodes


@dataclass(frozen=True)
class Mesh:
    """Nodes `spacing` apart at `time`, `half` on each side of one that is `offset` spacings from 0."""

    time: float
    spacing: float
    half: int
    offset: float

    @classmethod
    def covering(cls, time: float, spacing: float, reach: float, number: int) -> "Mesh":
        """Out to `reach` standard deviations.

        Each `number` has another offset, so that the errors of a kink between nodes do not add up over dates.
        """
        return cls(time, spacing, math.ceil(reach * math.sqrt(time) / spacing), number * _GOLDEN % 1 - 0.5)

    @property
    def size(self) -> int:
        return 2 * self.half + 1

    def split(self, parts: int) -> "Mesh":
        """With each node's cell in an odd number of equal parts."""
        return Mesh(self.time, self.spacing / parts, self.size * parts // 2, self.offset * parts)

    def nodes(self, like: Tensor) -> Tensor:
        ranks = torch.arange(-self.half, self.half + 1, dtype=like.dtype, device=like.device)
        return (ranks + self.offset) * self.spacing


def _matching(z: Tensor, moments: list[list[float]]) -> Tensor:
    """(..., sets, k): weights on the points z (..., k) with each set of moments of orders 0 to 4.

    They are the normal density times a quartic.
    """
    powers = torch.linalg.vander(z, N=5)
    weighted = powers * torch.exp(-z * z / 2)[..., None]
    quartics = torch.linalg.solve(weighted.mT @ powers, z.new_tensor(moments).T.expand(*z.shape[:-1], -1, -1))
    return (weighted @ quartics).mT


def transition(earlier: Mesh, later: Mesh, tilt: float, like: Tensor) -> Tensor:
    """(earlier nodes, later nodes): the chances of a step. Values may grow like exp(tilt w)."""
    step = later.time - earlier.time
    variance = step / later.spacing**2
    starts = earlier.nodes(like)
    if variance >= _RESOLVED:
        return (starts[:, None] - later.nodes(like)).square_().mul_(-0.5 / step).softmax(1)
    width = math.sqrt(max(variance, _NARROWEST))
    half = math.ceil(width * (6 + tilt * math.sqrt(step)))
    position = (starts / later.spacing - later.offset + later.half)[:, None]
    window = position.round() + torch.arange(-half, half + 1, device=like.device)
    share = variance / width**2
    chances = _matching((window - position) / width, [[1, 0, share, 0, 3 * share**2]])[:, 0]
    # Past the edge, the value is that of the edge.
    columns = window.clamp(0, later.size - 1).long()
    return like.new_zeros(earlier.size, later.size).scatter_add_(1, columns, chances)


def first_step(mesh: Mesh, like: Tensor) -> Tensor:
    """(3, nodes): the chances of a step from 0, and their first and second derivatives in its start."""
    width = math.sqrt(mesh.time)
    moments: list[list[float]] = [[1, 0, 1, 0, 3], [0, 1, 0, 3, 0], [0, 0, 2, 0, 12]]
    return _matching(mesh.nodes(like) / width, moments) / like.new_tensor([[1], [width], [mesh.time]])


def along_each_axis(matrix: Tensor, values: Tensor, n_axes: int) -> Tensor:
    """Applies (m, k) to values (n, k^n_axes) along each axis in turn, which gives (n, m^n_axes)."""
    if n_axes == 1:
        return values @ matrix.T
    for _ in range(n_axes):  # each pass moves the last axis to the front
        values = matrix @ values.reshape(len(values), -1, matrix.shape[1]).mT
    return values.flatten(1)
