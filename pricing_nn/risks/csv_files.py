"""A table as a CSV that a spreadsheet may open."""

from pathlib import Path

import pandas as pd

from pricing_nn.files import replacing, spreadsheet_safe

_DIGITS = "%.13g"


def _cell(value: object) -> object:
    if isinstance(value, list):
        return "|".join(_DIGITS % entry if isinstance(entry, float) else str(entry) for entry in value)
    return value


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    safe = frame.set_axis(range(frame.shape[1]), axis=1)  # a book's headers may repeat
    for place in safe.select_dtypes(exclude="number"):
        safe[place] = safe[place].map(_cell).map(spreadsheet_safe)
    headers = list(map(spreadsheet_safe, frame.columns))
    with replacing(path) as file:
        safe.to_csv(
            file,
            header=headers,
            index=False,
            float_format=_DIGITS,
            lineterminator="\n",
            errors="backslashreplace",
        )
