"""What a book calls its trades."""

import numpy as np

from pricing_nn.books.table import Table, canonical

ID_COLUMNS = ("id", "trade_id", "trade")


def ids_of(table: Table) -> np.ndarray:
    """(n,): each trade's id, or empty."""
    columns = (table.column(name) for name in ID_COLUMNS if table.keys.count(canonical(name)) == 1)
    return next(columns, np.full(len(table), "", object))


def labels_of(table: Table) -> np.ndarray:
    """(n,): each trade's id, or else its line."""
    ids = ids_of(table)
    return np.where(ids == "", np.array([f"line {line}" for line in table.lines], object), ids)
