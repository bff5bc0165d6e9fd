"""Heston and rough Bergomi under curves, cash dividends and quantos.

Their paths scale with the spot. So each is the flat market's with no carry, times the growth of the forward.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from pricing_nn.errors import Unsupported
from pricing_nn.markets.bergomi import RoughBergomi
from pricing_nn.markets.carry import SOONEST, Carried, Carry
from pricing_nn.markets.heston import Heston
from pricing_nn.markets.market import Market
from pricing_nn.parameters import kinds_of, number
from pricing_nn.values import Parameter

_HESTON = kinds_of(Heston)
_BERGOMI = kinds_of(RoughBergomi)


class _OnFlat(Carry):
    """A market whose volatility is that of the market `flat`."""

    flat: ClassVar[type[Market]]

    def _flat_with(self, **carry: Tensor) -> Any:
        return self.flat(**{field.name: getattr(self, field.name) for field in fields(self.flat)} | carry)

    def _still(self) -> Any:
        """The flat market in which the spots are martingales."""
        return self._flat_with(
            rate=torch.zeros_like(self.rate[:1]), dividend=torch.zeros_like(self.dividend[:1])
        )

    def n_drivers(self, spot: Tensor) -> int:
        return self._flat_with().n_drivers(spot)

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        return self._flat_with().typical_vol(spot, time)

    def shifted_vol(self, change: Tensor) -> Self:
        shifted = vars(self._flat_with().shifted_vol(change))
        return replace(self, **shifted)

    def _grown(self, spot: Tensor, times: Tensor, martingales: Tensor) -> Tensor:
        """The spots (paths, n, k, d), from martingales of that shape that begin at 1."""
        log_growth = self.log_growth(times).mT
        return self.paying(spot, times, martingales * (log_growth - log_growth[:, :1]).exp().to(martingales))

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        d = spot.shape[1]
        columns = list(range(times.shape[1])) if self.cash_dividends else sorted({0, *kept})
        x = self._still().simulate(torch.ones_like(spot[:1]), times, normals, columns)
        spots = self._grown(spot, times[:, columns], x[..., :d])
        x = torch.cat([spots, x[..., d:].expand(-1, spots.shape[1], -1, -1)], 3)
        return x if columns == kept else x[:, :, [columns.index(column) for column in kept]]

    def has_flat(self, maturity: Tensor, european: bool) -> Tensor:
        """A quanto's drift moves with the variance, unless the exchange rate is uncorrelated."""
        has_fixed_drift = not any(quanto and quanto.fx_corr for quanto in self.quantos)
        return self._carry_is_flat(maturity, european) & has_fixed_drift

    def flattened(self, maturity: Tensor) -> Market:
        return self._flat_with(**self._flat_carry(maturity))


@dataclass(frozen=True)
class CurveHeston(_OnFlat, Carried):
    """What `pn.Heston` returns when it is given a curve, cash dividends or a quanto.

    A quanto's exchange rate is correlated with the spot's noise W, and with the variance only through W. In the
    trade's currency W has the drift -fx_corr x fx_vol, which so moves the variance too.
    """

    variance: Parameter = number(_HESTON["variance"])
    mean_variance: Parameter = number(_HESTON["mean_variance"])
    reversion: Parameter = number(_HESTON["reversion"])
    vol_of_vol: Parameter = number(_HESTON["vol_of_vol"])
    spot_vol_corr: Parameter = number(_HESTON["spot_vol_corr"])

    flat = Heston
    states = Heston.states

    @property
    def weak_order(self) -> float:  # type: ignore[override]
        """A quanto's drift has the root of the variance, which converges slowly where that reaches 0."""
        return 0.5 if self.quantos else Heston.weak_order

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        spot, variance = x.chunk(2, -1)
        pull = self.quanto_covariance(t) * variance.relu().sqrt()
        of_variance = (
            self.reversion * (self.mean_variance - variance) - self.spot_vol_corr * self.vol_of_vol * pull
        )
        return torch.cat([(self.growth_rate(t) - pull) * spot, of_variance], -1)

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        return self._flat_with().diffusion(t, x)

    def _drifting(self, times: Tensor, normals: Tensor) -> Tensor:
        """`normals` (n or 1, 2d, paths, k - 1), with the means that the quantos give to the spots' noises."""
        if not self.quantos:
            return normals
        means = -self.quanto_totals(times).diff() / times.diff()[:, None].clamp(min=SOONEST).sqrt()
        means = torch.linalg.solve(self.factor().double(), means.double()).to(normals)
        return normals + torch.cat([means, torch.zeros_like(means)], 1)[:, :, None]

    def step(self, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
        times = torch.stack(torch.broadcast_tensors(t, t + dt), 1)
        z = self._drifting(times, z.permute(1, 2, 0)[..., None])[..., 0].permute(2, 0, 1)
        spot, variance = x.chunk(2, -1)
        ones = torch.ones_like(spot)
        martingale, variance = (
            self._still().step(t, dt, torch.cat([ones, variance], 2), z, n_assets).chunk(2, -1)
        )
        spot = self._grown(spot, times, torch.stack([ones.expand_as(martingale), martingale], 2))[:, :, 1]
        return torch.cat([spot, variance], 2)

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        normals = self._drifting(times, normals if normals.ndim == 4 else normals[None])
        return super().simulate(spot, times, normals, kept)


@dataclass(frozen=True)
class CurveRoughBergomi(_OnFlat):
    """What `pn.RoughBergomi` returns when it is given a curve or cash dividends."""

    variance: Parameter = number(_BERGOMI["variance"])
    hurst: Parameter = number(_BERGOMI["hurst"])
    vol_of_vol: Parameter = number(_BERGOMI["vol_of_vol"])
    spot_vol_corr: Parameter = number(_BERGOMI["spot_vol_corr"])

    flat = RoughBergomi
    steps_a_year = RoughBergomi.steps_a_year
    weak_order = RoughBergomi.weak_order
    most_deviations = RoughBergomi.most_deviations

    def __post_init__(self, quanto: Any) -> None:
        super().__post_init__(quanto)
        if self.quantos:
            raise Unsupported("RoughBergomi takes no quanto. Use pn.Heston or pn.GBM.")
