"""What every kind of source is read into, and the limits that they share."""

import datetime
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pricing_nn.books.dates import SERIAL_ORIGIN
from pricing_nn.books.words import canonical, in_words
from pricing_nn.errors import InvalidInput

MAX_ROWS = 2_000_000
MAX_COLUMNS = 500
MAX_CELLS = 10**8
MAX_BYTES = 10**9
TITLE_ROWS = 50  # how far down the header may be


@dataclass(frozen=True)
class Rows:
    """The n rows beneath a header of k columns. Faults are keyed by line."""

    headers: list[str]
    cells: np.ndarray  # (n, k) of str
    lines: np.ndarray  # (n,): each row's line in the file
    decimal: str  # the decimal mark to assume where no cell shows it, or empty
    typed: np.ndarray | None = None  # (n, k): the cells that were not text, and were written by `as_text`
    faults: dict[int, str] = field(default_factory=dict)
    cell_faults: dict[int, dict[int, str]] = field(
        default_factory=dict
    )  # by column; they count if it is read
    serial_origin: datetime.datetime = SERIAL_ORIGIN


def check_size(name: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InvalidInput(f"{name} has {size:,} {unit}, and the limit is {limit:,}. Split it.")


class TwoOf(frozenset[str]):
    """The columns of a square table, whose header need name only two of them."""


class NoHeader(InvalidInput):
    """No row names the required columns."""


def is_header(cells: Iterable[object], required: Collection[str]) -> bool:
    wanted = set(map(canonical, required))
    return len(wanted.intersection(map(canonical, cells))) >= (
        2 if isinstance(required, TwoOf) else len(wanted)
    )


def no_header(name: str, required: Collection[str], remark: str = "") -> NoHeader:
    return NoHeader(
        f"{name} has no header row that names the columns {in_words(list(required))}. Add one.{remark}"
    )


def unambiguous(number: str) -> str:
    """1.234 gains a 0, so that it cannot be taken for a thousand beside text that has decimal commas."""
    if number[-4:-3] == "." and number[-3:].isdigit() and not number.startswith(("0", "-0")):
        return f"{number}0"
    return number


def as_text(cell: object) -> str:
    """A typed cell as it would be written in a file."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float | np.floating):
        if cell != cell:
            return ""
        # Pandas turns a column of whole numbers with gaps into floats.
        return str(int(cell)) if cell.is_integer() else unambiguous(str(cell))
    if isinstance(cell, np.ndarray):
        return as_text(list(cell.ravel()))
    if isinstance(cell, list | tuple | pd.Series | pd.Index):
        return "|".join(map(as_text, cell))
    if pd.isna(cell):
        return ""
    if isinstance(cell, datetime.datetime | np.datetime64):
        moment = pd.Timestamp(cell)
        is_plain_date = moment.time() == datetime.time() and moment.tzinfo is None
        return str(moment.date() if is_plain_date else moment)
    return unambiguous(str(cell))
