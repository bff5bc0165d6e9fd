"""Nodes in the spot, the weights of derivatives on them, and values between them.

Shapes: n is trades, i spot nodes, and j the nodes of a second factor, or 1. Arrays are NumPy's, as LAPACK's
solvers need.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.int64]

_POINTS_READ = 6  # through which today's value is interpolated


def as_array(value: Tensor) -> Floats:
    return value.detach().double().cpu().numpy()


def first_above(nodes: Floats, at: Floats) -> Indices:
    """(n, i), (n, k) -> (n, k): the upper node of the cell that holds each place, or of the nearest cell."""
    found = torch.searchsorted(torch.from_numpy(nodes).contiguous(), torch.from_numpy(at).contiguous())
    return found.numpy().clip(1, nodes.shape[1] - 1)


def _take(values: Floats, columns: Indices) -> Floats:
    """(n, i), (n, k) -> (n, k)."""
    return values[np.arange(len(values))[:, None], columns]


def linear(nodes: Floats, values: Floats, at: Floats) -> Floats:
    """(n, i), (n, i), (n, k) -> (n, k): straight between the nodes, and on past the edges."""
    above = first_above(nodes, at)
    start = _take(nodes, above - 1)
    share = (at - start) / (_take(nodes, above) - start).clip(1e-300)
    return (1 - share) * _take(values, above - 1) + share * _take(values, above)


def cubic(spots: Floats, values: Floats, at: Floats) -> Floats:
    """(n, i), (n, j, i), (n, k) -> (n, j, k): Lagrange's cubic through the four nearest nodes."""
    above = first_above(spots, at)
    first = (above - 2).clip(0, spots.shape[1] - 4)
    nodes = [_take(spots, first + offset) for offset in range(4)]
    # A cell that begins at 0 is far wider than the next, so a curve through it would swing.
    is_straight = (above == 1) & (spots[:, :1] == 0)
    straight: list[Floats | float] = [1 - at / nodes[1], at / nodes[1], 0.0, 0.0]
    total = np.zeros((*values.shape[:2], at.shape[1]))
    for offset, node in enumerate(nodes):
        factors = [(at - other) / (node - other) for other in nodes if other is not node]
        weight = np.where(is_straight, straight[offset], factors[0] * factors[1] * factors[2])
        total += weight[:, None] * np.take_along_axis(values, first[:, None] + offset, 2)
    return total


def polynomial_weights(nodes: Floats, at: Floats) -> Floats:
    """(..., p), (...) -> (3, ..., p): weights for the value and two derivatives of the polynomial through nodes."""
    span = nodes[..., -1:] - nodes[..., :1]
    offsets = (nodes - at[..., None]) / span
    taylor = np.linalg.inv(offsets[..., None] ** np.arange(nodes.shape[-1]))
    return np.stack([taylor[..., 0, :], taylor[..., 1, :] / span, 2 * taylor[..., 2, :] / span**2])


def crowded(low: Floats, high: Floats, centres: Floats, scales: Floats, size: int) -> Floats:
    """(n, size): nodes x from `low` to `high` (n,), at even steps of the sum of asinh((x - centre) / scale).

    `centres` and `scales` are (k, n). Each centre's own nodes give a first guess, and Newton's method the rest.
    """
    centres = centres[..., None]
    scales = scales[..., None]
    ends = np.arcsinh((np.stack([low, high], 1) - centres) / scales)
    alone = centres + scales * np.sinh(ends[..., :1] + np.diff(ends) * np.linspace(0, 1, 17))
    table = np.sort(np.concatenate(list(alone), 1))
    start, end = ends.sum(0).T[..., None]
    wanted = start + (end - start) * np.linspace(0, 1, size)[1:-1]
    nodes = linear(np.arcsinh((table - centres) / scales).sum(0), table, wanted)
    for _ in range(2):
        offsets = (nodes - centres) / scales
        nodes -= (np.arcsinh(offsets).sum(0) - wanted) / (1 / (scales * np.sqrt(1 + offsets**2))).sum(0)
    return np.concatenate([low[:, None], nodes, high[:, None]], 1)


def stencils(spots: Floats) -> tuple[Floats, Floats]:
    """(3, n, i) each: the weights of the nodes below, at and above in S V_S and in S^2 V_SS.

    They are exact for values that are linear in the spot, and on the edges they take V to be so.
    """
    gaps = np.diff(spots)
    down = gaps[:, :-1] / spots[:, 1:-1]
    up = gaps[:, 1:] / spots[:, 1:-1]
    slope, curvature = np.zeros((2, 3, *spots.shape))
    slope[0, :, 1:-1] = -up / (down * (down + up))
    slope[2, :, 1:-1] = down / (up * (down + up))
    slope[2, :, 0] = spots[:, 0] / gaps[:, 0]
    slope[0, :, -1] = -spots[:, -1] / gaps[:, -1]
    curvature[0, :, 1:-1] = 2 / (down * (down + up))
    curvature[2, :, 1:-1] = 2 / (up * (down + up))
    for stencil in (slope, curvature):
        stencil[1] = -stencil[0] - stencil[2]
    return slope, curvature


def times_bands(bands: Floats, values: Floats) -> Floats:
    """A tridiagonal matrix (3, ..., i) times values (..., i). All the lines are one, as no band crosses an edge."""
    below, on, above = bands.reshape(3, -1)
    line = values.reshape(-1)
    product = on * line
    product[1:] += below[1:] * line[:-1]
    product[:-1] += above[:-1] * line[1:]
    return product.reshape(values.shape)


def curvatures(spots: Floats, values: Floats) -> Floats:
    """(n, i) each -> (n, i - 2): V_SS on the inner nodes."""
    gaps = np.diff(spots)
    return 2 * np.diff(np.diff(values) / gaps) / (gaps[:, 1:] + gaps[:, :-1])


def around(above: Indices, count: int, size: int) -> Indices:
    """(n, count): the nodes on both sides of a place, from the first that is `above` it (n,), among `size`."""
    return (above - count // 2).clip(0, size - count)[:, None] + np.arange(count)


class SpotReader:
    """Reads each trade's value at its own `spot` (n,), from the values on its nearest nodes, `columns` (n, 6)."""

    def __init__(self, spots: Floats, spot: Floats) -> None:
        self.columns = around(first_above(spots, spot[:, None])[:, 0], _POINTS_READ, spots.shape[1])
        self.spots = _take(spots, self.columns)
        self.step = np.diff(self.spots)[:, _POINTS_READ // 2 - 1]
        self.weights = polynomial_weights(self.spots, spot)

    def read(self, near: Floats, order: int, beside: np.ndarray, too_soon: Flags) -> Floats:
        """(2, n): the value or a derivative of it, and the part of its error that finer meshes may share.

        An American's curvature jumps at the exercise boundary, whose place is known only to a node or so: `beside`
        (n,) is the share of the curvature that is in doubt. And a date's kink or jump is still sharper than the
        mesh if it comes `too_soon` (n,), before the spot can move by a node.
        """
        bends = curvatures(self.spots, near)
        unseen = beside * np.abs(bends).max(1) + too_soon * np.ptp(bends, axis=1)
        return np.stack([(self.weights[order] * near).sum(1), unseen * self.step ** (2 - order)])
