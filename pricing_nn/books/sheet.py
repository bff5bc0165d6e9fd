"""A table's columns as arrays, with a message for each row that has a fault."""

import datetime
import re
from collections.abc import Callable, Collection
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from pricing_nn.books.cells import DateStyle, NumberStyle
from pricing_nn.books.table import Table
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import kind


class Sheet:
    """`numeric` names the columns that settle the decimal mark."""

    def __init__(self, table: Table, numeric: Collection[str], today: datetime.date | None = None) -> None:
        self.table, self.today = table, today
        self.column = cache(table.column)
        self.style = NumberStyle.of((self.column(name) for name in numeric if name in table), table.separator)
        self.faults: dict[int, str] = {}
        self.refuse(
            np.flatnonzero(table.overflowing),
            f"it has more cells than the header. Put quotes round a cell that holds {table.separator!r}.",
        )

    def refuse(self, rows: Collection[int], message: str) -> None:
        """A row keeps its first fault."""
        for row in rows:
            self.faults.setdefault(int(row), f"{self.table.where(row)}: {message}")

    def sound(self, rows: np.ndarray) -> np.ndarray:
        """A mask of those that have no fault."""
        return np.fromiter((row not in self.faults for row in rows.tolist()), bool, len(rows))

    def require_sound(self) -> None:
        if self.faults:
            more = f" ({len(self.faults) - 1:,} more rows have faults.)" if len(self.faults) > 1 else ""
            raise InvalidInput(self.faults[min(self.faults)] + more)

    def parse(self, name: str, rows: np.ndarray, read: Callable[[str], Any], width: int = 1) -> np.ndarray:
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
        self, name: str, rows: np.ndarray, n_assets: int = 1, empty: float | None = None
    ) -> np.ndarray:
        """(rows, ...) with the parameter's asset axes. `empty` is what an empty cell means, if anything."""
        if "%" in self.table.header(name):  # a spreadsheet may hold 20% as 20 or as 0.2 under such a header
            bare = [
                row
                for row, cell in zip(rows, self.column(name)[rows])
                if "%" not in cell and cell.strip("0.,")
            ]
            self.refuse(
                bare, f"{name} has a % in its header but not in its cell. Move it there, or write decimals."
            )
        axes = 1 if name == "initial_fixings" else kind(name).asset_axes
        if axes == 2:
            return self.parse(name, rows, lambda cell: self._matrix(cell, n_assets), n_assets**2).reshape(
                -1, n_assets, n_assets
            )
        width, cells = n_assets if axes else 1, self.column(name)[rows]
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

    @cached_property
    def dates(self) -> DateStyle:
        names = ("expiry", "fixings", "monitoring_dates", "observation_dates", "exercise_dates")
        return DateStyle.of({cell for name in names for cell in self.column(name)})

    def years_until(
        self, cell: str, if_past: str = "it has expired. Remove the trade, or change --date"
    ) -> float:
        """Actual/365."""
        date = self.dates.date(cell)
        if self.today is None:
            raise ValueError("is a date, so today's is needed too. Add --date")
        if date < self.today:
            raise ValueError(f"is {date}, which is before {self.today}: {if_past}")
        return (date - self.today).days / 365
