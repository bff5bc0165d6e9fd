"""A book's live rows, one by one, with what the simulation needs to know of each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch

from pricing_nn.books.book import Book
from pricing_nn.books.market_data.flat_vols import bound
from pricing_nn.books.underlyings import BookUnderlyings, live_blocks
from pricing_nn.contracts.hedges import Forward, Stock
from pricing_nn.errors import InvalidInput, PricingError, Unsupported
from pricing_nn.exposures.assets import SIMULATED, one_asset
from pricing_nn.markets import Carry, Market
from pricing_nn.problem import Trades
from pricing_nn.settings import LARGEST


@dataclass(frozen=True)
class Held:
    """One row. `trade` is on the host. A stock's market is that in which it is simulated."""

    row: int
    trade: Trades
    names: tuple[str, ...]  # of its underlyings
    currency: str
    holding: float

    @property
    def is_stock(self) -> bool:
        return type(self.trade.payoff) is Stock


def held_in(book: Book, underlyings: BookUnderlyings, dynamics: str | None) -> list[Held]:
    """In the book's order. A row whose market cannot be simulated is refused."""
    rows = sorted(_rows(book, underlyings), key=lambda held: held.row)
    sound: list[Held] = []
    for held in sorted(rows, key=lambda held: held.is_stock):
        try:
            held = _named(held, alone=len(rows) == 1)
            if held.is_stock:
                held = _moving(held, sound, book, dynamics)
            _check(held)
        except PricingError as error:
            book.sheet.refuse([held.row], str(error))
        else:
            sound.append(held)
    return sorted(sound, key=lambda held: held.row)


def _rows(book: Book, underlyings: BookUnderlyings) -> Iterator[Held]:
    for block in live_blocks(book):
        for place, row in enumerate(block.rows.tolist()):
            if row not in book.sheet.faults:
                names = underlyings.kinds[underlyings.codes[row]].names
                trade = block.trades[place : place + 1]
                yield Held(row, trade, names, underlyings.currencies[row], float(book.holding[row]))


def _named(held: Held, alone: bool) -> Held:
    if all(held.names):
        return held
    if not alone:
        raise InvalidInput("its underlyings are not all named, so it cannot be netted. Name each, with |.")
    names = tuple(name or f"asset {place + 1}" for place, name in enumerate(held.names))
    return replace(held, names=names)


def _moving(stock: Held, others: list[Held], book: Book, dynamics: str | None) -> Held:
    """A stock moves as in the first trade on it in its own currency, or else as the market data have it."""
    (name,) = stock.names
    for other in others:
        if name in other.names and other.currency == stock.currency:
            place = other.names.index(name)
            market: Market = one_asset(other.trade.market, place)
            assert isinstance(market, Carry)
            if not market.quantos:
                in_its_money = market.rescaled([(other.trade.spot[0, place] / stock.trade.spot).item()])
                return replace(stock, trade=replace(stock.trade, market=in_its_money))
    if book.data is None or name not in book.data.vols:
        raise InvalidInput(f"nothing gives the volatility of {name}. Add it to the vols.csv of a --market.")
    market = bound(book.data.market_for([name], stock.currency, dynamics), 1, 1, {})
    return replace(stock, trade=replace(stock.trade, market=market))


def _check(held: Held) -> None:
    trade = held.trade
    if type(trade.market) not in SIMULATED:
        dynamics = trade.market.name().removeprefix("curve_")
        raise Unsupported(
            f"it is under {dynamics}, and exposure needs gbm or local_vol. Choose one as its dynamics."
        )
    if not abs(held.holding) <= LARGEST:
        raise InvalidInput("its numbers are too extreme to price. Check their units.")
    if not (trade.spot > 0).all():
        raise InvalidInput("it has a spot of 0, which has no paths. Correct it, or remove the trade.")
    if type(trade.payoff) is Forward and trade.maturity > 0 and not torch.all(trade.typical_vol() > 0):
        raise InvalidInput("vol is missing, on which a forward's exposure depends. Fill it in.")
