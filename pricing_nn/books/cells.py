"""Numbers as people type them. What could mean two things is refused, never guessed."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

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

    @classmethod
    def of(cls, columns: Iterable[np.ndarray], default: str) -> "NumberStyle":
        """From the way that a file writes its other numbers, or `default` if none of them shows it."""
        seen: set[str] = set()
        for column in columns:
            text = "\n".join(column)
            for mark in {".", ","} - seen:
                if ("," in text or mark == ".") and _EVIDENCE[mark].search(text):
                    seen.add(mark)
        if not seen:
            return cls(default)
        return cls(seen.pop() if len(seen) == 1 else "")

    def number(self, text: str) -> float:
        """Raises ValueError, in words that follow the column's name."""
        body = _SPACED_THOUSANDS.sub("", text.translate(_CLUTTER)).strip()
        if body.startswith("(") and body.endswith(")"):  # an accountant's minus
            body = f"-{body[1:-1].strip()}"
        body, percent = body.removesuffix("%").strip(), body.endswith("%")
        if _EITHER.fullmatch(body):
            marks = self.decimal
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
        text = "\n".join(cells)
        if re.search(r"[^\d.+\-eE\n]", text):
            return False
        return self.decimal == "." or not re.search(rf"(?m)^{_EITHER.pattern}$", text)
