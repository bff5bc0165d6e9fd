"""The exposure dates, and the steps of the simulation that reaches them. Times are in years from today."""

import datetime
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd

from pricing_nn.books.dates import DateStyle, Moment, has_dates, years_between
from pricing_nn.books.formats.rows import as_text
from pricing_nn.books.reading.schedules import Frequency
from pricing_nn.contracts.replay import TODAY
from pricing_nn.errors import InvalidInput
from pricing_nn.settings import check_count

DEFAULT_DATES = 50
MOST_DATES = 2000
_FURTHEST = 100  # years

Dates: TypeAlias = int | str | Iterable[str | float | datetime.date]


def read_dates(dates: Dates, today: Moment | None) -> int | np.ndarray:
    """A count, or rising times that begin with today. In one text, commas or | part the entries."""
    if isinstance(dates, str) and re.fullmatch(r"\s*-?\d{1,7}\s*", dates):  # eight digits are a date
        dates = int(dates)
    if isinstance(dates, int | float | np.number):
        check_count("dates", dates, high=MOST_DATES)
        return int(dates)
    if isinstance(dates, str):
        dates = [entry for entry in dates.replace("|", ",").split(",") if entry.strip()]
    entries = [as_text(entry).strip() for entry in (dates if isinstance(dates, Iterable) else [dates])]
    if not 1 <= len(entries) <= MOST_DATES:
        raise InvalidInput(f"dates has {len(entries):,} entries. Give a count, or list 1 to {MOST_DATES:,}.")
    style = DateStyle.of(entries)
    try:
        return merged([_years(entry, style, today) for entry in entries])
    except ValueError as error:
        raise InvalidInput(f"An entry of dates {error}.") from None


def _years(entry: str, style: DateStyle, today: Moment | None) -> float:
    if tenor := Frequency.read(entry):
        years = round(365 * tenor.years) / 365
        if today and tenor.months and years <= _FURTHEST:
            later = pd.Timestamp(today.day) + pd.DateOffset(months=tenor.months)
            years = (later.date() - today.day).days / 365
    elif not has_dates(entry):
        try:
            years = float(entry)
        except ValueError:
            raise ValueError(f"is {entry!r:.40}. Write a date, a tenor such as 3M, or years") from None
    else:
        then = style.moment(entry)
        if today is None:
            raise ValueError("is a date, so today's is needed too. Add --date")
        years = years_between(today, then)
    if not 0 <= years <= _FURTHEST:
        raise ValueError(f"is {entry!r:.40}. Give one from today to {_FURTHEST} years on")
    return years


def spread(count: int, horizon: float) -> np.ndarray:
    """Today, and up to `count` whole days that are evenly spaced. The last is the `horizon`."""
    days = np.round(365 * horizon * np.arange(count) / count) / 365
    return merged([*days[days < horizon], horizon])


def merged(times: Sequence[float] | np.ndarray) -> np.ndarray:
    """With today, in rising order, and each once."""
    rising = np.sort(np.concatenate([[0.0], times]))
    return rising[np.diff(rising, prepend=-1) > TODAY]


@dataclass(frozen=True)
class Timeline:
    """Step k ends at `times[k]`, and step 0 is today. `exposures` are the steps of the exposure dates.

    It reaches the last maturity, but paths stop at the last exposure date.
    """

    times: np.ndarray
    exposures: tuple[int, ...] = ()

    @classmethod
    def of(cls, exposures: np.ndarray, others: Iterable[np.ndarray]) -> "Timeline":
        times = merged(np.concatenate([exposures, *others]))
        return cls(times, tuple(cls(times).steps(exposures)))

    @property
    def walked(self) -> np.ndarray:
        """The times that paths reach."""
        return self.times[: self.exposures[-1] + 1]

    def steps(self, times: Sequence[float] | np.ndarray) -> list[int]:
        """The nearest to each."""
        return np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times).tolist()
