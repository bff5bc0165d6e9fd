"""A DataFrame, written out as text so that it is read exactly as a file is."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pricing_nn.books.formats.rows import (
    MAX_COLUMNS,
    MAX_ROWS,
    NoHeader,
    Rows,
    as_text,
    check_size,
    is_header,
)


def read_frame(frame: pd.DataFrame, required: Collection[str]) -> Rows:
    check_size("The table", len(frame), MAX_ROWS, "rows")
    check_size("The table", frame.shape[1], MAX_COLUMNS, "columns")
    if not is_header(frame.columns, required):
        raise NoHeader(f"The table needs the columns {' and '.join(required)}. Add them.")
    cells = np.empty(frame.shape, dtype=object)
    typed = np.ones(frame.shape, dtype=bool)
    for position, (_, column) in enumerate(frame.items()):
        values = column.tolist()
        cells[:, position] = list(map(as_text, values))
        if not pd.api.types.is_numeric_dtype(column):
            typed[:, position] = [not isinstance(value, str) for value in values]
    return Rows(list(map(str, frame.columns)), cells, np.arange(len(frame)) + 1, ".", typed)
