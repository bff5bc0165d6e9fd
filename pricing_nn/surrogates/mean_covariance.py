"""The mean of the assets' covariance under Heston, corr_ij sqrt(v_i v_j), on a few dates of a trade's life.

Tensors are (dates, assets, trades), so that every operation is on long rows. Time is in units of the life.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.markets import Heston
from pricing_nn.surrogates.smoothing import lasting

# These stand in for 0, so that nothing divides by it. They are added, since a clamp would lose a Greek there.
_LEAST_VARIANCE = 1e-10
_LEAST_REVERSION = 1e-7  # over a life


class MeanCovariance(NamedTuple):
    reversions: Tensor  # (assets, trades), over the life
    memory: Tensor  # the integral of exp(-reversion t) up to each date
    mean: Tensor  # E v, which is the diagonal
    todays_share: Tensor  # of that mean
    rough: Tensor  # from 0 to 1: Var(sqrt v) / E v
    corr: Tensor  # (assets, assets, trades), with 0 on its diagonal
    pairs: Tensor  # (dates, assets, assets, trades): the covariance, likewise
    together: Tensor  # the part of `pairs` that is there because the variances move together


def by_asset(value: Tensor) -> Tensor:
    """(trades, assets) -> (assets, trades)."""
    return value.T.contiguous()


def _outer(x: Tensor) -> Tensor:
    return x[:, :, None] * x[:, None]


def _root_gap(noise: Tensor, todays_share: Tensor) -> Tensor:
    """The g of (E sqrt v)^2 = E v / (1 + noise g), where noise = vol_of_vol^2 memory / (2 E v).

    v is a noncentral chi-square. This has its limits at no noise and at much, and is fitted between them.
    """
    small = (1 + todays_share) / 4
    large = 4 / math.pi / (2 - todays_share).square()
    below = noise * (noise + 1.519 - 1.01 * todays_share) + 0.05 + 0.22 * todays_share.square()
    return small + (large - small) * noise * (noise + 0.1 * todays_share) / below


def mean_covariance(market: Heston, life: Tensor, dates: Tensor) -> MeanCovariance:
    """`life` (trades,) is in years, and `dates` (dates, 1, 1) are shares of it.

    The variances' noises have the correlation R_ij = rho_i rho_j corr_ij. That of their roots is less where the two
    revert at different speeds, and where they stick near 0. The law for it is fitted to simulated pairs, to 0.02.
    """
    reversions = by_asset(market.reversion) * life + _LEAST_REVERSION
    memory = dates * lasting(reversions * dates)
    reverted = reversions * memory
    from_today = by_asset(market.variance) * (1 - reverted)
    mean = from_today + by_asset(market.mean_variance) * reverted + _LEAST_VARIANCE
    todays_share = from_today / mean

    # The vol of vol stays outside the roots, which have no slope at 0.
    vol_of_vol = by_asset(market.vol_of_vol)
    unit_noise = life * memory / (2 * mean)
    noise = vol_of_vol.square() * unit_noise
    gap = _root_gap(noise, todays_share)
    calm = 1 / (1 + noise * gap)
    tied = by_asset(market.spot_vol_corr) * vol_of_vol * (unit_noise * gap * calm).sqrt()

    eye = torch.eye(market.corr.shape[-1], dtype=life.dtype, device=life.device)
    corr = (market.corr * (1 - eye)).permute(1, 2, 0).contiguous()
    overlap = _outer(tied * (2 * mean * memory * calm.sqrt()).sqrt()) / (memory[:, :, None] + memory[:, None])
    together = corr.square() * overlap * (1 + 0.7 * corr * _outer(tied))
    pairs = corr * _outer((mean * calm).sqrt()) + together
    return MeanCovariance(reversions, memory, mean, todays_share, 1 - calm, corr, pairs, together)
