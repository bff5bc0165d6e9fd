"""Fits the forward variances of `Smiles` to quotes, by damped Gauss-Newton steps on their logs.

The cost is minus a log likelihood: Student's loss of each miss in volatility, plus the roughness of the logs. Any
logs give a surface with no arbitrage, so there are no constraints.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg, sparse, special

from pricing_nn.markets.quantiles import KNOTS, Slices
from pricing_nn.markets.smile_prior import Roughness, Targets, first_logs, first_logs_with_jump

DEGREES = 12.0  # of Student's loss: a few stale quotes do not bend the smile
MAX_STEPS = 60
MAX_MOVE = 1.5  # of a log in one step
LEAST_GAIN = 0.02  # the fall in the cost at which the steps end

# A jump is tried where three quotes are missed by more than their spread, or 0.008 vol points.
BAD_MISS = 4.0
N_BAD_MISSES = 3
FIRST_FALL_CHANCES = (0.5, 0.05)  # as for earnings, and for a crash
ODDS_PULL = 0.2  # the weight of the squared log odds of a fall
LEAST_JUMP_GAIN = 15.0  # the fall in the cost that a jump must bring


class _Trial(NamedTuple):
    logs: np.ndarray  # (expiries, columns)
    log_odds: float  # of a fall, if there is a jump
    misses: np.ndarray  # (n,): in units of the least noise
    slopes: np.ndarray  # (n, columns): of the misses, in the total variances at the quote's expiry
    odds_slopes: np.ndarray  # (n,)


class _Fit(NamedTuple):
    trial: _Trial
    cost: float


def fit_forward_variances(quotes: Targets, flat: bool) -> tuple[np.ndarray, float]:
    """(expiries, columns), with one column if the smiles are `flat`; and the chance of a fall, or 0 for no jump."""
    knots = np.array([0.0] if flat else KNOTS)
    start = _try(quotes, first_logs(quotes, knots), 0.0)
    best = _descend(quotes, start, Roughness.of(quotes, knots, jumps=False))
    if not flat and (np.abs(best.trial.misses) > BAD_MISS).sum() >= N_BAD_MISSES:
        roughness = Roughness.of(quotes, knots, jumps=True)
        starts = [
            _try(quotes, first_logs_with_jump(best.trial.logs, chance), special.logit(chance))
            for chance in FIRST_FALL_CHANCES
        ]
        jumping = min((_descend(quotes, start, roughness) for start in starts), key=lambda fit: fit.cost)
        if jumping.cost < best.cost - LEAST_JUMP_GAIN:
            best = jumping
    return np.exp(best.trial.logs), _fall_chance(best.trial.logs, best.trial.log_odds)


def _fall_chance(logs: np.ndarray, log_odds: float) -> float:
    return float(special.expit(log_odds)) if logs.shape[1] > len(KNOTS) else 0.0


def _try(quotes: Targets, logs: np.ndarray, log_odds: float) -> _Trial:
    widths = np.sqrt((np.exp(logs) * quotes.periods).cumsum(0))
    chance = _fall_chance(logs, log_odds)
    if logs.shape[1] == 1:
        implied = widths[quotes.expiry, 0]
        moves = np.ones((len(implied), 1))
    else:
        with torch.inference_mode():
            at_knots, jump_sizes = torch.from_numpy(widths).tensor_split([len(KNOTS)], 1)
            slices = Slices(at_knots, torch.ones_like(at_knots).diag_embed())
            reading = slices.read(torch.tensor(quotes.k), torch.tensor(quotes.expiry), jump_sizes, chance)
        implied = reading.width.numpy()
        moves = reading.moves.numpy()
    root_time = np.sqrt(quotes.times[quotes.expiry])
    misses = (implied / root_time - quotes.vol) / quotes.least_noise
    moves = moves / (root_time * quotes.least_noise)[:, None]
    slopes = moves[:, : logs.shape[1]] / (2 * widths[quotes.expiry])
    return _Trial(logs, log_odds, misses, slopes, moves[:, -1] * chance * (1 - chance))


def _descend(quotes: Targets, trial: _Trial, roughness: Roughness) -> _Fit:
    scale = _rescaled(trial.misses, np.abs(trial.misses).max() + 1)
    damping = 1.0
    for _ in range(MAX_STEPS):
        step, odds_step = _step(quotes, trial, scale, roughness, damping)
        logs = trial.logs + step.clip(-MAX_MOVE, MAX_MOVE)
        candidate = _try(quotes, logs, trial.log_odds + np.clip(odds_step, -MAX_MOVE, MAX_MOVE))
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
    return _Fit(trial, _cost(trial, scale, roughness))


def _cost(trial: _Trial, scale: float, roughness: Roughness) -> float:
    """`scale` is the noise, in units of the least."""
    losses = (DEGREES + 1) / 2 * np.log1p((trial.misses / scale) ** 2 / DEGREES) + np.log(scale)
    return losses.sum() + roughness.value(trial.logs) + ODDS_PULL * trial.log_odds**2 / 2


def _weights(misses: np.ndarray, scale: float) -> np.ndarray:
    """The slope of Student's loss over the miss."""
    return (DEGREES + 1) / (DEGREES * scale**2 + misses**2)


def _rescaled(misses: np.ndarray, scale: float) -> float:
    """The likeliest scale. It falls with the misses, so detail comes in by degrees."""
    for _ in range(10):
        scale = max(1.0, scale * np.sqrt(np.mean(_weights(misses, scale) * misses**2)))
    return scale


def _step(
    quotes: Targets, trial: _Trial, scale: float, roughness: Roughness, damping: float
) -> tuple[np.ndarray, float]:
    """In the logs and in the log odds. It is solved in the total variances, where the equations are banded."""
    size = trial.logs.size
    rises = (np.exp(trial.logs) * quotes.periods).ravel()
    to_rises = sparse.identity(size) - sparse.eye(size, k=-trial.logs.shape[1])
    to_logs = (sparse.diags(1 / rises) @ to_rises).tocsr()
    weights = _weights(trial.misses, scale)
    weighted = quotes.by_expiry(trial.slopes * weights[:, None])

    def products(values: np.ndarray) -> np.ndarray:
        return np.array([slopes.T @ own for slopes, own in zip(weighted, quotes.by_expiry(values))])

    prior = to_logs.T @ (roughness.matrix + damping * sparse.identity(size)) @ to_logs
    gradient = products(trial.misses).ravel() + to_logs.T @ roughness.gradient(trial.logs)
    border = products(trial.odds_slopes).ravel()
    change, response = _solve(prior, products(trial.slopes), -np.column_stack([gradient, border])).T

    # The odds touch every expiry, so they are solved for apart, by Schur's complement.
    odds_gradient = weights @ (trial.odds_slopes * trial.misses) + ODDS_PULL * trial.log_odds
    odds_curvature = weights @ trial.odds_slopes**2 + border @ response + ODDS_PULL + damping
    odds_step = -(odds_gradient + border @ change) / odds_curvature
    return (to_logs @ (change + odds_step * response)).reshape(trial.logs.shape), odds_step


def _solve(banded: sparse.csr_array, blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For the sum of a banded matrix and the diagonal `blocks` (expiries, columns, columns). Both are symmetric."""
    n_columns = blocks.shape[1]
    lower = sparse.tril(banded)
    bands = np.zeros((max((lower.row - lower.col).max() + 1, n_columns), len(right)))
    bands[lower.row - lower.col, lower.col] = lower.data
    row, column = np.tril_indices(n_columns)
    bands[row - column, np.arange(0, len(right), n_columns)[:, None] + column] += blocks[:, row, column]
    bands[0] *= 1 + 1e-13  # or rounding could leave it indefinite
    return linalg.cho_solve_banded((linalg.cholesky_banded(bands, lower=True), True), right)
