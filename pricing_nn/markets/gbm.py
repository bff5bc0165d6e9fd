"""Geometric Brownian motion."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pricing_nn.markets.correlated import CorrelatedAssets
from pricing_nn.markets.flat import Flat
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class LogSteps:
    """A market's exact moves over a grid of times. In memory, time runs fastest and assets slowest."""

    drift: Tensor  # of the log spots, (n or 1, d, 1, steps)
    width: Tensor  # likewise, their standard deviation
    factor: Tensor  # (n or 1, d, d)

    def correlate(self, normals: Tensor) -> Tensor:
        """Independent normals (d, paths, steps) or (n, d, paths, steps) -> (n or 1, d, paths, steps)."""
        normals = normals if normals.ndim == 4 else normals[None]
        if normals.shape[1] == 1:
            return normals
        return (self.factor @ normals.flatten(2)).unflatten(2, normals.shape[2:])

    def growth(self, shocks: Tensor) -> Tensor:
        """Correlated normals -> paths that begin at 1, (paths, n or 1, steps + 1, d)."""
        n, d, paths, steps = max(len(self.drift), len(shocks)), *shocks.shape[1:]
        block = shocks.new_empty(n, d, paths, steps + 1)
        block[..., 0] = 0
        torch.addcmul(self.drift, self.width, shocks, out=block[..., 1:])
        return block.cumsum_(3).exp_().permute(2, 0, 3, 1)


@dataclass(frozen=True)
class GBM(Flat, CorrelatedAssets):
    """Correlated geometric Brownian motion: dS_i / S_i = (rate - dividend_i) dt + vol_i dW_i.

    `vol` and `dividend` are one number or one an asset; `corr` is one number or a matrix. Any field may
    be a `Range`. `vol`, `rate` and `dividend` may be Curves, and it takes `cash_dividends` and a `quanto`.

    >>> market = GBM(vol=[0.2, 0.3], rate=0.05, corr=0.5)
    """

    vol: Parameter
    rate: Parameter = 0.0
    dividend: Parameter = 0.0
    corr: Parameter = 0.0

    steps_a_year = 0
    with_curves = "CurveGBM"

    def n_drivers(self, spot: Tensor) -> int:
        return spot.shape[1]

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        return self.vol

    def shifted_vol(self, change: Tensor) -> Self:
        return replace(self, vol=(self.vol + change).relu())

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        return self.growth() * x

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        return x[..., None] * self.loadings()

    def state_covariance(self, t: Tensor, x: Tensor) -> Tensor:
        """With no need to factor the correlations."""
        return x[..., None] * self.covariance() * x[..., None, :]

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        """Exact, and all steps at once."""
        steps = self.steps(times, normals.dtype)
        growth = steps.growth(steps.correlate(normals)).permute(1, 3, 0, 2)
        growth = growth if len(kept) == times.shape[1] else growth[..., kept]
        return (growth * spot[:, :, None, None]).permute(2, 0, 3, 1)

    def log_mean_growth(self, times: Tensor) -> Tensor:
        """(n or 1, k) -> (n or 1, d, k): log(forward / spot)."""
        return self.growth()[:, :, None] * times[:, None]

    def log_drift(self, times: Tensor) -> Tensor:
        """Likewise the mean of log(spot then / spot)."""
        return (self.growth() - self.vol.square() / 2)[:, :, None] * times[:, None]

    def variances(self, times: Tensor) -> Tensor:
        """Likewise its variance."""
        return self.vol.square()[:, :, None] * times[:, None]

    def covariances(self, times: Tensor) -> Tensor:
        """(n or 1, d, d, k): likewise."""
        return self.covariance()[..., None] * times[:, None, None]

    def covariance(self) -> Tensor:
        """Of log returns, a year: (n, d, d)."""
        return self.vol[:, :, None] * self.corr * self.vol[:, None, :]

    def loadings(self) -> Tensor:
        """A (n, d, d) with A A' = covariance."""
        return self.vol[:, :, None] * self.factor()

    @torch.no_grad()
    def steps(self, times: Tensor, dtype: torch.dtype) -> LogSteps:
        """`times` is (n or 1, steps + 1). Paths carry no derivatives in the market."""
        step, vol = times.diff()[:, None, None], self.vol[:, :, None, None]
        drift = (self.growth()[:, :, None, None] - vol.square() / 2) * step
        return LogSteps(drift.to(dtype), (vol * step.sqrt()).to(dtype), self.factor().to(dtype))

    def ratio_variances(self) -> Tensor:
        """The yearly variance of log(S_i / S_j), (n, d + 1, d + 1). The last leg is cash."""
        vol = torch.nn.functional.pad(self.vol, (0, 1))
        corr = torch.nn.functional.pad(self.corr, (0, 1, 0, 1))
        own, other = vol[:, :, None], vol[:, None, :]
        # This form has no cancellation at a correlation of 1.
        return (own - other).square() + 2 * own * other * (1 - corr).clamp(min=0)
