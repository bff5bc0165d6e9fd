"""Numbers and dates as people type them. What could mean two things is refused, never guessed."""

import datetime
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

_CLUTTER = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"} | dict.fromkeys("$€£¥"))
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 is a thousand or a little over one
_FORMS = {
    ".": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?|,\d+)(?:[eE][-+]?\d+)?"),
}
# What shows that a mark is the decimal one: it cannot be grouping thousands, or the other one is.
_EVIDENCE = {
    mark: re.compile(
        rf"[{mark}](?:\d{{1,2}}|\d{{4,}})(?![\d.,])|(?<![\d.,])0[{mark}]\d|\d[{other}]\d{{3}}[.,]\d"
    )
    for mark, other in (".,", ",.")
}


@dataclass(frozen=True)
class NumberStyle:
    decimal: str  # the decimal mark, or empty if the file does not settle it
    point_is_decimal: bool = False  # in a number such as 1.234, even so

    @classmethod
    def of(cls, columns: Iterable[np.ndarray], separator: str) -> "NumberStyle":
        """From the way that a file writes its other numbers."""
        seen = {"."} if not separator else set()
        for column in columns:
            text = "\n".join(column)
            seen |= {
                mark
                for mark, sign in _EVIDENCE.items()
                if mark not in seen and re.search("[.,]" if mark == "." else ",", text) and sign.search(text)
            }
        if not seen and separator == ",":
            seen = {"."}
        return cls(seen.pop()) if len(seen) == 1 else cls("", separator in (",", ""))

    def number(self, text: str) -> float:
        """Raises ValueError, in words that follow the column's name."""
        body = _SPACED_THOUSANDS.sub("", text.translate(_CLUTTER)).strip()
        if body.startswith("(") and body.endswith(")"):  # an accountant's minus
            body = f"-{body[1:-1].strip()}"
        body, percent = body.removesuffix("%").strip(), body.endswith("%")
        if _EITHER.fullmatch(body):
            marks = self.decimal or ("." if self.point_is_decimal and "." in body else "")
            if not marks:
                whole, fraction = re.split("[.,]", body)
                raise ValueError(
                    f"is {text!r}, which could mean two numbers. Write {whole}{fraction} or {body}0"
                )
        else:
            marks = ".,"
        for mark in marks:
            if _FORMS[mark].fullmatch(body):
                digits = body.replace("," if mark == "." else ".", "").replace(",", ".")
                if math.isfinite(value := float(digits)):
                    return value / 100 if percent else value
        raise ValueError(f"is {text!r:.40}, which is not a number. Write one, or a list such as 0.2|0.25")

    def numbers(self, text: str) -> list[float]:
        return [self.number(entry) for entry in text.split("|")]

    def is_plain(self, cells: np.ndarray) -> bool:
        """Whether `float` reads these cells as `number` would, which is many times faster."""
        return self.decimal == "." and not re.search(r"[^\d.+\-eE\n]", "\n".join(cells))


_SLASHED = re.compile(r"(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2})")
_TIME = re.compile(r"[T\s]+\d{1,2}:\d{2}.*")
_NAMED_MONTHS = [f"{order} {year}" for order in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%y", "%Y")]


@dataclass(frozen=True)
class DateStyle:
    day_first: bool | None = None  # in 03/04/2027

    @classmethod
    def of(cls, cells: Iterable[str]) -> "DateStyle":
        """A date such as 17/12/2027 settles the order for the others."""
        found = (
            _SLASHED.fullmatch(_TIME.sub("", cell).strip()) for cell in chain(*(c.split("|") for c in cells))
        )
        pairs = [(int(match[1]), int(match[2])) for match in found if match]
        orders = {
            first > 12 for first, second in pairs if min(first, second) <= 12 < max(first, second) <= 31
        }
        return cls(orders.pop() if len(orders) == 1 else None)

    def date(self, text: str) -> datetime.date:
        """Raises ValueError, in words that follow the column's name."""
        body = _TIME.sub("", text).strip()
        forms = (
            ["%Y %m %d"]
            if re.match(r"\d{4}\D", body)
            else ["%Y%m%d"]
            if re.fullmatch(r"\d{8}", body)
            else _NAMED_MONTHS
        )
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
        spaced = re.sub(
            r"(?<=\d)(?:st|nd|rd|th)\b|[\s./,-]+|(?<=\d)(?=[A-Za-z]{3})|(?<=[A-Za-z])(?=\d)", " ", body
        )
        for form in forms:
            try:
                date = datetime.datetime.strptime(re.sub(r"(?i)\bsept\b", "Sep", spaced), form).date()
            except ValueError:
                continue
            return date.replace(year=2000 + date.year % 100) if "%y" in form else date
        raise ValueError(f"is {text!r:.40}, which is not a date. Write it as 2027-12-17")
