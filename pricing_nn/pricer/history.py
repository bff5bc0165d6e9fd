"""What was measured during training."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

History = list[dict[str, float]]  # a row for each validation: step, seconds, losses and errors
MOST_ROWS = 500


def thin(history: History) -> None:
    """Drops the rows whose neighbours are closest until `MOST_ROWS` are left. The first and the last stay."""
    while len(history) > MOST_ROWS:
        steps = [row["step"] for row in history]
        del history[min(range(1, len(steps) - 1), key=lambda row: steps[row + 1] - steps[row - 1])]


def as_frame(history: History) -> "DataFrame":
    import pandas as pd  # which pricing need not wait for

    measured = sorted({name for row in history for name in row} - {"step", "seconds"})
    return pd.DataFrame(history, columns=["step", "seconds", *measured], dtype=float).astype({"step": int})
