"""The markets of flat numbers, which give way to another class when they are given terms by date."""

from dataclasses import InitVar, dataclass, fields
from importlib import import_module
from typing import Any, ClassVar

from pricing_nn.errors import InvalidInput
from pricing_nn.markets.curves import Dividends, Quanto, each_asset, has_curve
from pricing_nn.markets.market import Market


@dataclass(frozen=True, kw_only=True)
class Flat(Market):
    """Given a Curve, `cash_dividends` or a `quanto`, the constructor returns the market named `with_curves`.

    That is no subclass, so that no formula for flat numbers can take it for one of these.
    """

    with_curves: ClassVar[str]
    cash_dividends: InitVar[Any] = None  # Dividends, or a list with one or None for each asset
    quanto: InitVar[Any] = None  # likewise a Quanto

    def __new__(cls, *numbers: Any, cash_dividends: Any = None, quanto: Any = None, **named: Any) -> Any:
        if cash_dividends is None and quanto is None and not any(map(has_curve, (*numbers, *named.values()))):
            return super().__new__(cls)
        given = dict(zip((field.name for field in fields(cls)), numbers), **named)
        curves = [name for name, value in given.items() if has_curve(value)]
        for name in curves:
            if name not in ("rate", "dividend", "vol"):
                raise InvalidInput(
                    f"{name} is a curve. Only rate, dividend and GBM's vol may be: give a number."
                )
        schedules = each_asset("cash_dividends", cash_dividends, Dividends)
        quantos = each_asset("quanto", quanto, Quanto)
        if not (curves or schedules or quantos):
            return super().__new__(cls)
        if "with_curves" not in vars(cls):
            raise InvalidInput(
                f"{cls.__name__} is a subclass, whose own dynamics would be ignored under curves."
            )
        kind = getattr(import_module("pricing_nn.markets"), cls.with_curves)  # which imports this module
        return kind(**given, cash_dividends=schedules, quantos=quantos)
