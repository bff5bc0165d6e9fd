"""Turns a lattice's axes away from the payoff's kinks.

A kink along a row of nodes makes the same error at every one of them. At a slope that no small whole numbers
approach, it passes them at all distances, and the errors cancel.
"""

import torch
from torch import Tensor

from pricing_nn.engines.early_exercise.structure import crossing_amounts
from pricing_nn.problem import Trades, stream

# The root of x^d = x + 1, whose first d powers are that far from whole ratios. For two it is the golden ratio.
_RATIOS = {1: 1.0, 2: 1.6180339887, 3: 1.3247179572, 4: 1.2207440846}


def _across_main_kink(trades: Trades) -> Tensor:
    """(n, d): the direction in the log spots. A rainbow's main kink is where its two leaders are level."""
    side = trades.payoff.leader()
    if not side or trades.n_assets == 1:
        return crossing_amounts(trades)
    leaders = trades.spot.topk(2, largest=side > 0).indices
    return torch.zeros_like(trades.spot).scatter_(1, leaders, trades.rows([1.0, -1.0], 2))


def turned_factor(trades: Trades, level: int) -> Tensor:
    """F (n, d, d) with F F' = corr. What the main kink leaves free is turned another way at each level."""
    d, unit = trades.n_assets, torch.nn.functional.normalize
    normals = torch.from_numpy(stream(level, "axes").standard_normal((d, d)))
    factor = trades.gbm.factor() @ torch.linalg.qr(normals).Q.to(trades.spot)
    across = unit(((trades.gbm.vol * _across_main_kink(trades))[:, None] @ factor)[:, 0], eps=1e-300)
    wanted = unit(_RATIOS[d] ** torch.arange(d).to(factor), dim=0)
    mirror = unit(across - wanted)
    return factor - 2 * (factor @ mirror[:, :, None]) * mirror[:, None]
