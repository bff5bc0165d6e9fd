"""Moves of a whole market, which are kept apart from it so that they cost nothing until a number is looked up."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from pricing_nn.books.market_data.correlations import Pair, pair
from pricing_nn.books.market_data.source import symbol
from pricing_nn.errors import InvalidInput


@dataclass(frozen=True)
class Change:
    for_all: float
    by_key: Mapping[str | Pair, float]

    @classmethod
    def checked(
        cls, what: str, given: float | Mapping[Any, float], known: Container[Any], least: float = -math.inf
    ) -> "Change":
        for value in given.values() if isinstance(given, Mapping) else [given]:
            if not (isinstance(value, Real) and math.isfinite(value) and value >= least):
                raise InvalidInput(f"A change of {what} is {value!r:.40}. Write a fall of 20% as -0.2.")
        if not isinstance(given, Mapping):
            return cls(given, {})
        by_key = {
            symbol(key) if isinstance(key, str) else pair(*map(symbol, key)): value
            for key, value in given.items()
        }
        for key in by_key:
            if key not in known:
                raise InvalidInput(
                    f"{what} shifts {key!r:.60}, which the market does not have. Check its name."
                )
        return cls(0.0, by_key)

    def of(self, key: str | Pair) -> float:
        return self.by_key.get(key, self.for_all)


@dataclass(frozen=True)
class Shift:
    spots: Change  # relative
    vols: Change
    rates: Change
    correlations: Change
