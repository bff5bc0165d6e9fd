"""Listed options as brokers spell them."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass

_ROOT = r"(?P<root>[A-Z0-9][A-Z0-9./]{0,9}?)"
_STRIKE = r"\$?(?P<strike>\d[\d,]*(?:\.\d+)?)"
_RIGHT = r"(?P<right>C|P|CALL|PUT)"
# Each with the forms of its date. These brokers are American, so the month comes before the day.
_SPELLINGS = [
    (re.compile(pattern), forms)
    for pattern, forms in (
        # The OCC's, with the strike in thousandths: AAPL  260116C00150000
        (rf"{_ROOT} ?(?P<date>\d{{6}})(?P<right>[CP])(?P<thousandths>\d{{8}})", ["%y%m%d"]),
        # Fidelity's: -AAPL260116C150
        (rf"[-+.]?{_ROOT}(?P<date>\d{{6}})(?P<right>[CP])(?P<strike>\d{{1,5}}(?:\.\d+)?)", ["%y%m%d"]),
        # Schwab's: AAPL 01/16/2026 150.00 C
        (rf"{_ROOT} (?P<date>\d\d?/\d\d?/\d{{2,4}}) {_STRIKE} {_RIGHT}", ["%m/%d/%Y", "%m/%d/%y"]),
        # Interactive Brokers': AAPL 16JAN26 150 C
        (rf"{_ROOT} (?P<date>\d\d[A-Z]{{3}}\d\d) {_STRIKE} {_RIGHT}", ["%d%b%y"]),
        # In words: AAPL JAN 16 2026 $150 CALL
        (rf"{_ROOT} (?P<date>[A-Z]{{3}} \d\d?,? '?\d{{2,4}}) {_STRIKE} {_RIGHT}", ["%b %d %Y", "%b %d %y"]),
    )
]
# Cboe's second roots of options on one index.
INDICES = {"SPXW": "SPX", "NDXP": "NDX", "RUTW": "RUT"}


@dataclass(frozen=True)
class Option:
    root: str
    right: str  # call or put
    strike: float
    expiry: datetime.date


def read_option(text: str) -> Option | None:
    """None if it is in no known spelling."""
    plain = " ".join(text.upper().split()).removeprefix("'")
    for pattern, forms in _SPELLINGS:
        if not (match := pattern.fullmatch(plain)):
            continue
        said = match.groupdict()
        strike = (
            float(said["strike"].replace(",", "")) if "strike" in said else int(said["thousandths"]) / 1000
        )
        for form in forms:
            with suppress(ValueError):
                expiry = datetime.datetime.strptime(re.sub("[,']", "", said["date"]), form).date()
                return Option(said["root"], "call" if said["right"][0] == "C" else "put", strike, expiry)
    return None
