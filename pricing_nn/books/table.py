"""A file of rows as people save it, read as text. Books, scenarios and labels all come through here."""

import datetime
import io
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pricing_nn.errors import InvalidInput, missing_extra

MAX_ROWS, MAX_BYTES, MAX_COLUMNS = 2_000_000, 10**9, 500
_TITLE_ROWS = 50  # how far down the header may be


def canonical(name: Any) -> str:
    """'Barrier Type', 'barrier-type' and 'BarrierType' are all 'barriertype'."""
    return re.sub(r"[\W_]+", "", str(name).lower())


@dataclass(frozen=True)
class Table:
    name: str
    cells: pd.DataFrame  # text, under the headers as they were typed
    lines: np.ndarray  # each row's line in the file
    overflowing: np.ndarray  # the rows that have more cells than the header
    separator: str  # empty where cells have types, so that numbers were written here, with a point

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, header in enumerate(self.cells.columns):
            positions.setdefault(canonical(header), []).append(position)
        return positions

    def __contains__(self, name: str) -> bool:
        return canonical(name) in self._positions

    def column(self, name: str) -> np.ndarray:
        """Its cells without their outer spaces, all empty if there is no such column."""
        if name not in self:
            return np.full(len(self), "", dtype=object)
        first, *others = self._positions[canonical(name)]
        if others:
            raise InvalidInput(f"{self.name} has two columns named {name}. Remove or rename one.")
        return np.array([cell.strip() for cell in self.cells.iloc[:, first].tolist()], dtype=object)

    def header(self, name: str) -> str:
        """As it was typed."""
        return str(self.cells.columns[self._positions[canonical(name)][0]]) if name in self else name

    def refuse_lookalikes(self, name: str, pattern: str) -> None:
        """An optional column under another name would be passed over, and its default used."""
        for other in self._positions if name not in self else ():
            if re.fullmatch(pattern, other):
                raise InvalidInput(
                    f"{self.name} has a column {self.header(other)!r} but none named {name}. Rename it, or add {name}."
                )

    def where(self, row: int) -> str:
        return f"{self.name} line {self.lines[row]}"


def read_table(source: str | Path | pd.DataFrame, required: Collection[str]) -> Table:
    """The header is the first row that names every `required` column."""
    if isinstance(source, pd.DataFrame):
        _check_size("the table", len(source), MAX_ROWS, "rows")
        if not _is_header(source.columns, required):
            raise InvalidInput(f"The table needs the columns {' and '.join(required)}. Add them.")
        cells = source.astype(object).map(_text).reset_index(drop=True)
        return Table("table", cells, np.arange(len(cells)) + 1, np.zeros(len(cells), bool), "")
    path = Path(source)
    try:
        _check_size(path.name, path.stat().st_size, MAX_BYTES, "bytes")
        spreadsheet = path.suffix.lower() in (".xlsx", ".xlsm")
        return _read_workbook(path, required) if spreadsheet else _read_text(path, required)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _check_size(name: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InvalidInput(f"{name} has {size:,} {unit}, and the limit is {limit:,}. Split it.")


def _is_header(cells: Collection[Any], required: Collection[str]) -> bool:
    return {canonical(name) for name in required} <= set(map(canonical, cells))


def _no_header(path: Path, required: Collection[str]) -> InvalidInput:
    return InvalidInput(
        f"{path.name} has no header row that names the columns {' and '.join(required)}. Add one."
    )


def _read_text(path: Path, required: Collection[str]) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInput(f"{path.name} is not UTF-8 text. Save it as 'CSV UTF-8', or as .xlsx.") from None
    _check_size(path.name, text.count("\n"), MAX_ROWS + _TITLE_ROWS, "lines")
    top = text[:1_000_000].split("\n", _TITLE_ROWS)[:_TITLE_ROWS]
    candidates = (
        (number, mark)
        for number, line in enumerate(top)
        for mark in ",;\t"
        if _is_header(line.split(mark), required)
    )
    skipped, separator = next(candidates, (0, ""))
    if not separator:
        raise _no_header(path, required)
    body = text.split("\n", skipped)[-1]
    width = 1 + max(line.count(separator) for line in io.StringIO(body))  # room for the longest row
    _check_size(path.name, width, MAX_COLUMNS, "cells in a row")
    try:
        grid = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=separator,
            header=None,
            names=range(width),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        raise InvalidInput(
            f"{path.name} cannot be split into cells ({str(error).strip()}). Look for a stray quote."
        ) from None
    lines = skipped + 1 + np.arange(len(grid))
    if len(grid) < body.count("\n") + (not body.endswith("\n")):  # some quoted cells span lines
        lines[1:] += grid.map(lambda cell: cell.count("\n")).sum(axis=1).to_numpy().cumsum()[:-1]
        swallowed = grid.map(
            lambda cell: "\n" in cell and cell.count(separator) >= top[skipped].count(separator)
        )
        for line in lines[swallowed.any(axis=1).to_numpy()]:
            raise InvalidInput(
                f"{path.name} line {line}: a quoted cell runs on over other rows. Look for a stray quote."
            )
    return _table(path.name, grid, lines, separator)


def _read_workbook(path: Path, required: Collection[str]) -> Table:
    if find_spec("openpyxl") is None:
        raise InvalidInput(missing_extra(f"Reading {path.name}", "excel"))
    try:
        sheets = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except OSError:
        raise
    except Exception:  # the zip and XML readers each have their own ways to fail
        raise InvalidInput(
            f"{path.name} is not a readable workbook. Save it again as .xlsx or CSV."
        ) from None
    found = []
    for title, sheet in sheets.items():
        rows = [
            row
            for row in range(min(len(sheet), _TITLE_ROWS))
            if _is_header(sheet.iloc[row].tolist(), required)
        ]
        found += [(title, sheet.iloc[rows[0] :])] if rows else []
    if not found:
        raise _no_header(path, required)
    if len(found) > 1:
        raise InvalidInput(
            f"{path.name} has such a table on the sheets {found[0][0]!r} and {found[1][0]!r}. Keep one."
        )
    # Empty cells come as empty text, so what pandas marks as missing is a formula's error.
    grid = found[0][1].map(lambda cell: "#N/A" if pd.isna(cell) else _text(cell)).astype(object)
    return _table(path.name, grid, grid.index.to_numpy() + 1, "")


def _table(name: str, grid: pd.DataFrame, lines: np.ndarray, separator: str) -> Table:
    """From rows of text whose first is the header. Empty rows, and the header repeated, are dropped."""
    headers, body = grid.iloc[0].tolist(), grid.iloc[1:]
    width = 1 + max(position for position, header in enumerate(headers) if header.strip())
    filled = (
        np.array([[bool(cell.strip()) for cell in body[key].tolist()] for key in body], bool)
        .reshape(len(headers), -1)
        .T
    )
    keep = filled.any(1) & ~(body.to_numpy() == np.array(headers, dtype=object)).all(1)
    cells = body.iloc[keep, :width].set_axis(headers[:width], axis=1).reset_index(drop=True)
    return Table(name, cells, lines[1:][keep], np.asarray(filled[keep, width:].any(1)), separator)


def _text(cell: Any) -> str:
    """A typed cell as it would be written in a file."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | np.ndarray):
        return "|".join(map(_text, np.array(cell, dtype=object).ravel()))
    if pd.isna(cell):
        return ""
    if isinstance(cell, datetime.date):
        return f"{cell:%Y-%m-%d}"
    # Pandas turns a column of whole numbers with gaps into floats.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
