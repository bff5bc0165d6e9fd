"""Dates and times of day as people type them, and the years between two of them."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass

SERIAL_ORIGIN = datetime.datetime(1899, 12, 30)  # a spreadsheet's day 0
_YEAR = datetime.timedelta(days=365)
_LONGEST = 100  # characters
_SERIAL = re.compile(r"[3-7]\d{4}(?:[.,]\d+)?")  # 1982 to 2119, and too large for a count or for years
_SLASHED = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2})")
_NAMED_MONTHS = [f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%y", "%Y")]
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = re.compile(rf"\(?\b({'|'.join(_WEEKDAYS)})(?:s|r|rs|nes|ur)?(?:day)?\b[.,)]*", re.IGNORECASE)
_CLOCK = re.compile(
    r"""(?:(?<=\d)T|[\s,;@]+(?:at\s+)?)
    (?P<hour>\d{1,2})(?:[:h](?P<minute>\d{2})(?::(?P<second>\d{2}(?:[.,]\d+)?))?|(?=\s*[ap]\.?m\b))
    \s*(?:(?P<half>[ap])\.?m\b\.?)?
    \s*(?P<zone>[a-z+\-(].*?)?
    (?P<year>\s*\b(?<![+-])\d{4})?$""",
    re.IGNORECASE | re.VERBOSE,
)
_OFFSET = re.compile(r"(?:UTC|GMT|Z)?\s*(?:([+-])(\d{1,2}):?(\d{2})?)?(?:\s*[(\[].*)?")


@dataclass(frozen=True)
class Moment:
    day: datetime.date
    clock: datetime.timedelta | None = None  # since midnight
    zone: datetime.timedelta | str | None = None  # ahead of UTC, or a name such as ET

    def __str__(self) -> str:
        if self.clock is None:
            return str(self.day)
        return f"{datetime.datetime.combine(self.day, datetime.time()) + self.clock:%Y-%m-%d %H:%M}"


def whole_years(today: Moment, then: Moment) -> float:
    """Actual/365, in whole days."""
    return (then.day - today.day) / _YEAR


def has_time(today: Moment, then: Moment) -> bool:
    """Whether `then` has one. Midnight is how programs store a plain date, so it counts only between zones."""
    return bool(then.clock) or (then.zone is not None and today.zone is not None)


def years_between(today: Moment, then: Moment) -> float:
    """Actual/365. If only one has a time of day, the other is taken at that same time.

    Raises ValueError, in words that follow the column's name.
    """
    if then.clock is None or not has_time(today, then):
        return whole_years(today, then)
    if today.clock is None:
        if then.day == today.day:
            raise ValueError(f"is today, {then}, and --date has no time of day. Add one, as in {today}T09:30")
        return whole_years(today, then)
    gap = then.day - today.day + then.clock - today.clock
    if isinstance(then.zone, datetime.timedelta) and isinstance(today.zone, datetime.timedelta):
        gap -= then.zone - today.zone
    elif then.zone != today.zone:
        raise ValueError(
            "and --date are not in time zones that can be compared. Give both an offset, as in 16:00-05:00, or neither"
        )
    return gap / _YEAR


def has_dates(cell: str) -> bool:
    """Whether a schedule lists calendar dates, rather than years or a count."""
    first = cell.split("|", 1)[0].strip()
    return bool(re.search(r"[A-Za-z]{3}|\d[-/.]\s?\d+[-/.]\s?\d|^\d{8}\b", cell) or _SERIAL.fullmatch(first))


@dataclass(frozen=True)
class DateStyle:
    day_first: bool | None = None  # in 03/04/2027
    serial_origin: datetime.datetime = SERIAL_ORIGIN

    @classmethod
    def of(cls, cells: Iterable[str], serial_origin: datetime.datetime = SERIAL_ORIGIN) -> "DateStyle":
        """A date such as 17/12/2027 settles the order for the others."""
        found = re.findall(rf"(?<![\d/.-]){_SLASHED.pattern}(?!\d)", "\n".join(cells))
        pairs = {(int(first), int(second)) for first, second, _ in found}
        orders = {
            first > 12 for first, second in pairs if min(first, second) <= 12 < max(first, second) <= 31
        }
        return cls(orders.pop() if len(orders) == 1 else None, serial_origin)

    def moment(self, text: str) -> Moment:
        """Raises ValueError, in words that follow the column's name."""
        body = text.strip()
        if len(body) > _LONGEST:
            raise _not_a_date(text)
        if _SERIAL.fullmatch(body):
            days, seconds = divmod(round(float(body.replace(",", ".")) * 86400), 86400)
            day = self.serial_origin.date() + datetime.timedelta(days)
            return Moment(day, datetime.timedelta(seconds=seconds) if seconds else None)
        body = re.sub(r"(?<=^\d{8})[T;](\d{2})(\d{2})(\d{2})", r"T\1:\2:\3", body)
        time = _CLOCK.search(body)
        if time:
            body = f"{body[: time.start()]} {time['year'] or ''}"
        weekday = _WEEKDAY.search(body)
        day = self._day(_WEEKDAY.sub("", body).strip(" ,"), text)
        if weekday and weekday[1].lower() != _WEEKDAYS[day.weekday()]:
            raise ValueError(f"is {text!r}, but {day} is a {day:%A}. Correct one of them")
        return Moment(day, _clock(time, text), _zone(time["zone"])) if time else Moment(day)

    def _day(self, body: str, text: str) -> datetime.date:
        if match := _SLASHED.fullmatch(body):
            first, second = int(match[1]), int(match[2])
            day_first = first > 12 if max(first, second) > 12 or first == second else self.day_first
            if day_first is None:
                raise ValueError(
                    f"is {text!r}, whose day could be first or second. Write it as year-month-day"
                )
            forms = [f"{'%d %m' if day_first else '%m %d'} {year}" for year in ("%y", "%Y")]
        elif re.fullmatch(r"\d{1,2}\.\s?\d{1,2}\.\s?\d{2,4}", body):
            forms = ["%d %m %y", "%d %m %Y"]
        elif re.match(r"\d{4}\D", body):
            forms = ["%Y %m %d", "%Y %b %d", "%Y %B %d"]
        elif re.fullmatch(r"\d{8}", body):
            forms = ["%Y%m%d"]
        else:
            forms = _NAMED_MONTHS
        spaced = re.sub(
            r"(?<=\d)(?:st|nd|rd|th)\b|[\s./,'-]+|(?<=\d)(?=[A-Za-z]{3})|(?<=[A-Za-z])(?=\d)", " ", body
        )
        for form in forms:
            try:
                day = datetime.datetime.strptime(re.sub(r"(?i)\bsept\b", "Sep", spaced), form).date()
            except ValueError:
                continue
            return day.replace(year=2000 + day.year % 100) if "%y" in form else day
        raise _not_a_date(text)


def _not_a_date(text: str) -> ValueError:
    return ValueError(f"is {text!r:.40}, which is not a date. Write it as 2027-12-17 or 2027-12-17 16:00")


def _clock(time: re.Match[str], text: str) -> datetime.timedelta:
    hour = int(time["hour"])
    minute = int(time["minute"] or 0)
    second = float((time["second"] or "0").replace(",", "."))
    if hour > (12 if time["half"] else 23) or minute > 59 or second >= 60:
        raise _not_a_date(text)
    if time["half"]:
        hour = hour % 12 + (12 if time["half"].lower() == "p" else 0)
    return datetime.timedelta(hours=hour, minutes=minute, seconds=second)


def _zone(text: str | None) -> datetime.timedelta | str | None:
    if not text:
        return None
    offset = _OFFSET.fullmatch(text.upper())
    if not offset or text.startswith("("):
        return text.upper().strip("()")
    ahead = datetime.timedelta(hours=int(offset[2] or 0), minutes=int(offset[3] or 0))
    return -ahead if offset[1] == "-" else ahead
