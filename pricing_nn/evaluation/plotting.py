"""What every figure shares."""

import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor


def panels(count: int = 1, width: float = 5.2) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width * count, 3.7))
    figure.subplots_adjust(0.2 / count, 0.15, 1 - 0.05 / count, 0.9, wspace=0.33)
    return figure, figure.subplots(1, count)


def error_bars(axes: Axes, x: Tensor, y: Tensor, error: Tensor, label: str) -> None:
    """Dots that rest on a reference, each with a bar of that reference's own error. All are (n,)."""
    size = 3.5 if len(x) <= 50 else 1.5
    axes.errorbar(
        x.numpy(), y.numpy(), error.numpy(), fmt="o", color="k", markersize=size, elinewidth=0.8, label=label
    )


def error_band(axes: Axes, x: Tensor, middle: Tensor, error: Tensor) -> None:
    """The error that a pricer gives. Draw it last: it is cut off where it would flatten what is already there."""
    low, high = axes.get_ylim()
    axes.fill_between(x, middle - error, middle + error, alpha=0.2, linewidth=0, label="its stated error")
    bottom, top = axes.get_ylim()
    room = 0.75 * (high - low)
    axes.set_ylim(max(bottom, low - room), min(top, high + room))


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
