"""Structured products on the worst of several assets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.events import Memory, Seen, Terms
from pricing_nn.contracts.notes import KNOCKED_IN, OBSERVATIONS, CallableNote, Note, knock_in_features
from pricing_nn.contracts.path import Path, Running
from pricing_nn.contracts.stepwise import Stepwise
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import Kind, number, optional
from pricing_nn.values import Parameter

_PERIOD_COUPON = Kind(low=0, high=0.9, advice="It is a decimal, paid on each date: write 0.02 for 2%.")
_MISSED_COUPONS = Kind(low=0, high=3000, advice="It is a number of coupons, 0 or more.")


def quarters_to(maturity: float) -> tuple[float, ...]:
    """The dates after today that are a whole number of quarters before `maturity`, in years."""
    count = max(1, math.ceil(4 * maturity - 1e-6))
    return tuple(maturity - k / 4 for k in reversed(range(count)))


@dataclass(frozen=True)
class WorstOfBarrierPut(Stepwise):
    """Pays max(K - min(S), 0) if the worst spot was at or below the barrier on a monitoring date.

    `barrier` is by default 0.7 of the strike. `knocked_in` is 1 if it was hit before today.
    """

    strike: Parameter = 1.0
    barrier: Parameter = None  # 0.7 of the strike
    monitoring_dates: Dates = 100
    knocked_in: Parameter = optional(KNOCKED_IN, 0.0)  # before today
    ranking = -1
    memory = ("knocked_in",)
    advances_on_any_date = True

    def __post_init__(self) -> None:
        self._default_level("barrier", 0.7)
        super().__post_init__()

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        knocked_in = memory["knocked_in"].maximum(seen.low.amin(-1) <= self.barrier)
        cash = knocked_in * (self.strike - seen.close.amin(-1)).relu() if terms.is_last else 0.0
        return {"knocked_in": knocked_in}, cash

    def running(self, path: Path) -> Running:
        features = knock_in_features(path, self.barrier, self.monitoring_dates, self.knocked_in)
        return Running(features, jumps=[self.barrier])


@dataclass(frozen=True)
class Autocallable(CallableNote):
    """A note of notional 1, where the strike is the initial level.

    On the first observation date t with the worst spot at or above that date's `autocall_level`, it pays
    1 + coupon (elapsed + t) and ends. Otherwise it pays 1 at maturity, or min(1, worst spot / strike) if
    the worst spot was at or below the barrier on a monitoring date.

    coupon: a decimal a year.
    autocall_level: by default the strike. A list has a level for each date, and is kept as its first entry and
        `call_steps`, each entry over the first.
    barrier: by default 0.6 of the strike.
    observation_dates: by default every quarter, counted back from maturity.
    elapsed: the years since the issue.
    knocked_in: 1 if the barrier was hit before today.

    >>> note = Autocallable(coupon=0.07, barrier=0.6, observation_dates=[0.5, 1.0], monitoring_dates=252)
    """

    strike: Parameter = 1.0
    coupon: Parameter = 0.08  # a year
    autocall_level: Parameter = None  # the strike; or a list, with a level for each observation date
    barrier: Parameter = None  # 0.6 of the strike
    observation_dates: Dates | None = None  # every quarter, counted back from maturity
    monitoring_dates: Dates = 120
    memory = ("is_called", "knocked_in")
    advances_on_any_date = True

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return super().required_terms(given) | {"coupon"}

    def schedules(self, maturity: float) -> dict[str, Dates]:
        calls = quarters_to(maturity) if self.observation_dates is None else self.observation_dates
        return {OBSERVATIONS: calls} | super().schedules(maturity)

    def redemption(self, times: Tensor) -> Tensor:
        return 1 + self.coupon[:, None] * (self.elapsed[:, None] + times)

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor]:
        return self._settled(memory, seen, terms)


@dataclass(frozen=True)
class Phoenix(CallableNote):
    """A note that pays `period_coupon` on each observation date with the worst spot at or above `coupon_barrier`.

    With `memory` it then pays the coupons that it missed too. After that, at or above the date's `autocall_level`,
    it pays 1 and ends. At maturity it repays as an `Autocallable` does.

    `coupon_barrier` is by default 0.7 of the strike, and `missed_coupons` counts those since the last that was paid.
    Its other terms are those of `Autocallable`.
    """

    strike: Parameter = 1.0
    period_coupon: Parameter = number(_PERIOD_COUPON, 0.02)
    coupon_barrier: Parameter = None  # 0.7 of the strike
    autocall_level: Parameter = None  # the strike; or a list, with a level for each observation date
    barrier: Parameter = None  # 0.6 of the strike
    observation_dates: Dates = 12
    monitoring_dates: Dates = 120
    memory: bool = field(default=False, kw_only=True)  # type: ignore[assignment, misc]
    missed_coupons: Parameter = optional(_MISSED_COUPONS, 0.0)  # since the last that was paid
    advances_on_any_date = True

    def __post_init__(self) -> None:
        self._default_level("coupon_barrier", 0.7)
        if self.memory not in (True, False):
            raise InvalidInput(f"memory is {self.memory!r:.40}. Give True or False.")
        super().__post_init__()

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return super().required_terms(given) | {"period_coupon", "coupon_barrier", OBSERVATIONS}

    def remembered(self) -> tuple[str, ...]:
        return ("is_called", "knocked_in", "missed_coupons")

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor]:
        settled, cash = self._settled(memory, seen, terms)
        missed = memory["missed_coupons"]
        if OBSERVATIONS in terms.schedules:
            is_paid = seen.close.amin(-1) >= self.coupon_barrier
            n_coupons = 1 + missed if self.memory else 1
            cash = cash + (1 - memory["is_called"]) * is_paid * n_coupons * self.period_coupon
            missed = (1 + missed) * ~is_paid
        return settled | {"missed_coupons": missed}, cash

    def running(self, path: Path) -> Running:
        running = super().running(path)
        near, sharpness = self._near_next_date(path, self.coupon_barrier[:, None])
        features = [near, (1 - near * near) * sharpness]
        if self.memory:
            marks = path.marks(self.observation_dates)
            due = self.missed_coupons[:, None] + marks.cumsum(0)
            is_paid = (path.spot.amin(3) >= self.coupon_barrier[:, None]) * marks
            missed = due - (is_paid * due).cummax(2).values
            features.append(10 * self.period_coupon[:, None] * missed)
        return replace(
            running, features=running.features + features, jumps=[*running.jumps, self.coupon_barrier]
        )


@dataclass(frozen=True)
class ReverseConvertible(Note):
    """A note that pays `period_coupon` on every observation date. At maturity it repays as an `Autocallable` does."""

    strike: Parameter = 1.0
    period_coupon: Parameter = number(_PERIOD_COUPON, 0.02)
    barrier: Parameter = None  # 0.6 of the strike
    observation_dates: Dates = 4
    monitoring_dates: Dates = 100
    memory = ("knocked_in",)
    advances_on_any_date = True

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return super().required_terms(given) | {"period_coupon", OBSERVATIONS}

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        knocked_in = self._has_knocked_in(memory, seen)
        cash = self.period_coupon if OBSERVATIONS in terms.schedules else 0.0
        if terms.is_last:
            cash = cash + self._repayment(knocked_in, seen.close.amin(-1))
        return {"knocked_in": knocked_in}, cash
