"""What the notes on the worst asset share: a knock-in, a redemption at maturity, and perhaps calls."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.events import Memory, Seen, Terms
from pricing_nn.contracts.path import Path, Running, log
from pricing_nn.contracts.stepwise import Stepwise
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind, as_tensor, optional
from pricing_nn.values import Parameter

OBSERVATIONS = "observation_dates"
KNOCKED_IN = Kind(low=0, high=1, advice="It is 1 if the barrier has been hit, and otherwise 0.")


def knock_in_features(path: Path, barrier: Tensor, dates: Dates, knocked_in: Tensor) -> list[Tensor]:
    worst = path.spot.amin(3)
    hits = (worst <= barrier[:, None]) * path.marks(dates)
    clear = (hits.cumsum(2) == 0).to(worst) * (1 - knocked_in[:, None])
    return [clear, clear * path.nearness(log(worst / barrier[:, None].clamp(min=1e-30)), path.time_left())]


@dataclass(frozen=True)
class Note(Stepwise):
    """A note of notional 1, where the strike is the initial level.

    Unless it is called, it repays 1 at maturity, or min(1, worst spot / strike) if it has knocked in: that is,
    if the worst spot was at or below the barrier on a monitoring date.
    """

    if TYPE_CHECKING:  # each note declares these fields, in its own order
        strike: Parameter = 1.0
        barrier: Parameter = None
        observation_dates: Dates | None = None
        monitoring_dates: Dates = 120

    elapsed: Parameter = optional(KINDS["elapsed"], 0.0)  # years since the issue
    knocked_in: Parameter = optional(KNOCKED_IN, 0.0)  # before today
    ranking = -1

    def __post_init__(self) -> None:
        self._default_level("barrier", 0.6)
        super().__post_init__()

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return {"strike", "barrier", "monitoring_dates"}

    def notional(self) -> Parameter:
        return 1.0

    def _has_knocked_in(self, memory: Memory, seen: Seen) -> Tensor:
        return memory["knocked_in"].maximum(seen.low.amin(-1) <= self.barrier)

    def _repayment(self, knocked_in: Tensor, worst: Tensor) -> Tensor:
        return 1 - knocked_in * (1 - worst / self.strike.clamp(min=1e-30)).relu()

    def running(self, path: Path) -> Running:
        features = knock_in_features(path, self.barrier, self.monitoring_dates, self.knocked_in)
        return Running(features, jumps=[self.barrier])


@dataclass(frozen=True)
class CallableNote(Note):
    """It ends on the first observation date with the worst spot at or above that date's call level.

    `autocall_level` may be a list or a tuple with an entry for each observation date. That is kept as its first
    entry and `call_steps`, each entry over the first, so that it scales like any other amount of money.
    """

    if TYPE_CHECKING:
        autocall_level: Parameter = None

    call_steps: tuple[float, ...] | None = optional()
    ending = "called"

    def __post_init__(self) -> None:
        self._default_level("autocall_level", 1.0)
        super().__post_init__()
        if isinstance(self.autocall_level, list | tuple):
            self._split_levels()
        if self.call_steps is not None:
            self._check_steps()

    def _split_levels(self) -> None:
        levels = as_tensor("autocall_level", self.autocall_level).detach()
        if levels.ndim != 1 or not len(levels) or not ((levels > 0) & levels.isfinite()).all():
            raise InvalidInput(
                f"autocall_level is {self.autocall_level!r:.60}. "
                "Give one level, or one above 0 for each observation date."
            )
        object.__setattr__(self, "autocall_level", levels[0].item())
        object.__setattr__(self, "call_steps", _over_the_first(levels.tolist()) if len(levels) > 1 else None)

    def _check_steps(self) -> None:
        steps, dates = self.call_steps, self.observation_dates
        if not isinstance(steps, tuple):
            raise InvalidInput(f"call_steps is {steps!r:.40}. Leave it out, and list autocall_level.")
        if dates is None:
            raise InvalidInput(f"autocall_level has {len(steps)} entries. Give their observation_dates.")
        count = dates if isinstance(dates, int) else len(dates)
        if len(steps) != count:
            raise InvalidInput(
                f"autocall_level has {len(steps)} entries, for {count} observation date(s). "
                "Give one level, or one for each date."
            )
        if set(steps) == {1.0}:
            object.__setattr__(self, "call_steps", None)

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return super().required_terms(given) | {"autocall_level"}

    def redemption(self, times: Tensor) -> Tensor:
        """(n or 1, dates): what a call pays at `times` (n or 1, dates), in years from today."""
        return torch.ones_like(times)

    def call_levels(self, n_dates: int) -> Tensor:
        """(n or 1, dates): on each of the `n_dates` observation dates."""
        steps = self.autocall_level.new_tensor(self.call_steps or [1.0] * n_dates)
        return self.autocall_level[:, None] * steps

    def _settled(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor]:
        """One event's call, knock-in and repayment."""
        worst = seen.close.amin(-1)
        knocked_in = self._has_knocked_in(memory, seen)
        called = memory["is_called"]
        if OBSERVATIONS in terms.schedules:
            step = self.call_steps[terms.places[OBSERVATIONS]] if self.call_steps else 1.0
            called = called.maximum(worst >= step * self.autocall_level)
        cash = (called - memory["is_called"]) * self.redemption(terms.time[:, None])[:, 0]
        if terms.is_last:
            cash = cash + (1 - called) * self._repayment(knocked_in, worst)
        return {"is_called": called, "knocked_in": knocked_in}, cash

    def has_ended(self, memory: Memory) -> Tensor:
        return memory["is_called"] > 0

    def later_terms(self, maturity: float, years: float) -> dict[str, Any]:
        terms = super().later_terms(maturity, years)
        if self.call_steps is None:
            return terms
        steps = self.call_steps[len(self.call_steps) - len(terms[OBSERVATIONS]) :]
        if not steps:
            return terms | {"call_steps": None}
        return terms | {
            "autocall_level": steps[0] * self.autocall_level,
            "call_steps": _over_the_first(steps),
        }

    def _observations(self, path: Path) -> Dates:
        return self.schedules(path.grid.maturity)[OBSERVATIONS]

    def _near_next_date(self, path: Path, level: Tensor) -> tuple[Tensor, Tensor]:
        """How near the worst spot is to `level` (n or 1, steps + 1 or 1), and how soon that is observed."""
        observed = torch.where(path.marks(self._observations(path)) > 0, path.times, path.times[:, -1:])
        wait = (observed.flip(1).cummin(1).values.flip(1).roll(-1, 1) - path.times).relu()
        near = path.nearness(log(path.spot.amin(3) / level.clamp(min=1e-30)), wait)
        return near, (0.02 / (wait + 0.001)).sqrt()

    def running(self, path: Path) -> Running:
        marks = path.marks(self._observations(path))
        level = next_level = self.autocall_level[:, None]
        if self.call_steps:
            levels = self.call_levels(len(self.call_steps))
            passed = marks.cumsum(0).long()
            level = levels[:, (passed - 1).clamp(min=0)]
            next_level = levels[:, passed.clamp(max=len(self.call_steps) - 1)]
        calls = (path.spot.amin(3) >= level) * marks
        alive = (calls.cumsum(2) == 0).to(calls)
        near, sharpness = self._near_next_date(path, next_level)
        features = [near, (1 - near * near) * sharpness, sharpness, *super().running(path).features]
        return Running(features, alive, [self.barrier, self.autocall_level])


def _over_the_first(levels: list[float] | tuple[float, ...]) -> tuple[float, ...]:
    return tuple(level / levels[0] for level in levels)
