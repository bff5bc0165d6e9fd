"""The nodes of Heston's PDE in spot and variance, and the weights of derivatives on them.

Shapes: n is trades, i spot nodes and j variance nodes. Arrays are NumPy's, as LAPACK's solvers need.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_nn.engines.one_factor.mesh import Flags, Floats, polynomial_weights, stencils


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
    absorbing: Flags  # (n, i): true on an edge that is a barrier

    @cached_property
    def variances(self) -> Floats:
        """(n, j)."""
        return self.variance_scale[:, None] * np.sinh(
            self.variance_step[:, None] * np.arange(self.n_variances)
        )

    @cached_property
    def spot_stencils(self) -> tuple[Floats, Floats]:
        return stencils(self.spots)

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
