"""Single barriers on one asset. Touching the barrier is a hit."""

import math
from dataclasses import dataclass
from typing import ClassVar, TypeGuard

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.path import Path, PathPayoff, Running, log
from pricing_nn.errors import choose
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class _Barrier(PathPayoff):
    """A knock-out pays `rebate` when it is hit; a knock-in that is never hit pays it at maturity.

    A continuous barrier that today's spot is past has been hit. A discrete one looks only on its dates.
    """

    strike: Parameter = 1.0
    barrier: Parameter = None  # 0.8 of the strike if down, 1.2 if up
    barrier_type: str = "down_out"
    rebate: Parameter = 0.0
    monitoring: str = "discrete"
    monitoring_dates: Dates = 100  # for a continuous barrier, only the simulation's steps
    sign: ClassVar[int]
    n_assets = 1

    def __post_init__(self) -> None:
        choose("barrier_type", self.barrier_type, dict.fromkeys(["down_out", "down_in", "up_out", "up_in"]))
        choose("monitoring", self.monitoring, dict.fromkeys(["discrete", "continuous"]))
        self._default_level("barrier", 1 - 0.2 * self.side)
        super().__post_init__()

    @property
    def side(self) -> int:
        """1 if the spot lives above the barrier, -1 if below."""
        return 1 if self.barrier_type.startswith("down") else -1

    @property
    def knocks_out(self) -> bool:
        return self.barrier_type.endswith("out")

    def is_hit(self, spot: Tensor) -> Tensor:
        """Whether spots (n,) are on the barrier or past it."""
        return self.side * (spot - self.barrier) <= 0

    def _clearance(self, path: Path) -> Tensor:
        return self.side * (log(path.spot[..., 0]) - log(self.barrier)[:, None])

    def _survival(self, path: Path) -> tuple[Tensor, Tensor]:
        """The chance of no hit up to each date given the path, and the interest on a rebate for each step."""
        clear, interest = self._clearance(path).relu(), path.interest()
        if self.monitoring == "discrete":
            hits = (clear == 0) * path.marks(self.monitoring_dates)
            return (hits.cumsum(2) == 0).to(clear), interest[:, 1:]
        # Between two dates the path is a Brownian bridge, whose chance and mean time of a hit are known.
        width = (path.vol * path.times.diff().sqrt()).clamp(min=1e-12)
        start, end = clear[..., :-1] / width, clear[..., 1:] / width
        passes = torch.cat([(clear[..., :1] > 0).to(clear), -torch.expm1(-2 * start * end)], 2)
        beyond = self._clearance(path)[..., 1:].abs() / width
        when = start * math.sqrt(math.pi / 2) * torch.special.erfcx((start + beyond) / math.sqrt(2))
        return passes.cumprod(2), interest[:, :-1] * (interest[:, 1:] / interest[:, :-1]) ** when

    def __call__(self, path: Path) -> Tensor:
        alive, interest = self._survival(path)
        vanilla = (self.sign * (path.spot[:, :, -1, 0] - self.strike)).relu()
        if not self.knocks_out:
            return (1 - alive[..., -1]) * vanilla + alive[..., -1] * self.rebate
        hit = (1 - alive[..., 0]) * path.interest()[:, 0] - (alive.diff() * interest).sum(2)
        return alive[..., -1] * vanilla + hit * self.rebate

    def running(self, path: Path) -> Running:
        alive = self._survival(path)[0]
        near = path.nearness(self._clearance(path), path.time_left())
        if self.knocks_out:
            return Running([near], exposure=alive, jumps=[self.barrier])
        return Running([near * alive, alive], jumps=[self.barrier])


class BarrierCall(_Barrier):
    """Pays max(S - K, 0) if it is alive at maturity."""

    sign = 1


class BarrierPut(_Barrier):
    """Pays max(K - S, 0) if it is alive at maturity."""

    sign = -1


BARRIERS = (BarrierCall, BarrierPut)


def is_continuous_barrier(payoff: object) -> TypeGuard[BarrierCall | BarrierPut]:
    """By exact type, since a subclass may pay something else."""
    return type(payoff) in BARRIERS and getattr(payoff, "monitoring", None) == "continuous"
