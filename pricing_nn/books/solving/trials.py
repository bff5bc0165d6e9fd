"""A book with trial values in one column. It is read afresh each time, since a trade's history depends on its terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pricing_nn.books.formats.rows import as_text
from pricing_nn.books.table import Table


def with_column(table: Table, term: str) -> Table:
    """With a column of that very name, which may be empty."""
    if term in table:
        headers = list(table.cells.columns)
        headers[table.position(term)] = term
        return replace(table, cells=table.cells.set_axis(headers, axis=1))
    cells = np.column_stack([table.cells.to_numpy(), np.full(len(table), "", object)])
    return replace(
        table,
        cells=pd.DataFrame(cells, columns=[*table.cells.columns, term], dtype=object),
        keys=(*table.keys, term.replace("_", "").lower()),
        typed=None if table.typed is None else np.pad(table.typed, ((0, 0), (0, 1))),
    )


@dataclass(frozen=True)
class Trials:
    """`shapes` has, for each row whose cell is a list, its entries over the first. They keep those proportions."""

    table: Table
    term: str
    shapes: Mapping[int, np.ndarray]

    def _cell(self, row: int, value: float) -> str:
        return as_text(value * self.shapes[row] if row in self.shapes else float(value))

    def _filled(self, taken: np.ndarray, places: Sequence[int], values: Sequence[float]) -> Table:
        """The rows `taken`, of which those at `places` have `values`."""
        table = self.table
        column = table.position(self.term)
        cells = table.cells.to_numpy()[taken]
        typed = np.zeros(cells.shape, bool) if table.typed is None else table.typed[taken]
        cells[places, column] = [self._cell(int(taken[at]), value) for at, value in zip(places, values)]
        typed[places, column] = True
        frame = pd.DataFrame(cells, columns=table.cells.columns, dtype=object)
        return replace(table, cells=frame, typed=typed, lines=table.lines[taken])

    def asked(self, rows: Sequence[int], values: Sequence[float]) -> Table:
        """A row for each trial, and then the whole book, set aside: it settles how numbers and dates are written."""
        table = self._filled(np.r_[rows, : len(self.table)], list(range(len(rows))), values)
        table.lines[len(rows) :] = -1
        return replace(table, faults=table.faults | {-1: "it is no trial"})

    def solved(self, values: Mapping[int, float], reasons: Mapping[int, str]) -> Table:
        """The book with these values, by row. The rows that have a reason instead are refused with it."""
        table = self._filled(np.arange(len(self.table)), list(values), list(values.values()))
        return replace(table, faults={int(table.lines[row]): reason for row, reason in reasons.items()})
