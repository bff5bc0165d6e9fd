"""The lines of a broker's file that may be positions. It may have several tables, of which some are of other things."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from pricing_nn.books.formats.rows import MAX_ROWS, NoHeader, TwoOf, check_size
from pricing_nn.books.formats.text import decoded
from pricing_nn.books.table import WORKBOOKS, read_table
from pricing_nn.books.words import NOTHING, canonical
from pricing_nn.errors import InvalidInput

# Each thing that is read, with the canonical headers that it goes by, the best first.
HEADERS = {
    "account": "account accountnumber clientaccountid accountid accountname",
    "symbol": "symbol optionsymbol ticker instrument financialinstrument",
    "description": "description",
    "underlying": "underlyingsymbol underlying underlyings root",
    "quantity": "quantity qty qtyquantity position pos contracts shares",
    "side": "side longshort quantitydirection direction",
    "kind": "assetclass assetcategory securitytype assettype instrumenttype sectype",
    "type": "type",  # at tastytrade the kind of security, and at Fidelity that of the account: Cash or Margin
    "right": "putcall callput optiontype right putorcall callorput pc cp",
    "strike": "strike strikeprice",
    "expiry": "expiry expiration expirationdate expirydate expdate exp",
    "multiplier": "multiplier mult contractmultiplier contractsize",
    "exercise": "exercise exercisestyle exercisetype optionstyle style",
    "currency": "currency currencyprimary ccy",
    "price": "markprice closeprice lastprice price mark last",
    "value": "positionvalue marketvalue mktvalmarketvalue mktval currentvalue value",
    "detail": "datadiscriminator levelofdetail",
    "day": "reportdate",
}
_NAMING = {*HEADERS["symbol"].split(), *HEADERS["underlying"].split()}
_COUNTING = set(HEADERS["quantity"].split())
_OF_DEALS = {"action", "tradedate", "rundate", "tradeid", "proceeds", "transactiontype", "buysell", "exdate"}
_ROW_TYPES = {"header", "data", "total", "subtotal", "notes"}  # the second cell in an activity statement
_FRAMING = {"BOF", "BOA", "BOS", "EOS", "EOA", "EOF"}  # the first cell of a Flex query's own records


@dataclass(frozen=True)
class Record:
    line: int
    cells: dict[str, str]  # by the keys of HEADERS, and only those that say something
    is_text: bool  # a title or a footer
    barriers: list[str]  # the headers of such a column, if it fills one

    def __getitem__(self, name: str) -> str:
        return self.cells.get(name, "")


@dataclass
class Statement:
    name: str
    decimal: str  # the mark to assume where no cell shows it
    records: list[Record] = field(default_factory=list)
    unread: dict[str, None] = field(default_factory=dict)  # headers, in order
    has_positions: bool = False
    has_deals: bool = False

    def read(self, rows: Iterable[tuple[int, list[str]]]) -> None:
        """Each row comes with its line."""
        places: dict[str, int] = {}  # of the table that is being read, if it is one of positions
        barriers: dict[int, str] = {}
        first_header = None
        for line, cells in _without_prefixes(rows):
            filled = [cell for cell in cells if cell]
            has_digits = any(map(str.isdigit, "".join(cells)))
            keys = [canonical(cell) for cell in cells] if len(filled) > 1 else []
            names_positions = bool(_NAMING.intersection(keys) and _COUNTING.intersection(keys))
            if names_positions or (len(filled) > 2 and not has_digits and cells[0] == first_header):
                is_of_deals = bool(_OF_DEALS.intersection(keys))
                places = _places(self.name, cells) if names_positions and not is_of_deals else {}
                barriers = {k: cells[k] for k, key in enumerate(keys) if re.search("barrier|knock", key)}
                first_header = cells[0] or None
                self.has_deals |= names_positions and is_of_deals
                if places:
                    self.has_positions = True
                    others = (cell for k, cell in enumerate(cells) if cell and k not in places.values())
                    self.unread |= dict.fromkeys(others)
            elif places and filled:
                said = {k: cell for k, cell in enumerate(cells) if cell.lower() not in NOTHING}
                read = {name: said[k] for name, k in places.items() if k in said}
                if "symbol" in places and cells[places["symbol"] :][:1] == ["NA"]:  # which is a ticker too
                    read["symbol"] = "NA"
                is_text = len(filled) == 1 or ("quantity" not in read and " " in cells[0] and len(filled) < 4)
                self.records.append(Record(line, read, is_text, [barriers[k] for k in barriers if k in said]))


def _places(name: str, headers: list[str]) -> dict[str, int]:
    keys = [canonical(header) for header in headers]
    places = {}
    for thing, spellings in HEADERS.items():
        if key := next((key for key in spellings.split() if key in keys), None):
            if keys.count(key) > 1 and thing not in ("price", "value", "account", "description"):
                raise InvalidInput(f"{name} has two columns named {headers[keys.index(key)]}. Remove one.")
            places[thing] = keys.index(key)
    return places


def _without_prefixes(rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    """Interactive Brokers starts each line with its section, and with whether it is a header, data or a total."""
    for line, cells in rows:
        cells = [cell.strip() for cell in cells]
        if len(cells) > 2 and cells[1].lower() in _ROW_TYPES:
            if cells[0].lower().endswith("open positions") and cells[1].lower() in ("header", "data"):
                yield line, cells[2:]
        elif len(cells) > 2 and cells[0] in ("HEADER", "DATA"):
            if cells[1] == "POST":
                yield line, cells[2:]
        elif cells and cells[0] not in _FRAMING:
            yield line, cells


def _split(name: str, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if any(cell.count(separator) > 2 and "\n" in cell for cell in cells[1:]):
                raise csv.Error("a quoted cell runs on over other rows")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInput(f"{name} line {line} cannot be split ({error}). Look for a stray quote.") from None


def _readings(source: str | Path | pd.DataFrame) -> Iterator[Statement]:
    """One for each separator that a text file may have."""
    if isinstance(source, pd.DataFrame) or Path(source).suffix.lower() in WORKBOOKS:
        try:
            table = read_table(source, TwoOf(_NAMING | _COUNTING))
        except NoHeader:
            return
        statement = Statement(table.name, table.decimal)
        statement.read(
            [(0, list(table.cells.columns)), *zip(table.lines.tolist(), table.cells.to_numpy().tolist())]
        )
        yield statement
        return
    path = Path(source)
    text = decoded(path)
    check_size(path.name, text.count("\n"), MAX_ROWS, "lines")
    for separator in sorted(",;\t", key=text.count, reverse=True):
        statement = Statement(path.name, "." if separator == "," else "")
        statement.read(_split(path.name, text, separator))
        yield statement


def read_statement(source: str | Path | pd.DataFrame) -> Statement | None:
    """None if it has no table with a symbol and a quantity."""
    for statement in _readings(source):
        if statement.has_positions:
            return statement
        if statement.has_deals:
            raise InvalidInput(f"{statement.name} lists deals, and not positions. Export the open positions.")
    return None
