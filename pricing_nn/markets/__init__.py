"""How prices move."""

from dataclasses import fields, is_dataclass

from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.markets.bergomi import RoughBergomi
from pricing_nn.markets.carry import Carried, Carry
from pricing_nn.markets.correlated import CorrelatedAssets
from pricing_nn.markets.curve_gbm import CurveGBM
from pricing_nn.markets.curve_smiles import CurveHeston, CurveRoughBergomi
from pricing_nn.markets.curves import Curve, Dividends, Quanto
from pricing_nn.markets.gbm import GBM, LogSteps
from pricing_nn.markets.heston import Heston
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.markets.market import Diffusion, Market
from pricing_nn.markets.surface import Surface

MARKETS: dict[str, type[Market]] = {market.name(): market for market in (GBM, Heston, RoughBergomi)}


def is_built_in(market: Market) -> bool:
    return type(market) in MARKETS.values() or isinstance(market, Carry)


def check_market(market: object) -> None:
    """Refuses what is no market, or one whose own dynamics would be ignored."""
    kind = type(market)
    if not isinstance(market, Market):
        raise InvalidInput(f"market is {market!r}. Give one such as pn.GBM(vol=0.2, rate=0.05).")
    for built_in in MARKETS.values():
        if isinstance(market, built_in) and kind is not built_in:
            raise Unsupported(
                f"market is a {kind.__name__}, a subclass of {built_in.__name__}, whose own dynamics would be "
                f"ignored. Give a pn.{built_in.__name__}, or subclass pn.Diffusion."
            )
    names = [field.name for field in fields(market)] if is_dataclass(market) else []
    for name in ("rate", *market.states):
        if name not in names:
            raise InvalidInput(
                f"{kind.__name__} has no field {name}. Make it a frozen dataclass that has one."
            )


__all__ = [
    "GBM",
    "MARKETS",
    "Carried",
    "Carry",
    "CorrelatedAssets",
    "Curve",
    "CurveGBM",
    "CurveHeston",
    "CurveRoughBergomi",
    "Diffusion",
    "Dividends",
    "Heston",
    "LocalVol",
    "LogSteps",
    "Market",
    "Quanto",
    "RoughBergomi",
    "Surface",
    "check_market",
    "is_built_in",
]
