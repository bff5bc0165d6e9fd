"""What every figure shares."""

import io
from typing import Any

from matplotlib.figure import Figure


def panels(count: int = 1, width: float = 5.2) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * count, 3.7))
    figure.subplots_adjust(0.2 / count, 0.15, 1 - 0.05 / count, 0.9, wspace=0.33)
    return figure, figure.subplots(1, count)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
