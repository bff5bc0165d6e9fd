"""Residuals against known values."""

from collections.abc import Callable

from torch import Tensor

from pricing_nn.problem import Trades
from pricing_nn.surrogates import Gated
from pricing_nn.surrogates.gated import Residuals


def misses(name: str, surrogate: Gated, trades: Trades, values: Tensor, weight: float = 1.0) -> Residuals:
    """Residuals whose squares add up to `weight` times the mean squared relative miss."""

    def block(part: Trades, target: Tensor) -> Callable[[], Tensor]:
        parts, scale = surrogate.parts(part), (weight / len(trades)) ** 0.5 / surrogate.error_scale(part)
        return lambda: scale * (surrogate.combine(parts) - target)

    size = max(32, 2**18 // surrogate.row_size)
    return [(name, block(part, target)) for part, target in zip(trades.chunks(size), values.split(size))]
