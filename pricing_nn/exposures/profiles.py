"""From a tally to profiles by date, each number with its error.

An error is the sampling error, at the confidence of three standard errors, plus the most by which the valuers'
errors can move that number if they all lean one way.
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pricing_nn.exposures.motions import REPLICATES
from pricing_nn.exposures.simulation import MEANS, Tally
from pricing_nn.values import SIGMAS, sigmas

QUANTILES = {"exposure_97_5": 1, "negative_exposure_97_5": -1}  # each with the side that it looks at
_LEVEL = 0.975
_RARE_PAYMENT = 1000  # basis points, which one path might have paid though none did


def _stderr(replicates: np.ndarray) -> np.ndarray:
    """Of the mean over the last axis."""
    return replicates.std(-1, ddof=1) / math.sqrt(REPLICATES)


def _with_error(name: str, replicates: np.ndarray, doubt: np.ndarray) -> dict[str, np.ndarray]:
    return {
        name: replicates.mean(-1) + 0.0,
        f"{name}_error": sigmas(REPLICATES - 1) * _stderr(replicates) + doubt,
    }


def means(tally: Tally) -> dict[str, np.ndarray]:
    """Each is (n + 1, k)."""
    columns: dict[str, np.ndarray] = {}
    for place, name in enumerate(MEANS[:-1]):
        columns |= _with_error(name, tally.means[:, :, place], tally.doubts[:, :, place])
    return columns


def quantiles(tally: Tally) -> dict[str, np.ndarray]:
    """Of the netted book, (k,) each."""
    columns = {}
    for name, side in QUANTILES.items():
        found = np.array(
            [_quantile(side * values, errors) for values, errors in zip(tally.values, tally.errors)]
        )
        columns[name] = side * found[:, 0] + 0.0
        columns[f"{name}_error"] = found[:, 1]
    return columns


def _quantile(values: np.ndarray, errors: np.ndarray) -> tuple[float, float]:
    """Of max(values, 0), from (r, p) each. The sampling error is Woodruff's (1952): that of the share of paths
    under the quantile, turned into money by the quantiles on either side. So it holds at an atom too.
    """
    middle = np.quantile(values, _LEVEL)
    least = 1 / values.size
    reach = sigmas(REPLICATES - 1) * max(float(_stderr((values <= middle).mean(1))), least)
    if not np.ptp(values):
        reach = 0.0
    low = np.quantile(values - errors, max(_LEVEL - reach, 0))
    high = np.quantile(values + errors, min(_LEVEL + reach, 1))
    low, middle, high = np.maximum([low, middle, high], 0).tolist()
    return middle, max(high - middle, middle - low)


def time_averages(tally: Tally, years: np.ndarray) -> dict[str, float]:
    """Of the netted book's means, by the trapezoid rule from today to the last date."""
    halves = np.diff(years) / (2 * years[-1])
    weights = np.pad(halves, (0, 1)) + np.pad(halves, (1, 0))
    found: dict[str, np.ndarray] = {}
    for place, name in enumerate(MEANS[:2]):
        found |= _with_error(
            f"average_{name}", weights @ tally.means[-1, :, place], weights @ tally.doubts[-1, :, place]
        )
    return {name: float(value) for name, value in found.items()}


def peak(profile: pd.DataFrame, name: str) -> dict[str, Any]:
    row = profile.iloc[int(np.argmax(profile[name].abs()))]
    found = {"": float(row[name]), "_error": float(row[f"{name}_error"]), "_years": float(row["years"])}
    return {
        f"peak_{name}{ending}": value for ending, value in (found | {"_date": row["date"] or None}).items()
    }


class Martingale:
    """The mean of the discounted value plus the discounted cash paid, less today's value. It should be 0.

    `basis_points` (n,) are those of the holdings. Each attribute is (n + 1, k).

    gap: that difference.
    sampling: its standard error from sampling.
    stderr: that, and a third of the valuers' errors on the date and today.
    """

    def __init__(self, tally: Tally, basis_points: np.ndarray) -> None:
        totals = tally.means[:, :, -1]
        doubts = tally.doubts[:, :, -1]
        unseen = _RARE_PAYMENT * np.append(basis_points, basis_points.max()) / tally.values[0].size
        self.gap = (totals - totals[:, :1]).mean(2)
        self.sampling = np.hypot(_stderr(totals), unseen[:, None])
        self.stderr = self.sampling + (doubts + doubts[:, :1]) / SIGMAS
        self.standard_errors = np.divide(
            self.gap, self.stderr, out=np.zeros_like(self.gap), where=self.stderr > 0
        )
        # Luck passes it on any date of any row no more often than it passes three standard errors once.
        self.limit = -float(stdtrit(REPLICATES - 1, NormalDist().cdf(-SIGMAS) / self.gap.size))

    def worst(self) -> tuple[np.ndarray, np.ndarray]:
        """(n + 1,) each: the date of the most standard errors, and those."""
        dates = abs(self.standard_errors).argmax(1)
        return dates, self.standard_errors[np.arange(len(dates)), dates]
