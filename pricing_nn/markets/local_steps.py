"""Steps of y = log X under a local volatility s(y, t).

A step adds a + b z + c z^2 for a normal z, as in Milstein's simplified scheme of weak order 2. The derivatives of s
that it needs are replaced by means over where the path may go within the step, so a steep or wavy s does no harm:

    c = E[s s'] dt / 2        b^2 + 2 c^2 = (1 - 2 c) E[s^2] dt        E exp(a + b z + c z^2) = 1

Each asset's s depends on its own spot alone, so correlated assets need no further terms.
"""

import math

import torch
from torch import Tensor

from pricing_nn.markets.curves import root
from pricing_nn.markets.dupire import MovedSurface, bounded_ratio
from pricing_nn.markets.smile_table import stored_reading

_MOMENTS = (0.5 - math.sqrt(1 / 12), 0.5 + math.sqrt(1 / 12))  # Gauss's two, as shares of the step
_POINTS = (-math.sqrt(3), 0.0, math.sqrt(3))  # Gauss and Hermite's three
_WEIGHTS = (1 / 6, 2 / 3, 1 / 6)
_MOST_VARIANCE = 2.0  # of a step: beyond it, rare huge paths would hold the mean
_MOST_BEND = 0.3  # c over the step's standard deviation, so that the parabola seldom turns back


def step_terms(asset: MovedSurface, times: Tensor, y: Tensor) -> Tensor:
    """a, b and c, (3, n, k, p), for the steps between `times` (n or 1, k + 1) from y + `held_offset` (n or 1, k, p)."""
    start = times[:, :-1, None, None]
    years = times.diff()[..., None, None]
    elapsed = years * times.new_tensor(_MOMENTS)
    t = start + elapsed
    y = y[..., None]

    # Between two moments there may be an earnings date. So the variance at the forward is made to add up exactly.
    centre = times.new_zeros(1, 1, 1, 1)
    ends = times[..., None, None]
    added = (asset.smile(centre, ends, stored_reading)[0].square() * ends).diff(dim=1)
    sampled = asset.dupire(centre, t, stored_reading)[0].mean(3, keepdim=True)
    missed = torch.where(years > 0, added / years.clamp(min=1e-30) - sampled, 0.0)

    def variance(y: Tensor) -> Tensor:
        growth, density = asset.dupire(y.flatten(2, -2), t, stored_reading)
        return bounded_ratio(growth + missed, density).unflatten(2, y.shape[2:-1])

    so_far = (variance(y).mean(3, keepdim=True) * elapsed).clamp(max=_MOST_VARIANCE)
    quanto_totals = asset.carry.quanto_totals(times)[:, asset.index]
    covariance = quanto_totals.diff()[..., None] / years[..., 0].clamp(min=1e-30)
    mean = y - so_far / 2 - covariance[..., None] * root(so_far * elapsed)
    points = times.new_tensor(_POINTS)[:, None]
    weights = times.new_tensor(_WEIGHTS)[:, None] / len(_MOMENTS)
    variances = variance(mean[..., None, :] + root(so_far)[..., None, :] * points)
    totals = (variances * years[..., None]).clamp(max=_MOST_VARIANCE)
    total = (weights * totals).sum((3, 4))
    width = root(total)
    # The third cumulant is 3 cov(y, s^2) over the step, and that of the parabola 6 b^2 c.
    lean = (weights * points * totals * times.new_tensor(_MOMENTS).sqrt()).sum((3, 4))
    most = _MOST_BEND * width.clamp(max=0.5)
    c = (lean / (2 * width.clamp(min=1e-15))).clamp(-most, most)
    b = root((1 - 2 * c) * total - 2 * c.square())
    a = torch.log1p(-2 * c) / 2 - b.square() / (2 - 4 * c)
    if asset.carry.quantos:  # its drift -covariance x s has a slope in y too, which stretches the step
        a = a - covariance * years[..., 0] * (weights * root(variances)).sum((3, 4))
        b = b * (1 - covariance * c * years[..., 0].sqrt() / width.clamp(min=1e-15))
    return torch.stack(torch.broadcast_tensors(a, b, c))
