"""A table's columns as arrays, with a message for each row that has a fault."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pricing_nn.books.cells import NumberStyle
from pricing_nn.books.dates import has_dates
from pricing_nn.books.table import Table
from pricing_nn.books.words import NOTHING
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind


def alike(rows: np.ndarray, keys: Iterable[np.ndarray]) -> list[np.ndarray]:
    """`rows` split into groups that agree in every key, in order of appearance. A key has an entry a row."""
    group = np.zeros(len(rows), dtype=np.int64)
    for key in keys:
        codes, values = pd.factorize(key)
        if len(values) > 1:
            group = pd.factorize(group * len(values) + codes)[0]
    ends = np.bincount(group).cumsum()
    return np.split(rows[np.argsort(group, kind="stable")], ends)[:-1]


def say_something(cells: np.ndarray) -> np.ndarray:
    """A mask of the cells that are neither empty nor a word for it, such as n/a."""
    codes, distinct = pd.factorize(cells)
    return np.array([cell.lower() not in NOTHING for cell in distinct], dtype=bool)[codes]


class Sheet:
    """`numeric` names the columns that settle the decimal mark."""

    def __init__(self, table: Table, numeric: Collection[str]) -> None:
        self.table = table
        self.faults: dict[int, str] = {}
        self._columns: dict[str, np.ndarray] = {}
        self._refuse_lines(table.faults)
        texts = (self._written(name) for name in sorted(numeric) if name in table)
        self.style = NumberStyle.of(texts, table.decimal)

    def column(self, name: str) -> np.ndarray:
        """Its text. Reading a column refuses the rows whose cell in it cannot be trusted."""
        if name not in self._columns:
            self._columns[name] = self.table.column(name)
            if name in self.table:
                faults = self.table.cell_faults.get(self.table.position(name), {})
                header = self.table.header(name)
                self._refuse_lines({line: f"{header} {fault}" for line, fault in faults.items()})
        return self._columns[name]

    def filled(self, name: str) -> np.ndarray:
        """A mask of the rows."""
        return self.column(name) != "" if name in self.table else np.zeros(len(self.table), dtype=bool)

    def _written(self, name: str) -> np.ndarray:
        """The cells that their author wrote as text: a typed number says nothing of how they write."""
        cells = self.column(name)
        if self.table.typed is not None:
            cells = cells[~self.table.typed[:, self.table.position(name)]]
        if is_schedule(name):  # only lists of years: the points in 17.12.2027 are no decimal marks
            return np.array(
                [cell for cell in set(cells) if "|" in cell and not has_dates(cell)], dtype=object
            )
        return cells

    def _refuse_lines(self, faults: dict[int, str]) -> None:
        for row in np.flatnonzero(np.isin(self.table.lines, list(faults))).tolist():
            self.refuse([row], faults[self.table.lines[row]])

    def refuse(self, rows: Collection[int], message: str) -> None:
        """A row keeps its first fault."""
        for row in rows:
            self.faults.setdefault(int(row), f"{self.table.where(row)}: {message}")

    def sound(self, rows: np.ndarray) -> np.ndarray:
        """A mask of those that have no fault."""
        if not self.faults:
            return np.ones(len(rows), dtype=bool)
        return np.fromiter((row not in self.faults for row in rows.tolist()), bool, len(rows))

    def require_sound(self) -> None:
        if self.faults:
            more = f" ({len(self.faults) - 1:,} more rows have faults.)" if len(self.faults) > 1 else ""
            raise InvalidInput(self.faults[min(self.faults)] + more)

    def parse(
        self, name: str, rows: np.ndarray, read: Callable[[str], ArrayLike], width: int = 1
    ) -> np.ndarray:
        """(rows, width), reading each different cell once. A row that cannot be read is refused, and is NaN."""
        codes, cells = pd.factorize(self.column(name)[rows])
        values, messages = np.full((len(cells), width), np.nan), {}
        for code, cell in enumerate(cells):
            try:
                values[code] = read(cell)
            except ValueError as error:
                messages[code] = f"{name} {error}." if cell else f"{name} is missing. Fill it in."
        for at in np.flatnonzero(np.isin(codes, list(messages))):
            self.refuse([rows[at]], messages[codes[at]])
        return values[codes]

    def numbers(
        self,
        name: str,
        rows: np.ndarray,
        n_assets: int = 1,
        empty: float | None = None,
        kinds: Mapping[str, Kind] = KINDS,
    ) -> np.ndarray:
        """(rows, ...) with the asset axes of its kind. `empty` is what an empty cell means, if anything."""
        if "%" in self.table.header(name):  # a spreadsheet may hold 20% as 20 or as 0.2 under such a header
            bare = [
                row
                for row, cell in zip(rows, self.column(name)[rows])
                if "%" not in cell and cell.strip("0.,")
            ]
            self.refuse(
                bare, f"{name} has a % in its header but not in its cell. Move it there, or write decimals."
            )
        axes = 1 if name == "initial_fixings" else kinds.get(name, Kind()).asset_axes
        if axes == 2:
            return self.parse(name, rows, lambda cell: self._matrix(cell, n_assets), n_assets**2).reshape(
                -1, n_assets, n_assets
            )
        width = n_assets if axes else 1
        if name not in self.table and empty is not None:
            return np.full((len(rows), width) if axes else len(rows), empty)
        cells = self.column(name)[rows]
        try:
            values = cells.astype(float)[:, None].repeat(width, 1) if self.style.is_plain(cells) else None
        except ValueError:
            values = None
        if values is None or not np.isfinite(values).all():
            values = self.parse(
                name, rows, lambda cell: self._list(cell, width) if cell or empty is None else empty, width
            )
        return values if axes else values[:, 0]

    def _list(self, cell: str, width: int) -> list[float]:
        values = self.style.numbers(cell)
        if len(values) == 1 < width and abs(values[0]) >= 1000 and len(re.findall(r"\d+", cell)) == width:
            raise ValueError(f"is {cell!r}, which could be one number or {width}. Separate a list with |")
        if len(values) not in (1, width):
            wanted = "one number" if width == 1 else f"one number, or {width}: one for each asset"
            raise ValueError(f"has {len(values)} entries. Give {wanted}")
        return values

    def _matrix(self, cell: str, d: int) -> np.ndarray:
        values, matrix, upper = self.style.numbers(cell), np.eye(d), np.triu_indices(d, 1)
        if len(values) == d * d:
            return np.array(values)
        if len(values) not in (1, len(upper[0])):
            raise ValueError(
                f"has {len(values)} entries. Give one number, or the {len(upper[0])} above the diagonal"
            )
        matrix[upper] = matrix.T[upper] = values
        return matrix.ravel()
