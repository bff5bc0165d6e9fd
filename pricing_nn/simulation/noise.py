"""Sources of standard normals."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import Unsupported

MAX_SOBOL_DIMENSION = 21_201
_BITS = 30


class SobolNormals:
    """One scramble of the Sobol sequence, mapped to normals."""

    def __init__(self, dimension: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc  # takes most of a second, which closed forms need not pay

        if dimension > MAX_SOBOL_DIMENSION:
            raise Unsupported(
                f"Steps x assets is {dimension:,}, and Sobol stops at {MAX_SOBOL_DIMENSION:,}. "
                "Use pseudo-random paths."
            )
        self.sequence = qmc.Sobol(dimension, bits=_BITS, rng=rng)

    def draw(self, n: int) -> Tensor:
        """The next points, (n, dimension) in float64."""
        # The middle of each cell, so that no coordinate is 0 and no normal infinite.
        return torch.special.ndtri(torch.from_numpy(self.sequence.random(n)).add_(2.0 ** -(_BITS + 1)))
