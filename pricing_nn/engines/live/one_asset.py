"""The walk of one asset, which needs no path between the ends of its steps.

Given those, the chance that a barrier is never hit is known. It is far smoother than the event, so Sobol's points
average it many times better. Several assets' bridges are correlated, and have no such table.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.walk import with_noise
from pricing_nn.engines.live.bridges import stays_clear
from pricing_nn.engines.live.payments import Barrier, Sight, worst_of
from pricing_nn.engines.live.payouts import Payouts
from pricing_nn.engines.live.walks import LocalSteps, LognormalSteps

_STILL = 1e-9  # the least slope of a step in its normal


def smoothed_sights(
    payouts: Payouts,
    layout: Layout,
    steps: LognormalSteps | LocalSteps,
    barrier: Barrier,
    normals: list[Tensor],
    dither: Tensor,
) -> Iterator[Sight]:
    """`normals` are one (1, paths) a step, and `dither` (paths,) is uniform."""

    def by_trade(value: Tensor) -> Tensor:
        return worst_of(value, barrier.choice)

    x = payouts.start
    clear = x.new_ones(len(barrier.choice), len(dither))
    for step, z in enumerate(normals):
        start = payouts.paid(x, step)
        a, b, c = steps.terms(step, start)
        x = with_noise((start + a).expand(-1, -1, len(dither)).contiguous(), b, c, z[:, None])
        if len(layout.shares[step]):
            end_gap = by_trade(x).sub_(payouts.level(barrier, step + 1))
            if layout.is_filled(step):
                start_gap = by_trade(start).sub_(payouts.level(barrier, step))
                slopes = _slopes(by_trade(b), None if c is None else by_trade(c), z, start_gap)
                start_gap, end_gap = (
                    gap.div_(slope.clamp(min=_STILL).mul_(barrier.side))
                    for gap, slope in zip((start_gap, end_gap), slopes)
                )
                clear = stays_clear(layout.shares[step], start_gap, end_gap, dither).mul_(clear)
            else:
                clear = torch.gt(end_gap.mul_(barrier.side), 0, out=end_gap).mul_(clear)
        if step + 1 in layout.event_nodes:
            yield Sight(payouts.log_spot(x, step, 1.0), clear.detach)  # which gives it with no copy


def _slopes(b: Tensor, c: Tensor | None, z: Tensor, start_gap: Tensor) -> tuple[Tensor, Tensor]:
    """The mean slopes of the parabola b z + c z^2, from the barrier to a step's start and to its end."""
    if c is None:
        return b, b
    at_barrier = (b * b).addcmul_(c, start_gap, value=-4).relu_().sqrt_()
    to_start = at_barrier.lerp_(b, 0.5)
    return to_start, torch.addcmul(to_start, c, z)
