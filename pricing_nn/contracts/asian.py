"""Options on the average A of one asset. Today's spot counts only if 0 is a fixing."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.path import Path, PathPayoff, Running, log
from pricing_nn.errors import InvalidInput, choose
from pricing_nn.values import Parameter


@dataclass(frozen=True, kw_only=True)
class _Asian(PathPayoff):
    average: str = "arithmetic"
    fixings: Dates = 100
    monitoring: str = "discrete"
    sign: ClassVar[int]
    n_assets = 1

    def __post_init__(self) -> None:
        choose("average", self.average, dict.fromkeys(["arithmetic", "geometric"]))
        if self.monitoring != "discrete":
            raise InvalidInput(
                f"{self.product()} with {self.monitoring} monitoring is not supported. "
                "Use discrete, and give its fixings."
            )
        super().__post_init__()

    def _weights(self, path: Path) -> Tensor:
        marks = path.marks(self.fixings)
        return marks / marks.sum()

    def _mean(self, path: Path) -> Tensor:
        spot, weights = path.spot[..., 0], self._weights(path)
        return (log(spot) @ weights).exp() if self.average == "geometric" else spot @ weights

    def _outlook(self, path: Path) -> tuple[Tensor, Tensor]:
        """The log of the average if the spot stayed where it is, and the share that is not yet fixed."""
        spot, weights = path.spot[..., 0], self._weights(path)
        values, open_ = log(spot) if self.average == "geometric" else spot, (1 - weights.cumsum(0)).relu()
        average = (values * weights).cumsum(2) + open_ * values
        return average if self.average == "geometric" else log(average), open_


@dataclass(frozen=True)
class _FixedStrike(_Asian):
    strike: Parameter = 1.0

    def __call__(self, path: Path) -> Tensor:
        return (self.sign * (self._mean(path) - self.strike)).relu()

    def is_continuous(self) -> bool:
        return True

    def running(self, path: Path) -> Running:
        outlook, open_ = self._outlook(path)
        gap = outlook - log(self.strike)[:, None]
        near = path.nearness(gap, open_.square() * path.time_left() / 3)
        return Running([3 * gap, near, near * near], exposure=open_)


@dataclass(frozen=True)
class _FloatingStrike(_Asian):
    def __call__(self, path: Path) -> Tensor:
        return (self.sign * (path.spot[:, :, -1, 0] - self._mean(path))).relu()

    def is_continuous(self) -> bool:
        return True

    def running(self, path: Path) -> Running:
        outlook, open_ = self._outlook(path)
        gap = log(path.spot[..., 0]) - outlook
        near = path.nearness(gap, (1 - open_ + open_.square() / 3) * path.time_left())
        return Running([3 * gap, near, near * near, open_])


class AsianCall(_FixedStrike):
    """Pays max(A - K, 0)."""

    sign = 1


class AsianPut(_FixedStrike):
    """Pays max(K - A, 0)."""

    sign = -1


class AsianStrikeCall(_FloatingStrike):
    """Pays max(S - A, 0)."""

    sign = 1


class AsianStrikePut(_FloatingStrike):
    """Pays max(A - S, 0)."""

    sign = -1


ASIANS = (AsianCall, AsianPut, AsianStrikeCall, AsianStrikePut)
