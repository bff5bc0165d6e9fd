"""A volatility's term structure in buckets, each of which can be moved alone.

A bucket's move is 1 at its own expiry and 0 at the others, and the move x time is linear between them, as variance x
time is. So the moves of all the buckets add up to a parallel one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pricing_nn.markets.curve_gbm import CurveGBM
from pricing_nn.markets.curves import Curve
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.markets.market import Market
from pricing_nn.markets.surface import Surface

_LEAST_RATIO = 1.2  # of two buckets' expiries: nearer ones could not move apart without an arbitrage


@dataclass(frozen=True, kw_only=True)
class LiftedSurface(Surface):
    """For `LocalVol`, which adds `lifts` to its Black volatilities."""

    lifts: Curve

    def lift(self, times: Tensor) -> Tensor:
        return _values(self.lifts, times)


def _values(curve: Curve, times: Tensor) -> Tensor:
    times = times.clamp(min=1e-9)
    return curve.total(times) / times


def _quoted(market: Market, n_assets: int) -> tuple[Surface | Curve | None, ...]:
    if isinstance(market, LocalVol):
        return market.for_assets(market.surface)
    return market.for_assets(market.vol_curves) if isinstance(market, CurveGBM) else (None,) * n_assets


def _expiries(quoted: Surface | Curve | None) -> tuple[float, ...]:
    if quoted is None:
        return ()
    times = quoted.times if isinstance(quoted, Curve) else quoted.smiles.times
    kept = [times[-1]]
    for time in reversed(times[:-1]):
        if time * _LEAST_RATIO <= kept[-1] * (1 + 1e-9):
            kept.append(time)
    return tuple(reversed(kept))


def bucket_expiries(market: Market, n_assets: int) -> list[tuple[float, ...]]:
    """Of each asset in a bound market, in years. One whose volatility is no curve or surface has none."""
    return list(map(_expiries, _quoted(market, n_assets)))


def with_buckets_shifted(market: Market, bucket: int, changes: Sequence[float]) -> Market:
    """With each asset's change added to its Black volatilities in its bucket of that number."""
    quoted = list(_quoted(market, len(changes)))
    for asset in np.flatnonzero(changes).tolist():
        own = quoted[asset]
        expiries = _expiries(own)
        lifts = Curve(expiries, tuple(changes[asset] * np.eye(len(expiries))[bucket]))
        if isinstance(own, Surface):
            quoted[asset] = LiftedSurface(
                own.smiles, own.spot, own.rate, own.dividend, own.cash_dividends, lifts=lifts
            )
        elif own:
            added = _values(lifts, torch.tensor(own.times, dtype=torch.float64)).numpy()
            quoted[asset] = Curve(own.times, tuple((own.values + added).clip(0)))
    if isinstance(market, LocalVol):
        return replace(market, surface=quoted)
    assert isinstance(market, CurveGBM)
    return replace(market, vol_curves=tuple(own if isinstance(own, Curve) else None for own in quoted))
