"""Fits the forward variances of `Smiles` to quotes, by damped Gauss-Newton steps on their logs.

The cost is minus a log likelihood: Student's loss of each miss in volatility, plus the roughness of the logs. Any
logs give a surface with no arbitrage, so there are no constraints.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg, sparse

from pricing_nn.markets.quantiles import KNOTS, Slices
from pricing_nn.markets.smile_prior import Targets, first_logs, roughness_of

DEGREES = 12.0  # of Student's loss: a few stale quotes do not bend the smile
MAX_STEPS = 60
MAX_MOVE = 1.5  # of a log in one step
LEAST_GAIN = 0.02  # the fall in the cost at which the steps end


class _Trial(NamedTuple):
    logs: np.ndarray  # (expiries, knots)
    misses: np.ndarray  # (n,): in units of the least noise
    slopes: np.ndarray  # (n, knots): of the misses, in the total variances at the quote's expiry


def fit_forward_variances(quotes: Targets, flat: bool) -> np.ndarray:
    """(expiries, knots), with one knot if the smiles are `flat`."""
    knots = np.array([0.0] if flat else KNOTS)
    roughness = roughness_of(quotes, knots)
    trial = _try(quotes, first_logs(quotes, knots))
    scale = _rescaled(trial.misses, np.abs(trial.misses).max() + 1)
    damping = 1.0
    for _ in range(MAX_STEPS):
        step = _step(quotes, trial, scale, roughness, damping)
        candidate = _try(quotes, trial.logs + step.clip(-MAX_MOVE, MAX_MOVE))
        gain = _cost(trial, scale, roughness) - _cost(candidate, scale, roughness)
        if not (gain > -1e-9 and np.isfinite(candidate.slopes).all()):
            damping *= 8
            continue
        trial = candidate
        damping /= 4
        earlier_scale = scale
        scale = _rescaled(trial.misses, scale)
        if gain < LEAST_GAIN and scale > 0.98 * earlier_scale:
            break
    return np.exp(trial.logs)


def _try(quotes: Targets, logs: np.ndarray) -> _Trial:
    widths = np.sqrt((np.exp(logs) * quotes.periods).cumsum(0))
    if logs.shape[1] == 1:
        implied = widths[quotes.expiry, 0]
        slopes = 0.5 / widths[quotes.expiry]
    else:
        with torch.inference_mode():
            slices = Slices(torch.tensor(widths), torch.tensor(0.5 / widths).diag_embed())
            reading = slices.read(torch.tensor(quotes.k), torch.tensor(quotes.expiry))
        implied = reading.width.numpy()
        slopes = reading.moves.numpy()
    root_time = np.sqrt(quotes.times[quotes.expiry])
    misses = (implied / root_time - quotes.vol) / quotes.least_noise
    return _Trial(logs, misses, slopes / (root_time * quotes.least_noise)[:, None])


def _cost(trial: _Trial, scale: float, roughness: sparse.csr_array) -> float:
    """`scale` is the noise, in units of the least."""
    logs = trial.logs.ravel()
    loss = (DEGREES + 1) * np.log1p((trial.misses / scale) ** 2 / DEGREES).sum()
    return (loss + logs @ (roughness @ logs)) / 2


def _weights(misses: np.ndarray, scale: float) -> np.ndarray:
    """The slope of Student's loss over the miss."""
    return (DEGREES + 1) / (DEGREES * scale**2 + misses**2)


def _rescaled(misses: np.ndarray, scale: float) -> float:
    """The likeliest scale. It falls with the misses, so detail comes in by degrees."""
    for _ in range(10):
        scale = max(1.0, scale * np.sqrt(np.mean(_weights(misses, scale) * misses**2)))
    return scale


def _step(
    quotes: Targets, trial: _Trial, scale: float, roughness: sparse.csr_array, damping: float
) -> np.ndarray:
    """In the logs. It is solved in the total variances, where the normal equations are banded."""
    size = trial.logs.size
    rises = (np.exp(trial.logs) * quotes.periods).ravel()
    to_rises = sparse.identity(size) - sparse.eye(size, k=-trial.logs.shape[1])
    to_logs = (sparse.diags(1 / rises) @ to_rises).tocsr()
    weights = _weights(trial.misses, scale)
    weighted = quotes.by_expiry(trial.slopes * weights[:, None])

    def products(values: np.ndarray) -> np.ndarray:
        return np.array([slopes.T @ own for slopes, own in zip(weighted, quotes.by_expiry(values))])

    prior = to_logs.T @ (roughness + damping * sparse.identity(size)) @ to_logs
    gradient = products(trial.misses).ravel() + to_logs.T @ (roughness @ trial.logs.ravel())
    return (to_logs @ _solve(prior, products(trial.slopes), -gradient)).reshape(trial.logs.shape)


def _solve(banded: sparse.csr_array, blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For the sum of a banded matrix and the diagonal `blocks` (expiries, knots, knots). Both are symmetric."""
    n_knots = blocks.shape[1]
    lower = sparse.tril(banded)
    bands = np.zeros((max((lower.row - lower.col).max() + 1, n_knots), len(right)))
    bands[lower.row - lower.col, lower.col] = lower.data
    row, column = np.tril_indices(n_knots)
    bands[row - column, np.arange(0, len(right), n_knots)[:, None] + column] += blocks[:, row, column]
    bands[0] *= 1 + 1e-13  # or rounding could leave it indefinite
    return linalg.cho_solve_banded((linalg.cholesky_banded(bands, lower=True), True), right)
