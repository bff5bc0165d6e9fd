"""Summaries of errors."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pricing_nn.evaluation.points import Scored
from pricing_nn.pricer.cells import AXES
from pricing_nn.problem import Domain, Trades

NEAR_THE_MONEY = 0.1
TOLD_FROM_NOISE = (
    2.0  # times the reference's standard error, which is then under a quarter of a squared error
)


def in_chunks(price: Callable[[Trades], Tensor], trades: Trades, row_size: int) -> Tensor:
    with torch.no_grad():
        return torch.cat([price(part) for part in trades.chunks(max(16, 2**19 // row_size))])


def rms(errors: Tensor) -> float:
    return errors.square().mean().sqrt().item()


def relative_l2(values: Tensor, reference: Tensor) -> float:
    """Absolute, where the reference is zero throughout."""
    return ((values - reference).norm() / (reference.norm() or 1)).item()


def is_within_noise(error: float, noise: float) -> bool:
    """Whether a measured rms `error` may be largely the reference's own rms standard error, `noise`."""
    return noise > 0 and error <= TOLD_FROM_NOISE * noise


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


def spread(errors: Tensor, noise: Tensor) -> dict[str, float]:
    if not len(errors):
        return {"count": 0}
    return {
        "count": len(errors),
        "bias": errors.mean().item(),
        "rms": rms(errors),
        "p99": errors.abs().quantile(0.99, interpolation="higher").item(),
        "max": errors.abs().max().item(),
        "noise": rms(noise),
    }


def tables(
    errors: Tensor, noise: Tensor, cell: Tensor, n_uniform: int, axes: dict[str, tuple[str, ...]] = AXES
) -> dict[str, Any]:
    """The spread of `errors` (n,): on the uniform points, on the hard ones after them, and along both `axes`.

    `noise` (n,) is the reference's standard error, in the same units, and `cell` (n,) is each point's.
    """

    def among(rows: slice | Tensor) -> dict[str, float]:
        return spread(errors[rows], noise[rows])

    _, columns = axes.values()
    indices = (cell // len(columns), cell % len(columns))
    return {"uniform": among(slice(n_uniform)), "hard": among(slice(n_uniform, None))} | {
        axis: {label: among(index == k) for k, label in enumerate(labels) if (index == k).any()}
        for (axis, labels), index in zip(axes.items(), indices)
    }


def case(trade: Trades, domain: Domain) -> dict[str, Any]:
    """One trade's inputs, without those that are too long to read."""
    values = domain.as_keywords({name: trade.values()[name][0] for name in domain.problem.ranges})
    inputs = {name: value.tolist() for name, value in values.items() if value.numel() <= 25}
    return {"inputs": inputs, "moneyness": trade.moneyness().item()}
