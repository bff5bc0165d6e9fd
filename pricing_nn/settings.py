"""Checks on what users set in configs and keywords."""

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from pricing_nn.errors import InvalidInput, choose

T = TypeVar("T")
LARGEST = 1e30  # squares and products of amounts must not overflow


def check_count(name: str, value: Any, low: int = 1, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        span = f"{low:,} or more" if high == math.inf else f"from {low:,} to {high:,}"
        raise InvalidInput(f"{name} is {value!r}. Give a whole number, {span}.")


def check_number(name: str, value: Any, low: float = 0, high: float = LARGEST, strict: bool = False) -> None:
    """`strict` leaves out both ends."""
    if not isinstance(value, Real) or not low <= float(value) <= high or (strict and value in (low, high)):
        span = f"above {low:g}" if strict else f"of {low:g} or more"
        top = "" if high == LARGEST else f" and {'below' if strict else 'at most'} {high:g}"
        raise InvalidInput(f"{name} is {value!r}. Give a number {span}{top}.")


def settings(holder: type[T], prefix: str, given: Mapping[str, Any], **defaults: Any) -> T:
    """A dataclass from a user's mapping, in which None asks for the default."""
    known = {entry.name: entry for entry in fields(holder)}  # type: ignore[arg-type]
    chosen = {key: value for key, value in given.items() if value is not None}
    for key in chosen:
        choose(f"{prefix} setting", key, known)
    for name, entry in known.items():
        if entry.default is MISSING and entry.default_factory is MISSING and name not in defaults | chosen:
            raise InvalidInput(f"{prefix}.{name} has no default. Give a value.")
    return holder(**defaults | chosen)
