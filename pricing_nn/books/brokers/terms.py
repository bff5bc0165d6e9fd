"""What one of a broker's records holds. What it does not say is never guessed."""

import datetime
import re
from collections import Counter

import numpy as np

from pricing_nn.books.brokers.records import Record
from pricing_nn.books.brokers.symbols import INDICES, Option, read_option
from pricing_nn.books.cells import NumberStyle
from pricing_nn.books.dates import DateStyle
from pricing_nn.books.formats.rows import as_text
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.words import canonical, words_of
from pricing_nn.errors import InvalidInput

STYLES = {"american": "american_", "european": ""}
_STYLE_CELLS = STYLES | {"a": "american_", "amer": "american_", "e": "", "euro": ""}
_RIGHTS = {"c": "call", "call": "call", "p": "put", "put": "put"}
_OPTIONS = {"opt", "option", "options", "call", "put"}
_SHARES = {
    "stk",
    "stock",
    "stocks",
    "equity",
    "equities",
    "etf",
    "etfs",
    "share",
    "shares",
    "fund",
    "funds",
    "adr",
}
_OTHERS = {
    "fut",
    "fop",
    "future",
    "futures",
    "bond",
    "bonds",
    "fixed",
    "war",
    "warrant",
    "warrants",
    "cfd",
    "crypto",
}
_SIZES = (1, 10, 100, 1000)  # the multipliers that a rounded price and value can show
_SETTLING = datetime.timedelta(days=3)  # from the last day of trading to the expiry, at most


def _kind(record: Record) -> set[str]:
    """The words that say what sort of security it is."""
    return set(words_of(record["kind"])) or set(words_of(record["type"])) & (_OPTIONS | _OTHERS)


class TermReader:
    """`held` has the file's positions, which settle how it writes numbers and dates, and `decimal` is its default mark.

    `exercise` and `multiplier` serve the options that state none.
    """

    def __init__(
        self,
        held: list[Record],
        decimal: str,
        data: MarketData,
        exercise: str | None,
        multiplier: float | None,
    ) -> None:
        self.data = data
        self.exercise = exercise
        self.multiplier = multiplier
        numbers = [record[name] for record in held for name in ("quantity", "strike", "price", "value")]
        self.style = NumberStyle.of([np.array(numbers, object)], decimal)
        self.dates = DateStyle.of(record["expiry"] for record in held)
        self.implied: Counter[int] = Counter()  # the multipliers that were worked out
        self.spellings: dict[str, list[str]] = {}
        for name in self.data.spots:
            self.spellings.setdefault(canonical(name), []).append(name)

    def _number(self, record: Record, name: str) -> float:
        try:
            return self.style.number(record[name])
        except ValueError as error:
            raise InvalidInput(
                f"{name} {error}." if record[name] else f"{name} is missing. Fill it in."
            ) from None

    def read(self, record: Record) -> dict[str, str]:
        """Its cells in a book. Raises InvalidInput if it does not say enough."""
        kind = _kind(record)
        name = record["symbol"] or record["underlying"]
        if kind & _OTHERS or (kind and not kind & (_OPTIONS | _SHARES)) or name.startswith(("/", "./")):
            what = record["kind"] or record["type"] or "a future"
            raise InvalidInput(
                f"{name!r:.40} is {what:.40}, and only shares and their options are read. Remove it."
            )
        if record.barriers:
            raise InvalidInput(f"{record.barriers[0]} would be ignored. Book it with a column product.")
        quantity = self._number(record, "quantity")
        option = self._option(record, kind)
        if option is None:
            size = self._number(record, "multiplier") if record["multiplier"] else 1.0
            shown = self._shown_multiplier(record, quantity)[0] / (size or 1.0)
            if 500 < shown < 2000 or 500 < 1 / (shown or 1.0) < 2000:
                raise InvalidInput(
                    f"quantity is {record['quantity']!r}, but its value says a thousand times more or less. "
                    "Write it with no mark between thousands."
                )
            terms = {"product": "stock", "underlyings": self._listed(name)}
        else:
            terms = {
                "product": self._style(record) + option.right,
                "underlyings": self._underlying(record, option),
                "strike": as_text(option.strike),
                "expiry": str(option.expiry),
            }
            size = self._multiplier(record, quantity)
        return terms | {"position": as_text(quantity), "multiplier": as_text(size)}

    def _option(self, record: Record, kind: set[str]) -> Option | None:
        """From its symbol or its columns, which must agree. None for shares."""
        spelt = read_option(record["symbol"]) or read_option(record["description"])
        right = _RIGHTS.get(record["right"].lower()) or _RIGHTS.get(record["type"].lower())
        strike = self._number(record, "strike") if record["strike"] else 0.0
        expiry = self._expiry(record, spelt)
        if spelt:
            is_far = expiry is not None and abs(expiry - spelt.expiry) > _SETTLING
            if is_far or right not in (None, spelt.right) or (strike and abs(strike - spelt.strike) > 1e-6):
                raise InvalidInput(
                    "its symbol and its columns describe different options. Correct one of them."
                )
            return spelt
        if right and strike and expiry:
            return Option(record["underlying"] or record["symbol"], right, strike, expiry)
        is_described = re.search(r"^(?:CALL|PUT)\b|\b(?:CALL|PUT)$", record["description"].upper())
        if kind & _OPTIONS or record["right"] or strike or expiry or (is_described and not kind):
            raise InvalidInput(
                f"{record['symbol']!r:.40} seems to be an option, in a spelling that is not known. "
                "Give it the columns underlying, put/call, strike and expiry."
            )
        return None

    def _expiry(self, record: Record, spelt: Option | None) -> datetime.date | None:
        try:
            return self.dates.moment(record["expiry"]).day if record["expiry"] else None
        except ValueError as error:
            if spelt:  # which settles a date such as 03/04/2027
                return None
            raise InvalidInput(f"expiry {error}.") from None

    def _listed(self, name: str) -> str:
        """As the market spells it: brokers write BRK.B, BRK/B, BRK B and BRKB."""
        if not name:
            raise InvalidInput("symbol is missing. Fill it in.")
        found = self.spellings.get(canonical(name), [])
        return found[0] if len(found) == 1 else name

    def _underlying(self, record: Record, option: Option) -> str:
        name = record["underlying"] or option.root
        stem = canonical(option.root)[:-1]
        if (
            option.root[-1:].isdigit()
            and stem in self.spellings
            and canonical(option.root) not in self.spellings
        ):
            raise InvalidInput(
                f"{option.root} is an adjusted contract, which may deliver more than {stem.upper()} shares. "
                "Book what it delivers."
            )
        return self._listed(name if name in self.data.spots else INDICES.get(name, name))

    def _style(self, record: Record) -> str:
        said = record["exercise"] or self.exercise
        if not said:
            raise InvalidInput(
                "it does not say whether it is American or European. "
                "Add --exercise american or --exercise european, or a column exercise."
            )
        if said.lower() not in _STYLE_CELLS:
            raise InvalidInput(f"exercise is {said!r:.40}. Write american or european.")
        return _STYLE_CELLS[said.lower()]

    def _shown_multiplier(self, record: Record, quantity: float) -> tuple[float, float]:
        """Its value over quantity x price, and that price. They are 0 if it lacks either."""
        try:
            price = abs(self._number(record, "price"))
            return abs(self._number(record, "value") / quantity / price), price
        except (InvalidInput, ZeroDivisionError):
            return 0.0, 0.0

    def _multiplier(self, record: Record, quantity: float) -> float:
        """Its own, or else that which its value shows, or else the user's."""
        if record["multiplier"]:
            return self._number(record, "multiplier")
        shown, price = self._shown_multiplier(record, quantity)
        if shown and price >= 0.05:  # a price is rounded to a cent, so a lower one shows little
            slack = 0.005 / price + 1e-3
            for size in (*filter(None, [self.multiplier]), *_SIZES):
                if abs(shown / size - 1) <= slack:
                    if size != self.multiplier:
                        self.implied[int(size)] += 1
                    return size
            raise InvalidInput(
                f"its value is {shown:.4g} times its quantity x price, which is no usual multiplier. "
                "Add a column multiplier."
            )
        if self.multiplier is None:
            raise InvalidInput(
                "it does not show its multiplier. Add --multiplier 100, or a column multiplier."
            )
        return self.multiplier
