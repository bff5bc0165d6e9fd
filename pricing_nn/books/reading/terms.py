"""A product's terms that are not numbers, which like rows share: its words and its schedules."""

import re
from collections.abc import Collection, Mapping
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
_SPELLINGS = {
    "barrier_type": _BARRIER_TYPES,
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
    """A count, or times in years from a list of those or of calendar dates."""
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


def missing_history(
    payoff: type[Payoff], terms: Mapping[str, Term], given: Collection[str], never_hit: bool
) -> str | None:
    """Why a trade that began before today cannot be priced from the terms `given`, or None if it can."""
    own = {field.name for field in fields(payoff)}
    if not payoff.path_dependent:
        return None
    if "elapsed" not in own and payoff not in PAYOFFS.values():
        return "its path so far would be left out. Book only what remains, with no issue date."
    for record in own & {"running_min", "running_max"}:
        return None if record in given else f"its prices so far would be left out. Give {record}."
    if "barrier" in own:
        # A schedule holds no past dates, so only a continuous barrier has been watched since the issue.
        if never_hit or terms.get("monitoring") != "continuous":
            return None
        return "its barrier may have been hit since. If it was not, add a column knocked_in that says no."
    if "elapsed" in own:
        return None
    return "its fixings so far would be left out. Book only what remains, with the terms adjusted and no issue date."
