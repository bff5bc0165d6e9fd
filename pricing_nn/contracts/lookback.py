"""Options on the lowest price m or the highest M: of today's spot, the dates and the running value."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.path import Path, PathPayoff, Running, log
from pricing_nn.errors import Unsupported, choose
from pricing_nn.values import Parameter


@dataclass(frozen=True, kw_only=True)
class _Lookback(PathPayoff):
    monitoring_dates: Dates = 100
    monitoring: str = "discrete"
    side: ClassVar[int]  # 1 for the highest price, -1 for the lowest
    n_assets = 1

    def __post_init__(self) -> None:
        choose("monitoring", self.monitoring, dict.fromkeys(["discrete", "continuous"]))
        super().__post_init__()

    @property
    def record(self) -> Parameter:
        """The highest or lowest price before today, or None."""
        return getattr(self, "running_max" if self.side == 1 else "running_min")

    def _candidates(self, path: Path) -> Tensor:
        """(paths, n, steps + 1), times `side`. A date that is not watched repeats the opening record."""
        if self.monitoring == "continuous":
            raise Unsupported(
                f"{self.product()} with continuous monitoring cannot be simulated or trained on. "
                "Use its closed form, in pn.classical_price or a book, or discrete monitoring."
            )
        signed = self.side * path.spot[..., 0]
        opening = signed[..., :1]
        if self.record is not None:
            opening = opening.maximum(self.side * self.record[:, None])
        return torch.where(path.marks(self.monitoring_dates) > 0, signed.maximum(opening), opening)

    def __call__(self, path: Path) -> Tensor:
        against = getattr(self, "strike", path.spot[:, :, -1, 0])
        return (self._candidates(path).amax(2) - self.side * against).relu()

    def is_continuous(self) -> bool:
        return True

    def running(self, path: Path) -> Running:
        record = self._candidates(path).cummax(2).values
        if (strike := getattr(self, "strike", None)) is not None:
            record = record.maximum(self.side * strike[:, None])
        gap = self.side * (log(self.side * record) - log(path.spot[..., 0]))
        return Running([3 * gap, path.nearness(gap, path.time_left())])


@dataclass(frozen=True)
class FloatingLookbackCall(_Lookback):
    """Pays S - m, with m as for `FixedLookbackPut`."""

    running_min: Parameter = None
    side = -1


@dataclass(frozen=True)
class FloatingLookbackPut(_Lookback):
    """Pays M - S, with M as for `FixedLookbackCall`."""

    running_max: Parameter = None
    side = 1


@dataclass(frozen=True)
class FixedLookbackCall(_Lookback):
    """Pays max(M - K, 0), where M is the highest of today's spot, `running_max` and the spots that are watched.

    `monitoring` is "discrete", on the `monitoring_dates`, or "continuous".
    """

    strike: Parameter = 1.0
    running_max: Parameter = None
    side = 1


@dataclass(frozen=True)
class FixedLookbackPut(_Lookback):
    """Pays max(K - m, 0), where m is the lowest of today's spot, `running_min` and the spots that are watched."""

    strike: Parameter = 1.0
    running_min: Parameter = None
    side = -1


LOOKBACKS = (FloatingLookbackCall, FloatingLookbackPut, FixedLookbackCall, FixedLookbackPut)
