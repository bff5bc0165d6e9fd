"""Structured products on the worst of several assets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.path import Path, PathPayoff, Running, log
from pricing_nn.state import Parameter


def _hits(worst: Tensor, barrier: Tensor, marks: Tensor) -> Tensor:
    return (worst <= barrier[:, None]) * marks


def _knock_in_features(path: Path, worst: Tensor, barrier: Tensor, dates: Dates) -> list[Tensor]:
    clear = (_hits(worst, barrier, path.marks(dates)).cumsum(2) == 0).to(worst)
    return [clear, clear * path.nearness(log(worst / barrier[:, None].clamp(min=1e-30)), path.time_left())]


@dataclass(frozen=True)
class WorstOfBarrierPut(PathPayoff):
    """Pays max(K - min(S), 0) if the worst spot was at or below the barrier on a monitoring date."""

    strike: Parameter = 1.0
    barrier: Parameter = None  # 0.7 of the strike
    monitoring_dates: Dates = 100
    ranking = -1

    def __post_init__(self) -> None:
        self._default_level("barrier", 0.7)
        super().__post_init__()

    def __call__(self, path: Path) -> Tensor:
        worst = path.spot.amin(3)
        knocked_in = _hits(worst, self.barrier, path.marks(self.monitoring_dates)).amax(2)
        return knocked_in * (self.strike - worst[..., -1]).relu()

    def running(self, path: Path) -> Running:
        features = _knock_in_features(path, path.spot.amin(3), self.barrier, self.monitoring_dates)
        return Running(features, jumps=[self.barrier])


@dataclass(frozen=True)
class Autocallable(PathPayoff):
    """A note of notional 1, where the strike is the initial level.

    On the first observation date t with the worst spot at or above `autocall_level`, it pays
    1 + coupon t and ends. Otherwise it pays 1 at maturity, or min(1, worst spot / strike) if the worst
    spot was at or below the barrier on a monitoring date.
    """

    strike: Parameter = 1.0
    coupon: Parameter = 0.08  # a year
    autocall_level: Parameter = None  # the strike
    barrier: Parameter = None  # 0.6 of the strike
    observation_dates: Dates | None = None  # every quarter from today
    monitoring_dates: Dates = 120
    elapsed: Parameter = 0.0  # years since the issue
    ranking = -1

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
        quarters = tuple(k / 4 for k in range(1, int(4 * maturity + 1e-9) + 1))
        return {"observation_dates": quarters} | super().schedules(maturity)

    def _observations(self, path: Path) -> Tensor:
        return path.marks(self.schedules(path.grid.maturity)["observation_dates"])

    def _alive(self, path: Path, worst: Tensor) -> Tensor:
        calls = (worst >= self.autocall_level[:, None]) * self._observations(path)
        return (calls.cumsum(2) == 0).to(worst)

    def __call__(self, path: Path) -> Tensor:
        worst = path.spot.amin(3)
        alive, redemption = (
            self._alive(path, worst),
            (1 + self.coupon[:, None] * (self.elapsed[:, None] + path.times)) * path.interest(),
        )
        called = (1 - alive[..., 0]) * redemption[:, 0] - (alive.diff() * redemption[:, 1:]).sum(2)
        knocked_in = _hits(worst, self.barrier, path.marks(self.monitoring_dates)).amax(2)
        loss = knocked_in * (1 - worst[..., -1] / self.strike.clamp(min=1e-30)).relu()
        return called + alive[..., -1] * (1 - loss)

    def running(self, path: Path) -> Running:
        worst = path.spot.amin(3)
        observed = torch.where(self._observations(path) > 0, path.times, path.times[:, -1:])
        wait = (observed.flip(1).cummin(1).values.flip(1).roll(-1, 1) - path.times).relu()  # to the next one
        near = path.nearness(log(worst / self.autocall_level[:, None].clamp(min=1e-30)), wait)
        sharpness = (0.02 / (wait + 0.001)).sqrt()
        features = [near, (1 - near * near) * sharpness, sharpness]
        features += _knock_in_features(path, worst, self.barrier, self.monitoring_dates)
        return Running(features, self._alive(path, worst), [self.barrier, self.autocall_level])
