"""The correlated Brownian motions behind a book, a step at a time, so that no whole path is stored.

Scrambled Sobol points place them on a few knots, and random Brownian bridges join those. Each of the `REPLICATES`
has its own scramble, and their spread gives every sampling error.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.markets.correlated import common_factor
from pricing_nn.problem import stream
from pricing_nn.simulation.bridge import SOBOL_DIMENSIONS
from pricing_nn.simulation.noise import SobolNoise

REPLICATES = 20
_MOST_KNOTS = 48


class Motions:
    """On the rising `times` from 0, with the correlations `corr` (m, m)."""

    def __init__(self, times: np.ndarray, corr: Tensor, seed: int) -> None:
        self._times = times
        self._factor = common_factor(corr[None])[0]
        count = int(np.clip(SOBOL_DIMENSIONS // len(corr), 1, _MOST_KNOTS))
        even = times[-1] * np.arange(count) / count
        self._knots = np.unique([*np.searchsorted(times, even), len(times) - 1]).tolist()
        grid = Grid(tuple((times[self._knots] / times[-1]).tolist()))
        self._sobol = [
            SobolNoise(len(corr), grid, corr, stream(seed, "exposure", replicate), pca=False)
            for replicate in range(REPLICATES)
        ]
        self._generator = torch.Generator(corr.device).manual_seed(
            int(stream(seed, "bridges").integers(2**32))
        )

    def normals(self, count: int) -> Iterator[Tensor]:
        """Each step's (m, REPLICATES x count), on the next `count` paths of every replicate."""
        between_knots = torch.cat([noise.draw(count) for noise in self._sobol], 1).unbind(2)
        for (start, end), normals in zip(pairwise(self._knots), between_knots):
            rest = normals * math.sqrt(self._times[end] - self._times[start])  # of the way to the knot
            for step in range(start + 1, end + 1):
                years = self._times[step] - self._times[step - 1]
                share = years / (self._times[end] - self._times[step - 1])
                move = share * rest
                if step < end:
                    # In float32, which is six times as quick to draw.
                    fresh = torch.randn(rest.shape, generator=self._generator, device=rest.device)
                    move.add_(fresh, alpha=math.sqrt(years * (1 - share)))
                    rest = rest - move
                yield (self._factor / math.sqrt(years)) @ move
