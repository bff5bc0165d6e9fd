"""What a family of products knows of its legs before any training."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.live import place_among
from pricing_nn.normal import cdf, scaled_cdf
from pricing_nn.surrogates.live.outlook import Span

OVERSHOOT = 0.5826  # of a step's standard deviation: a discrete barrier acts so much further off (Broadie, Glasserman and Kou, 1997)
_LOGISTIC = 1.702  # sigmoid(1.702 z) is within 0.01 of the normal distribution
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
_TINY = 1e-30
_COMING_STEPS = 15


class LegParts(NamedTuple):
    """A leg is its base + sum(gate x one of the network's outputs)."""

    base: Tensor  # (n, legs)
    gates: Tensor  # (n, legs, gates)
    features: Tensor  # (n, d, k)


def features_of(own: list[Tensor], shared: list[Tensor]) -> Tensor:
    """(n, d, k), from each asset's `own`, (n, d) each, and those that the assets share, (n or 1, 1) each."""
    zero = torch.zeros_like(own[0])
    return torch.stack([*own, *(feature + zero for feature in shared)], 2)


def squashed(z: Tensor) -> Tensor:
    """Into (-1, 1), and within 1% of its ends beyond 5."""
    return 2 * z.sigmoid() - 1


def next_dates(
    dates: tuple[float, ...], day: Tensor, life: float, skipping: int = 0
) -> tuple[Tensor, Tensor]:
    """The first date after each day (n,), or else the maturity; and how many dates are left, (n, 1)."""
    number = place_among(dates, day).following + skipping
    padded = day.new_tensor((*dates, *[life] * (1 + skipping)))
    return padded[number], (len(dates) - number).clamp(min=0).to(day)[:, None]


@lru_cache(16)
def _unevenness_by_date(dates: tuple[float, ...]) -> list[list[float]]:
    steps = np.diff(dates)
    rows = []
    for first in range(len(steps)):
        coming = np.sqrt(steps[first : first + _COMING_STEPS] / steps[first:].mean())
        weights = (1 + np.arange(len(coming))) ** -1.5  # as the chances of a first passage
        rows.append([float(weights @ coming / weights.sum()), *np.append(coming, [1.0, 1.0])[:3].tolist()])
    return rows + 2 * [[1.0] * 4]


def unevenness(dates: tuple[float, ...], day: Tensor) -> Tensor:
    """(n, 4): the root lengths of the steps after the next date, over that of the mean step.

    First is a weighted mean, and then come the three nearest. A weekend ahead moves a price near a daily barrier by
    tens of basis points.
    """
    return day.new_tensor(_unevenness_by_date(dates))[place_among(dates, day).following]


def loadings_of(corr: Tensor) -> Tensor:
    """(n or 1, d): on one common factor, which has about these correlations."""
    d = corr.shape[-1]
    own = (corr.sum(2) - 1) / max(d - 1, 1)
    return (own / (own.mean(1, keepdim=True).relu() + 1e-3).sqrt()).clamp(-0.97, 0.97)


def joint(chances: Tensor, loadings: Tensor) -> Tensor:
    """(n, 1): about the chance that all of d events happen, from each one's own (n, d).

    Given the common factor they are independent. Each keeps its own chance exactly where the others are sure.
    """
    if chances.shape[1] == 1:
        return chances
    kept = 1e-9 + (1 - 2e-9) * chances
    logits = (kept / (1 - kept)).log()[..., None]
    loadings = loadings[..., None]
    factor = _LOGISTIC * chances.new_tensor(_NODES.tolist())
    weights = chances.new_tensor((_WEIGHTS / _WEIGHTS.sum()).tolist())
    given = ((logits + loadings * factor) / (1 - loadings * loadings).sqrt()).sigmoid()
    given = given * (chances / (given @ weights + _TINY))[..., None]
    product = given[:, 0]
    for asset in range(1, chances.shape[1]):
        product = product * given[:, asset]
    return (product @ weights)[:, None]


def softplus(z: Tensor) -> Tensor:
    return torch.logaddexp(z, 0 * z)


def mean_above(z: Tensor) -> Tensor:
    """About E[z + Z | z + Z > 0], for a standard normal Z."""
    return softplus(0.87 * z) / 0.87


def survival(
    x: Tensor,
    barrier: Tensor,
    first: Span,
    last: Span,
    count: Tensor,
    side: int = 1,
    stride: Tensor | float = 1.0,
) -> Tensor:
    """(n, d): about each asset's chance to stay on its `side` of a log `barrier` on `count` (n, 1) dates.

    They run from the end of `first` to the end of `last`. The first is taken exactly, and the others as a continuous
    barrier, by reflection. `stride` (n, 1) is the first column of their `unevenness`.
    """
    middle = (x + barrier) / 2
    z = side * first.deviations(x, barrier)
    early = first.variance(middle)
    later = (last.variance(middle) - early).relu() + 1e-12
    width = later.sqrt()
    gap = early.sqrt() * mean_above(z) + OVERSHOOT * stride * (later / (count - 1).clamp(min=1)).sqrt()
    nearer = first.nearer(gap, barrier, last, side)
    drift = side * (last.growth - first.growth - later / 2) + (gap - nearer)
    gap = nearer
    stays = cdf((gap + drift) / width) - scaled_cdf(-2 * gap * drift / later, (drift - gap) / width)
    return torch.where(count > 0, cdf(z) * torch.where(count > 1, stays, 1.0), 1.0)
