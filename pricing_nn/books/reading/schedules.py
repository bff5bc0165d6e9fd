"""A schedule as a book gives it, split at today: a list that may hold past dates, a count, or a frequency."""

import datetime
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pricing_nn.books.cells import NumberStyle
from pricing_nn.books.dates import has_dates
from pricing_nn.books.reading.terms import read_schedule
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.words import canonical
from pricing_nn.contracts.dates import MAX_DATES, Dates
from pricing_nn.errors import InvalidInput

DAY = 1 / 365
_TENOR = re.compile(r"([1-9]\d{0,2})\s*(d|w|m|y)(?:ay|eek|k|onth|o|th|ear|r)?s?", re.IGNORECASE)
_NAMED = {
    **dict.fromkeys(["daily", "weekdays", "businessdays"], "1D"),
    **dict.fromkeys(["semiannual", "semiannually", "halfyearly"], "6M"),
    **dict.fromkeys(["annual", "annually", "yearly"], "1Y"),
    **{"weekly": "1W", "monthly": "1M", "quarterly": "3M"},
}
_STUB = 7 * DAY  # an expiry that was rolled past a weekend leaves so much before the first whole period


@dataclass(frozen=True)
class Schedule:
    """Times are in years from today."""

    ahead: Dates  # from today on
    past: tuple[float, ...] = ()
    is_frequency: bool = False
    is_daily: bool = False  # and so may pass over holidays
    from_issue: bool = False  # whether the issue was put before the dates of its frequency

    @classmethod
    def split(cls, times: np.ndarray, **flags: bool) -> "Schedule":
        is_past = times < 0
        return cls(tuple(times[~is_past].tolist()), tuple(times[is_past].tolist()), **flags)

    def listed(self) -> tuple[float, ...]:
        """The past dates that cannot be holidays."""
        if self.is_daily:
            return self.past[:1] if self.from_issue else ()
        return self.past


@dataclass(frozen=True)
class Frequency:
    """Every so many months, or else days."""

    months: int = 0
    days: int = 0

    @classmethod
    def read(cls, cell: str) -> "Frequency | None":
        tenor = _TENOR.fullmatch(_NAMED.get(canonical(cell), cell)) if len(cell) < 20 else None
        if not tenor:
            return None
        count = int(tenor[1])
        return {
            "d": cls(days=count),
            "w": cls(days=7 * count),
            "m": cls(months=count),
            "y": cls(months=12 * count),
        }[tenor[2].lower()]

    @property
    def years(self) -> float:
        return self.months / 12 + self.days * DAY


@dataclass(frozen=True)
class Life:
    """In years: from the issue to today, from today to the expiry, and the part of that due to times of day."""

    age: float
    maturity: float
    part_day: float


def is_dated(cell: str) -> bool:
    """Whether a schedule may reach back before today, so that it depends on the trade's issue."""
    return cell.startswith("-") or has_dates(cell) or Frequency.read(cell) is not None


def read_listed(name: str, cell: str, style: NumberStyle, calendar: Calendar, part_day: float) -> Schedule:
    """Of any cell but a frequency."""
    if not re.search(r"\d", cell):
        raise InvalidInput(
            f"{name} is {cell!r:.40}. Write dates, years, a count, daily, or a tenor such as 3M."
        )
    dates = read_schedule(name, cell, style, calendar, part_day)
    if isinstance(dates, int):
        is_time = name == "start" or dates < 0
        return Schedule.split(np.array([float(dates)])) if is_time else Schedule(dates)
    times = np.array(dates)
    if times[0] < -100:
        raise InvalidInput(f"{name} begins over 100 years ago. Correct its first date.")
    if len(disorder := np.flatnonzero(np.diff(times) <= 0)):
        earlier, later = (entry.strip() for entry in cell.split("|")[disorder[0] :][:2])
        raise InvalidInput(f"{name} has {later} after {earlier}. List each date once, in rising order.")
    return Schedule.split(times)


def counted_back(name: str, every: Frequency, life: Life, calendar: Calendar, from_issue: bool) -> Schedule:
    """From the expiry to the issue, which is a date itself only if `from_issue`.

    A daily one has every weekday. In any other, a date on a weekend moves to the Monday.
    """
    if name == "start":
        raise InvalidInput("start is a tenor, which could count from today or from the issue. Give its date.")
    is_daily = every.days == 1
    count = int((life.age + life.maturity) / every.years) + 2
    if count * (5 / 7 if is_daily else 1) > MAX_DATES + 2:
        raise InvalidInput(f"{name} would have more than {MAX_DATES:,} dates. Give a longer tenor.")
    issue = -round((life.age + life.part_day * (life.age > 0)) / DAY)  # in days from today
    days_left = (life.maturity - life.part_day) / DAY
    if is_daily and not calendar.has_today:
        raise InvalidInput(f"{name} is daily, so today's date is needed to find the weekdays. Add --date.")
    if is_daily or (calendar.has_today and abs(days_left - round(days_left)) < 1e-6):
        days = _days(every, count, calendar.today.day, issue, int(days_left + 1e-6))
        times = np.where(days < 0, days / 365, np.maximum(days / 365 + life.part_day, 0))
    else:
        times = (life.maturity - every.years * np.arange(count)[::-1]).round(12)
    if not is_daily:
        is_a_period = times - issue * DAY > min(_STUB, every.years / 2) + 1e-9
        times = np.append(times[:-1][is_a_period[:-1]], life.maturity)
    if from_issue:
        times = np.unique(np.append(times, issue / 365))
    return Schedule.split(times, is_frequency=True, is_daily=is_daily, from_issue=from_issue)


def _days(every: Frequency, count: int, today: datetime.date, issue: int, expiry: int) -> np.ndarray:
    """In days from today, as are `issue` and `expiry`."""
    origin = np.datetime64(today)
    if every.days == 1:
        days = np.arange(issue + 1, expiry + 1)
        return days[np.is_busday(origin + days)]
    last = pd.Timestamp(origin + expiry)
    earlier = [last - pd.DateOffset(months=k * every.months, days=k * every.days) for k in range(1, count)]
    rolled = np.busday_offset(np.array(earlier, "datetime64[D]"), 0, roll="forward")
    return np.unique(np.append((rolled - origin).astype(int), expiry).clip(max=expiry))
