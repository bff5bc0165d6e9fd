"""When a chain was quoted, and when its options expire."""

import datetime
from functools import cache

import numpy as np

from pricing_nn.books.dates import DateStyle, Moment, has_dates, whole_years, years_between
from pricing_nn.books.market_data.source import MarketFile
from pricing_nn.calibration import listed
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS


class ChainDates:
    """The dates of a file, all read in one style."""

    def __init__(self, file: MarketFile) -> None:
        self._file = file
        table = file.table
        cells = {cell for name in ("expiry", "date", "last_trade", "maturity") for cell in table.column(name)}
        style = DateStyle.of(cells, table.serial_origin)
        self._moment = cache(lambda cell: style.moment(" ".join(cell.split())))

    def days(self, name: str, where: np.ndarray) -> np.ndarray:
        """For each line, a count of days with their fraction. It is NaN if empty, or outside the mask `where`."""

        def count(cell: str) -> float:
            moment = self._moment(cell)
            return moment.day.toordinal() + (moment.clock or datetime.timedelta()) / datetime.timedelta(1)

        return self._file.parse(name, count, where & self._file.filled(name))

    def of_one_date(self, given: Moment | None, where: np.ndarray) -> np.ndarray:
        """The mask `where`, less the lines of other dates if there are several."""
        days = np.floor(self.days("date", where))
        self._file.sheet.require_sound()
        distinct = [datetime.date.fromordinal(int(day)) for day in np.unique(days[np.isfinite(days)])]
        if len(distinct) < 2:
            return where
        if given is None or given.day not in distinct:
            raise InvalidInput(
                f"{self._file.table.name} has quotes of {len(distinct):,} dates, from {distinct[0]} to "
                f"{distinct[-1]}. Choose one with --date."
            )
        return days == given.day.toordinal()

    def today(
        self, given: Moment | None, where: np.ndarray, title: str, is_listed: bool
    ) -> tuple[Moment | None, str]:
        """The user's, or the file's, with which it is in words. The file may add a time of day to the user's."""
        found = self._latest("date", where) or self._in_title(title, needed=given is None)
        source = "the file"
        if found is None:
            found = self._latest("last_trade", where)
            source = "the latest trade"
        if is_listed and found:
            found = listed.quote_time(found)
        if given is None or (found and found.day == given.day and not given.clock):
            return found, source
        remark = f", though that of {source} is {found.day}" if found and found.day != given.day else ""
        return listed.quote_time(given) if is_listed else given, f"--date{remark}"

    def expiry(self, expiry: str, maturity: str, root: str, today: Moment | None) -> tuple[str, float]:
        """From a line's cells: its date as text, and the years to it or NaN.

        Raises ValueError, in words that follow a column's name.
        """
        if has_dates(maturity):
            return self.expiry(expiry or maturity, "", root, today)
        then = self._moment(expiry) if expiry else None
        if then and today:
            if root:
                then = listed.settlement(root, then)
            return str(then), whole_years(today, then) if today.clock is None else years_between(today, then)
        years = self._file.years(maturity) if maturity else np.nan
        if years > KINDS["maturity"].high:
            raise ValueError(
                f"is {years:g} years, which is past 100. If it counts days, name the column days"
            )
        return str(then or ""), years

    def _latest(self, name: str, where: np.ndarray) -> Moment | None:
        days = self.days(name, where)
        return (
            None if np.isnan(days).all() else self._moment(self._file.sheet.column(name)[np.nanargmax(days)])
        )

    def _in_title(self, title: str, needed: bool) -> Moment | None:
        try:
            return self._moment(title) if title else None
        except ValueError as error:
            if needed:
                raise InvalidInput(
                    f"{self._file.table.name}: its title's date {error}, or add --date."
                ) from None
            return None
