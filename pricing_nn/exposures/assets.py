"""One underlying's paths, under the dynamics that a trade gives it. They are growths: the spot over today's."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.replay import TODAY
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.markets import GBM, Curve, CurveGBM, LocalVol, Market
from pricing_nn.markets.curves import root
from pricing_nn.markets.local_paths import StepTable

SIMULATED = (GBM, CurveGBM, LocalVol)
_LOCAL_STEPS_A_YEAR = 120  # five times as many as an engine begins with, in a scheme of second order
_FIRST_DAYS = (
    1 / 16,
    1 / 4,
    1 / 2,
    1.5,
    *range(1, 14),
)  # which end steps, as a local volatility is steepest then


def with_curves(market: Market) -> CurveGBM | LocalVol:
    """A bound market of `SIMULATED`, in a class that has terms by date."""
    if type(market) is GBM:
        age = market.rate.new_zeros(1)
        return CurveGBM(market.vol, rate=market.rate, dividend=market.dividend, corr=market.corr, age=age)
    assert isinstance(market, CurveGBM | LocalVol)
    return market


def one_asset(whole: Market, index: int) -> CurveGBM | LocalVol:
    """Of a market that is bound to one trade. With no smile, a local volatility is a curve."""
    market = with_curves(whole)

    def own(terms: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(filter(None, [market.for_assets(terms)[index]]))

    terms = {
        "vol": market.vol[:, [index]],
        "rate": market.rate,
        "dividend": market.dividend[:, [index]],
        "corr": market.vol.new_ones(1, 1, 1),
        "age": market.age,
        "rate_curve": market.rate_curve,
        "dividend_curves": own(market.dividend_curves),
        "cash_dividends": own(market.cash_dividends),
        "quantos": own(market.quantos),
    }
    vols = own(market.surface if isinstance(market, LocalVol) else market.vol_curves)
    if isinstance(market, LocalVol) and not isinstance(vols[0], Curve):
        return LocalVol(vols, sticky=market.sticky, **terms)
    return CurveGBM(vol_curves=vols, **terms)


def drops_of(market: CurveGBM | LocalVol, timeline: Timeline) -> np.ndarray:
    """The cash dividend of one asset at the end of each step that paths reach, and 0 on the later ones."""
    dates, amounts = (part.flatten().cpu().numpy() for part in market.ex_dates())
    due = dates <= timeline.walked[-1] + TODAY
    steps = np.maximum(timeline.steps(dates[due]), 1).astype(int)
    return np.bincount(steps, amounts[due], len(timeline.times))


def needed_times(market: CurveGBM | LocalVol, horizon: float) -> np.ndarray:
    """Where one asset's steps must end: on its ex-dates, where its volatility jumps, and often under a smile."""
    if isinstance(market, LocalVol):
        even = np.round(np.arange(0, 365 * horizon, 365 / _LOCAL_STEPS_A_YEAR))
        own = np.concatenate([even / 365, np.array(_FIRST_DAYS) / 365, market.breakpoints()])
    else:
        own = market.forward_vols()[0].cpu().numpy()
    times = np.concatenate([own, market.ex_dates()[0][0].cpu().numpy()])
    return times[times <= horizon]


class Asset:
    """`market` is of one asset, whose spot is `spot` (1, 1). A state is a tensor (paths,), and starts at 0."""

    def __init__(self, market: CurveGBM | LocalVol, spot: Tensor, timeline: Timeline) -> None:
        self.market = market
        self.spot = spot
        self.times = spot.new_tensor(timeline.walked)[None]
        self.drops = drops_of(market, timeline)[: len(timeline.walked)] / spot.item()

    def signature(self) -> Hashable:
        """Two assets of one underlying have the same paths if they agree in this."""
        parts = (self.market.log_growth(self.times), self.market.quanto_totals(self.times), *self._vols())
        numbers = np.concatenate([self.drops, *(part.flatten().cpu().numpy() for part in parts)])
        return type(self).__name__, hash((numbers.round(10) + 0.0).tobytes())

    def _vols(self) -> tuple[Tensor, ...]:
        raise NotImplementedError

    def step(self, step: int, state: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        """The state and the growth at the end of a step."""
        raise NotImplementedError


class LognormalAsset(Asset):
    """Its steps are exact. The state is the growth less 1."""

    market: CurveGBM

    def _vols(self) -> tuple[Tensor, ...]:
        return (self.market.variances(self.times),)

    @cached_property
    def _moves(self) -> list[list[float]]:
        """The mean and the standard deviation of each step's log return."""
        drift = self.market.log_drift(self.times).diff()
        width = root(self.market.variances(self.times).diff())
        return torch.stack([drift.flatten(), width.flatten()], 1).tolist()

    def step(self, step: int, state: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        drift, width = self._moves[step - 1]
        growth = (width * normals + drift).exp_().mul_(1 + state)
        if drop := float(self.drops[step]):
            growth = (growth - drop).relu()
        return growth - 1, growth


class LocalAsset(Asset):
    """The state is the y of a `StepTable`."""

    market: LocalVol

    def _vols(self) -> tuple[Tensor, ...]:
        return self.market.vol, self.spot / self.market.surfaces()[0].spot

    @cached_property
    def _table(self) -> StepTable:
        return self.market.table(self.spot, self.times)

    def step(self, step: int, state: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        moved = self._table.step(step - 1, state[None, None], normals[None, None])
        return moved[0, 0], (self._table.spots(step, moved) / self.spot)[0, 0]


def asset_of(market: CurveGBM | LocalVol, spot: Tensor, timeline: Timeline) -> Asset:
    return (LocalAsset if isinstance(market, LocalVol) else LognormalAsset)(market, spot, timeline)
