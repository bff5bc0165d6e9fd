"""The nodes of Heston's PDE in spot and variance, and the weights of derivatives on them.

Shapes: n is trades, i spot nodes and j variance nodes. Arrays are NumPy's, as LAPACK's solvers need.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def polynomial_weights(nodes: Floats, at: Floats) -> Floats:
    """(..., p), (...) -> (3, ..., p): weights for the value and two derivatives of the polynomial through nodes."""
    span = nodes[..., -1:] - nodes[..., :1]
    offsets = (nodes - at[..., None]) / span
    taylor = np.linalg.inv(offsets[..., None] ** np.arange(nodes.shape[-1]))
    return np.stack([taylor[..., 0, :], taylor[..., 1, :] / span, 2 * taylor[..., 2, :] / span**2])


def crowded(low: Floats, high: Floats, centres: tuple[Floats, Floats], scale: Floats, size: int) -> Floats:
    """(n, size): nodes x from `low` to `high` at even steps of the sum of asinh((x - centre) / scale)."""
    ends = [sum(np.arcsinh((end - centre) / scale) for centre in centres) for end in (low, high)]
    half = np.linspace(ends[0], ends[1], size, axis=1) / 2
    middle = (centres[0] + centres[1])[:, None] / 2
    half_gap = (centres[0] - centres[1])[:, None] / 2
    return middle + np.sinh(half) * np.hypot(scale[:, None], half_gap / np.cosh(half))


def _derivatives(nodes: Floats, below: int, above: int) -> Floats:
    """(2, n, j, j): first and second derivatives, from so many nodes on each side where there is room."""
    count, size = nodes.shape
    points = below + above + 1
    rows = np.arange(size)[:, None]
    columns = (rows - below).clip(0, size - points) + np.arange(points)
    matrices = np.zeros((2, count, size, size))
    matrices[:, :, rows, columns] = polynomial_weights(nodes[:, columns], nodes)[1:]
    return matrices


@dataclass(frozen=True)
class Mesh:
    spots: Floats  # (n, i)
    variance_scale: Floats  # (n,): the variances are this times the sinh of even steps from 0
    variance_step: Floats  # (n,)
    n_variances: int
    absorbing: NDArray[np.bool_]  # (n, i): true on an edge that is a barrier

    @cached_property
    def variances(self) -> Floats:
        """(n, j)."""
        return self.variance_scale[:, None] * np.sinh(
            self.variance_step[:, None] * np.arange(self.n_variances)
        )

    @cached_property
    def spot_stencils(self) -> tuple[Floats, Floats]:
        """(3, n, i) each: the weights of the nodes below, at and above in S V_S and in S^2 V_SS.

        They are exact for values that are linear in the spot, and on the edges they take V to be so.
        """
        gaps = np.diff(self.spots)
        down, up = gaps[:, :-1] / self.spots[:, 1:-1], gaps[:, 1:] / self.spots[:, 1:-1]
        slope, curvature = np.zeros((2, 3, *self.spots.shape))
        slope[0, :, 1:-1] = -up / (down * (down + up))
        slope[2, :, 1:-1] = down / (up * (down + up))
        slope[2, :, 0] = self.spots[:, 0] / gaps[:, 0]
        slope[0, :, -1] = -self.spots[:, -1] / gaps[:, -1]
        curvature[0, :, 1:-1] = 2 / (down * (down + up))
        curvature[2, :, 1:-1] = 2 / (up * (down + up))
        for stencil in (slope, curvature):
            stencil[1] = -stencil[0] - stencil[2]
        return slope, curvature

    @cached_property
    def central(self) -> Floats:
        """(2, n, j, j): V_v and V_vv. Both are 0 at the largest variance, which only drifts."""
        matrices = _derivatives(self.variances, 1, 1)
        matrices[:, :, -1] = 0
        return matrices

    @cached_property
    def upwind(self) -> tuple[Floats, Floats]:
        """(n, j, j) each: V_v to third order, for a variance that drifts up, and for one that drifts down."""
        rising, falling = _derivatives(self.variances, 1, 2)[0], _derivatives(self.variances, 2, 1)[0]
        short = _derivatives(self.variances, 1, 1)[0]
        rising[:, 0], falling[:, 1], falling[:, -1] = short[:, 0], short[:, 1], short[:, -1]
        return rising, falling
