"""Dupire's local volatility, on one asset or several. See docs/local_volatility.md.

Shapes: n is trades (or 1), d assets, k times.
"""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput, choose
from pricing_nn.markets.carry import Carried
from pricing_nn.markets.curves import Curve, Quanto, each_asset, root
from pricing_nn.markets.dupire import MovedSurface, settling_time
from pricing_nn.markets.local_steps import N_NODES, StepTable, cells_of, node_terms, step_terms
from pricing_nn.markets.smile_table import exact_reading, stored_reading
from pricing_nn.markets.surface import Surface, level_surface
from pricing_nn.parameters import Kind, number, parameters_of
from pricing_nn.values import Parameter

_SHIFT = Kind(
    1, low=-5, high=5, advice="It is added to the quoted vols: write 0.01 for a point.", greek="vega"
)
_POINTS_AT_ONCE = 2**15  # of a table, to bound the memory


@dataclass(frozen=True)
class LocalVol(Carried):
    """The diffusion that reprices `surface`: one, or a list with a Surface or a Curve of vols for each asset.

    A `rate`, `dividend` or `cash_dividends` that is left out is the surface's own. `vol` is added to the quoted
    Black volatilities. When the spot or a rate moves, those stay fixed in strike and the local volatility is taken
    afresh; with `sticky="local_vol"` it is the local volatility that stays.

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
        for entry, dividends in zip(_cycled(entries, n_assets), _cycled(self.cash_dividends, n_assets)):
            if isinstance(entry, Curve) and dividends:
                raise InvalidInput(
                    "An asset has cash dividends and only a curve of vols. Fit a pn.Surface to it: one strike will do."
                )

    def _take_from_surfaces(self, quantos: tuple[Quanto | None, ...]) -> None:
        fitted = [entry if isinstance(entry, Surface) else None for entry in self.surface]
        if self.rate is None:
            pairs = zip(fitted, _cycled(quantos, len(fitted)))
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
        entries = zip(_cycled(self.surface, len(fixings)), fixings)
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

    def local_vols(self, spot_today: Tensor | None, t: Tensor, levels: Tensor, exact: bool = False) -> Tensor:
        """(n, d, p): the volatility of dS / S just after `t` (n or 1,), at the spots `levels` (n or 1, d, p)."""
        times = t.double()[:, None]
        vols = []
        for asset, level in zip(self.assets(spot_today), levels.double().unbind(1)):
            pure_forward, floor = asset.parts(times)
            above = (level - floor).clamp(min=1e-100)
            y = (above / pure_forward.clamp(min=1e-100)).log().clamp(-40, 40)
            variance = asset.local_variance(y, times, exact_reading if exact else stored_reading)
            vols.append(root(variance) * above / level.clamp(min=1e-50))
        return torch.stack(torch.broadcast_tensors(*vols), 1).to(levels)

    def spot_variance(self, spot_today: Tensor, t: Tensor, levels: Tensor) -> Tensor:
        """(n, levels), for one asset: the yearly variance of the log spot just after t."""
        return self.local_vols(spot_today, t, levels[:, None], exact=True)[:, 0].square()

    def spot_growth(self, spot_today: Tensor, t: Tensor, levels: Tensor) -> Tensor:
        """Likewise the drift of dS / S, with the quanto's and without the cash dividends."""
        if not self.quantos:
            return self.growth_rate(t) + torch.zeros_like(levels)
        return (
            self.growth_rate(t) - self.quanto_covariance(t) * self.spot_variance(spot_today, t, levels).sqrt()
        )

    def _vols_at(self, t: Tensor, x: Tensor) -> Tensor:
        """(..., n, d). With no word of today's spots, they are the quoted ones."""
        levels = x.reshape(-1, *x.shape[-2:]).permute(1, 2, 0)
        vols = self.local_vols(None, t, levels).permute(2, 0, 1)
        return vols.reshape(*x.shape[:-2], *vols.shape[1:])

    def drift(self, t: Tensor, x: Tensor) -> Tensor:
        if not self.quantos:
            return self.growth_rate(t) * x
        return (self.growth_rate(t) - self.quanto_covariance(t) * self._vols_at(t, x)) * x

    def diffusion(self, t: Tensor, x: Tensor) -> Tensor:
        return (x * self._vols_at(t, x))[..., None] * self.factor()

    def step(self, t: Tensor, dt: Tensor, x: Tensor, z: Tensor, n_assets: int) -> Tensor:
        """From the quoted spots, as `diffusion` is. `simulate` starts from any."""
        times = torch.stack(torch.broadcast_tensors(t, t + dt), 1).double()
        shocks = self.correlated(z.permute(1, 2, 0)).double()
        moved = []
        for asset, level, shock in zip(self.assets(None), x.double().permute(2, 1, 0), shocks.unbind(1)):
            pure_forward, floor = asset.parts(times)
            pure = (level - floor[:, :1]) / pure_forward[:, :1]
            growth = _log_move(asset, times, pure.clamp(min=1e-17).log(), shock).exp()
            moved.append((floor[:, 1:] + pure_forward[:, 1:] * pure * growth.where(pure > 0, 1.0)).relu())
        return torch.stack(moved).permute(2, 1, 0).to(x)

    def correlated(self, normals: Tensor) -> Tensor:
        """(n or 1, d, paths), from independent normals of that shape."""
        return normals if normals.shape[1] == 1 else self.factor().to(normals) @ normals

    def table(self, spot: Tensor, times: Tensor) -> StepTable:
        """For steps between `times` (n or 1, k + 1) from `spot` (n or 1, d), in the spots' dtype."""
        times = times.double()
        middle = (times[:, 1:] + times[:, :-1]) / 2
        assets = self.assets(spot)
        # Where the local volatility is held, trades that differ in their spots alone share a row.
        numbers = {name: value for name, value in parameters_of(self).items() if name != "corr"}
        parts = [times, *numbers.values(), *([spot] if self.sticky == "strike" else [])]
        n = max(len(part) for part in (spot, self.corr, *parts))
        keys = torch.cat([part.double().reshape(len(part), -1).expand(n, -1) for part in parts], 1)
        distinct, row = keys.unique(dim=0, return_inverse=True)
        leaders = row.new_empty(len(distinct)).scatter_(0, row, torch.arange(n, device=row.device))

        terms, reaches = [], []
        for block in leaders.split(max(1, _POINTS_AT_ONCE // (N_NODES * times.shape[1]))):
            market = replace(self, **{name: _at(value, block) for name, value in numbers.items()})
            found = [node_terms(asset, _at(times, block)) for asset in market.assets(_at(spot, block))]
            terms.append(torch.stack([own.expand(3, len(block), -1, -1) for own, _ in found], 2))
            reaches.append(torch.stack([own.expand(len(block), -1) for _, own in found], 1))

        def by_time(columns: Sequence[Tensor]) -> Tensor:
            """d of (n or 1, k) -> (k, n, d, 1)."""
            return torch.stack([own.expand(n, -1).T for own in columns], 2)[..., None].to(spot).contiguous()

        first_row = row[:, None] * len(assets) + torch.arange(len(assets), device=row.device)
        return StepTable(
            cells_of(torch.cat(terms, 1)).to(spot),
            (first_row * (N_NODES + 1)).int()[..., None],
            by_time(torch.cat(reaches)[row].unbind(1)),
            by_time([asset.held_offset(middle) for asset in assets]),
            *map(by_time, zip(*(asset.parts(times) for asset in assets))),
        )

    def simulate(self, spot: Tensor, times: Tensor, normals: Tensor, kept: list[int]) -> Tensor:
        normals = normals if normals.ndim == 4 else normals[None]
        by_step = normals.permute(3, 0, 1, 2).contiguous()  # so that every operation is on long rows of paths
        given = (spot, times, *parameters_of(self).values())
        n = max(len(part) for part in (normals, *given))
        spot = spot.expand(n, -1)
        if any(part.requires_grad for part in given) or not self._repays_table(spot, times, normals.shape[2]):
            return self._simulate_without_table(spot, times.double(), by_step, kept)
        table = _last_tables(
            _Request((*self.terms().values(), *map(_content, (spot, *given))), self, spot, times)
        )
        y = spot.new_zeros(*spot.shape, normals.shape[2])
        places = {column: place for place, column in enumerate(kept)}
        found = y.new_empty(len(kept), *y.shape)
        if 0 in places:
            found[0] = spot[..., None]
        for index, z in enumerate(by_step):
            y = table.step(index, y, self.correlated(z))
            if index + 1 in places:
                found[places[index + 1]] = table.spots(index + 1, y)
        return found.permute(3, 1, 0, 2)

    def _repays_table(self, spot: Tensor, times: Tensor, n_paths: int) -> bool:
        """Unless many trades each need a row of their own for a few paths, as in training."""
        parts = (times, self.vol, self.rate, self.dividend, *([spot] if self.sticky == "strike" else []))
        return n_paths >= N_NODES or len(spot) <= N_NODES or all((part == part[0]).all() for part in parts)

    def _simulate_without_table(
        self, spot: Tensor, times: Tensor, by_step: Tensor, kept: list[int]
    ) -> Tensor:
        shocks = torch.stack([self.correlated(z) for z in by_step]).double()
        paths = []
        for asset, own_shocks in zip(self.assets(spot), shocks.unbind(2)):
            y = [times.new_zeros(len(spot), shocks.shape[3])]
            for index, shock in enumerate(own_shocks):
                y.append(y[-1] + _log_move(asset, times[:, index : index + 2], y[-1], shock))
            pure_forward, floor = asset.parts(times[:, kept])
            paths.append(floor + pure_forward * torch.stack([y[column].T for column in kept], 2).exp())
        return torch.stack(paths, 3).to(spot)


def _log_move(asset: MovedSurface, times: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """Of y (n, paths) between `times` (n or 1, 2)."""
    place = y + asset.held_offset(times.mean(1, keepdim=True))
    a, b, c = step_terms(asset, times, place[:, None])[:, :, 0]
    return a + z * (b + z * c)


@dataclass(frozen=True)
class _Request:
    """The arguments of `LocalVol.table`, which are compared by `content` alone."""

    content: Hashable
    market: LocalVol = field(compare=False)
    spot: Tensor = field(compare=False)
    times: Tensor = field(compare=False)


@lru_cache(64)  # each chunk of paths asks again, for each bump of a Greek
def _last_tables(request: _Request) -> StepTable:
    return request.market.table(request.spot, request.times)


def _content(tensor: Tensor) -> Hashable:
    return tensor.shape, tensor.dtype, tensor.device, tensor.cpu().numpy().tobytes()


def _at(value: Tensor, rows: Tensor) -> Tensor:
    return value if len(value) == 1 else value[rows]


def _cycled(terms: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    return terms if len(terms) > 1 else (terms or (None,)) * count
