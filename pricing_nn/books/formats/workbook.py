"""Excel workbooks, read as their owner sees them."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

import numpy as np
import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from pricing_nn.books.formats.layout import Layout, scan
from pricing_nn.books.formats.rows import (
    MAX_BYTES,
    MAX_CELLS,
    MAX_COLUMNS,
    TITLE_ROWS,
    Rows,
    as_text,
    check_size,
    is_header,
    no_header,
    unambiguous,
)
from pricing_nn.errors import InvalidInput

MAX_EXPANSION = 100  # unpacked size over packed size
_ANY_MAY_UNPACK_TO = 10**7  # bytes
_RECALCULATE = "Open the workbook in a spreadsheet and save it, or type the value."


def read_workbook(path: Path, required: Collection[str], title: str | None = None) -> Rows:
    """From the sheet `title`, hidden or not, or else from the one visible sheet that has the header."""
    with _opened(path) as (sheets, never_calculated):
        if title is not None:
            return _read_table(
                f"{path.name} sheet {title}",
                [s for s in sheets if s.title == title],
                required,
                never_calculated,
            )
        hidden = [sheet.title for sheet in sheets if sheet.sheet_state != "visible"]
        remark = f" Hidden sheets, such as {hidden[0]!r}, are not read." if hidden else ""
        visible = [sheet for sheet in sheets if sheet.title not in hidden]
        return _read_table(path.name, visible, required, never_calculated, remark)


def read_titles(path: Path) -> list[str]:
    with _opened(path) as (sheets, _):
        return [sheet.title for sheet in sheets]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[list[ReadOnlyWorksheet], bool]]:
    """Its sheets, and whether its formulas were never calculated."""
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", module="openpyxl"
        )  # of features that saving the workbook would lose
        try:
            with zipfile.ZipFile(file) as archive:
                _check_unpacked_size(path, archive)
                parts = [name for name in archive.namelist() if re.search(r"workbook\d*\.xml$", name)]
                never_calculated = any(b'fullCalcOnLoad="1"' in archive.read(name) for name in parts)
            with closing(
                openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            ) as book:
                yield book.worksheets, never_calculated
        except InvalidInput:
            raise
        except Exception:  # the zip and XML readers each have their own ways to fail
            raise InvalidInput(
                f"{path.name} is not a readable workbook. Save it again as .xlsx or CSV, with no password."
            ) from None


def _check_unpacked_size(path: Path, archive: zipfile.ZipFile) -> None:
    """By the sizes that the archive declares, past which `zipfile` does not read."""
    size = sum(member.file_size for member in archive.infolist())
    limit = min(MAX_BYTES, max(_ANY_MAY_UNPACK_TO, MAX_EXPANSION * path.stat().st_size))
    if size > limit:
        raise InvalidInput(
            f"{path.name} unpacks to {size:,} bytes, and the limit for its size is {limit:,}. Save the table as CSV."
        )


def _read_table(
    name: str,
    sheets: list[ReadOnlyWorksheet],
    required: Collection[str],
    never_calculated: bool,
    remark: str = "",
) -> Rows:
    """From the one sheet that has the header. If none has, `remark` ends the message."""
    found = []
    for sheet in sheets:
        with sheet._get_source() as xml:
            layout = scan(xml, never_calculated)
        top = sheet.iter_rows(max_row=TITLE_ROWS, max_col=MAX_COLUMNS, values_only=True)
        if header_lines := [line for line, cells in enumerate(top, 1) if is_header(cells, required)]:
            found.append((sheet, layout, header_lines[0]))
    if len(found) > 1:
        raise InvalidInput(
            f"{name} has such a table on the sheets {found[0][0].title!r} and {found[1][0].title!r}. "
            "Remove or hide one."
        )
    if not found:
        raise no_header(name, required, remark)
    return _read_sheet(name, *found[0])


def _read_sheet(name: str, sheet: ReadOnlyWorksheet, layout: Layout, header_line: int) -> Rows:
    far_row, width = layout.rightmost
    if width > MAX_COLUMNS:
        raise InvalidInput(
            f"{name} has a cell at {get_column_letter(width)}{far_row}, past the limit of {MAX_COLUMNS} columns. "
            "Delete it."
        )
    lines = np.array(sorted({line for line in layout.filled_rows if line >= header_line}))
    check_size(name, len(lines) * width, MAX_CELLS, "cells")
    row_of = {line: row for row, line in enumerate(lines.tolist())}
    cells = np.full((len(lines), width), "", dtype=object)
    typed = np.zeros(cells.shape, dtype=bool)
    for line, found in enumerate(sheet.iter_rows(header_line, int(lines[-1]), 1, width), header_line):
        if line in row_of:
            cells[row_of[line]] = [_shown(cell) for cell in found]
            typed[row_of[line]] = [not isinstance(cell.value, str) for cell in found]

    cell_faults: dict[int, dict[int, str]] = defaultdict(dict)
    for (line, column), formula in layout.uncomputed.items():
        fault = f"is the formula {formula!r:.40}, which has no stored value. {_RECALCULATE}"
        if line == header_line:
            raise InvalidInput(f"{name} line {line}: a header {fault}")
        if line in row_of:
            cells[row_of[line], column - 1] = formula
            cell_faults[column - 1][line] = fault
    _unmerge(layout, lines, cells, typed, cell_faults)
    check_size(name, sum(map(len, cells.flat)), MAX_BYTES, "characters")  # cells can share one long text
    faults = dict.fromkeys(layout.hidden_rows, "the row is hidden, or filtered out. Show it, or delete it.")
    return Rows(
        cells[0].tolist(), cells[1:], lines[1:], "", typed[1:], faults, cell_faults, sheet.parent.epoch
    )


def _shown(cell: ReadOnlyCell) -> str:
    """A number that is shown as a percentage is written as one, with all its digits."""
    if cell.value is None:
        return ""
    if cell.data_type == "n" and (scale := _percent_scale(cell.number_format)):
        return unambiguous(f"{(Decimal(repr(cell.value)) * scale).normalize():f}") + "%"
    return as_text(cell.value)


@lru_cache(256)
def _percent_scale(number_format: str) -> int:
    """100 for 0.0%, 1 where the sign is only appended, as in 0.0"%", and 0 without one."""
    visible = re.sub(r"[_*].|\[[^\]]*\]", "", number_format)  # without padding, colours and locales
    if "%" not in visible:
        return 0
    return 100 if "%" in re.sub(r'"[^"]*"|\\.', "", visible) else 1


def _unmerge(
    layout: Layout,
    lines: np.ndarray,
    cells: np.ndarray,
    typed: np.ndarray,
    cell_faults: dict[int, dict[int, str]],
) -> None:
    """A cell that is merged downwards holds for each of its rows. `cells` has the header as row 0."""
    own = (cells != "").sum(1)
    borrowed = np.zeros(len(cells), dtype=int)
    spans = []
    for left, top, right, bottom in layout.merged:
        first, end = np.searchsorted(lines, [top, bottom + 1])
        if top <= lines[0] or first == end or lines[first] != top or left > cells.shape[1]:
            continue
        column = left - 1
        if not cells[first, column]:
            continue
        cells[first:end, column:right] = cells[first, column]
        typed[first:end, column:right] = typed[first, column]
        borrowed[first + 1 : end] += 1
        spans.append((first, end, column))
        spanned = lines[first:end].tolist()
        if top in cell_faults[column]:
            cell_faults[column] |= dict.fromkeys(spanned, cell_faults[column][top])
        if right > left:
            for covered in range(column, min(right, cells.shape[1])):
                cell_faults[covered] |= dict.fromkeys(
                    spanned, "is merged with another column. Unmerge it, and fill in each cell."
                )
    # A row with little of its own may only continue the one above, as when a basket has a row for each asset.
    for first, end, column in spans:
        if (borrowed[first + 1 : end] > own[first + 1 : end]).any():
            cell_faults[column] |= dict.fromkeys(
                lines[first:end].tolist(),
                "is merged, like most of its row, so that these rows could be one trade or several. "
                "Unmerge them, and give each trade one full row.",
            )
