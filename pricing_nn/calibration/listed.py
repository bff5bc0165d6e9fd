"""What is particular to options listed in the United States: their symbols, and their hours."""

import datetime
import re
from typing import NamedTuple

import pandas as pd

from pricing_nn.books.dates import Moment

OPEN = datetime.timedelta(hours=9, minutes=30)  # in New York
CLOSE = datetime.timedelta(hours=16)
# These roots settle on the opening prices. Their twins, and all stocks, settle at the close.
_MORNING_ROOTS = frozenset({"SPX", "NDX", "RUT", "DJX"})
_TWINS = {"SPXW": "SPX", "NDXP": "NDX", "RUTW": "RUT", "DJXW": "DJX"}
_SYMBOL = re.compile(r"(?:O:|\.)?([A-Z][A-Z.]{0,5}\d?)\s*(\d{2})(\d{2})(\d{2})([CP])\d{8}")
_ZONES = {
    name: f"America/{city}"
    for letter, city in {"E": "New_York", "C": "Chicago", "M": "Denver", "P": "Los_Angeles"}.items()
    for name in (f"{letter}T", f"{letter}ST", f"{letter}DT")
}


class Symbol(NamedTuple):
    """The parts of one such as SPXW260206C02400000. They are empty for any other text."""

    root: str = ""
    expiry: str = ""
    type: str = ""

    @classmethod
    def of(cls, text: str) -> "Symbol":
        found = _SYMBOL.fullmatch(text.upper())
        return cls(found[1], f"20{found[2]}-{found[3]}-{found[4]}", found[5]) if found else cls()


def is_index(root: str) -> bool:
    return root in _MORNING_ROOTS or root in _TWINS


def underlying_of(root: str) -> str:
    """A last digit marks a contract that was adjusted."""
    return _TWINS.get(root, root.rstrip("0123456789"))


def settlement(root: str, expiry: Moment) -> Moment:
    """In New York's time."""
    return Moment(expiry.day, OPEN if root in _MORNING_ROOTS else CLOSE)


def quote_time(stamp: Moment) -> Moment:
    """In New York's time. Quotes saved after a close, or with no time that can be placed, are those of the close."""
    zone = stamp.zone
    if (
        stamp.clock is None
        or (zone is None and not stamp.clock)
        or (isinstance(zone, str) and zone not in _ZONES)
    ):
        return Moment(stamp.day, CLOSE)
    time = pd.Timestamp(stamp.day) + stamp.clock
    if zone is not None:
        place = _ZONES[zone] if isinstance(zone, str) else datetime.timezone(zone)
        time = time.tz_localize(place, ambiguous=True, nonexistent="shift_forward")
        time = time.tz_convert(_ZONES["ET"]).tz_localize(None)
    past_friday = time.weekday() - 4
    if past_friday > 0:
        return Moment(time.date() - datetime.timedelta(past_friday), CLOSE)
    return Moment(time.date(), min(CLOSE, (time - time.normalize()).to_pytimedelta()))
