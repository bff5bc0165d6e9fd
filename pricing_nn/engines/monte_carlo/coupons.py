"""A Phoenix's coupons, integrated along the assets' common move z as in `worst_of.py`."""

import torch
from torch import Tensor

from pricing_nn.normal import cdf

_CERTAIN = 8.0  # standard deviations


def expected_coupons(calls: Tensor, barriers: Tensor, owed: Tensor | None) -> Tensor:
    """(n, dates, paths): the mean over z of the number of coupons that are paid on each date.

    The note is called where z is above `calls`, and earns a coupon where it is above `barriers`, both
    (n, dates, paths). With memory, `owed` (n,) has the coupons that it has missed so far.

    Date k pays date j's coupon if z is above barrier k, and below the calls before k and the barriers j to k - 1.
    That is an interval of z, whose length is taken here in probability.
    """
    missing = cdf(barriers.clamp(-_CERTAIN, _CERTAIN))
    outliving = cdf(calls.clamp(-_CERTAIN, _CERTAIN))
    alive = torch.ones_like(missing[:, 0])
    run = missing[:, :0]  # for each earlier date, the chance of having missed every coupon since
    counts = []
    for date in range(missing.shape[1]):
        floor = missing[:, date : date + 1]
        count = (alive - floor[:, 0]).relu()
        if owed is not None:
            made_up = (run.minimum(alive[:, None]) - floor).relu()
            count = count + made_up.sum(1) + owed[:, None] * (made_up[:, 0] if date else count)
            run = torch.cat([run.minimum(floor), floor], 1)
        counts.append(count)
        alive = alive.minimum(outliving[:, date])
    return torch.stack(counts, 1)
