"""Dupire's local volatility, on one asset or several. See docs/markets.md.

Shapes: n is trades (or 1), d assets, k times.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput, choose
from pricing_nn.markets.carry import Carried
from pricing_nn.markets.curves import Curve, Quanto, each_asset, one_an_asset, root
from pricing_nn.markets.dupire import MovedSurface, settling_time
from pricing_nn.markets.local_paths import N_CELLS, StepTable, distinct_rows, paths_without_table, step_table
from pricing_nn.markets.remembered import remembered
from pricing_nn.markets.smile_table import exact_reading, stored_reading
from pricing_nn.markets.surface import Surface, level_surface
from pricing_nn.parameters import Kind, number, parameters_of
from pricing_nn.values import Parameter

_SHIFT = Kind(
    1, low=-5, high=5, advice="It is added to the quoted vols: write 0.01 for a point.", greek="vega"
)


@dataclass(frozen=True)
class LocalVol(Carried):
    """The diffusion that reprices `surface`: one, or a list with a Surface or a Curve of vols for each asset.

    A `rate`, `dividend` or `cash_dividends` that is left out is the surface's own. `vol` is added to the quoted
    Black volatilities. When the spot or a rate moves, those stay fixed in strike and the local volatility is taken
    afresh; with `sticky="local_vol"` it is the local volatility that stays.

    `corr` and `quanto` are as for `GBM`. It fills `age`, `rate_curve`, `dividend_curves` and `quantos` itself.

    >>> surface = Surface.fit(spot=100, maturity=1, strike=[80, 100, 120], vol=[0.25, 0.2, 0.18], rate=0.03)
    >>> market = LocalVol(surface)
    """

    surface: Any
    _: KW_ONLY
    rate: Parameter = None
    dividend: Parameter = None
    cash_dividends: Any = None
    vol: Parameter = number(_SHIFT, 0.0)
    sticky: str = "strike"

    def __post_init__(self, quanto: Any) -> None:
        entries = tuple(self.surface) if isinstance(self.surface, list | tuple) else (self.surface,)
        if not entries or not all(isinstance(entry, Surface | Curve) for entry in entries):
            raise InvalidInput(
                f"surface is {self.surface!r:.60}. Give a pn.Surface, or a list with one or a pn.Curve for each asset."
            )
        choose("sticky", self.sticky, dict.fromkeys(["strike", "local_vol"]))
        self._set(surface=entries)
        self._take_from_surfaces(each_asset("quanto", self.quantos if quanto is None else quanto, Quanto))
        super().__post_init__(quanto)
        n_assets = max(len(entries), len(self.cash_dividends))
        for entry, dividends in zip(
            one_an_asset(entries, n_assets), one_an_asset(self.cash_dividends, n_assets)
        ):
            if isinstance(entry, Curve) and dividends:
                raise InvalidInput(
                    "An asset has cash dividends and only a curve of vols. Fit a pn.Surface to it: one strike will do."
                )

    def _take_from_surfaces(self, quantos: tuple[Quanto | None, ...]) -> None:
        fitted = [entry if isinstance(entry, Surface) else None for entry in self.surface]
        if self.rate is None:
            pairs = zip(fitted, one_an_asset(quantos, len(fitted)))
            rates = {surface.rate for surface, quanto in pairs if surface and not quanto}
            if len(rates) != 1:
                raise InvalidInput(
                    "rate is missing, and the surfaces do not settle it. Give that of the trade."
                )
            self._set(rate=rates.pop())
        if self.dividend is None:
            yields = [surface.dividend if surface else 0.0 for surface in fitted]
            self._set(dividend=yields if len(yields) > 1 else yields[0])
        if self.cash_dividends is None:
            self._set(cash_dividends=[surface and surface.cash_dividends for surface in fitted])

    @property
    def scales_with_spot(self) -> bool:  # type: ignore[override]
        return False

    def asset_terms(self) -> dict[str, tuple[object, ...]]:
        return {"surface": self.surface} | super().asset_terms()

    def in_words(self) -> str:
        return "local volatility" + (" with a quanto" if self.quantos else "")

    def surfaces(self) -> list[Surface]:
        """One for each asset of a bound market."""
        entries: Any = self.for_assets(self.surface)
        return [level_surface(entry) if isinstance(entry, Curve) else entry for entry in entries]

    def breakpoints(self) -> tuple[float, ...]:
        """With the expiries of the surfaces, between which the local volatility is smooth."""
        times = set(super().breakpoints())
        for surface in self.surfaces():
            times |= {*surface.smiles.times, settling_time(surface)}
        return tuple(sorted(times))

    def rescaled(self, fixings: Sequence[float]) -> Self:
        entries = zip(one_an_asset(self.surface, len(fixings)), fixings)
        scaled = [own.rescaled(float(fixing)) if isinstance(own, Surface) else own for own, fixing in entries]
        return replace(super().rescaled(fixings), surface=scaled)

    def n_drivers(self, spot: Tensor) -> int:
        return spot.shape[1]

    def shifted_vol(self, change: Tensor) -> Self:
        return replace(self, vol=self.vol + change)

    def assets(self, spot: Tensor | None) -> list[MovedSurface]:
        """Each asset's surface, seen from today's spots (n or 1, d), or else from those at which it was quoted."""
        market = replace(self, **{name: value.double() for name, value in parameters_of(self).items()})
        surfaces = self.surfaces()
        spot = market.vol.new_tensor([[own.spot for own in surfaces]]) if spot is None else spot.double()
        return [
            MovedSurface(surface, market, i, spot[:, i], market.vol[:, i], self.sticky == "local_vol")
            for i, surface in enumerate(surfaces)
        ]

    def typical_vol(self, spot: Tensor, time: Tensor) -> Tensor:
        """About the Black volatility at the forward."""
        t = time.double()[:, None]
        vols = []
        for asset in self.assets(spot):
            pure_forward, floor = asset.parts(t)
            vol = asset.smile(asset.held_offset(t), t, stored_reading)[0]
            vols.append(vol * (pure_forward + 1e-100) / (pure_forward + floor + 1e-100))
        return torch.cat(torch.broadcast_tensors(*vols), 1).to(spot)

    def local_vols(self, spot: Tensor | None, times: Tensor, levels: Tensor, exact: bool = False) -> Tensor:
        """(n, d, k, p): the volatility of dS / S just after `times` (n or 1, k), at the spots `levels` of that shape.

        `spot` is as in `assets`. Unless they are to be `exact`, the smiles are read from their stored table.
        """
        t = times.double()[..., None]
        vols = []
        for asset, level in zip(self.assets(spot), levels.double().unbind(1)):
            pure_forward, floor = asset.parts(t)
            above = (level - floor).clamp(min=1e-100)
            y = (above / pure_forward.clamp(min=1e-100)).log().clamp(-40, 40)
            variance = asset.local_variance(y, t, exact_reading if exact else stored_reading)
            vols.append(root(variance) * above / level.clamp(min=1e-50))
        return torch.stack(torch.broadcast_tensors(*vols), 1).to(levels)

    def spot_variance(self, spot_today: Tensor, t: Tensor, levels: Tensor) -> Tensor:
        """(n, levels), for one asset: the yearly variance of the log spot just after t."""
        return self.local_vols(spot_today, t[:, None], levels[:, None, None], exact=True)[:, 0, 0].square()

    def spot_growth(self, spot_today: Tensor, t: Tensor, levels: Tensor) -> Tensor:
        """Likewise the drift of dS / S, with the quanto's and without the cash dividends."""
        if not self.quantos:
            return self.growth_rate(t) + torch.zeros_like(levels)
        return (
            self.growth_rate(t) - self.quanto_covariance(t) * self.spot_variance(spot_today, t, levels).sqrt()
        )

    def _vols_at(self, t: Tensor, x: Tensor) -> Tensor:
        """(..., n, d)."""
        levels = x.reshape(-1, *x.shape[-2:]).permute(1, 2, 0)
        vols = self.local_vols(None, t[:, None], levels[:, :, None])[:, :, 0].permute(2, 0, 1)
        return vols.reshape(*x.shape[:-2], *vols.shape[1:])

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        if not self.quantos:
            return self.growth_rate(t) * x
        return (self.growth_rate(t) - self.quanto_covariance(t) * self._vols_at(t, x)) * x

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        """It is not told today's spots, so this is the local volatility of the quoted ones. So is that of `step`."""
        return (x * self._vols_at(t, x))[..., None] * self.factor()

    def step(self, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
        quoted = x.new_tensor([own.spot for own in self.surfaces()]).expand(x.shape[1], -1)
        table = self.table(quoted, torch.stack(torch.broadcast_tensors(t, t + dt), 1))
        pure = (x.permute(1, 2, 0) - table.floor[0]) / table.pure_forward[0]
        y = table.step(0, pure.clamp(min=1e-17).log(), self.correlated(z.permute(1, 2, 0)))
        unable_to_pay = (table.floor[1] + table.pure_forward[1] * pure).relu()
        return table.spots(1, y).where(pure > 0, unable_to_pay).permute(2, 0, 1)

    def correlated(self, normals: Tensor) -> Tensor:
        """(..., n or 1, d, paths), from independent normals of that shape."""
        return normals if normals.shape[-2] == 1 else self.factor().to(normals) @ normals

    def table(self, spot: Tensor, times: Tensor) -> StepTable:
        """For steps between `times` (n or 1, k + 1) from `spot` (n, d), in its dtype. Each chunk of paths asks again."""

        def make() -> StepTable:
            return step_table(self.assets(spot), times.double(), len(spot), spot.dtype)

        return remembered(make, spot, times, *vars(self).values())

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        normals = normals if normals.ndim == 4 else normals[None]
        # In memory the paths run fastest, so that every operation is on long rows.
        shocks = self.correlated(normals.permute(3, 0, 1, 2).contiguous())
        given = (spot, times, *parameters_of(self).values())
        n = max(len(part) for part in (normals, *given))
        spot = spot.expand(n, -1)
        n_points = n * normals.shape[2]
        needs_slopes = torch.is_grad_enabled() and any(part.requires_grad for part in given)
        if needs_slopes or (
            normals.shape[2] < N_CELLS
            and n_points < N_CELLS * len(distinct_rows(self.assets(spot), times.double(), n)[0])
        ):
            pairs = zip(self.assets(spot), shocks.double().unbind(2))
            found = torch.stack([paths_without_table(own, times.double(), z, kept) for own, z in pairs], 2)
        else:
            found = self.table(spot, times).paths(shocks, kept)
        if kept[:1] == [0]:  # to the last digit, since today's spot may lie on a barrier
            found[0] = spot[..., None]
        return found.to(spot).permute(3, 1, 0, 2)
