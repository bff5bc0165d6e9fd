"""Value at risk and expected shortfall, from equally likely scenarios.

Each is a weighted sum of the sorted losses, so the same weights give each trade's part, and the parts add up
(Euler's allocation). The shortfall counts a part of the last scenario of its tail, which keeps it coherent.
"""

import math
from dataclasses import dataclass

import numpy as np

CONVENTION = (
    "Losses are positive, and the scenarios are equally likely. Of N scenarios, var_99 is the k-th worst loss, where "
    "k is N / 100 rounded up, and es_97_5 is the mean of the worst N / 40, with a part of the last. A trade's part is "
    "its own loss in those same scenarios, so the parts add up."
)


@dataclass(frozen=True)
class TailLoss:
    loss: float
    error: float  # from the prices' errors alone: another sample of scenarios would move it more
    parts: np.ndarray  # (n,)


def value_at_risk(profits: np.ndarray, errors: np.ndarray) -> TailLoss:
    """At 99%. `profits` (n, scenarios) are the trades', or NaN, and `errors` (scenarios,) those of their totals."""
    weights = np.zeros(profits.shape[1])
    weights[math.ceil(len(weights) / 100) - 1] = 1
    return _weighted(profits, errors, weights)


def expected_shortfall(profits: np.ndarray, errors: np.ndarray) -> TailLoss:
    """At 97.5%."""
    tail = profits.shape[1] / 40
    return _weighted(profits, errors, (tail - np.arange(profits.shape[1])).clip(0, 1) / tail)


def _weighted(profits: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> TailLoss:
    """`weights` are those of the scenarios, the worst first."""
    total = np.nansum(profits, 0)
    order = np.argsort(total, kind="stable")
    counted = profits[:, order[weights > 0]]
    parts = -np.nan_to_num(counted) @ weights[weights > 0] + 0.0
    parts[np.isnan(counted).all(1)] = np.nan
    loss = -total[order] @ weights + 0.0
    # The measure rises with every loss, so moving them all by their errors bounds it, whatever the new order.
    bounds = [-np.sort(total + sign * errors) @ weights for sign in (1, -1)]
    return TailLoss(loss, max(abs(bound - loss) for bound in bounds), parts)
