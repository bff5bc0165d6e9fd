"""A valuation as a CSV and as a plot."""

import csv
import io
import warnings
from collections.abc import Callable
from functools import cache
from typing import IO

import numpy as np
import pandas as pd

from pricing_nn.books.bar import Bar
from pricing_nn.books.ledger import RESULTS
from pricing_nn.books.summary import WORST, totals
from pricing_nn.books.valuation import Valuation
from pricing_nn.files import spreadsheet_safe

_CELLS = 200_000  # turned into text at a time


def _number(value: float) -> str:
    return f"{value + 0.0:.13g}" if value == value else ""


def _cell(value: str | float | list[float] | None) -> str:
    if isinstance(value, str):
        return spreadsheet_safe(value)
    if isinstance(value, list):
        return "|".join(map(_number, value))
    return "" if value is None else _number(value)


def _columns(frame: pd.DataFrame, show: Callable[..., str]) -> list[list[str]]:
    return [list(map(show, column)) for column in frame.to_numpy().T.tolist()]


def _result_column(column: pd.Series) -> list[str]:
    """A column of floats needs no look at each cell's type, and one of words repeats a few."""
    cells = column.tolist()
    if column.dtype == float:
        return list(map(_number, cells))
    return list(map(cache(_cell) if column.name in RESULTS else _cell, cells))


def write_csv(valuation: Valuation, file: IO[str], bar: Bar) -> None:
    """With commas and decimal points. The book's own cells stay as they were typed."""
    inputs = valuation.book.table.cells
    headers = [*valuation.input_headers(inputs), *valuation.results, *valuation.profits]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, headers))
    size = 1 + _CELLS // len(headers)
    with bar.counting(len(inputs), "rows written"):
        for start in range(0, len(inputs), size):
            rows = slice(start, start + size)
            own = _columns(inputs.iloc[rows], spreadsheet_safe)
            results = [_result_column(column) for _, column in valuation.results.iloc[rows].items()]
            profits = _columns(valuation.profits.iloc[rows], _number)
            writer.writerows(zip(*own, *results, *profits))
            bar.advance(len(own[0]))


def plot(valuation: Valuation) -> bytes:
    """A PNG of the worst scenarios with their errors, and of them all if there are many."""
    from matplotlib.figure import Figure  # takes most of a second, which a book without a plot need not pay

    table = totals(valuation)
    many = len(table) > 2 * WORST
    worst = table.head(2 * WORST)
    axis = "the book's profit and loss"
    if missing := table["missing"].max():
        axis += f" (INCOMPLETE: up to {missing:,} trades left out)"
    figure = Figure(figsize=(12 if many else 7, 1.6 + 0.22 * max(len(worst), 6)))
    figure.subplots_adjust(
        0.16 if many else 0.27, 0.7 / figure.get_figheight(), 0.96, 1 - 0.4 / figure.get_figheight()
    )
    bars = figure.add_subplot(1, 1 + many, 1)
    colours = np.where(worst["profit"] < 0, "tab:red", "tab:green")
    bars.barh(np.arange(len(worst)), worst["profit"], xerr=worst["error"], color=colours)
    bars.set_yticks(np.arange(len(worst)), [name[:24] for name in worst.index], parse_math=False)
    bars.invert_yaxis()
    bars.set(xlabel=axis, title="Worst scenarios" if many else "Scenarios")
    if many:
        everything = figure.add_subplot(1, 2, 2)
        everything.hist(table["profit"], 40, histtype="stepfilled")
        everything.set(xlabel=axis, title=f"All {len(table):,} scenarios")
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A character that the font lacks is drawn as a box. The summary has the names, in the same order.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
