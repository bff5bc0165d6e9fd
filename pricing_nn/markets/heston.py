"""Heston's stochastic volatility."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pricing_nn.markets.correlated import CorrelatedAssets
from pricing_nn.markets.flat import Flat
from pricing_nn.normal import cdf
from pricing_nn.parameters import Kind, number
from pricing_nn.values import Parameter

_VARIANCE = Kind(1, low=0, high=25, advice="It is a volatility squared, from 0 to 25: write 0.04 for 20%.")
_SWITCH = 1.5  # Andersen's: the variance over the squared mean above which the next variance may be 0
_TINY = 1e-12


@dataclass(frozen=True)
class Heston(Flat, CorrelatedAssets):
    """Heston (1993). Each asset has a variance v of its own:

        dS / S = (rate - dividend) dt + sqrt(v) dW
        dv = reversion (mean_variance - v) dt + vol_of_vol sqrt(v) dZ

    `variance` is today's v, `reversion` is a rate a year, and `spot_vol_corr` correlates W with Z. Each is one
    number or one an asset. `corr` joins the assets' W; what W leaves of Z is independent of everything else.
    `rate` and `dividend` may be Curves, and it takes `cash_dividends` and a `quanto`.

    >>> market = Heston(variance=0.04, mean_variance=0.05, reversion=1.5, vol_of_vol=0.6, spot_vol_corr=-0.7)
    """

    variance: Parameter = number(_VARIANCE)
    mean_variance: Parameter = number(_VARIANCE)
    reversion: Parameter = number(Kind(1, low=0, high=100, advice="It is a rate a year, from 0 to 100."))
    vol_of_vol: Parameter = number(
        Kind(1, low=0, high=10, advice="It is a decimal from 0 to 10: write 0.6 for 60%.")
    )
    spot_vol_corr: Parameter = number(Kind(1, low=-1, high=1, advice="Correlations lie from -1 to 1."))
    rate: Parameter = 0.0
    dividend: Parameter = 0.0
    corr: Parameter = 0.0

    states = ("variance",)
    with_curves = "CurveHeston"

    def n_drivers(self, spot: Tensor) -> int:
        """The spots' own, and then what they leave of the variances'."""
        return 2 * spot.shape[1]

    def memory(self, time: Tensor) -> Tensor:
        """(n, d): the integral of exp(-reversion t) up to `time` (n,), for which today's variance lasts."""
        reversion = self.reversion.clamp(min=_TINY)
        return -torch.expm1(-reversion * time[:, None]) / reversion

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        """The root of the mean variance up to `time`."""
        time = time.clamp(min=_TINY)
        share_of_today = self.memory(time) / time[:, None]
        return (self.mean_variance + (self.variance - self.mean_variance) * share_of_today).relu().sqrt()

    def shifted_vol(self, change: Tensor) -> Self:
        """Today's volatility and the long-run one move together. Neither falls below 0."""
        variance = (self.variance.sqrt() + change).relu().square()
        return replace(
            self, variance=variance, mean_variance=(self.mean_variance.sqrt() + change).relu().square()
        )

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        spot, variance = x.chunk(2, -1)
        return torch.cat([self.growth() * spot, self.reversion * (self.mean_variance - variance)], -1)

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        spot, variance = x.chunk(2, -1)
        vol, factor = variance.relu().sqrt(), self.factor()
        of_spots = (spot * vol)[..., None] * factor
        shared = (self.vol_of_vol * self.spot_vol_corr * vol)[..., None] * factor
        own = (self.vol_of_vol * self._uncorrelated() * vol).diag_embed()
        return torch.cat(
            [torch.cat([of_spots, torch.zeros_like(of_spots)], -1), torch.cat([shared, own], -1)], -2
        )

    def _uncorrelated(self) -> Tensor:
        return (1 - self.spot_vol_corr.square()).relu().sqrt()

    def step(self, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
        """Andersen's (2008) quadratic-exponential scheme, which is sound where Feller's condition fails.

        The next variance has its exact mean and variance. Its surprise gives the part of the spot's move that is
        correlated with it, less that part's own log mean, so that forwards are exact martingales.
        """
        spot, variance = x.chunk(2, -1)
        spot_noise, other_noise = z.chunk(2, -1)
        if n_assets > 1:
            spot_noise = (self.factor() @ spot_noise.permute(1, 2, 0)).permute(2, 0, 1)
        rho, uncorrelated, memory = self.spot_vol_corr, self._uncorrelated(), self.memory(dt)
        dt, vol_of_vol = dt[:, None], self.vol_of_vol.clamp(min=1e-6)

        reverted = self.reversion * memory  # the share of the way to the mean
        mean = (variance * (1 - reverted) + self.mean_variance * reverted).clamp(min=_TINY)
        spread = vol_of_vol.square() * memory * (mean - self.mean_variance * reverted / 2)
        weight = rho * (1 + self.reversion * dt / 2) / vol_of_vol - rho.square() * dt / 4
        surprise, log_mean = _next_variance(
            mean, spread, rho * spot_noise + uncorrelated * other_noise, weight
        )

        integrated = (self.mean_variance * (dt - memory) + variance * memory + surprise * (dt / 2)).relu()
        independent = uncorrelated * integrated.sqrt()
        own_noise = uncorrelated * spot_noise - rho * other_noise
        log_move = (
            self.growth() * dt + weight * surprise - log_mean + independent * (own_noise - independent / 2)
        )
        parts = [spot * log_move.exp(), (mean + surprise).relu()]
        return torch.cat([part.permute(2, 1, 0) for part in parts]).permute(2, 1, 0)  # with the paths fastest


def _next_variance(mean: Tensor, spread: Tensor, z: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Its surprise, of variance `spread`, from the normal z; and the log of the mean of exp(weight x surprise)."""
    ratio = spread / mean / mean

    # Well away from 0 it is a squared normal, base (1 + sqrt(c) z)^2.
    low = ratio.clamp(max=_SWITCH)
    c = low / (2 - low + (4 - 2 * low).sqrt())
    base = mean / (1 + c)
    quadratic = base * (2 * c.sqrt() * z + c * (z * z - 1))
    bend = (2 * weight * base * c).clamp(max=0.99)
    quadratic_log_mean = weight * base * (bend / (1 - bend) - c) - torch.log1p(-bend) / 2

    # Near 0 it is exponential with the chance `alive`, and otherwise 0.
    alive = 2 / (ratio + 1)
    size = mean / alive
    exponential = size * (alive / cdf(-z)).log().relu() - mean
    tilt = (weight * size).clamp(max=0.99)
    exponential_log_mean = torch.log1p(alive * tilt / (1 - tilt)) - weight * mean

    near_zero = ratio > _SWITCH
    return torch.where(near_zero, exponential, quadratic), torch.where(
        near_zero, exponential_log_mean, quadratic_log_mean
    )
