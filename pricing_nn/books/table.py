"""A table of text with named columns. Books, scenarios and labels all come through here."""

import datetime
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.books.formats.frame import read_frame
from pricing_nn.books.formats.rows import MAX_BYTES, Rows, check_size
from pricing_nn.books.formats.text import read_text
from pricing_nn.books.words import canonical
from pricing_nn.errors import InvalidInput, missing_extra

__all__ = ["Table", "canonical", "read_table", "sheet_titles"]

WORKBOOKS = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class Table:
    """n rows and k columns. The fields that it shares with `Rows` mean the same."""

    name: str
    cells: pd.DataFrame  # text, under the headers as they were typed
    keys: tuple[str, ...]  # (k,): the canonical name that finds each column, or empty if none does
    lines: np.ndarray
    decimal: str
    typed: np.ndarray | None
    faults: dict[int, str]
    cell_faults: dict[int, dict[int, str]]
    serial_origin: datetime.datetime

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bool(canonical(name)) and canonical(name) in self.keys

    def position(self, name: str) -> int:
        if self.keys.count(canonical(name)) > 1:
            raise InvalidInput(f"{self.name} has two columns named {name}. Remove or rename one.")
        return self.keys.index(canonical(name))

    def column(self, name: str) -> np.ndarray:
        """All empty if there is no such column."""
        return self.column_at(self.position(name)) if name in self else self._empty_column

    def column_at(self, position: int) -> np.ndarray:
        """Its cells without their outer spaces."""
        return np.fromiter(map(str.strip, self.cells.iloc[:, position].to_numpy()), object, len(self))

    @cached_property
    def _empty_column(self) -> np.ndarray:
        return np.broadcast_to(np.array("", dtype=object), len(self))

    def header(self, name: str) -> str:
        """As it was typed."""
        return self.cells.columns[self.position(name)].strip() if name in self else name

    def where(self, row: int) -> str:
        return f"{self.name} line {self.lines[row]}"


def read_table(
    source: str | Path | pd.DataFrame, required: Collection[str], sheet: str | None = None
) -> Table:
    """The header is the first row that names every `required` column. `sheet` is the title of a workbook's."""
    if isinstance(source, pd.DataFrame):
        rows = read_frame(source, required)
        return _table("table", rows, slice(None), len(rows.headers))  # results are joined to every row
    path = Path(source)
    rows = _read_file(path, required, sheet)
    width = len(rows.headers)
    while not rows.headers[width - 1].strip() and not "".join(rows.cells[:, width - 1]).strip():
        width -= 1
    return _table(
        path.name if sheet is None else f"{path.name} sheet {sheet}", rows, _has_content(rows), width
    )


def sheet_titles(path: Path) -> list[str]:
    """Of a workbook."""
    with _readable(path):
        from pricing_nn.books.formats.workbook import read_titles

        return read_titles(path)


def _read_file(path: Path, required: Collection[str], sheet: str | None) -> Rows:
    with _readable(path):
        if path.suffix.lower() not in WORKBOOKS:
            return read_text(path, required)
        from pricing_nn.books.formats.workbook import read_workbook

        return read_workbook(path, required, sheet)


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        check_size(path.name, path.stat().st_size, MAX_BYTES, "bytes")
        if path.suffix.lower() in WORKBOOKS and find_spec("openpyxl") is None:
            raise InvalidInput(missing_extra(f"Reading {path.name}", "excel"))
        yield
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _has_content(rows: Rows) -> np.ndarray:
    """A mask of the rows that are neither empty nor the header again."""
    empty = repeated = np.arange(len(rows.lines))
    for position, header in enumerate(rows.headers):
        empty = empty[np.array([not cell.strip() for cell in rows.cells[empty, position]], dtype=bool)]
        repeated = repeated[rows.cells[repeated, position] == header]
    mask = np.ones(len(rows.lines), dtype=bool)
    mask[empty] = mask[repeated] = False
    return mask


def _table(name: str, rows: Rows, kept: np.ndarray | slice, width: int) -> Table:
    headers = rows.headers[:width]
    return Table(
        name,
        pd.DataFrame(rows.cells[kept, :width], columns=headers, dtype=object, copy=False),
        tuple(map(canonical, headers)),
        rows.lines[kept],
        rows.decimal,
        None if rows.typed is None else rows.typed[kept, :width],
        rows.faults,
        rows.cell_faults,
        rows.serial_origin,
    )
