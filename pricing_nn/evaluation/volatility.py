"""The errors of European calls and puts as errors in Black's implied volatility. A point is 0.01."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.black import implied_width, upper_bound
from pricing_nn.contracts.european import Call, Put
from pricing_nn.evaluation.metrics import rms, tables
from pricing_nn.evaluation.points import Scored
from pricing_nn.normal import pdf
from pricing_nn.parameters import KINDS
from pricing_nn.pricer.bounds import has_exact_forwards
from pricing_nn.pricer.cells import cell_of
from pricing_nn.problem import Trades

POINT = 0.01
# A price tells a volatility only where a point is worth this many bp, and its own standard error is this few points.
LEAST_VEGA_BP = 0.1
MOST_NOISE_POINTS = 0.1


def _implied(trades: Trades, prices: Tensor) -> tuple[Tensor, Tensor]:
    """(n,) each: the volatility and Black's vega there. A price past a bound counts as on it, and so as a large error."""
    strike = trades.rows(trades.values()["strike"])
    forward = trades.forward()
    discount = trades.discount()
    gap = (forward[:, 0] / strike).log()
    time_value = (prices / discount - trades.payoff(forward)) / strike
    width = implied_width(gap, time_value.relu().minimum(upper_bound(gap)))
    root = trades.maturity.sqrt()
    vega = discount * strike * pdf(gap / width - width / 2) * root
    return (width / root).clamp(max=KINDS["vol"].high), vega


@torch.no_grad()
def vol_evidence(prices: Tensor, points: Scored, n_uniform: int) -> tuple[dict[str, float], dict[str, Any]]:
    """Metrics on the first `n_uniform` points, and tables on all. Both are empty if no volatility can be told.

    The reference alone chooses the points, so a pricer cannot leave out those on which it is bad.
    """
    trades, reference = points.trades, points.reference
    if type(trades.payoff) not in (Call, Put) or trades.contract.is_early or not has_exact_forwards(trades):
        return {}, {}
    true_vol, vega = _implied(trades, reference.value)
    noise = reference.stderr / (POINT * vega)
    told = (POINT * vega >= LEAST_VEGA_BP * trades.basis_point()) & (noise <= MOST_NOISE_POINTS)
    n_told = int(told[:n_uniform].sum())
    if not n_told:
        return {}, {}
    misses = (_implied(trades, prices)[0] - true_vol)[told]
    shares = (misses / true_vol[told])[:n_told].abs()
    errors = misses / POINT
    metrics = {
        "rms_vol_points": rms(errors[:n_told]),
        "max_vol_points": errors[:n_told].abs().max().item(),
        "mean_vol_share": shares.mean().item(),
        "max_vol_share": shares.max().item(),
        "reference_vol_points": rms(noise[told][:n_told]),
        "vol_coverage": n_told / n_uniform,
    }
    return metrics, tables(errors, noise[told], cell_of(trades[told]), n_told)
