"""Fits the forward variances of `Smiles` to quotes, by damped Gauss-Newton steps on their logs.

The cost is Student's loss of each miss in volatility, in units of its noise, plus the roughness of the logs across
the knots and from one expiry to the next. Any logs give a surface with no arbitrage, so there are no constraints.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg, sparse

from pricing_nn.markets.quantiles import KNOTS, Slices

TABLE_NOISE = 2e-5  # the least noise of a quote, in vols
SPREAD_NOISE = 0.25  # the least noise of a quote, in spreads
DEGREES = 4.0  # of Student's loss: a few stale quotes do not bend the smile
BEND = 10.0  # the weights of the roughness: of second differences across the knots,
TILT = 0.3  # of first differences, which level the wings off beyond the quotes,
RESHAPE = 3.0  # of changes in those from one expiry to the next,
SHIFT = 0.02  # and of changes in the logs themselves
MAX_STEPS = 60
MAX_MOVE = 1.5  # of a log in one step
LEAST_GAIN = 0.02  # the fall in the cost, which is a log likelihood, at which the steps end


class Targets(NamedTuple):
    """Quotes in order of expiry."""

    times: np.ndarray  # (expiries,)
    expiry: np.ndarray  # (n,): the number of each quote's
    k: np.ndarray  # (n,)
    vol: np.ndarray  # (n,)
    noise: np.ndarray  # (n,): in vols, at the least

    @property
    def periods(self) -> np.ndarray:
        """(expiries, 1): the years from the expiry before."""
        return np.diff(self.times, prepend=0.0)[:, None]

    def by_expiry(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.flatnonzero(np.diff(self.expiry)) + 1)


class _Trial(NamedTuple):
    logs: np.ndarray  # (expiries, knots): of the forward variances
    misses: np.ndarray  # (n,): in units of the least noise
    slopes: np.ndarray  # (n, knots): of the misses, in the total variances at the quote's expiry


def fit_forward_variances(quotes: Targets, flat: bool) -> np.ndarray:
    """(expiries, knots), with one knot if the smiles are `flat`."""
    trial = _try(quotes, _first_logs(quotes, flat))
    roughness = _roughness(quotes.times, trial.logs.shape[1])
    scale = _rescaled(trial.misses, np.abs(trial.misses).max() + 1)
    damping = 1.0
    for _ in range(MAX_STEPS):
        step = _step(quotes, trial, scale, roughness, damping)
        candidate = _try(quotes, trial.logs + step.clip(-MAX_MOVE, MAX_MOVE))
        gain = _cost(trial, scale, roughness) - _cost(candidate, scale, roughness)
        if not gain > -1e-9:  # also if it is NaN
            damping *= 8
            continue
        trial = candidate
        damping /= 4
        earlier_scale = scale
        scale = _rescaled(trial.misses, scale)
        if gain < LEAST_GAIN and scale > 0.98 * earlier_scale:
            break
    return np.exp(trial.logs)


def _first_logs(quotes: Targets, flat: bool) -> np.ndarray:
    """The quotes' own variances at their scores under Black's formula, made to rise with time."""
    variance = quotes.vol**2 * quotes.times[quotes.expiry]
    score = (quotes.k + variance / 2) / np.sqrt(variance)
    knots = [0.0] if flat else KNOTS
    totals = np.array(
        [
            np.interp(knots, np.sort(scores), variances[scores.argsort()])
            for scores, variances in zip(quotes.by_expiry(score), quotes.by_expiry(variance))
        ]
    )
    forward = np.diff(totals, axis=0, prepend=0.0) / quotes.periods
    average = totals / quotes.times[:, None]
    return np.log(forward.clip(0.3 * average, 3 * average))


def _try(quotes: Targets, logs: np.ndarray) -> _Trial:
    widths = np.sqrt((np.exp(logs) * quotes.periods).cumsum(0))
    if logs.shape[1] == 1:
        implied = widths[quotes.expiry, 0]
        slopes = 0.5 / widths[quotes.expiry]
    else:
        with torch.inference_mode():
            slices = Slices(torch.from_numpy(widths), torch.from_numpy(0.5 / widths).diag_embed())
            reading = slices.read(torch.from_numpy(quotes.k), torch.from_numpy(quotes.expiry))
        implied = reading.width.numpy()
        slopes = reading.changes.numpy()
    root_time = np.sqrt(quotes.times[quotes.expiry])
    misses = (implied / root_time - quotes.vol) / quotes.noise
    return _Trial(logs, misses, slopes / (root_time * quotes.noise)[:, None])


def _differences(n: int, order: int) -> sparse.csr_array:
    return sparse.csr_array(np.diff(np.eye(n), order, axis=0))


def _roughness(times: np.ndarray, n_knots: int) -> sparse.csr_array:
    """R, for a roughness of x' R x / 2 in the flattened logs x."""
    tilts = _differences(n_knots, 1)
    bends = _differences(n_knots, 2)
    changes = _differences(len(times), 1)
    nearness = sparse.diags(1 / (np.diff(np.log(times)) + 0.1), shape=(len(times) - 1,) * 2)
    across = BEND * bends.T @ bends + TILT * tilts.T @ tilts
    along = RESHAPE * tilts.T @ tilts + SHIFT * sparse.identity(n_knots)
    return sparse.csr_array(
        sparse.kron(sparse.identity(len(times)), across) + sparse.kron(changes.T @ nearness @ changes, along)
    )


def _weights(misses: np.ndarray, scale: float) -> np.ndarray:
    """The slope of Student's loss over the miss."""
    return (DEGREES + 1) / (DEGREES * scale**2 + misses**2)


def _rescaled(misses: np.ndarray, scale: float) -> float:
    """The likeliest noise, in units of the least. It falls with the misses, so detail comes in by degrees."""
    for _ in range(10):
        scale = max(1.0, scale * np.sqrt(np.mean(_weights(misses, scale) * misses**2)))
    return scale


def _cost(trial: _Trial, scale: float, roughness: sparse.csr_array) -> float:
    logs = trial.logs.ravel()
    loss = (DEGREES + 1) * np.log1p((trial.misses / scale) ** 2 / DEGREES).sum()
    return (loss + logs @ (roughness @ logs)) / 2


def _step(
    quotes: Targets, trial: _Trial, scale: float, roughness: sparse.csr_array, damping: float
) -> np.ndarray:
    """The step in the logs. It is solved in the total variances, where the normal equations are banded."""
    size = trial.logs.size
    n_knots = trial.logs.shape[1]
    rises = (np.exp(trial.logs) * quotes.periods).ravel()
    to_logs = (sparse.diags(1 / rises) @ (sparse.identity(size) - sparse.eye(size, k=-n_knots))).tocsr()
    weighted = trial.slopes * _weights(trial.misses, scale)[:, None]
    gradient = np.concatenate([part.sum(0) for part in quotes.by_expiry(weighted * trial.misses[:, None])])
    gradient += to_logs.T @ (roughness @ trial.logs.ravel())

    prior = sparse.tril(to_logs.T @ (roughness + damping * sparse.identity(size)) @ to_logs)
    bands = np.zeros((min(2 * n_knots + 2, size), size))
    bands[prior.row - prior.col, prior.col] = prior.data
    blocks = np.array([a.T @ b for a, b in zip(quotes.by_expiry(weighted), quotes.by_expiry(trial.slopes))])
    row, column = np.tril_indices(n_knots)
    bands[row - column, np.arange(0, size, n_knots)[:, None] + column] += blocks[:, row, column]
    bands[0] *= 1 + 1e-13  # or rounding could leave it indefinite
    change = linalg.cho_solve_banded((linalg.cholesky_banded(bands, lower=True), True), -gradient)
    return (to_logs @ change).reshape(trial.logs.shape)
