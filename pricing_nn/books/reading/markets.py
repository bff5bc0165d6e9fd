"""Each row's market, from its `dynamics` or from the columns that it fills, and that market's numbers."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace

import numpy as np
from torch import Tensor

from pricing_nn.books.market_data import MarketData
from pricing_nn.books.market_data.assembly import MODELS, Request
from pricing_nn.books.reading.columns import Columns, field_keys
from pricing_nn.books.reading.dynamics import Dynamics, own_fields, own_numbers, required_fields
from pricing_nn.books.reading.hedges import may_lack_vol
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.terms import Term, read_word
from pricing_nn.books.reading.vocabulary import HESTON_NAMES, HESTON_SYMBOLS
from pricing_nn.books.sheet import Sheet, alike, say_something
from pricing_nn.books.words import FILLERS, NOTHING, canonical, in_words
from pricing_nn.contracts.hedges import Stock
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Heston, Market, check_market
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.parameters import as_tensor, kinds_of, parameters_of


def read_markets(
    sheet: Sheet,
    columns: Columns,
    dynamics: Dynamics,
    booked: Mapping[Product, np.ndarray],
    data: MarketData | None,
) -> dict[Product, np.ndarray]:
    """Each product's rows, split by their markets. A row whose market is unclear or incomplete is refused."""
    filled = {name: sheet.filled(name) for name in columns.of_markets}
    if len(filled) > 1 or data:  # then a row may have a word such as n/a in the columns of the other markets
        filled = {name: say_something(sheet.column(name)) for name in filled}
    cells = sheet.column("dynamics")
    found: dict[Product, list[np.ndarray]] = {}
    for product, rows in booked.items():
        if product.payoff is Stock:  # no market moves its price
            found[product] = [rows]
            continue
        # A payoff's field of the same name takes the column over.
        names = [name for name in filled if canonical(name) not in field_keys(product.payoff)]
        keys = [filled[name][rows] for name in names]
        if "dynamics" in sheet.table:
            keys.append(cells[rows])
        if data:
            keys += [sheet.column(name)[rows] for name in ("underlyings", "dividend_amounts")]
        for group in alike(rows, keys):
            given = [name for name in names if filled[name][group[0]]]
            cell = cells[group[0]]
            try:
                named = dynamics.default if cell.lower() in NOTHING else dynamics.named(cell)
                market = named or _implied(dynamics, given, columns, _request(sheet, data, group[0]))
                if market is LocalVol and not data:
                    raise InvalidInput(
                        "dynamics is local_vol, which needs today's volatilities. Add --market."
                    )
                if not (data and market in MODELS) and not may_lack_vol(replace(product, market=market)):
                    _check_complete([market], given, columns)
            except InvalidInput as error:
                sheet.refuse(group, str(error))
            else:
                found.setdefault(replace(product, market=market), []).append(group)
    return {product: np.sort(np.concatenate(parts)) for product, parts in found.items()}


def _request(sheet: Sheet, data: MarketData | None, row: int) -> Request | None:
    """With just what settles a row's dynamics. Of its own cash dividends, that is whether it has any."""
    if data is None:
        return None
    amounts = sheet.column("dividend_amounts")[row]
    own = {} if amounts.lower() in NOTHING else {"cash_dividends": amounts not in FILLERS}
    return Request.of(data, sheet.column("underlyings")[row], None, own)


def _implied(dynamics: Dynamics, given: list[str], columns: Columns, request: Request | None) -> type[Market]:
    """The one market that has all the columns `given`. With none, it is that of the market data."""
    if request and not given:
        return request.default_model()
    if set(given) <= set(own_fields(GBM)):
        return GBM
    markets = dynamics.markets.values()
    fitting = [market for market in markets if set(given) <= set(own_fields(market))]
    complete = [market for market in fitting if set(required_fields(market)) <= set(given)]
    if request and not complete:
        complete = list(filter(request.holds, fitting))
    if len(complete or fitting) == 1:
        return (complete or fitting)[0]
    if fitting and not complete:
        _check_complete(fitting, given, columns)
    owned = {market: [name for name in given if name in own_fields(market)] for market in complete or markets}
    claims = [
        f"{market.name()} ({', '.join(own)})"
        for market, own in owned.items()
        if own and not any(set(own) < set(other) for other in owned.values())  # markets share some names
    ]
    raise InvalidInput(
        f"it has the numbers of {in_words(claims)}. Say which to use, in a column dynamics or with --dynamics."
    )


def _check_complete(markets: list[type[Market]], given: list[str], columns: Columns) -> None:
    """Refuses a row that has all the numbers of none of the markets that it may mean."""
    lacks = []
    for market in markets:
        missing = [name for name in required_fields(market) if name not in given]
        if not missing:
            return
        need = "" if market is GBM and not given else f", which {market.name()} needs"
        lacks.append(f"{in_words(missing)} {'is' if len(missing) == 1 else 'are'} missing{need}")
    pronoun = "one set" if len(markets) > 1 else "it" if len(missing) == 1 else "them"
    message = f"{'; or '.join(lacks)}. Fill {pronoun} in."
    if Heston in markets and HESTON_SYMBOLS.intersection(map(canonical, columns.unread.values())):
        message += f" {HESTON_NAMES}"
    raise InvalidInput(message)


def market_keys(sheet: Sheet, market: type[Market], rows: np.ndarray) -> list[np.ndarray]:
    """What like rows must agree in: the market's words, and which of its numbers they leave at the default."""
    optional = [name for name in own_numbers(market) if name not in required_fields(market)]
    words = [name for name in own_fields(market) if name not in own_numbers(market)]
    return [sheet.filled(name)[rows] for name in optional] + [sheet.column(name)[rows] for name in words]


def market_numbers(
    sheet: Sheet, market: type[Market], rows: np.ndarray, d: int, left_out: Collection[str]
) -> dict[str, np.ndarray]:
    """Those that like rows give, each (n, ...). `left_out` names those that the market data are to give."""
    given = [name for name in own_numbers(market) if sheet.column(name)[rows[0]]]
    read = [name for name in (*given, "rate") if name not in left_out]
    values = {name: sheet.numbers(name, rows, d, kinds=kinds_of(market)) for name in read}
    names = {field.name for field in fields(market)}.difference(
        left_out if d > 1 else set(left_out) - {"corr"}
    )
    if "dividend" in names:
        empty = None if "dividend" in sheet.table else 0.0
        values["dividend"] = sheet.numbers("dividend", rows, d, empty)
    if "corr" in names:
        values["corr"] = sheet.numbers("corr", rows, d) if d > 1 else np.ones((len(rows), 1, 1))
    refuse_numbers_without_fields(sheet, market, rows, d)
    if market not in MODELS and not market.scales_with_spot:
        sheet.refuse(
            rows[sheet.filled("initial_fixings")[rows]],
            f"initial_fixings would rescale the spots, on whose size {market.name()} depends. "
            "Clear it, and give the levels as prices.",
        )
    return values


def refuse_numbers_without_fields(sheet: Sheet, market: type[Market], rows: np.ndarray, d: int) -> None:
    """A yield of 0 is none, but a correlation of 0 is a claim that the market need not meet."""
    names = {field.name for field in fields(market)}
    for name, blanks in (("dividend", FILLERS), ("corr", ("", "-"))):
        if name not in names and (name == "dividend" or d > 1):
            sheet.refuse(
                rows[~np.isin(sheet.column(name)[rows], blanks)],
                f"{name} is filled in, but {market.name()} has none. Clear it, or add the field.",
            )


def bound_market(
    sheet: Sheet, market: type[Market], row: int, values: Mapping[str, Tensor], d: int
) -> Market:
    """Of the rows that are like `row`, from their `values`, its words and the defaults."""
    given: dict[str, Tensor | Term] = {}
    for field in fields(market):
        if field.name in values:
            given[field.name] = values[field.name]
        elif cell := sheet.column(field.name)[row]:
            given[field.name] = read_word(market, field.name, cell, sheet.style)
    found = market(**given)
    check_market(found)
    defaults = {
        name: kinds_of(market).with_asset_axes(name, as_tensor(name, value), d)[None]
        for name, value in parameters_of(found).items()
        if name not in given
    }
    return replace(found, **defaults)
