"""Standard normals for a block of paths, made on the device that uses them."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.errors import Unsupported, choose
from pricing_nn.problem import stream
from pricing_nn.simulation.inversion import normals_of_words

SAMPLINGS = dict.fromkeys(["pseudo", "antithetic", "sobol", "sobol_pca"])  # "sobol" builds a Brownian bridge
SCRAMBLES = 16
MAX_SOBOL_DIMENSION = torch.quasirandom.SobolEngine.MAXDIM
_BITS = torch.quasirandom.SobolEngine.MAXBIT


class Noise:
    """Pseudo-random normals. If `paired`, the second half of each block mirrors the first."""

    def __init__(
        self, n_drivers: int, grid: Grid, like: Tensor, rng: np.random.Generator, paired: bool = False
    ) -> None:
        self.n_drivers = n_drivers
        self.n_steps = grid.fine.n_steps
        self.like = like
        self.rng = rng
        self.paired = paired
        self.by_step = bool(grid.substeps)  # a market that steps reads one step of all paths at a time
        self.generator = torch.Generator("cpu" if like.is_meta else like.device).manual_seed(
            int(rng.integers(2**32))
        )

    def draw(self, n_paths: int) -> Tensor:
        """(drivers, paths, steps), for every substep of the grid."""
        like, count = self.like, n_paths // 2 if self.paired else n_paths
        shape = (
            (self.n_steps, self.n_drivers, count) if self.by_step else (self.n_drivers, count, self.n_steps)
        )
        if like.is_cpu and like.dtype == torch.float64:
            normals = torch.from_numpy(self.rng.standard_normal(shape))  # twice as fast as torch's
        elif like.is_cpu and self.by_step:
            words = self.rng.bit_generator.random_raw(math.ceil(math.prod(shape) / 2)).view(np.int32)
            normals = normals_of_words(torch.from_numpy(words[: math.prod(shape)])).view(shape)
        else:
            normals = torch.randn(shape, generator=self.generator, dtype=like.dtype, device=like.device)
        if self.paired:
            normals = torch.cat([normals, -normals], 2 if self.by_step else 1)
        return normals.permute(1, 2, 0) if self.by_step else normals


def sobol_directions(dimension: int, rng: np.random.Generator, device: torch.device) -> tuple[Tensor, Tensor]:
    """One scramble: its direction numbers (bits, dimension) and its shift. Torch draws points only on the host."""
    engine = torch.quasirandom.SobolEngine(dimension, scramble=True, seed=int(rng.integers(2**32)))
    return engine.sobolstate.T.to(device, torch.int32), engine.shift.to(device, torch.int32)


def sobol_points(directions: Tensor, start: int, stop: int) -> Tensor:
    """(points, dimension): the unshifted digits of the points numbered from `start` to `stop`."""
    index = torch.arange(start, stop, dtype=torch.int32, device=directions.device)[:, None]
    points = index.new_zeros(len(index), directions.shape[1])
    for bit in range((stop - 1).bit_length()):
        points ^= (index >> bit & 1) * directions[bit]
    return points


class SobolNoise(Noise):
    """One scramble of the Sobol sequence, whose best coordinates drive the path's largest moves."""

    def __init__(self, n_drivers: int, grid: Grid, like: Tensor, rng: np.random.Generator, pca: bool) -> None:
        super().__init__(n_drivers, grid, like, rng)
        if (dimension := n_drivers * grid.fine.n_steps) > MAX_SOBOL_DIMENSION:
            raise Unsupported(
                f"Steps x drivers is {dimension:,}, and Sobol stops at {MAX_SOBOL_DIMENSION:,}. "
                "Use pseudo-random paths."
            )
        self.directions, self.shift = sobol_directions(dimension, rng, like.device)
        self.first_256 = sobol_points(self.directions, 0, 256)
        self.rotation, self.drawn = _rotation(grid.fine, pca).to(like), 0

    def draw(self, n_paths: int) -> Tensor:
        start, self.drawn = self.drawn, self.drawn + n_paths
        blocks = sobol_points(self.directions[8:], start >> 8, (self.drawn + 255) >> 8) ^ self.shift
        points = (blocks[:, None] ^ self.first_256).flatten(0, 1)[start % 256 :][:n_paths]
        # The middle of each cell, and in float64, so that no coordinate is 0 or 1 and no normal infinite.
        centred = (points.double() + (0.5 - 2 ** (_BITS - 1))) / 2 ** (_BITS - 1)
        normals = centred.erfinv_().mul_(math.sqrt(2)).to(self.like)  # nearly twice as fast as ndtri
        normals = normals.view(n_paths, self.n_steps, self.n_drivers).permute(2, 0, 1).contiguous()
        return normals if self.n_steps == 1 else normals @ self.rotation


@lru_cache(4)
def _rotation(grid: Grid, pca: bool) -> Tensor:
    """The orthogonal matrix that turns normals in order of importance into those of the steps."""
    times = torch.tensor(grid.fractions, dtype=torch.float64)
    covariance = torch.minimum(times[1:, None], times[None, 1:])
    if pca:
        variances, axes = torch.linalg.eigh(covariance)
        motion = (axes * variances.relu().sqrt()).flip(1)
    else:
        order, gaps = [grid.n_steps - 1], [(-1, grid.n_steps - 1)]
        for left, right in gaps:  # the end first, then the middle of each gap
            if right - left > 1:
                order.append(middle := (left + right) // 2)
                gaps += [(left, middle), (middle, right)]
        motion = torch.empty_like(covariance)
        motion[order] = torch.linalg.cholesky(covariance[order][:, order])
    return (motion.diff(dim=0, prepend=torch.zeros_like(motion[:1])) / times.diff().sqrt()[:, None]).T


def replicates(
    sampling: str, n_drivers: int, grid: Grid, like: Tensor, seed: int, count: int = SCRAMBLES
) -> list[Noise]:
    """One source, or for Sobol `count` independent scrambles, whose spread gives the error."""
    choose("sampling", sampling, SAMPLINGS)
    if sampling.startswith("sobol"):
        return [
            SobolNoise(n_drivers, grid, like, stream(seed, "scramble", k), sampling == "sobol_pca")
            for k in range(count)
        ]
    return [Noise(n_drivers, grid, like, stream(seed, "paths"), paired=sampling == "antithetic")]


def scrambles(n_drivers: int, grid: Grid, like: Tensor, seed: int, pca: bool = False) -> list[Noise]:
    """Independent replicates: of Sobol points, or of pseudo-random ones where there are too many dimensions."""
    if n_drivers * grid.fine.n_steps <= MAX_SOBOL_DIMENSION:
        return replicates("sobol_pca" if pca else "sobol", n_drivers, grid, like, seed)
    return [Noise(n_drivers, grid, like, stream(seed, "scramble", k)) for k in range(SCRAMBLES)]


def sobol_if_possible(n_drivers: int, grid: Grid) -> str:
    return "sobol" if n_drivers * grid.fine.n_steps <= MAX_SOBOL_DIMENSION else "antithetic"
