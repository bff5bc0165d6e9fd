"""Geometric Brownian motion under curves, cash dividends and quantos."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from pricing_nn.markets.carry import SOONEST, Carried
from pricing_nn.markets.correlated import common_factor
from pricing_nn.markets.curves import Curve, has_curve, integral, piece_after, root, split_curves
from pricing_nn.markets.gbm import GBM
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class CurveGBM(Carried):
    """What `pn.GBM` returns when it is given a curve, cash dividends or a quanto.

    `vol` is added to the Black volatility at each point of an asset's curve. Shapes are those of `carry.py`.
    """

    vol: Parameter
    vol_curves: tuple[Curve | None, ...] = ()

    def __post_init__(self, quanto: Any) -> None:
        super().__post_init__(quanto)
        if has_curve(self.vol):
            vol, curves = split_curves("vol", self.vol)
            self._set(vol=vol, vol_curves=curves)

    @property
    def steps_a_year(self) -> int:  # type: ignore[override]
        """A step is exact unless it holds an ex-date."""
        return 12 if self.cash_dividends else 0

    def asset_terms(self) -> dict[str, tuple[object, ...]]:
        return super().asset_terms() | {"vol": self.vol_curves}

    def curves(self) -> Iterator[Curve]:
        yield from super().curves()
        yield from filter(None, self.vol_curves)

    def n_drivers(self, spot: Tensor) -> int:
        return spot.shape[1]

    def shifted_vol(self, change: Tensor) -> Self:
        """No point of a curve falls below 0."""
        lowest = [-max(curve.values) if curve else 0.0 for curve in self.for_assets(self.vol_curves)]
        return replace(self, vol=(self.vol + change).clamp(min=self.vol.new_tensor(lowest)))

    def forward_vols(self) -> tuple[Tensor, Tensor]:
        """The times (p,) from which every volatility, an exchange rate's too, is constant; and the spots' (n or 1, d, p)."""
        fx_vols = (quanto.fx_vols for quanto in self.quantos if quanto)
        times = {time for curve in (*self.vol_curves, *fx_vols) if curve for time in curve.times[:-1]}
        starts = self.vol.new_tensor(sorted({0.0} | times))
        vols = [
            curve.shifted_vols(shift, starts) if curve else shift[:, None].expand(-1, len(starts))
            for curve, shift in zip(self.for_assets(self.vol_curves), self.vol.unbind(1))
        ]
        return starts, torch.stack(vols, 1)

    def vol_at(self, t: Tensor) -> Tensor:
        """(n or 1, d): the spots' volatilities just after t."""
        starts, vols = self.forward_vols()
        return vols.take_along_dim(piece_after(starts, t)[:, None, None], 2)[..., 0]

    def variances(self, times: Tensor) -> Tensor:
        """(n or 1, d, k): of the log spots, were no cash paid."""
        starts, vols = self.forward_vols()
        return integral(starts, vols.square(), times)

    def overlaps(self, times: Tensor) -> Tensor:
        """(n or 1, d, d, k): the integrals of vol_i x vol_j. Times `corr` they are the covariances."""
        starts, vols = self.forward_vols()
        products = vols[:, :, None] * vols[:, None]
        return integral(starts, products.flatten(1, 2), times).unflatten(1, products.shape[1:3])

    def covariances(self, times: Tensor) -> Tensor:
        return self.corr[..., None] * self.overlaps(times)

    def loadings(self) -> Tensor:
        """As GBM's, where no volatility is a curve."""
        assert not self.vol_curves
        return self.vol[:, :, None] * self.factor()

    def log_drift(self, times: Tensor) -> Tensor:
        """(n or 1, d, k): the mean of log(spot then / spot), were no cash paid."""
        return self.log_mean_growth(times) - self.variances(times) / 2

    def log_mean_growth(self, times: Tensor) -> Tensor:
        if not self.quantos:
            return self.log_growth(times)
        starts, vols = self.forward_vols()
        return self.log_growth(times) - integral(starts, vols * self.quanto_covariance(starts).T, times)

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        """The Black volatility."""
        if not self.vol_curves:
            return self.vol
        years = time.clamp(min=SOONEST)[:, None]
        return root(self.variances(years)[..., 0] / years)

    def spot_variance(self, spot_today: Tensor, t: Tensor, levels: Tensor) -> Tensor:
        """(n, levels), for one asset: the yearly variance of the log spot just after t."""
        return self.vol_at(t).square() + torch.zeros_like(levels)

    def spot_growth(self, spot_today: Tensor, t: Tensor, levels: Tensor) -> Tensor:
        """Likewise the drift of dS / S, with the quanto's and without the cash dividends."""
        return self._growth_at(t) + torch.zeros_like(levels)

    def _growth_at(self, t: Tensor) -> Tensor:
        if not self.quantos:
            return self.growth_rate(t)
        return self.growth_rate(t) - self.quanto_covariance(t) * self.vol_at(t)

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        return self._growth_at(t) * x

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        return (x * self.vol_at(t))[..., None] * self.factor()

    def log_moves(self, times: Tensor, normals: Tensor) -> Tensor:
        """(n or 1, d, paths, k - 1): exact, from independent `normals` (n or 1, d, paths, k - 1). No cash is paid."""
        variances = self.variances(times).diff().relu()
        drift = self.log_mean_growth(times).diff() - variances / 2
        if normals.shape[1] == 1:
            shocks = normals
        elif not self.vol_curves:
            shocks = (self.factor().to(normals) @ normals.flatten(2)).unflatten(2, normals.shape[2:])
        else:
            corr = self.corr[:, None] * likeness(self.overlaps(times).diff().permute(0, 3, 1, 2))
            factor = common_factor(corr.flatten(0, 1)).unflatten(0, corr.shape[:2])
            shocks = (factor.to(normals) @ normals.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return torch.addcmul(drift[:, :, None].to(normals), root(variances)[:, :, None].to(normals), shocks)

    def _growth(self, times: Tensor, normals: Tensor) -> Tensor:
        """(paths, n or 1, k, d), from 1."""
        log_growth = torch.nn.functional.pad(self.log_moves(times, normals).cumsum(3), (1, 0))
        return log_growth.exp().permute(2, 0, 3, 1)

    def step(self, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
        times = torch.stack(torch.broadcast_tensors(t, t + dt), 1)
        return self.paying(x, times, self._growth(times, z.permute(1, 2, 0)[..., None]))[:, :, 1]

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        """All steps at once."""
        spots = self.paying(spot, times, self._growth(times, normals if normals.ndim == 4 else normals[None]))
        return spots if len(kept) == times.shape[1] else spots[:, :, kept]

    def has_flat(self, maturity: Tensor, european: bool) -> Tensor:
        return self._carry_is_flat(maturity, european)

    def flattened(self, maturity: Tensor) -> GBM:
        corr = self.corr
        if self.vol_curves and corr.shape[1] > 1:
            corr = corr * likeness(self.overlaps(maturity.clamp(min=SOONEST)[:, None])[..., 0])
        return GBM(self.typical_vol(self.vol, maturity), corr=corr, **self._flat_carry(maturity))


def likeness(overlaps: Tensor) -> Tensor:
    """(..., d, d): the share of a correlation that is left where two volatilities are high at different times."""
    widths = root(overlaps.diagonal(0, -2, -1))
    scale = widths[..., :, None] * widths[..., None, :]
    share = torch.where(scale > 0, overlaps / scale.clamp(min=1e-30), 0.0).clamp(0, 1)
    return torch.where(torch.eye(share.shape[-1], dtype=torch.bool, device=share.device), 1.0, share)
