"""Quadrature shared by the references.

The trapezoid rule converges exponentially on a Gaussian times a smooth function. A contract's value is smooth
only between levels such as a barrier, so it is written as a sum of smooth functions times steps, and a step's
weights are the integrals of the grid's interpolating kernels beyond the level. That keeps the convergence.
"""

import numpy as np
from scipy.interpolate import PPoly, make_interp_spline

from benchmarks.differential.references.greeks import SpotGreeks
from benchmarks.differential.references.trade import Trade

STEP_REACH = 48  # nodes on each side of a level whose weights are neither 0 nor 1

_offsets = np.linspace(-STEP_REACH, STEP_REACH, 256 * STEP_REACH + 1)
_windowed_sinc = np.sinc(_offsets) * np.exp(-((_offsets / 6) ** 2) / 2)
_step = PPoly.from_spline(make_interp_spline(_offsets, _windowed_sinc, k=5).antiderivative())


def step(offsets: np.ndarray) -> np.ndarray:
    """The weights that stand for 1{x > level}, where `offsets` is (node - level) / spacing."""
    weights = (offsets > 0).astype(float)
    near = np.abs(offsets) < STEP_REACH
    weights[near] = _step(offsets[near])
    return weights


def nodes_between(low: float, high: float, spacing: float) -> np.ndarray:
    return spacing * np.arange(np.floor(low / spacing), np.ceil(high / spacing) + 1)


def normal_density(x: np.ndarray, deviation: float = 1.0) -> np.ndarray:
    return np.exp(-((x / deviation) ** 2) / 2) / (np.sqrt(2 * np.pi) * deviation)


def gauss_panels(edges: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on the panels between `edges`, which rise along their last axis."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    halves = np.diff(edges)[..., None] / 2
    shape = (*edges.shape[:-1], -1)
    return (edges[..., :-1, None] + halves * (1 + nodes)).reshape(shape), (halves * weights).reshape(shape)


def seen_from_today(trade: Trade, time: float, values: np.ndarray, shocks: np.ndarray) -> SpotGreeks:
    """Discounts `values` (nodes,) at `time`, where the log spots are `shocks` (nodes, d) from their means.

    The nodes form a lattice. The spots move only the Gaussian density, so delta and gamma are its derivatives.
    """
    precision = np.linalg.inv(trade.covariance * time)
    scores = shocks @ precision
    chances = np.exp(-(scores * shocks).sum(1) / 2)
    chances /= chances.sum()
    mean = chances @ values
    weighted = scores.T * (chances * (values - mean))  # centred, so that the cut tails matter less
    discount = np.exp(-trade.rate * time)
    return SpotGreeks.from_logs(
        trade.spot, discount * mean, discount * weighted.sum(1), discount * weighted @ scores
    )
