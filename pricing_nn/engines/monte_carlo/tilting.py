"""Importance sampling for large variances, where most of a lognormal's mean lies on paths that are never drawn.

Half the paths stay as they are. The others are drawn in turn under the measure of each asset, in which its
large values are typical. Weighted by 1 / (1/2 + the mean martingale / 2), a payoff that grows no faster than
the spots is bounded, so its standard error can be believed (Hesterberg, 1995: defensive mixtures).
"""

import math

import numpy as np
import torch
from torch import Tensor

from pricing_nn.problem import Trades

LARGE_VARIANCE = 0.75  # of a log spot; above this, paths are tilted
_MOST_MEASURES = 32  # assets x dates, unless there are more assets


def measure_of_each_path(n_paths: int, n_measures: int, rng: np.random.Generator) -> Tensor:
    """(paths,): a measure's index, or -1 for the first half, which is not tilted.

    Runs of Sobol points stay together, and stay balanced. The random start gives every measure the same chance.
    """
    tilted = n_paths // 2
    runs = torch.arange(tilted) * n_measures // tilted
    return torch.cat(
        [torch.full((n_paths - tilted,), -1), (runs + int(rng.integers(n_measures))) % n_measures]
    )


def mixture_weights(log_martingales: Tensor) -> Tensor:
    """(n, measures, paths) -> (n, paths)."""
    log_mean = log_martingales.logsumexp(1) - math.log(log_martingales.shape[1])
    return 2 * torch.sigmoid(-log_mean)


def dates_with_measures(n_assets: int, n_steps: int) -> Tensor:
    """Steps, spread evenly and ending in the last."""
    count = min(n_steps, max(1, _MOST_MEASURES // n_assets))
    return torch.arange(1, count + 1) * n_steps // count - 1


def tilted(returns: Tensor, trades: Trades, times: Tensor, measures: Tensor) -> tuple[Tensor, Tensor]:
    """Log returns (n or 1, d, paths, steps) on `times` (n or 1, steps), tilted; and the weights (n or 1, paths).

    Under the measure of asset j at date u, log S_i(t) gains the covariance of i and j up to min(t, u).
    """
    d, measures = trades.n_assets, measures.to(returns.device)
    dates = dates_with_measures(d, times.shape[1]).to(measures)
    asset, date = measures % d, dates[measures // d]
    market = trades.lognormal
    earlier = torch.arange(times.shape[1], device=date.device).minimum(date[:, None])
    shift = market.covariances(times)[:, :, asset[:, None], earlier]
    returns = returns + shift * (measures >= 0)[:, None]
    carry = market.log_mean_growth(times[:, dates])
    log_martingales = returns[..., dates].mT - carry[..., None]
    return returns, mixture_weights(log_martingales.flatten(1, 2))
