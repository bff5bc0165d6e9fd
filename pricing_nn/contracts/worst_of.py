"""Structured products on the worst of several assets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.path import Path, Running, log
from pricing_nn.contracts.stepwise import Memory, Seen, Stepwise, Terms
from pricing_nn.values import Parameter


def quarters_to(maturity: float) -> tuple[float, ...]:
    """The dates after today that are a whole number of quarters before `maturity`, in years."""
    count = max(1, math.ceil(4 * maturity - 1e-6))
    return tuple(maturity - k / 4 for k in reversed(range(count)))


def _knock_in_features(path: Path, worst: Tensor, barrier: Tensor, dates: Dates) -> list[Tensor]:
    hits = (worst <= barrier[:, None]) * path.marks(dates)
    clear = (hits.cumsum(2) == 0).to(worst)
    return [clear, clear * path.nearness(log(worst / barrier[:, None].clamp(min=1e-30)), path.time_left())]


@dataclass(frozen=True)
class WorstOfBarrierPut(Stepwise):
    """Pays max(K - min(S), 0) if the worst spot was at or below the barrier on a monitoring date."""

    strike: Parameter = 1.0
    barrier: Parameter = None  # 0.7 of the strike
    monitoring_dates: Dates = 100
    ranking = -1

    def __post_init__(self) -> None:
        self._default_level("barrier", 0.7)
        super().__post_init__()

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor]:
        knocked_in = seen.low.amin(-1) <= self.barrier
        return memory, knocked_in * (self.strike - seen.close.amin(-1)).relu()

    def running(self, path: Path) -> Running:
        features = _knock_in_features(path, path.spot.amin(3), self.barrier, self.monitoring_dates)
        return Running(features, jumps=[self.barrier])


@dataclass(frozen=True)
class Autocallable(Stepwise):
    """A note of notional 1, where the strike is the initial level.

    On the first observation date t with the worst spot at or above `autocall_level`, it pays
    1 + coupon (elapsed + t) and ends. Otherwise it pays 1 at maturity, or min(1, worst spot / strike) if
    the worst spot was at or below the barrier on a monitoring date.
    """

    strike: Parameter = 1.0
    coupon: Parameter = 0.08  # a year
    autocall_level: Parameter = None  # the strike
    barrier: Parameter = None  # 0.6 of the strike
    observation_dates: Dates | None = None  # every quarter, counted back from maturity
    monitoring_dates: Dates = 120
    elapsed: Parameter = field(default=0.0, kw_only=True)  # years since the issue
    ranking = -1
    memory = ("is_called", "has_knocked_in")

    def __post_init__(self) -> None:
        self._default_level("autocall_level", 1.0)
        self._default_level("barrier", 0.6)
        super().__post_init__()

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return {"strike", "coupon", "autocall_level", "barrier", "monitoring_dates"}

    def notional(self) -> Parameter:
        return 1.0

    def schedules(self, maturity: float) -> dict[str, Dates]:
        calls = quarters_to(maturity) if self.observation_dates is None else self.observation_dates
        return {"observation_dates": calls} | super().schedules(maturity)

    def _schedule_names(self) -> list[str]:
        never_called = isinstance(self.observation_dates, tuple) and not self.observation_dates
        names = super()._schedule_names()
        return [name for name in names if not (never_called and name == "observation_dates")]

    def redemption(self, times: Tensor) -> Tensor:
        """(n or 1, dates): what a call pays at `times` (n or 1, dates), in years from today."""
        return 1 + self.coupon[:, None] * (self.elapsed[:, None] + times)

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor]:
        worst = seen.close.amin(-1)
        knocked_in = memory["has_knocked_in"].maximum(seen.low.amin(-1) <= self.barrier)
        called = memory["is_called"]
        if "observation_dates" in terms.schedules:
            called = called.maximum(worst >= self.autocall_level)
        cash = (called - memory["is_called"]) * self.redemption(terms.time[:, None])[:, 0]
        if terms.is_last:
            loss = knocked_in * (1 - worst / self.strike.clamp(min=1e-30)).relu()
            cash = cash + (1 - called) * (1 - loss)
        return {"is_called": called, "has_knocked_in": knocked_in}, cash

    def _observations(self, path: Path) -> Tensor:
        return path.marks(self.schedules(path.grid.maturity)["observation_dates"])

    def _alive(self, path: Path, worst: Tensor) -> Tensor:
        calls = (worst >= self.autocall_level[:, None]) * self._observations(path)
        return (calls.cumsum(2) == 0).to(worst)

    def running(self, path: Path) -> Running:
        worst = path.spot.amin(3)
        observed = torch.where(self._observations(path) > 0, path.times, path.times[:, -1:])
        wait = (observed.flip(1).cummin(1).values.flip(1).roll(-1, 1) - path.times).relu()  # to the next one
        near = path.nearness(log(worst / self.autocall_level[:, None].clamp(min=1e-30)), wait)
        sharpness = (0.02 / (wait + 0.001)).sqrt()
        features = [near, (1 - near * near) * sharpness, sharpness]
        features += _knock_in_features(path, worst, self.barrier, self.monitoring_dates)
        return Running(features, self._alive(path, worst), [self.barrier, self.autocall_level])
