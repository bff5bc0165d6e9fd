"""A book's row as the references read it, after docs/products.md."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from mpmath import mpf

Row = dict[str, Any]

_SCHEDULES = ("fixings", "monitoring_dates", "observation_dates", "exercise_dates")
_MARKET = ("product", "spot", "vol", "dividend", "corr", "rate", "maturity")


@dataclass(frozen=True)
class Trade:
    """The numbers are floats, or mpmath's after `exact`."""

    style: str  # european, bermudan or american
    payoff: str
    spot: np.ndarray  # (d,)
    vol: np.ndarray  # (d,)
    dividend: np.ndarray  # (d,)
    corr: np.ndarray  # (d, d)
    rate: float
    maturity: float
    terms: dict[str, Any]

    @classmethod
    def of(cls, row: Row) -> Self:
        style, _, payoff = row["product"].partition("_")
        if style not in ("american", "bermudan"):
            style, payoff = "european", row["product"]
        spot = np.array(row["spot"], float, ndmin=1)
        upper = np.zeros((len(spot), len(spot)))
        upper[np.triu_indices(len(spot), 1)] = row.get("corr", 0)
        terms = {name: value for name, value in row.items() if name not in _MARKET}
        if payoff == "autocallable" and "observation_dates" not in terms:
            terms["observation_dates"] = np.arange(row["maturity"], 1e-9, -0.25)[::-1].tolist()
        return cls(
            style=style,
            payoff=payoff,
            spot=spot,
            vol=np.full(len(spot), row["vol"], float),
            dividend=np.full(len(spot), row["dividend"], float),
            corr=upper + upper.T + np.eye(len(spot)),
            rate=row["rate"],
            maturity=row["maturity"],
            terms=terms,
        )

    @property
    def sign(self) -> int:
        return -1 if self.payoff.endswith("put") else 1

    @property
    def carry(self) -> np.ndarray:
        """(d,): the growth rate of the forwards."""
        return -self.dividend + self.rate

    @property
    def drift(self) -> np.ndarray:
        """(d,): that of the log spots."""
        return self.carry - self.vol**2 / 2

    @property
    def covariance(self) -> np.ndarray:
        """(d, d): of the log spots, a year."""
        return self.corr * np.outer(self.vol, self.vol)

    @property
    def weights(self) -> np.ndarray:
        """(d,): of a basket, a spread or an exchange."""
        if self.payoff.startswith("basket"):
            return np.full(len(self.spot), self.terms.get("weights", 1 / len(self.spot)))
        return np.array([1, -1]) * self.terms.get("quantities", 1)

    @property
    def record_side(self) -> int:
        """1 if a lookback watches the highest price, -1 if the lowest."""
        return self.sign if self.payoff.startswith("fixed") else -self.sign

    @property
    def opening_record(self) -> float:
        """What a lookback's path must beat: today's spot, the running value and a fixed strike."""
        levels = [self.terms[name] for name in ("running_max", "running_min", "strike") if name in self.terms]
        return (max if self.record_side == 1 else min)([self.spot[0], *levels])

    def dates(self, name: str) -> np.ndarray:
        schedule = self.terms[name]
        if isinstance(schedule, int):
            return np.array([self.maturity * k / schedule for k in range(1, schedule + 1)])
        return np.array(schedule)

    def events(self) -> np.ndarray:
        """Every date after today on which something happens, the maturity last."""
        dates = np.sort(np.concatenate([[0, self.maturity], *map(self.dates, self._schedules())]))
        return dates[1:][np.diff(dates) > 1e-9 * self.maturity]

    def falls_on(self, name: str, time: float) -> bool:
        return bool(np.abs(self.dates(name) - time).min() <= 1e-9 * self.maturity)

    def aged(self, years: float) -> Self:
        """The trade so much later, as theta sees it. A date that is today stays today."""
        terms = dict(self.terms)
        if any(isinstance(terms[name], list) for name in self._schedules()):
            for name in self._schedules():
                terms[name] = [date - years if date else date for date in self.dates(name)]
        if self.payoff == "autocallable":
            terms["elapsed"] = terms.get("elapsed", 0) + years
        return replace(self, maturity=self.maturity - years, terms=terms)

    def moved(self, name: str, asset: int, change: float) -> Self:
        values = getattr(self, name).copy()
        values[asset] += change
        return replace(self, **{name: values})

    def exact(self) -> Self:
        """The same trade in mpmath's numbers."""

        def convert(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return np.vectorize(mpf, otypes=[object])(value)
            if isinstance(value, list):
                return [mpf(entry) for entry in value]
            if isinstance(value, dict):
                return {name: convert(entry) for name, entry in value.items()}
            return mpf(value) if isinstance(value, float) else value

        return type(self)(**convert(vars(self)))

    def _schedules(self) -> list[str]:
        return [name for name in _SCHEDULES if name in self.terms]
