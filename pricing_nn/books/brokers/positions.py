"""A broker's records as the rows of a book."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.books.book import read_book
from pricing_nn.books.brokers.records import Record, Statement, read_statement
from pricing_nn.books.brokers.symbols import read_option
from pricing_nn.books.brokers.terms import STYLES, TermReader
from pricing_nn.books.dates import SERIAL_ORIGIN
from pricing_nn.books.formats.rows import NoHeader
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
_NOT_HELD = re.compile(r"(?:\w+ )?(?:sub)?totals?\b|(?:\w+ )?cash\b|pending activity", re.IGNORECASE)
_CASH = {"cash", "forex", "money"}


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
        choose("exercise", exercise, STYLES)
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
        self.reader = TermReader(held, self.statement.decimal, self.data, self.exercise, self.multiplier)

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
                row |= self.reader.read(record)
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
            for size, count in self.reader.implied.items()
        ]
        return notes
