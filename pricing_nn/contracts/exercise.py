"""When a payoff may be claimed. `trait` is what a model or engine must handle, worded to follow "which"."""

from dataclasses import dataclass
from typing import ClassVar

from pricing_nn.contracts.dates import Dates, as_dates


@dataclass(frozen=True)
class European:
    """Exercise at maturity."""

    trait: ClassVar[None] = None


@dataclass(frozen=True)
class Bermudan:
    """Exercise on any of the dates, and at maturity.

    `dates` is a count of equally spaced ones, or a list of years from today. Today counts only if 0 is listed.
    """

    dates: Dates
    trait: ClassVar[str] = "may be exercised on set dates"

    def __post_init__(self) -> None:
        object.__setattr__(self, "dates", as_dates("exercise_dates", self.dates))


@dataclass(frozen=True)
class American:
    """Exercise at any time from today to maturity."""

    trait: ClassVar[str] = "may be exercised at any time"


Exercise = European | Bermudan | American
