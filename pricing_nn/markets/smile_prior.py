"""What the fit of `Smiles` expects: how noisy quotes are, how smooth forward variances are, and where to start.

The fit's `logs` are (expiries, knots): those of the forward variances.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

TABLE_NOISE = 2e-5  # the least noise of a quote, in vols
SPREAD_NOISE = 0.25  # and in spreads

# The weights of the squares that make up the roughness of the logs.
BEND = 10.0  # second differences across the knots
TILT = 0.05  # first differences
LEVEL_OFF = 1.0  # the same, for each squared cell beyond the quotes, so that the wings level off
RESHAPE = 1.0  # changes in the first differences from one expiry to the next
SHIFT = 0.02  # changes in the logs themselves

BODY = 2.5  # the wings do not level off before this score, however few the quotes


class Targets(NamedTuple):
    """Quotes in order of expiry."""

    times: np.ndarray  # (expiries,)
    expiry: np.ndarray  # (n,): the number of each quote's
    k: np.ndarray  # (n,)
    vol: np.ndarray  # (n,)
    spread: np.ndarray  # (n,): in vols

    @property
    def periods(self) -> np.ndarray:
        """(expiries, 1): the years from the expiry before."""
        return np.diff(self.times, prepend=0.0)[:, None]

    @property
    def least_noise(self) -> np.ndarray:
        return np.hypot(TABLE_NOISE, SPREAD_NOISE * self.spread)

    @property
    def variance(self) -> np.ndarray:
        return self.vol**2 * self.times[self.expiry]

    @property
    def score(self) -> np.ndarray:
        """Minus Black's d2: the strike's normal score if the smile were flat."""
        return (self.k + self.variance / 2) / np.sqrt(self.variance)

    def by_expiry(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.flatnonzero(np.diff(self.expiry)) + 1)


def roughness_of(quotes: Targets, knots: np.ndarray) -> sparse.csr_array:
    """R, for a roughness of x' R x / 2 in the flattened logs x."""
    each_knot = np.eye(len(knots))
    tilts = np.diff(each_knot, axis=0)
    each_expiry = np.eye(len(quotes.times))
    changes = np.diff(each_expiry, axis=0) / np.sqrt(np.diff(np.log(quotes.times)) + 0.1)[:, None]
    terms = [  # combinations of expiries, and of knots, and the weights of their squares
        (each_expiry, np.diff(tilts, axis=0), BEND),
        (each_expiry, tilts, TILT + LEVEL_OFF * _cells_beyond(quotes, knots).ravel() ** 2),
        (changes, tilts, RESHAPE),
        (changes, each_knot, SHIFT),
    ]
    rows = sparse.vstack([sparse.kron(sparse.coo_array(a), sparse.coo_array(b)) for a, b, _ in terms])
    weights = np.concatenate([np.broadcast_to(weight, len(a) * len(b)) for a, b, weight in terms])
    return sparse.csr_array(rows.T @ sparse.diags(weights) @ rows)


def _cells_beyond(quotes: Targets, knots: np.ndarray) -> np.ndarray:
    """(expiries, knots - 1): how far each cell lies outside both its expiry's quotes and the body of the law."""
    ends = [(min(scores.min(), -BODY), max(scores.max(), BODY)) for scores in quotes.by_expiry(quotes.score)]
    low, high = np.interp(ends, knots, np.arange(len(knots))).T[..., None]
    middles = np.arange(len(knots) - 1) + 0.5
    return np.maximum(low - middles, middles - high).clip(min=0)


def first_logs(quotes: Targets, knots: np.ndarray) -> np.ndarray:
    """The quotes' own variances at their scores under Black's formula, made to rise with time."""
    totals = np.array(
        [
            np.interp(knots, np.sort(scores), variances[scores.argsort()])
            for scores, variances in zip(quotes.by_expiry(quotes.score), quotes.by_expiry(quotes.variance))
        ]
    )
    forward = np.diff(totals, axis=0, prepend=0.0) / quotes.periods
    average = totals / quotes.times[:, None]
    return np.log(forward.clip(0.3 * average, 3 * average))
