"""Text files whose cells are separated by commas, semicolons or tabs."""

import io
import math
from collections.abc import Collection
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from pricing_nn.books.formats.rows import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_ROWS,
    TITLE_ROWS,
    Rows,
    check_size,
    is_header,
    no_header,
)
from pricing_nn.errors import InvalidInput

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference: nearly any bytes are valid in the last


def read_text(path: Path, required: Collection[str]) -> Rows:
    text = decoded(path)
    check_size(path.name, text.count("\n"), MAX_ROWS + TITLE_ROWS, "lines")
    skipped, separator = find_header(path.name, text, required)
    body = text.split("\n", skipped)[-1].encode()
    del text
    mark = separator.encode()
    widths = 1 + np.fromiter((line.count(mark) for line in io.BytesIO(body)), int)  # at most, in each line
    check_size(path.name, widths.max(), MAX_COLUMNS, "cells in a row")
    check_size(path.name, widths.max() * len(widths), MAX_CELLS, "cells")
    try:
        grid = pd.read_csv(
            io.BytesIO(body),
            sep=separator,
            header=None,
            names=range(widths.max()),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy()
    except pd.errors.ParserError as error:
        raise InvalidInput(
            f"{path.name} cannot be split into cells ({str(error).strip()}). Look for a stray quote."
        ) from None

    starts = np.arange(len(grid))  # each row's first line, counted from the header
    if len(grid) < len(widths):  # some quoted cells span lines
        starts[1:] += np.cumsum(["".join(row).count("\n") for row in grid[:-1]], dtype=int)
        for start, row in zip(starts, grid):
            if any("\n" in cell and cell.count(separator) >= widths[0] - 1 for cell in row):
                raise InvalidInput(
                    f"{path.name} line {skipped + 1 + start}: a quoted cell runs on over other rows. "
                    "Look for a stray quote."
                )
    lines = skipped + 1 + starts
    advice = f"it has more cells than the header. Put quotes round a cell that holds {separator!r}."
    overflowing = _overflowing(grid, np.add.reduceat(widths - 1, starts), separator)
    faults = dict.fromkeys(lines[overflowing].tolist(), advice)
    return Rows(grid[0].tolist(), grid[1:], lines[1:], "." if separator == "," else "", faults=faults)


def decoded(path: Path) -> str:
    # A table of numbers and symbols looks like noise beside prose, so no threshold of noise is set.
    matches = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise InvalidInput(
            f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8', or as .xlsx."
        )
    text = str(min(matches, key=lambda match: _ENCODINGS.index(match.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def find_header(name: str, text: str, required: Collection[str]) -> tuple[int, str]:
    """The number of lines above it, and its separator."""
    for skipped, line in enumerate(text[:1_000_000].split("\n", TITLE_ROWS)[:TITLE_ROWS]):
        for separator in ",;\t":
            if is_header(line.split(separator), required):
                return skipped, separator
    raise no_header(name, required)


def _overflowing(grid: np.ndarray, separators: np.ndarray, separator: str) -> list[int]:
    """The rows that an unquoted separator has pushed past the header. `separators` counts each row's.

    A spreadsheet pads its header to the widest row, so a column with no header does not overflow.
    """

    def n_cells(row: int) -> int:
        return 1 + separators[row] - "".join(grid[row]).count(separator)

    named = 1 + max(position for position, header in enumerate(grid[0]) if header.strip())
    beyond = np.flatnonzero((grid[:, named:] != "").any(1)).tolist()
    return [row for row in beyond if "".join(grid[row, named:]).strip() and n_cells(row) > n_cells(0)]
