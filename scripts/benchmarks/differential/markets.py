"""Random markets and schedules. An extreme one has a twist or two, each of which takes one input to its edge."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from benchmarks.differential.references.trade import Row

DAY = 1 / 365
MARKET_TWISTS = ("low_vol", "high_vol", "hours", "decades", "negative_rates", "far_from_strike", "scale")

Choice = TypeVar("Choice")


def rounded(values: float | np.ndarray | list[float], digits: int = 4) -> float | list[float]:
    """To significant digits, so that a printed row is short and is the very trade."""
    if np.ndim(values):
        return [rounded(value, digits) for value in values]
    return float(f"{values:.{digits}g}")


@dataclass
class Draw:
    """The dice of one trade."""

    rng: np.random.Generator
    twists: set[str] = field(default_factory=set)

    def choose_twists(self, *particular: str) -> None:
        """A third of trades get some. Those particular to the product are the likelier."""
        if self.chance(1 / 3):
            self.twists = {self.pick(*MARKET_TWISTS, *particular * 3) for _ in range(self.pick(1, 2, 2, 3))}
        if "hours" in self.twists:
            self.twists -= {"decades", "near_date"}

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.rng.integers(len(choices))]

    def log_uniform(self, low: float, high: float, size: int | None = None) -> float | np.ndarray:
        return np.exp(self.rng.uniform(np.log(low), np.log(high), size))

    def market(self, d: int, max_deviation: float = 10.0) -> Row:
        """With a strike, and lists for the assets. `max_deviation` limits vol x sqrt(maturity)."""
        maturity = self._maturity()
        vol = self.rng.uniform(0.08, 0.6, d)
        if "low_vol" in self.twists:
            vol = np.where(self._some(d), self.log_uniform(0.001, 0.03, d), vol)
        if "high_vol" in self.twists:
            vol = np.where(self._some(d), self.log_uniform(0.8, 5, d), vol)
        vol *= min(1, max_deviation / (vol.max() * np.sqrt(maturity)))
        rate = self.rng.uniform(0, 0.08)
        dividend = self.rng.uniform(0, 0.06, d) * self.chance(0.75)
        if "negative_rates" in self.twists:
            rate = self.rng.uniform(-0.03, -0.001)
            dividend = self.rng.uniform(-0.04, 0.02, d)
        if self.chance(0.04):
            dividend[:] = rate  # futures
        strike = (
            self.pick(0.01, 0.37, 4200.0, 1e5) if "scale" in self.twists else self.pick(100.0, 100.0, 1.0)
        )

        # Near the strike, today or at maturity, so that even a low volatility leaves the outcome open.
        distance = self.rng.normal(0, 0.7, d) * np.minimum(vol * np.sqrt(maturity), 0.6)
        distance -= (rate - dividend) * maturity * self.chance(0.4)
        if "far_from_strike" in self.twists:
            unit = self.pick(0.3, min(vol.max() * np.sqrt(maturity), 0.6))
            distance += self.pick(-1, 1) * self.rng.uniform(2.5, 6) * unit
        return {
            "spot": rounded(strike * np.exp(distance), 8),
            "strike": strike,
            "maturity": maturity,
            "vol": rounded(vol),
            "rate": rounded(rate),
            "dividend": rounded(dividend),
        }

    def correlations(self, d: int, closest: float = 1e-4) -> list[float]:
        """Two assets come within `closest` of +-1 under the twist. Three or more are then nearly of one factor."""
        own = self.log_uniform(closest, 0.03) if "correlation" in self.twists else None
        if d == 2:
            return [rounded(self.pick(-1, 1) * (1 - own) if own else self.rng.uniform(-0.7, 0.9), 6)]
        if own:
            signs = np.where(self.rng.random(d) < 0.25, -1, 1)
            return self.from_loadings(signs * np.sqrt(1 - own * self.rng.uniform(1, 2, d)))
        loadings = self.rng.normal(0, 1, (d, 3)) + np.array([self.rng.uniform(0.5, 2.5), 0, 0])
        loadings *= (self.rng.uniform(0.5, 0.92, d) / np.linalg.norm(loadings, axis=1))[:, None]
        return rounded((loadings @ loadings.T)[np.triu_indices(d, 1)])

    @staticmethod
    def from_loadings(loadings: np.ndarray) -> list[float]:
        """The upper triangle, if one factor with these loadings is all that the assets share."""
        short = loadings.round(5)
        return np.outer(short, short)[np.triu_indices(len(short), 1)].round(10).tolist()

    def schedule(self, maturity: float, *counts: int, ends_at_maturity: bool = True) -> int | list[float]:
        """One of the counts, or as many uneven dates. The twist `near_date` puts the first within two days."""
        count = self.pick(*counts)
        near = "near_date" in self.twists and maturity / count > 3 * DAY
        # A book refuses a count that could be a number of years.
        if count > maturity and not near and (count > 60 or self.chance(0.7)):
            return count
        dates = np.cumsum(self.rng.uniform(1, 2, count))
        dates *= maturity / dates[-1]
        if near:
            dates = np.append(self.pick(DAY, 2 * DAY), dates[count > 1 :])
        if not ends_at_maturity and self.chance(0.25):
            return rounded(dates * 0.9, 5)
        return [*rounded(dates[:-1], 5), maturity]

    def _maturity(self) -> float:
        if "hours" in self.twists:
            return rounded(self.log_uniform(DAY / 8, 4 * DAY))
        if "decades" in self.twists:
            return rounded(self.rng.uniform(8, 30))
        return rounded(self.log_uniform(0.25 if "near_date" in self.twists else 0.08, 5))

    def _some(self, d: int) -> np.ndarray:
        """Marks all the assets, or one."""
        return (np.arange(d) == self.rng.integers(d)) | self.chance(0.6)
