"""A broker's records as the rows of a book. What a record does not say is never guessed."""

import datetime
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.books.book import read_book
from pricing_nn.books.brokers.records import Record, Statement, read_statement
from pricing_nn.books.brokers.symbols import INDICES, Option, read_option
from pricing_nn.books.cells import NumberStyle
from pricing_nn.books.dates import SERIAL_ORIGIN, DateStyle
from pricing_nn.books.formats.rows import NoHeader, as_text
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.table import Table
from pricing_nn.books.words import canonical, words_of
from pricing_nn.errors import InvalidInput, choose
from pricing_nn.settings import check_number

_COLUMNS = (
    *("account", "symbol", "description", "product", "underlyings", "currency"),
    *("strike", "expiry", "position", "side", "multiplier", "broker_mark"),
)
_NUMBERS = ("strike", "position", "multiplier")
_STYLES = {"american": "american_", "european": ""}
_STYLE_CELLS = _STYLES | {"a": "american_", "amer": "american_", "e": "", "euro": ""}
_RIGHTS = {"c": "call", "call": "call", "p": "put", "put": "put"}
_NOT_HELD = re.compile(r"(?:\w+ )?(?:sub)?totals?\b|(?:\w+ )?cash\b|pending activity", re.IGNORECASE)
_CASH = {"cash", "forex", "money"}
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


def open_book(
    source: str | Path | pd.DataFrame,
    data: MarketData | None,
    exercise: str | None = None,
    multiplier: float | None = None,
) -> tuple[Table, MarketData | None]:
    """A book, or a broker's positions as one; and the market, whose notes then say how they were read.

    `exercise` and `multiplier` are those of a broker's options that state none.
    """
    if exercise is not None:
        choose("exercise", exercise, _STYLES)
    if multiplier is not None:
        check_number("multiplier", multiplier, strict=True)
    try:
        table = read_book(source, data)
    except InvalidInput as refusal:
        has_no_header = isinstance(refusal, NoHeader) or isinstance(refusal.__context__, NoHeader)
        if not (has_no_header and (statement := read_statement(source))):
            raise
        if data is None:
            raise InvalidInput(
                f"{statement.name} is a broker's positions, which need today's market. Add --market."
            ) from None
        translation = _Translation(statement, data, exercise, multiplier)
        table = translation.table()
        return table, replace(data, notes=(*data.notes, *translation.notes()))
    if exercise or multiplier:
        name = "exercise" if exercise else "multiplier"
        raise InvalidInput(
            f"--{name} is for a broker's positions, and {table.name} is a book, since it has a column product. "
            f"Give it a column {name}."
        )
    return table, data


def _kind(record: Record) -> set[str]:
    """The words that say what sort of security it is."""
    return set(words_of(record["kind"])) or set(words_of(record["type"])) & (_OPTIONS | _OTHERS)


def _is_position(record: Record) -> bool:
    """And not a title, a total or cash. One that lacks only its quantity is, so that it is refused."""
    name = record["symbol"] or record["underlying"]
    is_sweep = name.endswith("**")  # Fidelity's mark on a money market fund
    if is_sweep or _CASH.intersection(words_of(record["kind"])):
        return False
    if not name and any(map(_NOT_HELD.match, record.cells.values())):
        return False
    if record["quantity"]:
        return bool(record.cells.keys() - {"quantity", "value"}) and not (
            _NOT_HELD.match(name) and (" " in name or "total" in name.lower())
        )
    if read_option(name):
        return True
    labels = (name, record["description"], record["account"])
    return bool(name) and not record.is_text and not any(map(_NOT_HELD.match, labels))


@dataclass
class _Translation:
    statement: Statement
    data: MarketData
    exercise: str | None
    multiplier: float | None

    def __post_init__(self) -> None:
        held = list(filter(_is_position, self.statement.records))
        summed = {
            (record["account"], record["symbol"]) for record in held if record["detail"].lower() == "summary"
        }
        self.records = [
            record
            for record in held
            if record["detail"].lower() != "lot" or (record["account"], record["symbol"]) not in summed
        ]
        numbers = [record[name] for record in held for name in ("quantity", "strike", "price", "value")]
        self.style = NumberStyle.of([np.array(numbers, object)], self.statement.decimal)
        self.dates = DateStyle.of(record["expiry"] for record in held)
        self.implied: Counter[int] = Counter()  # the multipliers that were worked out
        self.spellings: dict[str, list[str]] = {}
        for name in self.data.spots:
            self.spellings.setdefault(canonical(name), []).append(name)

    def table(self) -> Table:
        name = self.statement.name
        if not self.records:
            raise InvalidInput(f"{name} has no positions, but for cash and totals. Check the export.")
        if len(days := sorted({record["day"] for record in self.records} - {""})) > 1:
            raise InvalidInput(
                f"{name} has the positions of {len(days)} days, which would be added. Export one."
            )
        rows = []
        faults = {}
        for record in self.records:
            row = {key: record[key] for key in ("account", "symbol", "description", "currency", "side")}
            row["broker_mark"] = record["price"]
            try:
                row |= self._terms(record)
            except InvalidInput as fault:
                faults[record.line] = str(fault)
            rows.append(row)
        headers = [
            key for key in _COLUMNS if key in ("product", "expiry") or any(row.get(key) for row in rows)
        ]
        cells = pd.DataFrame(
            [[row.get(key, "") for key in headers] for row in rows], columns=headers, dtype=object
        )
        lines = np.array([record.line for record in self.records])
        typed = np.tile(np.isin(headers, _NUMBERS), (len(rows), 1))
        return Table(
            name, cells, tuple(map(canonical, headers)), lines, ".", typed, faults, {}, SERIAL_ORIGIN
        )

    def notes(self) -> list[str]:
        notes = [f"{self.statement.name} was read as a broker's positions."]
        kept = {record.line for record in self.records}
        if lines := [str(record.line) for record in self.statement.records if record.line not in kept]:
            more = f", and {len(lines) - 10:,} more" if len(lines) > 10 else ""
            notes.append(
                f"Its lines of cash, totals, lots or text were left out: {', '.join(lines[:10])}{more}."
            )
        if self.statement.unread:
            notes.append(f"Its other columns were not read: {', '.join(map(repr, self.statement.unread))}.")
        notes += [
            f"{count:,} option(s) have a multiplier of {size}, which is their value over quantity x price."
            for size, count in self.implied.items()
        ]
        return notes

    def _number(self, record: Record, name: str) -> float:
        try:
            return self.style.number(record[name])
        except ValueError as error:
            raise InvalidInput(
                f"{name} {error}." if record[name] else f"{name} is missing. Fill it in."
            ) from None

    def _terms(self, record: Record) -> dict[str, str]:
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
