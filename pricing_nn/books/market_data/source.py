"""A market's files, or sheets, and what each holds by name. A faulty line spoils only the name that it is about."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from pricing_nn.books.dates import DateStyle, Moment, has_dates, whole_years, years_between
from pricing_nn.books.reading.vocabulary import resemblance
from pricing_nn.books.sheet import Sheet, alike, say_something
from pricing_nn.books.table import WORKBOOKS, Table, read_table, sheet_titles
from pricing_nn.books.words import canonical
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import Kind

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

FILES = ("spots", "curves", "vols", "dividends", "correlations", "fixings", "heston", "rough_bergomi")
_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOKS)
_TENOR = re.compile(r"(\d+(?:[.,]\d+)?)\s*(d|w|m|y)(?:ay|eek|k|onth|o|th|ear|r)?s?", re.IGNORECASE)
_A_YEAR = {"d": 365, "w": 365 / 7, "m": 12, "y": 1}


def symbol(name: str) -> str:
    """How the name of an underlying or a currency is matched."""
    return unicodedata.normalize("NFKC", name).strip().upper()


@dataclass(frozen=True)
class Entries(Generic[K, T]):
    """What one file holds. A key whose lines have a fault is there, and raises that fault when it is used."""

    file: str
    _values: Mapping[K, T] = field(default_factory=dict)
    _faults: Mapping[K, str] = field(default_factory=dict)

    def __contains__(self, key: object) -> bool:
        return key in self._values or key in self._faults

    def __iter__(self) -> Iterator[K]:
        return iter({**self._values, **self._faults})

    def get(self, key: K) -> T | None:
        if key in self._faults:
            raise InvalidInput(self._faults[key])
        return self._values.get(key)

    def sound(self) -> dict[K, T]:
        return dict(self._values)


class MarketFile:
    """A table's columns as numbers and times. `numeric` names those that settle the decimal mark.

    `listed` has the underlyings and currencies of the spots, as they are spelt there.
    """

    def __init__(
        self, table: Table, numeric: Collection[str], today: Moment | None, listed: Collection[str] = ()
    ) -> None:
        self.table = table
        self.sheet = Sheet(table, numeric)
        self.rows = np.arange(len(table))
        self.today = today
        self.listed = listed
        self.read: set[str] = set()
        dated = {cell for name in ("maturity", "expiry", "ex_date", "date") for cell in table.column(name)}
        self.moment = cache(DateStyle.of(dated, table.serial_origin).moment)

    def names(self, column: str) -> np.ndarray:
        self.read.add(canonical(column))
        return np.array([symbol(cell) for cell in self.sheet.column(column)], dtype=object)

    def filled(self, column: str) -> np.ndarray:
        """A mask of the lines."""
        self.read.add(canonical(column))
        return say_something(self.sheet.column(column))

    def numbers(self, column: str, kind: Kind, where: np.ndarray | None = None) -> np.ndarray:
        """One for each line, or NaN outside the mask `where`."""
        self.read.add(canonical(column))
        rows = self.rows if where is None else self.rows[where]
        values = np.full(len(self.rows), np.nan)
        values[rows] = self.sheet.numbers(column, rows, kinds={})
        for row in np.flatnonzero((values < kind.low) | (values > kind.high)).tolist():
            self.sheet.refuse([row], f"{column} is {values[row]:g}. {kind.advice}")
        return values

    def parse(self, column: str, read: Callable[[str], float], where: np.ndarray | None = None) -> np.ndarray:
        """Likewise. `read` raises ValueError, in words that follow the column's name."""
        self.read.add(canonical(column))
        rows = self.rows if where is None else self.rows[where]
        values = np.full(len(self.rows), np.nan)
        values[rows] = self.sheet.parse(column, rows, read)[:, 0]
        return values

    def years(self, cell: str, whole_days: bool = False) -> float:
        """From today, of a number of years, a tenor or a date."""
        if canonical(cell) in ("on", "overnight"):
            return 1 / 365
        if tenor := _TENOR.fullmatch(cell):
            return self.sheet.style.number(tenor[1]) / _A_YEAR[tenor[2].lower()]
        if not has_dates(cell):
            try:
                return self.sheet.style.number(cell)
            except ValueError:
                raise ValueError(f"is {cell!r:.40}. Write years, a tenor such as 3M, or a date") from None
        then = self.moment(cell)
        if self.today is None:
            raise ValueError("is a date, so today's is needed too. Add --date")
        return whole_years(self.today, then) if whole_days else years_between(self.today, then)

    def maturities(self) -> np.ndarray:
        """In years, from `maturity` or else `expiry`."""
        if "maturity" not in self.table and "expiry" not in self.table:
            raise InvalidInput(f"{self.table.name} needs a column maturity or expiry. Add it.")
        counted = self.filled("maturity") | (~self.filled("expiry") & ("maturity" in self.table))
        years = self.parse("maturity", self.years, counted)
        has_both = counted & self.filled("expiry") & (self.today is not None)
        dated = self.parse("expiry", self.years, ~counted | has_both)
        self.refuse(abs(years - dated) > 3 / 365, "maturity and expiry disagree. Clear one of them.")
        years = np.where(counted, years, dated)
        self.refuse(years < 0, "its maturity has passed. Remove the line, or change --date.")
        self.refuse(years > 100, "its maturity is past 100 years. Write years, or days as 365D.")
        return years

    def refuse(self, lines: np.ndarray, message: str) -> None:
        """`lines` is a mask."""
        self.sheet.refuse(np.flatnonzero(lines), message)

    def unread(self) -> dict[int, str]:
        headers = enumerate(map(str.strip, self.table.cells.columns))
        return {at: header for at, header in headers if header and canonical(header) not in self.read}

    def refuse_lookalikes(self, meaning: str, advice: str) -> None:
        """The lines that fill an unread column with this `resemblance`, since to ignore it would change a price."""
        for position, header in self.unread().items():
            if resemblance(header) == meaning:
                filled = say_something(self.table.column_at(position))
                self.refuse(filled, f"the column {header!r:.40} would be ignored. {advice}")

    def entries(self, column: str, build: Callable[[np.ndarray], T]) -> Entries[str, T]:
        """By the names in `column`. `build` takes the rows of one name, and may raise InvalidInput."""
        names = self.names(column)
        self.require_names(column, names)
        values: dict[str, T] = {}
        faults: dict[str, str] = {}
        spellings = {canonical(name): name for name in self.listed}
        for rows in alike(self.rows, [names]):
            name = names[rows[0]]
            if name not in self.listed and (meant := spellings.get(canonical(name))):
                where = self.table.where(rows[0])
                faults[meant] = (
                    f"{where}: {name!r} is spelt almost as {meant}. Spell them alike, or remove it."
                )
            try:
                if self.sheet.sound(rows).all():
                    values[name] = build(rows)
            except InvalidInput as error:
                faults[name] = f"{name} in {self.table.name}: {error}"
            if len(faulty := rows[~self.sheet.sound(rows)]):
                faults[name] = f"{name} in {self.sheet.faults[faulty[0]]}"
        return Entries(self.table.name, {k: v for k, v in values.items() if k not in faults}, faults)

    def require_names(self, column: str, names: np.ndarray) -> None:
        """A line with no name could be about any row of the book."""
        if len(nameless := np.flatnonzero(names == "")):
            raise InvalidInput(f"{self.table.where(nameless[0])}: {column} is missing. Fill it in.")

    def distinct(self, rows: np.ndarray, keys: list[np.ndarray], values: list[np.ndarray]) -> np.ndarray:
        """The first of the rows that agree in `keys`. A later one with other `values` is refused."""
        first: dict[tuple[float, ...], int] = {}
        for row, key in zip(rows.tolist(), zip(*(column[rows].tolist() for column in keys))):
            earlier = first.setdefault(key, row)
            if earlier != row and any(column[row] != column[earlier] for column in values):
                line = self.table.lines[earlier]
                self.sheet.refuse([row], f"it contradicts line {line}. Remove one of them.")
        return np.array(list(first.values()), dtype=int)


class Source:
    """The folder or workbook at `path`. Case, punctuation and a last s do not matter in the names of its files."""

    def __init__(self, path: Path, today: Moment | None) -> None:
        self.today = today
        self._is_workbook = path.suffix.lower() in WORKBOOKS and not path.is_dir()
        self._path = path
        self._titles: dict[str, str] = {}
        self._opened: list[MarketFile] = []
        self.unread: list[str] = []
        self.listed: set[str] = set()  # the names and currencies of the spots, once those are read
        known = {canonical(name).removesuffix("s"): name for name in FILES}
        for title, stem in self._listing().items():
            name = known.get(canonical(stem).removesuffix("s"))
            if name in self._titles:
                raise InvalidInput(f"{path} has both {self._titles[name]} and {title}. Remove one.")
            if name:
                self._titles[name] = title
            elif stem != "fit":  # calibration leaves that beside the market
                self.unread.append(title)
        if "spots" not in self._titles:
            wanted = "sheet named spots" if self._is_workbook else "spots.csv"
            raise InvalidInput(f"{path} has no {wanted}. Add it, with the columns underlying and spot.")

    def _listing(self) -> dict[str, str]:
        """Each file or sheet, with its name less any suffix."""
        if self._is_workbook:
            return {title: title.lower().removesuffix(".csv") for title in sheet_titles(self._path)}
        try:
            files = sorted(self._path.iterdir())
        except OSError as error:
            raise InvalidInput(
                f"Cannot read the market {self._path}: {error.strerror}. Give a folder, or an .xlsx workbook."
            ) from None
        # Spreadsheets and file systems leave hidden files and locks beside the real ones.
        tables = [file for file in files if file.suffix.lower() in _SUFFIXES and file.name[0] not in ".~"]
        return {file.name: file.stem for file in tables}

    def __contains__(self, name: str) -> bool:
        return name in self._titles

    def label(self, name: str) -> str:
        """Of one of `FILES` in a message, whether or not it exists."""
        if self._is_workbook:
            return f"{self._path.name} sheet {self._titles.get(name, name)}"
        return self._titles.get(name, f"{name}.csv")

    def paths(self) -> tuple[Path, ...]:
        return (self._path,) if self._is_workbook else tuple(self._path / t for t in self._titles.values())

    def table(self, name: str, required: Collection[str]) -> Table:
        if self._is_workbook:
            return read_table(self._path, required, self._titles[name])
        return read_table(self._path / self._titles[name], required)

    def open(self, name: str, required: Collection[str], numeric: Collection[str]) -> MarketFile:
        self._opened.append(MarketFile(self.table(name, required), numeric, self.today, self.listed))
        return self._opened[-1]

    def notes(self) -> list[str]:
        """On the columns that were not read."""
        return [
            f"Columns of {file.table.name} not read: {', '.join(map(repr, file.unread().values()))}."
            for file in self._opened
            if file.unread()
        ]
