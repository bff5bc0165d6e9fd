"""A book's market in the form that a live pricer learns: curves and surfaces, and numbers that shift them."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from pricing_nn.markets import Carry, Curve, CurveGBM, LocalVol, Surface
from pricing_nn.markets.anchored import AnchoredLocalVol
from pricing_nn.problem import Trades

_STRIKES = torch.linspace(
    0.5, 1.5, 21, dtype=torch.float64
)  # of the spot, where the lowest volatility is sought


def as_shifts(trade: Trades) -> CurveGBM | AnchoredLocalVol:
    """The bound market of one trade. A flat number becomes a level curve, so that one range of shifts serves every asset."""
    market = trade.market
    values = trade.values()
    terms: dict[str, Any] = {field.name: getattr(market, field.name) for field in fields(market)}
    terms |= {
        "age": values.get("age", trade.rows(0)),
        "rate": torch.zeros_like(values["rate"]),
        "rate_curve": _raised(terms.get("rate_curve"), values["rate"].item()),
        "dividend": torch.zeros_like(values["dividend"]),
        "dividend_curves": _each_raised(trade, "dividend"),
    }
    if isinstance(market, LocalVol):
        return AnchoredLocalVol(**terms, spot_change=spot_changes(trade))
    terms |= {"vol": torch.zeros_like(values["vol"]), "vol_curves": _each_raised(trade, "vol")}
    return CurveGBM(**terms)


def _raised(curve: Curve | None, shift: float) -> Curve:
    return Curve(curve.times, tuple(value + shift for value in curve.values)) if curve else Curve.of(shift)


def _each_raised(trade: Trades, name: str) -> tuple[Curve, ...]:
    market = trade.market
    curves: tuple[Curve | None, ...] = (None,) * trade.n_assets
    if isinstance(market, Carry):
        curves = market.for_assets(getattr(market, f"{name}_curves"))
    return tuple(map(_raised, curves, trade.values()[name][0].tolist()))


def has_smile(market: LocalVol) -> Tensor:
    """(d,), of a bound market."""
    return torch.tensor([isinstance(entry, Surface) for entry in market.for_assets(market.surface)])


def spot_changes(trades: Trades) -> Tensor:
    """(n, d): how far the spots lie from those at which the surfaces were quoted. It is 0 without a smile."""
    market = trades.market
    assert isinstance(market, LocalVol)
    quoted = trades.spot.new_tensor([surface.spot for surface in market.surfaces()])
    return (trades.spot / quoted - 1) * has_smile(market)


def lowest_vol(trade: Trades) -> float:
    """Of the Black volatilities that one trade depends on."""
    market = trade.market
    times = trade.maturity * torch.linspace(0.02, 1, 20, dtype=torch.float64)
    if not isinstance(market, LocalVol):
        return market.typical_vol(trade.spot, times).min().item()
    surfaces = zip(market.surfaces(), market.vol[0])
    return min((own.vol(own.spot * _STRIKES[:, None], times) + shift).min().item() for own, shift in surfaces)
