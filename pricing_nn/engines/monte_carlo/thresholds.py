"""The hot loops of `worst_of.py`, on tensors alone. The paths are on the last axis."""

import torch
from torch import Tensor

from pricing_nn.kernels import kernel
from pricing_nn.normal import cdf

_NEVER = -8.0  # a threshold that z is never below
_LARGEST_EXPONENT = 60.0  # past it, the probability that it multiplies is 0 in float32


@kernel
def highest(offsets: Tensor, noise: Tensor) -> Tensor:
    """(n, d, paths): the highest over the dates of offsets (n, d, dates) - noise (d, dates, paths)."""
    # A row at a time, so that eagerly its numbers stay in the cache.
    return torch.stack([(row[..., None] - noise).amax(1) for row in offsets])


@kernel
def worst(offsets: Tensor, noise: Tensor) -> Tensor:
    """(n, dates, paths): likewise over the assets."""
    return (offsets[..., None] - noise).amax(1)


def place_of_highest(values: Tensor) -> Tensor:
    """`argmax(0)` of (dates, paths), in operations that torch vectorises."""
    places = torch.arange(len(values)).to(values)[:, None]
    below = (values - values.amax(0)).sign_()
    return places.add(below, alpha=len(values)).amax(0).long()


def highest_of_the_others(values: Tensor) -> Tensor:
    """For each asset of `values` (d, ...): the highest of those before it and those after it."""
    before = [torch.full_like(values[0], -torch.inf)]
    after = before.copy()
    for first, last in zip(values[:-1], reversed(values[1:].unbind())):
        before.append(before[-1].maximum(first))
        after.append(after[-1].maximum(last))
    return torch.stack(before).maximum(torch.stack(after[::-1]))


def _lowest_so_far(values: Tensor) -> Tensor:
    """Along axis 1, by doubling the reach. `cummin` is several times slower, and the compiler cannot fuse it."""
    reach = 1
    while reach < values.shape[1]:
        values = torch.cat([values[:, :reach], values[:, reach:].minimum(values[:, :-reach])], 1)
        reach *= 2
    return values


@kernel
def conditional_value(
    barrier: Tensor, closes: Tensor, z: Tensor, slope: Tensor, gains: Tensor, stake: Tensor
) -> Tensor:
    """(n, paths): the mean over z of what waiting gains, less the loss.

    The worst asset's thresholds, less z (paths,), are `barrier` (n, paths) and `closes` (n, 1 + calls, paths): for
    the strike at maturity, and then for each call. `gains` (n, calls) is what outliving each call adds in present
    value, and `stake` (n,) what a fall to 0 loses. A unit of z moves the last log spot by `slope` (n, paths or 1).
    """
    strike = closes[:, 0] + z
    top = strike.minimum(barrier + z)  # the trade loses if z is below this
    gained = torch.zeros_like(top)
    if closes.shape[1] > 1:
        alive_below = (_lowest_so_far(closes[:, 1:]) + z).clamp(min=_NEVER)
        gained = (cdf(alive_below) * gains[:, :, None]).sum(1)
        top = top.minimum(alive_below[:, -1])
    top = top.clamp(min=_NEVER)
    # At maturity the worst spot over the strike is exp(slope (z - its threshold)).
    exponent = (slope * (slope / 2 - strike.maximum(top))).clamp(max=_LARGEST_EXPONENT)
    return gained - stake[:, None] * (cdf(top) - exponent.exp() * cdf(top - slope))
