"""Rough Bergomi: a lognormal variance that is rougher than Brownian motion."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from pricing_nn.errors import Unsupported
from pricing_nn.markets.flat import Flat
from pricing_nn.markets.volterra import Scheme, kernel_weights
from pricing_nn.parameters import Kind, number
from pricing_nn.values import Parameter

_BLOCK = 128  # steps whose weights are held at once


@dataclass(frozen=True)
class RoughBergomi(Flat):
    """Bayer, Friz and Gatheral (2016), on one asset and with a flat curve of forward variance:

        dS / S = (rate - dividend) dt + sqrt(V) dB
        V(t) = variance x exp(vol_of_vol Y(t) - vol_of_vol^2 t^2H / 2)
        Y(t) = sqrt(2H) x the integral of (t - u)^(H - 1/2) dW(u)

    H is `hurst`, and `spot_vol_corr` correlates B with W. V depends on all of W's past, so there is no PDE.

    >>> market = RoughBergomi(variance=0.055, hurst=0.07, vol_of_vol=1.9, spot_vol_corr=-0.9)
    """

    variance: Parameter = number(
        Kind(1, low=0, high=25, advice="It is a volatility squared, from 0 to 25: write 0.04 for 20%.")
    )
    hurst: Parameter = number(
        Kind(1, low=0.001, high=0.5, advice="It lies from 0.001 to 0.5, and for stock indices is near 0.1.")
    )
    vol_of_vol: Parameter = number(
        Kind(1, low=0, high=6, advice="It is a decimal from 0 to 6: write 1.9 for 190%.")
    )
    spot_vol_corr: Parameter = number(
        Kind(1, low=-1, high=0, advice="Give -1 to 0: above 0, rough Bergomi's spot is no martingale.")
    )
    rate: Parameter = 0.0
    dividend: Parameter = 0.0

    scales_with_spot = True
    steps_a_year = 32
    weak_order = 0.5  # a left-point scheme's as H nears 0, and so the least that is claimed for this one
    most_deviations = 2.5
    with_curves = "CurveRoughBergomi"

    def n_drivers(self, spot: Tensor) -> int:
        """The scheme's z and u, and then what they leave of the spot's noise."""
        if spot.shape[1] > 1:
            raise Unsupported(
                f"RoughBergomi has one asset, and this trade has {spot.shape[1]}. Use pn.Heston or pn.GBM."
            )
        return 3

    def forward(self, spot: Tensor, time: Tensor) -> Tensor:
        return spot * torch.exp((self.rate[:, None] - self.dividend) * time[:, None])

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        """The root of the mean variance, which is the same at every date."""
        return self.variance.sqrt()

    def shifted_vol(self, change: Tensor) -> Self:
        """The whole curve of forward volatility moves, and not below 0."""
        return replace(self, variance=(self.variance.sqrt() + change).relu().square())

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        z, u, other = normals.mT.unbind(-3)
        times = times.double()
        hurst = self.hurst.double()
        volterra, seen = [], []
        for first in range(0, times.shape[1] - 1, _BLOCK):
            weights = kernel_weights(times[:, : first + _BLOCK + 1], hurst, first)
            volterra.append(weights.to(z) @ z[..., : first + _BLOCK, :])
            seen.append(weights.square().sum(2))
        numbers = self.variance.double(), hurst, self.vol_of_vol.double(), self.spot_vol_corr.double()
        scheme = Scheme.of(times, torch.cat(seen, 1), *numbers).to(z.dtype)
        log_factor, variance = scheme.moves(torch.cat(volterra, 1), z, u)
        growth = ((self.rate[:, None] - self.dividend) * times.diff()).to(z)[..., None]
        log_moves = growth + log_factor + variance.sqrt() * other - variance / 2
        log_spot = torch.nn.functional.pad(log_moves.cumsum(1), (0, 0, 1, 0))[:, kept]
        return (spot[..., None] * log_spot.exp()).permute(2, 0, 1)[..., None]
