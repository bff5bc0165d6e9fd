"""Summaries of errors."""

from collections.abc import Callable

import torch
from torch import Tensor

from pricing_nn.evaluation.points import Scored
from pricing_nn.pricer.cells import MATURITY, MONEYNESS, cell_of
from pricing_nn.problem import Trades

NEAR_THE_MONEY = 0.1


def in_chunks(price: Callable[[Trades], Tensor], trades: Trades, row_size: int) -> Tensor:
    with torch.no_grad():
        return torch.cat([price(part) for part in trades.chunks(max(16, 2**19 // row_size))])


def rms(errors: Tensor) -> float:
    return errors.square().mean().sqrt().item()


def relative_l2(values: Tensor, reference: Tensor) -> float:
    """Absolute, where the reference is zero throughout."""
    return ((values - reference).norm() / (reference.norm() or 1)).item()


def price_metrics(prices: Tensor, points: Scored) -> dict[str, float]:
    reference, trades = points.reference.value, points.trades
    errors = prices - reference
    in_bp = errors / trades.basis_point()
    near = in_bp[(trades.moneyness() - 1).abs() < NEAR_THE_MONEY]
    return {
        "rel_l2": relative_l2(prices, reference),
        "rmse": rms(errors),
        "max_error": errors.abs().max().item(),
        "r2": 1 - relative_l2(prices - reference.mean(), reference - reference.mean()) ** 2,
        "rms_bp": rms(in_bp),
        "max_bp": in_bp.abs().max().item(),
        "near_money_rms_bp": rms(near),
    }


def spread(errors: Tensor) -> dict[str, float]:
    if not len(errors):
        return {"count": 0}
    return {
        "count": len(errors),
        "bias": errors.mean().item(),
        "rms": rms(errors),
        "p99": errors.abs().quantile(0.99, interpolation="higher").item(),
        "max": errors.abs().max().item(),
    }


def breakdown(errors: Tensor, trades: Trades) -> dict[str, dict[str, dict[str, float]]]:
    """The spread of `errors` (n,) by moneyness and by maturity."""
    cell = cell_of(trades)
    groups = {"moneyness": (MONEYNESS, cell // len(MATURITY)), "maturity": (MATURITY, cell % len(MATURITY))}
    return {
        axis: {label: spread(errors[index == k]) for k, label in enumerate(labels) if (index == k).any()}
        for axis, (labels, index) in groups.items()
    }


def error_bars(errors: Tensor, trades: Trades) -> list[float]:
    """Each cell's 99th percentile. A cell with too few points of its own gets at least the overall one."""
    cell, overall = cell_of(trades), spread(errors)["p99"]
    cells = [spread(errors[cell == k]) for k in range(len(MONEYNESS) * len(MATURITY))]
    return [own["p99"] if own["count"] >= 50 else max(own.get("p99", 0.0), overall) for own in cells]
