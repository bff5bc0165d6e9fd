"""The markets that a book may name. All that a book knows of one comes from its fields."""

from collections.abc import Collection
from dataclasses import MISSING, fields, is_dataclass

from pricing_nn.books.words import canonical, in_words
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import MARKETS, Market
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.parameters import kinds_of

SHARED = ("rate", "dividend", "corr")  # columns that say nothing of a row's dynamics
CASH_DIVIDENDS = ("dividend_dates", "dividend_amounts")  # nor do these
QUANTO = ("foreign_rate", "fx_vol", "fx_corr")


def own_fields(market: type[Market]) -> list[str]:
    """Those that are columns. A surface is none: it comes from the market data."""
    return [] if market is LocalVol else [field.name for field in fields(market) if field.name not in SHARED]


def required_fields(market: type[Market]) -> list[str]:
    """Those of its own that have no default."""
    bare = {field.name for field in fields(market) if field.default is field.default_factory is MISSING}
    return [name for name in own_fields(market) if name in bare]


def own_numbers(market: type[Market]) -> list[str]:
    """Its own fields, but for words and switches, which like rows share."""
    words = {field.name for field in fields(market) if field.type in (str, bool, "str", "bool")}
    return [name for name in own_fields(market) if name not in words]


def own_greeks(market: type[Market]) -> list[str]:
    """The names of the price's slopes in its own numbers."""
    return [kinds_of(market)[name].greek or f"{name}_slope" for name in own_numbers(market)]


class Dynamics:
    """The built-in markets and the user's `own`. `default` names that of the rows that name none."""

    def __init__(self, own: Collection[type[Market]] = (), default: str | None = None) -> None:
        for market in own:
            if not (isinstance(market, type) and issubclass(market, Market) and is_dataclass(market)):
                raise InvalidInput(
                    f"markets has {market!r:.60}. Give classes: frozen dataclasses that extend pn.Diffusion."
                )
        known: list[type[Market]] = [*MARKETS.values(), LocalVol, *own]
        self.markets = {canonical(market.name()): market for market in known}
        self.default = None if default is None else self.named(default)
        self.columns = list(dict.fromkeys(name for m in self.markets.values() for name in own_fields(m)))

    def named(self, name: str) -> type[Market]:
        key = canonical(name).replace("localvolatility", "localvol")
        if key in self.markets:
            return self.markets[key]
        choices = in_words([market.name() for market in self.markets.values()], "or")
        raise InvalidInput(
            f"dynamics is {name!r:.40}, which is not known. Write {choices}, "
            "or give your own market, as in --market-class MODULE.CEV, or markets=[CEV] to pn.price_book."
        )
