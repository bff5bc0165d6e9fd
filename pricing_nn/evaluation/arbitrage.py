"""How often a pricer breaks the laws that every price obeys."""

import torch
from torch import Tensor

from pricing_nn.contracts import Jump, Linear
from pricing_nn.evaluation.metrics import in_chunks
from pricing_nn.evaluation.points import Scored
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.bounds import bounds, is_convex
from pricing_nn.problem import Trades

# What each rate counts, as reports explain it.
CHECKS = {
    "bounds": "a price outside the no-arbitrage bounds",
    "bounds_before_clamp": "the network's own output more than 0.01 bp outside them",
    "monotonicity": "a delta of the wrong sign, by more than 1e-4",
    "convexity": "a direction in which a 10% move loses more than 0.01 bp to negative gamma",
    "parity": "put-call parity against the classical engine's opposite option, missed by more than 1 bp",
}


def price_violations(pricer: Pricer, points: Scored, prices: Tensor) -> dict[str, float]:
    trades = points.trades
    lower, upper = bounds(trades, pricer.domain.never_negative)
    unit, raw = trades.basis_point(), in_chunks(pricer.unbounded_value, trades, pricer.surrogate.row_size)
    broken = {
        "bounds": (lower - prices).maximum(prices - upper) > 1e-9 * unit,
        "bounds_before_clamp": (lower - raw).maximum(raw - upper) > 0.01 * unit,
    }
    if trades.payoff.shape() is not None and not trades.contract.is_early:
        # The engines obey parity, so the gap to their opposite option is the gap to their own price.
        broken["parity"] = (prices - points.reference.value).abs() > unit + 3 * points.reference.stderr
    return _rates(broken)


def greek_violations(trades: Trades, greeks: dict[str, Tensor]) -> dict[str, float]:
    shape, broken = trades.payoff.shape(), {}
    if shape is not None and not (isinstance(shape, Jump) and shape.cash is None and shape.sign < 0):
        signs = trades.rows(shape.weights, trades.n_assets).sign() if isinstance(shape, Linear) else 1
        broken["monotonicity"] = (shape.sign * signs * greeks["delta"]).amin(1) < -1e-4
    if is_convex(trades) and "gamma" in greeks:
        move = 0.1 * trades.spot
        least = torch.linalg.eigvalsh(
            (move[:, :, None] * greeks["gamma"] * move[:, None, :] / 2).nan_to_num()
        )[:, 0]
        broken["convexity"] = least < -0.01 * trades.basis_point()
    return _rates(broken)


def _rates(broken: dict[str, Tensor]) -> dict[str, float]:
    return {name: rows.double().mean().item() for name, rows in broken.items()}
