"""What a family of products knows of its legs before any training."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.live import place_among
from pricing_nn.normal import cdf, pdf, scaled_cdf
from pricing_nn.surrogates.live.outlook import Span
from pricing_nn.surrogates.live.soft import softplus

OVERSHOOT = 0.5826  # of a step's standard deviation: a discrete barrier acts so much further off (Broadie, Glasserman and Kou, 1997)
_FACTOR = np.linspace(
    -3.9, 3.9, 14
)  # for the trapezoid rule, which suits a steep integrand better than Gauss's
_WEIGHTS = np.exp(-(_FACTOR**2) / 2) / np.exp(-(_FACTOR**2) / 2).sum()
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

    First is a weighted mean, and then come the three nearest. A path overshoots a daily barrier by more
    over a weekend.
    """
    return day.new_tensor(_unevenness_by_date(dates))[place_among(dates, day).following]


class Copula(NamedTuple):
    """Correlations as one common factor, and what that leaves of them."""

    loadings: Tensor  # (n or 1, d)
    rest: Tensor  # (n or 1, d, d), with 0 on the diagonal

    @classmethod
    def of(cls, corr: Tensor) -> "Copula":
        d = corr.shape[-1]
        off_diagonal = 1 - torch.eye(d).to(corr)
        pairs = corr * off_diagonal
        own = pairs.sum(2) / max(d - 1, 1)
        typical = pairs.abs().sum((1, 2))[:, None] / max(d * (d - 1), 1)
        loadings = (own / (typical + 0.01).sqrt()).clamp(0, 0.95)
        return cls(loadings, pairs - off_diagonal * loadings[:, :, None] * loadings[:, None])

    def joint(self, chances: Tensor) -> Tensor:
        """(n, 1): the chance that all of d events happen, from each one's own (n, d), if normals decide them.

        Given the factor they are independent. The `rest` enters to first order (Plackett, 1954). Each event keeps
        its own chance exactly where the others are sure.
        """
        if chances.shape[1] == 1:
            return chances
        loadings = self.loadings[..., None]
        spread = (1 - loadings * loadings).sqrt()
        weights = chances.new_tensor(_WEIGHTS.tolist())
        z = (_probit(chances)[..., None] + loadings * chances.new_tensor(_FACTOR.tolist())) / spread
        given = cdf(z) + _TINY
        hazard = pdf(z) / (spread * given)
        product = 1 + (hazard * (self.rest @ hazard)).sum(1) / 2
        for own in (given * (chances / (given @ weights))[..., None]).unbind(1):
            product = product * own
        return (product @ weights)[:, None]


def _probit(chances: Tensor) -> Tensor:
    """The normal quantile to within 0.01 out to 2.5 standard deviations, and finite at 0 and 1."""
    kept = 1e-9 + (1 - 2e-9) * chances
    logit = (kept / (1 - kept)).log()
    return logit / (1.596 * (1 + 0.065 * logit * logit).sqrt().sqrt())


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
