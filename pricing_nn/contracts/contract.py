"""A payoff, and when it may be claimed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pricing_nn.contracts.dates import Dates, Grid, same_dates
from pricing_nn.contracts.exercise import American, Bermudan, European, Exercise
from pricing_nn.contracts.path import PathPayoff
from pricing_nn.contracts.payoff import Payoff
from pricing_nn.contracts.shapes import Jump
from pricing_nn.errors import InvalidInput, Unsupported, choose
from pricing_nn.parameters import parameters_of
from pricing_nn.settings import settings

PATH_DEPENDENT = "depends on the path"
STYLES = ("european", "bermudan", "american")


@dataclass(frozen=True)
class Contract:
    """A payoff, and when it may be claimed: `European()`, `Bermudan(dates)` or `American()`.

    Early exercise needs a payoff on the spots alone, with no jumps.

    >>> contract = Contract(Put(strike=100), American())
    """

    payoff: Payoff
    exercise: Exercise = field(default_factory=European)

    def __post_init__(self) -> None:
        if not isinstance(self.payoff, Payoff):
            raise InvalidInput(f"{self.payoff!r} is not a payoff. Write, for example, Contract(Call()).")
        if not isinstance(self.exercise, Exercise):
            raise InvalidInput(f"{self.exercise!r} is not an exercise. Give American() or Bermudan(dates).")
        if self.is_early and (self.payoff.path_dependent or isinstance(self.payoff.shape(), Jump)):
            raise Unsupported(
                f"{self.product} is not supported. Early exercise needs a payoff on the spots, without jumps."
            )

    @classmethod
    def named(cls, payoff: type[Payoff], style: str, terms: Mapping[str, Any]) -> "Contract":
        """From a config or a file. `style` is european, bermudan or american, and None is a term's default."""
        own, dates = {k: v for k, v in terms.items() if k != "exercise_dates"}, terms.get("exercise_dates")
        choose("exercise", style, dict.fromkeys(STYLES))
        if (style == "bermudan") != (dates is not None):
            raise InvalidInput(
                f"exercise_dates is {dates} and the exercise is {style}. Only a Bermudan has them, and it must."
            )
        exercise = Bermudan(dates) if dates is not None else American() if style == "american" else European()
        return cls(settings(payoff, "asset", own), exercise)

    @property
    def style(self) -> str:
        return type(self.exercise).__name__.lower()

    @property
    def is_early(self) -> bool:
        return not isinstance(self.exercise, European)

    @property
    def product(self) -> str:
        return f"{self.style}_" * self.is_early + self.payoff.product()

    def schedules(self, maturity: float) -> dict[str, Dates]:
        if isinstance(self.exercise, Bermudan):
            return {"exercise_dates": self.exercise.dates}
        return self.payoff.schedules(maturity) if isinstance(self.payoff, PathPayoff) else {}

    @property
    def has_listed_dates(self) -> bool:
        """Whether some dates stay where they are when the maturity changes."""
        return any(not isinstance(dates, int) for dates in self.schedules(1.0).values())

    def has_terms_of(self, other: "Contract", maturity: float) -> bool:
        """Whether all but their numbers are the same. A count of dates equals the same dates listed."""
        if type(self.payoff) is not type(other.payoff) or self.product != other.product:
            return False
        ours, theirs = self.schedules(maturity), other.schedules(maturity)
        words = (
            vars(self.payoff).keys() - parameters_of(self.payoff).keys() - parameters_of(other.payoff).keys()
        )
        return all(
            getattr(self.payoff, name) == getattr(other.payoff, name) for name in words - ours.keys()
        ) and all(same_dates(ours[name], theirs[name], maturity) for name in ours)

    @property
    def can_be_claimed_today(self) -> bool:
        dates = self.schedules(1.0).get("exercise_dates")
        return isinstance(self.exercise, American) or (isinstance(dates, tuple) and dates[0] == 0)

    def exercise_columns(self, grid: Grid) -> list[int]:
        """The dates of a grid, before maturity, on which the payoff may be claimed."""
        if isinstance(self.exercise, Bermudan):
            return [column for column in grid.columns(self.exercise.dates) if column < grid.n_steps]
        return list(range(grid.n_steps)) if self.is_early else []

    def check_dates(self, maturity: float) -> None:
        Grid.of(self.schedules(maturity), maturity)

    @property
    def traits(self) -> frozenset[str]:
        """What a model or engine must handle to price this, each worded to follow "which"."""
        return frozenset(filter(None, [PATH_DEPENDENT * self.payoff.path_dependent, self.exercise.trait]))
