"""What every payoff with one barrier or two on one asset has. Touching a barrier is a hit."""

import math
from functools import reduce
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.path import Path, PathPayoff, Running, log
from pricing_nn.errors import choose
from pricing_nn.values import Parameter


class Knockable(PathPayoff):
    """A knock-out pays `at_hit` when it is hit, or else `if_never_hit` at maturity. A knock-in pays `option`
    at maturity if it was hit, or else `if_never_hit`.

    A continuous barrier that today's spot is past has been hit. A discrete one looks only on its dates.
    `knocked_in` is 1 if a barrier was hit before today, and then what was due at the hit has been paid.
    """

    rebate: Parameter
    monitoring: str
    monitoring_dates: Dates
    knocked_in: Parameter
    n_assets = 1

    def __post_init__(self) -> None:
        choose("monitoring", self.monitoring, dict.fromkeys(["discrete", "continuous"]))
        super().__post_init__()

    def barriers(self) -> dict[int, Parameter]:
        """Each level by its side: 1 if the spot lives above it, -1 if below."""
        raise NotImplementedError

    @property
    def knocks_out(self) -> bool:
        return True

    def option(self, spot: Tensor) -> Tensor:
        """(..., n) -> (..., n): what it pays at maturity if it is alive."""
        raise NotImplementedError

    def if_never_hit(self, spot: Tensor) -> Tensor:
        return self.option(spot) if self.knocks_out else self.rebate.expand_as(spot)

    def at_hit(self) -> Parameter:
        """What a hit from today on pays at once."""
        return self.rebate * (self.knocked_in == 0) * self.knocks_out

    def is_hit(self, spot: Tensor) -> Tensor:
        """Whether spots (..., n) are on a barrier or past it."""
        return reduce(
            torch.logical_or, (side * (spot - level) <= 0 for side, level in self.barriers().items())
        )

    def _clearances(self, path: Path) -> Tensor:
        """(barriers, paths, n, steps + 1): how far the log spot is on the living side."""
        log_spot = log(path.spot[..., 0])
        return torch.stack(
            [side * (log_spot - log(level)[:, None]) for side, level in self.barriers().items()]
        )

    def _survival(self, path: Path) -> tuple[Tensor, Tensor]:
        """The chance of no hit up to each date given the path, and the interest on a rebate for each step."""
        clearances, interest = self._clearances(path), path.interest()
        inside = (clearances > 0).all(0)
        never_hit = (self.knocked_in == 0)[:, None]
        if self.monitoring == "discrete":
            hits = ~inside * path.marks(self.monitoring_dates)
            return (hits.cumsum(2) == 0).to(clearances) * never_hit, interest[:, 1:]
        # Between two dates the path is a Brownian bridge, whose chance and mean time of a hit are known.
        width = (path.vol * path.times.diff().sqrt()).clamp(min=1e-12)
        start = clearances[..., :-1].relu() / width
        end = clearances[..., 1:] / width
        passes = _bridge_survival(start, end.relu()) * inside[..., 1:]
        alive = torch.cat([inside[..., :1].to(passes), passes], 2).cumprod(2)
        likeliest = (start * end.relu()).argmin(0, keepdim=True)
        start, beyond = (part.gather(0, likeliest)[0] for part in (start, end.abs()))
        when = start * math.sqrt(math.pi / 2) * torch.special.erfcx((start + beyond) / math.sqrt(2))
        return alive * never_hit, interest[:, :-1] * (interest[:, 1:] / interest[:, :-1]) ** when

    def __call__(self, path: Path) -> Tensor:
        alive, interest = self._survival(path)
        last_spot = path.spot[:, :, -1, 0]
        unhit = alive[..., -1] * self.if_never_hit(last_spot)
        if not self.knocks_out:
            return (1 - alive[..., -1]) * self.option(last_spot) + unhit
        hit = (1 - alive[..., 0]) * path.interest()[:, 0] - (alive.diff() * interest).sum(2)
        return unhit + hit * self.at_hit()

    def running(self, path: Path) -> Running:
        alive = self._survival(path)[0]
        near = [path.nearness(clearance, path.time_left()) for clearance in self._clearances(path)]
        levels = list(self.barriers().values())
        if self.knocks_out:
            return Running(near, exposure=alive, jumps=levels)
        return Running([*(each * alive for each in near), alive], jumps=levels)


class KnockableOption(Knockable):
    """A call or a put that is knocked in or out."""

    strike: Parameter
    sign: ClassVar[int]  # 1 for a call, -1 for a put

    def option(self, spot: Tensor) -> Tensor:
        return (self.sign * (spot - self.strike)).relu()


def _bridge_survival(start: Tensor, end: Tensor) -> Tensor:
    """The chance that a bridge of variance 1 touches no barrier, from its clearances (barriers, ...) at both ends.

    Between two barriers it is the series of images (Anderson, 1960), to within exp(-4 corridor^2).
    """
    if len(start) == 1:
        return -torch.expm1(-2 * start[0] * end[0])
    corridor = start.sum(0)
    once = torch.exp(-2 * start * end)
    twice = torch.exp(-2 * corridor * (start + end.flip(0)))
    thrice = torch.exp(-2 * (start + corridor) * (end + corridor))
    return (1 - (once - twice + thrice).sum(0)).clamp(0, 1)
