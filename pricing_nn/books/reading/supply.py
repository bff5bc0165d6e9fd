"""Gives like rows what they leave to today's market data, and their market with its curves and dividends."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.market_data import MarketData
from pricing_nn.books.market_data.assembly import MODELS, Request
from pricing_nn.books.market_data.flat_vols import bound, flat_vols
from pricing_nn.books.reading.carry import carry_columns, read_carry
from pricing_nn.books.reading.columns import CURRENCY
from pricing_nn.books.reading.dynamics import SHARED, own_numbers
from pricing_nn.books.reading.hedges import hedge_request
from pricing_nn.books.reading.markets import bound_market
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.sheet import Sheet, say_something
from pricing_nn.books.words import NOTHING
from pricing_nn.contracts.hedges import Stock
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Market
from pricing_nn.markets.curves import has_curve
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.parameters import kinds_of

_NO_DATA = MarketData()


class Supply:
    """`data` is None for a book that gives all its own numbers.

    notes: sentences for the summary, each with the number of trades that it is about.
    misfits: by underlying, a warning if its quoted volatilities were not met.
    """

    def __init__(self, sheet: Sheet, calendar: Calendar, data: MarketData | None) -> None:
        self.sheet = sheet
        self.calendar = calendar
        self.data = data
        self.notes: Counter[str] = Counter()
        self.misfits: dict[str, str | None] = {}
        self._currencies = [name for name in CURRENCY if name in sheet.table] if data else []

    def cautions(self) -> list[str]:
        return [*(self.data.cautions if self.data else ()), *filter(None, self.misfits.values())]

    def keys(self, product: Product, rows: np.ndarray) -> list[np.ndarray]:
        """What like rows must agree in."""
        column = self.sheet.column
        keys = [column(name)[rows] for name in carry_columns(self.sheet, product)]
        if self.data:
            keys += [column(name)[rows] for name in ("underlyings", *self._currencies)]
            keys += [say_something(column(name)[rows]) for name in self._suppliable(product)]
            if not self.data.has_all_rates:  # a surface may then be fitted at the row's rate
                keys.append(np.where(self.sheet.filled("vol")[rows], "", column("rate")[rows]))
        return keys

    def _suppliable(self, product: Product) -> list[str]:
        return ["spot", *SHARED, *(own_numbers(product.market) if product.market in MODELS else [])]

    def request(self, product: Product, row: int, d: int) -> Request | None:
        """Of the rows that are like `row`, or None if they need nothing but their own numbers.

        Its `given` has a 0 for each number that the rows give, since those differ from row to row.
        """
        column = self.sheet.column
        given = read_carry(self.sheet, self.calendar, product, row, d)
        has_vol = column("vol")[row].lower() not in NOTHING
        if self.data is None:
            own = dict.fromkeys(self._suppliable(product)[1:], 0.0)
            request = Request.of(_NO_DATA, [""] * d, None, own | given)
            return hedge_request(product, request, has_vol) if given else None
        names = column("underlyings")[row].split("|") if column("underlyings")[row] else [""] * d
        if len(names) != d:
            raise InvalidInput(f"underlyings has {len(names)} name(s), for {d} asset(s). Name each, with |.")
        currencies = {column(name)[row].lower() for name in self._currencies} - NOTHING
        if len(currencies) > 1:
            raise InvalidInput(
                f"{' and '.join(self._currencies)} disagree. Correct one, or name it in --keep."
            )
        filled = [name for name in self._suppliable(product)[1:] if column(name)[row].lower() not in NOTHING]
        if "corr" not in {field.name for field in fields(product.market)}:
            filled.append("corr")
        request = Request.of(
            self.data, names, min(currencies, default=None), dict.fromkeys(filled, 0.0) | given
        )
        lacks_yield = "dividend" in self.sheet.table and "dividend" not in filled and "" in request.names
        if lacks_yield and product.payoff is not Stock:
            raise InvalidInput("dividend is missing. Fill it in, or name the trade's underlyings.")
        return hedge_request(product, request, has_vol)

    def left_out(self, product: Product, request: Request | None) -> set[str]:
        """The market's numbers that these rows do not give."""
        return set(self._suppliable(product)[1:]) - set(request.given) if request else set()

    def spots(self, request: Request | None, rows: np.ndarray, d: int) -> np.ndarray:
        """(n, d)."""
        if request and self.data and self.sheet.column("spot")[rows[0]].lower() in NOTHING:
            return np.tile(list(map(self.data.spot, request.names)), (len(rows), 1))
        return self.sheet.numbers("spot", rows, d)

    def market(
        self,
        product: Product,
        request: Request | None,
        row: int,
        values: Mapping[str, Tensor],
        fixings: Tensor,
    ) -> Market:
        """Bound to the rows that are like `row`, in the underlyings' own prices.

        `values` has the rows' numbers, in which the spots and strikes are divided by `fixings` (n, d).
        """
        n, d = fixings.shape
        model = product.market
        if request is None:
            return bound_market(self.sheet, model, row, values, d)
        if product.payoff is Stock:  # a scenario's days may pass an ex-date
            terms = {"cash_dividends": request.cash_dividends} if any(request.cash_dividends) else {}
            return bound(GBM(vol=0.0, **terms), n, d, {})
        if model not in MODELS:
            return bound_market(self.sheet, model, row, {**values, **_flat_carry(model, request, n)}, d)
        if "dividend" not in request.given:
            for name in filter(None, request.names):
                if name not in request.data.spots and name not in request.data.curves:
                    self.notes[
                        f"took no yield for {name}, which {request.data.spots.file} does not list"
                    ] += n
        numbers = {
            name: values[name]
            for name in self._suppliable(product)[1:]
            if name in request.given and name in values
        }
        if "rate" in numbers:
            request = replace(request, given={**request.given, "rate": numbers["rate"][0].item()})
        if model in (GBM, LocalVol) and "vol" not in numbers:
            self._remark_on_vols(request, values["maturity"])
            if model is GBM and any(map(request.needs_surface, range(d))):
                has_strike = d == 1 and "strike" in values and kinds_of(product.payoff)["strike"].money
                strike = values["strike"] * fixings[:, 0] if has_strike else None
                curves, numbers["vol"] = flat_vols(request, strike, values["maturity"])
                request = replace(request, given={**request.given, "vol": curves})
        return bound(request.market(model.name()), n, d, numbers)

    def _remark_on_vols(self, request: Request, maturity: Tensor) -> None:
        for asset, name in enumerate(request.names):
            quotes = request.data.vol_quotes(name)
            if name not in self.misfits:
                fitted = request.surface(asset) if request.needs_surface(asset) else None
                misfit = quotes.misfit(fitted)
                self.misfits[name] = misfit and f"{name} in {request.data.vols.file}: {misfit}"
            last = max(quotes.maturity)
            if len(set(quotes.vol)) > 1 and (count := int((maturity > last + 1 / 365).sum())):
                self.notes[f"went past {name}'s last quoted volatility, at {last:.3g} years"] += count


def _flat_carry(model: type[Market], request: Request, n: int) -> dict[str, Tensor]:
    """What the market data give to a user's own market, which takes only flat numbers."""
    carry: dict[str, Any] = {key: value for key, value in request.carry().items() if key not in request.given}
    has = {field.name for field in fields(model)}
    if any(request.cash_dividends) or any(request.quantos) or any(map(has_curve, carry.values())):
        raise InvalidInput(
            f"it has a curve, cash dividends or a quanto, which {model.name()} does not take. "
            "Give it a flat rate and dividend, or choose other dynamics."
        )
    if "dividend" not in has and any(carry.pop("dividend", ())):
        raise InvalidInput(
            f"its underlying has a yield, but {model.name()} has none. Add the field dividend."
        )
    tensors = {key: torch.tensor(value, dtype=torch.float64) for key, value in carry.items()}
    return {key: value.expand(n, *value.shape) for key, value in tensors.items()}
