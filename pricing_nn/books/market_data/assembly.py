"""The market of one trade, from today's data and the numbers that the trade gives itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pricing_nn.books.market_data.correlations import pair
from pricing_nn.books.market_data.data import MarketData, missing
from pricing_nn.books.market_data.source import symbol
from pricing_nn.books.reading.dynamics import QUANTO, SHARED, Dynamics, own_numbers
from pricing_nn.books.words import in_words
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Curve, Dividends, Heston, Market, Quanto, RoughBergomi
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.markets.surface import Surface

MODELS: tuple[type[Market], ...] = (
    GBM,
    LocalVol,
    Heston,
    RoughBergomi,
)  # whose own numbers a folder may hold


@dataclass(frozen=True)
class Request:
    """A trade's underlyings, of which an unnamed one is empty; its currency, or empty; and its own numbers."""

    data: MarketData
    names: tuple[str, ...]
    stated_currency: str
    given: Mapping[str, Any]

    @classmethod
    def of(
        cls, data: MarketData, names: str | Sequence[str], currency: str | None, given: Mapping[str, Any]
    ) -> "Request":
        listed = names.split("|") if isinstance(names, str) else names
        return cls(data, tuple(map(symbol, listed)), symbol(currency or ""), given)

    def market(self, dynamics: str | None) -> Market:
        model = Dynamics().named(dynamics) if dynamics else self.default_model()
        if unknown := set(self.given) - {*SHARED, *QUANTO, "cash_dividends", *own_numbers(model)}:
            raise InvalidInput(f"{model.name()} has no number {min(unknown)}. Leave it out.")
        if model is RoughBergomi and len(self.names) > 1:
            raise InvalidInput("rough_bergomi is on one asset. Choose other dynamics.")
        if model is LocalVol and any(map(self.needs_surface, range(len(self.names)))):
            surfaces = [self._local_vol(asset) for asset in range(len(self.names))]
            return LocalVol(surfaces, vol=list(map(self.data.vol_change, self.names)), **self.carry())
        if model in (GBM, LocalVol):  # with no smile, the local volatility depends on the time alone
            return GBM(self.given["vol"] if "vol" in self.given else self._vols(), **self.carry())
        return model(**self._own_numbers(model), **self.carry())

    def default_model(self) -> type[Market]:
        """That of the numbers given, or else the first for which the market has every underlying."""
        for model in (GBM, Heston, RoughBergomi):
            if (own := set(self.given) - {*SHARED, *QUANTO, "cash_dividends"}) and own <= {
                *own_numbers(model)
            }:
                return model
        if not all(name in self.data.vols for name in self.names):
            return next((model for model in (Heston, RoughBergomi) if self.holds(model)), GBM)
        return LocalVol if any(map(self.needs_surface, range(len(self.names)))) else GBM

    def holds(self, model: type[Market]) -> bool:
        """Whether the market has the file of this model's numbers, for every underlying."""
        return model in (Heston, RoughBergomi) and all(
            name in getattr(self.data, model.name()) for name in self.names
        )

    def needs_surface(self, asset: int) -> bool:
        """With cash dividends, even a flat Black volatility of the forward is not the volatility of the spot."""
        return self.data.vol_quotes(self.names[asset]).has_smile or bool(self.cash_dividends[asset])

    def surface(self, asset: int) -> Surface:
        rate = self._each("foreign_rate")[asset] if self.quantos[asset] else self.given.get("rate")
        return self.data.surface(self.names[asset], rate=rate, cash_dividends=self.cash_dividends[asset])

    def _local_vol(self, asset: int) -> Surface | Curve:
        if self.needs_surface(asset):
            return self.surface(asset)
        return Curve.of(self.data.unshifted.vol_curve(self.names[asset]))

    def _vols(self) -> list[float | Curve]:
        vols = list(map(self.data.vol_curve, self.names))
        for name, dividends in zip(self.names, self.cash_dividends):
            if dividends:
                raise InvalidInput(
                    f"{name} pays cash dividends, so its volatility under gbm depends on the trade. "
                    "Give vol, or take local_vol."
                )
        return vols

    def _own_numbers(self, model: type[Market]) -> dict[str, Any]:
        numbers = {key: self.given[key] for key in own_numbers(model) if key in self.given}
        entries = getattr(self.data, model.name())
        for key in [key for key in own_numbers(model) if key not in numbers]:
            numbers[key] = []
            for name in self.names:
                if (found := entries.get(name)) is None:
                    raise missing(entries, "line", name, key)
                value = found[key]
                if key.endswith("variance") and (
                    change := self.data.vol_change(name)
                ):  # as `shifted_vol` does
                    value = max(value**0.5 + change, 0.0) ** 2
                numbers[key].append(value)
        return numbers

    def carry(self) -> dict[str, Any]:
        """The keywords that every built-in market takes. A flat trade has no `cash_dividends` or `quanto`."""
        found = {key: self.given[key] for key in SHARED if key in self.given}
        if "rate" not in found:
            found["rate"] = self._rate(self.currency, self.names[0], "rate")
        if "dividend" not in found:
            found["dividend"] = list(map(self.data.dividend, self.names))
        if len(self.names) == 1:
            found.pop("corr", None)
        elif "corr" not in found:
            found["corr"] = self.data.corr(self.names)
        terms: dict[str, list[Any]] = {"cash_dividends": self.cash_dividends, "quanto": self.quantos}
        return found | {key: term for key, term in terms.items() if any(term)}

    def _rate(self, currency: str, name: str, column: str) -> float | Curve:
        if (rate := self.data.rate(currency)) is not None:
            return rate
        if not currency and column == "rate" and all(self._says_quanto):
            raise InvalidInput(
                "it is a quanto, into a currency that is not known. Give its currency, or rate."
            )
        raise self.data.no_rate(currency, name, column)

    def _each(self, key: str) -> list[Any]:
        """What is given for each asset, or None."""
        value = self.given.get(key)
        values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value] * len(self.names)
        if len(values) != len(self.names):
            raise InvalidInput(f"{key} has {len(values)} entries. Give one, or one for each asset.")
        return values

    @cached_property
    def cash_dividends(self) -> list[Dividends | None]:
        if "cash_dividends" in self.given:
            return self._each("cash_dividends")
        return list(map(self.data.cash_dividends, self.names))

    @cached_property
    def _says_quanto(self) -> list[bool]:
        return [any(term is not None for term in terms) for terms in zip(*map(self._each, QUANTO))]

    @cached_property
    def _own_currencies(self) -> list[str]:
        """Each asset's, or empty. One that the market does not list is in the trade's."""
        data = self.data
        found = []
        for name, says_quanto in zip(self.names, self._says_quanto):
            presumed = (
                data.only_currency if name in data.spots else self.stated_currency or data.only_currency
            )
            found.append(data.currency(name) or ("" if says_quanto else presumed))
        return found

    @cached_property
    def currency(self) -> str:
        """The trade's, or empty if nothing says."""
        if self.stated_currency:
            return self.stated_currency
        home = {own for own, says_quanto in zip(self._own_currencies, self._says_quanto) if not says_quanto}
        if len(known := sorted(home - {""})) > 1:
            raise InvalidInput(
                f"currency is missing, and its underlyings are in {in_words(known)}. Fill it in."
            )
        if not home and self.data.only_currency not in self._own_currencies:
            return self.data.only_currency
        return known[0] if known else ""

    @cached_property
    def quantos(self) -> list[Quanto | None]:
        is_home = [bool(own) and own == self.currency for own in self._own_currencies]
        if all(is_home) and any(self._says_quanto):
            raise InvalidInput(
                f"it has a quanto's numbers, but {self.names[0]} is in the trade's own currency, {self.currency}. "
                "Clear them, or correct the currency."
            )
        return [None if home else self._quanto(asset) for asset, home in enumerate(is_home)]

    def _quanto(self, asset: int) -> Quanto | None:
        data = self.data
        name = self.names[asset]
        own = self._own_currencies[asset]
        if not own and not self._says_quanto[asset]:
            if self.currency and len(data.currencies) > 1:
                raise data.no_rate("", name)
            return None
        rate, fx_vol, fx_corr = (self._each(key)[asset] for key in QUANTO)
        if not (own and self.currency):
            for key, value in zip(QUANTO, (own or rate, fx_vol, fx_corr)):
                if value is None:
                    raise InvalidInput(f"{key} is missing, which a quanto needs. Fill it in.")
        if rate is None:
            rate = self._rate(own, name, "foreign_rate")
        if fx_vol is None:
            exchange, _ = data.exchange(own, self.currency, data.vols.__contains__)
            if exchange not in data.vols:
                raise missing(
                    data.vols, "volatility", f"{exchange}, which a quanto on {name} needs", "fx_vol"
                )
            fx_vol = data.vol_curve(exchange)
        if fx_corr is None:
            exchange, sign = data.exchange(
                own, self.currency, lambda other: pair(name, other) in data.correlations
            )
            fx_corr = sign * data.correlation(name, exchange, "fx_corr")
        return Quanto(rate, fx_vol, fx_corr)
