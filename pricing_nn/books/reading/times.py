"""When each trade ends and when it began, in years from the date of the valuation."""

import datetime
from functools import cache

import numpy as np

from pricing_nn.books.dates import DateStyle, Moment, has_time, whole_years, years_between
from pricing_nn.books.formats.rows import as_text
from pricing_nn.books.sheet import Sheet, say_something
from pricing_nn.books.words import FILLERS
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS

_MATURITY = KINDS["maturity"]
_ROUNDING = 3 / 365  # by which years may differ from the date that they stand for


def read_today(date: datetime.date | str | None) -> Moment | None:
    try:
        return None if date is None else DateStyle().moment(as_text(date))
    except ValueError as error:
        raise InvalidInput(f"The date {error}.") from None


class Calendar:
    """A book's dates as years from `today`. Its methods raise ValueError, in words that follow a column's name."""

    def __init__(self, sheet: Sheet, schedules: list[str], today: Moment | None) -> None:
        cells = {
            cell
            for name in ("expiry", "issue_date", *schedules)
            if name in sheet.table
            for cell in sheet.column(name)
        }
        self.moment = cache(DateStyle.of(cells, sheet.table.serial_origin).moment)
        self._today = today
        self.has_today = today is not None

    @property
    def today(self) -> Moment:
        if self._today is None:
            raise ValueError("is a date, so today's is needed too. Add --date")
        return self._today

    def expiry(self, cell: str) -> tuple[float, float]:
        """The years until it, negative if it has passed, and the part of them that its time of day adds."""
        then = self.moment(cell)
        if then.day == self.today.day and self.today.clock and not has_time(self.today, then):
            raise ValueError(
                f"is today, with no time of day, so it may or may not have passed. Add one, as in {then.day} 16:00"
            )
        years = years_between(self.today, then)
        if years < 0 and then.day < self.today.day:
            return whole_years(self.today, then), 0.0
        if years < 0:
            raise ValueError(
                f"is {then}, which is before {self.today}: it has expired, at a price that is not known. "
                "Remove the trade, or change --date"
            )
        return years, years - whole_years(self.today, then)

    def event(self, cell: str, part_day: float) -> float:
        """The years until a date of a schedule. Without a time of day it has the expiry's: `part_day`.

        One on an earlier day is negative, in whole days. One earlier today is 0: the spot is today's close.
        """
        then = self.moment(cell)
        years = years_between(self.today, then)
        if not has_time(self.today, then):
            years += part_day
        if then.day < self.today.day and (years < 0 or not has_time(self.today, then)):
            return whole_years(self.today, then)
        return max(years, 0.0)

    def age(self, cell: str) -> float:
        """The years since an issue date, in whole days."""
        then = self.moment(cell)
        if then.day > self.today.day:
            raise ValueError(
                f"is {then.day}, which is after {self.today.day}: a trade that starts later is not supported. "
                "Remove it, or change --date"
            )
        return whole_years(then, self.today)


def read_maturities(sheet: Sheet, calendar: Calendar, undated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) each: the years to the expiry, and the part of them that is due to times of day.

    Both are 0 in the rows that `undated` masks, which hold stock. The years are negative if the expiry has passed.
    """
    table = sheet.table
    for name in ("maturity", "expiry"):
        sheet.refuse(
            np.flatnonzero(
                undated & say_something(sheet.column(name)) & ~np.isin(sheet.column(name), FILLERS)
            ),
            f"{name} is filled in, but stock has none. Clear it, or book a forward.",
        )
    if undated.any() and undated.all():
        return np.zeros(len(table)), np.zeros(len(table))
    if "maturity" not in table and "expiry" not in table:
        raise InvalidInput(f"{table.name} needs a column maturity or expiry. Add it.")
    if "maturity" not in table and not calendar.has_today:
        raise InvalidInput(f"{table.name} needs --date, to count the time to each expiry. Add it.")
    dated = sheet.filled("expiry")
    counted = ~undated & (sheet.filled("maturity") | (~dated & ("maturity" in table)))
    maturity = np.where(undated, 0.0, np.nan)
    maturity[counted] = sheet.numbers("maturity", np.flatnonzero(counted))

    for row in np.flatnonzero((maturity < 0) | (maturity > _MATURITY.high)).tolist():
        sheet.refuse([row], f"maturity is {maturity[row]:g}. {_MATURITY.advice}")

    rows = np.flatnonzero(~undated & (~counted | (dated & calendar.has_today)))
    part_day = np.zeros(len(table))
    years, part_day[rows] = sheet.parse("expiry", rows, calendar.expiry, 2).T
    sheet.refuse(
        rows[abs(years - maturity[rows]) > _ROUNDING], "maturity and expiry disagree. Clear one of them."
    )
    # Years that were rounded must not end a live trade, nor lose its time of day.
    stands = counted[rows] & (maturity[rows] != 0) & (part_day[rows] == 0) & ~(years < 0)
    maturity[rows] = np.where(stands, maturity[rows], years)
    return maturity, np.nan_to_num(part_day)


def read_elapsed(sheet: Sheet, calendar: Calendar, part_day: np.ndarray, matters: np.ndarray) -> np.ndarray:
    """(n,): the years since the issue, or NaN if a row does not say. `matters` masks the rows that use them."""
    elapsed = np.full(len(sheet.table), np.nan)
    counted = sheet.filled("elapsed")
    elapsed[counted] = sheet.numbers("elapsed", np.flatnonzero(counted))
    sheet.refuse(
        np.flatnonzero(elapsed < 0), "elapsed is negative. Give the years since the issue, 0 or more."
    )

    rows = np.flatnonzero(sheet.filled("issue_date") & ((matters & ~counted) | calendar.has_today))
    years = sheet.parse("issue_date", rows, calendar.age)[:, 0]
    sheet.refuse(
        rows[abs(years - elapsed[rows]) > _ROUNDING], "elapsed and issue_date disagree. Clear one of them."
    )
    # The issue is at the expiry's time of day too, so that a coupon accrues for whole days.
    elapsed[rows] = np.where(years > 0, np.maximum(years - part_day[rows], 0), years)
    sheet.refuse(np.flatnonzero(matters & (elapsed > 100)), "it began over 100 years ago. Correct its issue.")
    return elapsed
