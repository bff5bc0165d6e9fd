"""A product's terms that are not numbers, which like rows share: its words and its schedules."""

import re
from dataclasses import fields

from pricing_nn.books.cells import NumberStyle
from pricing_nn.books.dates import has_dates
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.words import NO, YES, canonical
from pricing_nn.contracts import PAYOFFS, Dates, Payoff
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market

Term = str | bool | Dates

_BARRIER_TYPES = {
    spelling: f"{way}_{effect}"
    for way in ("down", "up")
    for effect in ("out", "in")
    for spelling in (
        *(way + joint + effect for joint in ("", "and", "n", "knock", "andknock")),
        *(way[0] + joint + effect[0] for joint in ("", "a", "n")),
        f"knock{effect}{way}",
    )
}
_KNOCKS = {"knockout": "knock_out", "ko": "knock_out", "dko": "knock_out", "out": "knock_out"}
_KNOCKS |= {"knockin": "knock_in", "ki": "knock_in", "dki": "knock_in", "in": "knock_in"}
_SPELLINGS = {
    "barrier_type": _BARRIER_TYPES | _KNOCKS,
    "average": {"arith": "arithmetic", "geo": "geometric", "geom": "geometric"},
    "monitoring": {"cont": "continuous", "disc": "discrete"},
}


def read_word(holder: type[Payoff] | type[Market], name: str, cell: str, style: NumberStyle) -> Term:
    """As the type of the payoff's or the market's field: a word, a whole number, or yes or no."""
    field = next(field for field in fields(holder) if field.name == name)
    if isinstance(field.default, bool) or field.type in (bool, "bool"):
        if cell.lower() not in YES | NO:
            raise InvalidInput(f"{name} is {cell!r:.40}. Write yes or no.")
        return cell.lower() in YES
    if isinstance(field.default, int) or field.type in (int, "int"):
        numbers = _numbers(name, cell, style)
        if len(numbers) > 1 or not numbers[0].is_integer():
            raise InvalidInput(f"{name} is {cell!r:.40}. Write a whole number.")
        return int(numbers[0])
    if issubclass(holder, tuple(PAYOFFS.values())) and canonical(cell) in _SPELLINGS.get(name, {}):
        return _SPELLINGS[name][canonical(cell)]
    return re.sub(r"[\W_]+(?:and[\W_]+)?", "_", cell.lower())


def read_schedule(name: str, cell: str, style: NumberStyle, calendar: Calendar, part_day: float) -> Dates:
    """A count, or times in years from a list of those or of calendar dates. Past ones are negative."""
    entries = cell.removesuffix("|")
    if has_dates(cell):
        try:
            return tuple(calendar.event(entry, part_day) for entry in entries.split("|"))
        except ValueError as error:
            raise InvalidInput(f"{name} {error}.") from None
    times = _numbers(name, entries, style)
    return tuple(times) if "|" in cell or not times[0].is_integer() else int(times[0])


def _numbers(name: str, cell: str, style: NumberStyle) -> list[float]:
    try:
        return style.numbers(cell)
    except ValueError as error:
        raise InvalidInput(f"{name} {error}.") from None
