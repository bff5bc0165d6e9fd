"""Options on the average A of one asset. Today's spot counts only if 0 is a fixing."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.events import Memory, Seen, Terms
from pricing_nn.contracts.path import Path, Running, log
from pricing_nn.contracts.stepwise import Stepwise
from pricing_nn.errors import InvalidInput, Unsupported, choose
from pricing_nn.parameters import KINDS, as_tensor, optional
from pricing_nn.values import Parameter, Range

_FIXINGS = 100  # by default


@dataclass(frozen=True, kw_only=True)
class _Asian(Stepwise):
    """A live one has `past_fixings`, which are kept as their `running_average` and `past_count`; or it has those.

    `fixings` are then the dates to come. `__call__` is `advance` over all the dates at once, which is much quicker.

    With continuous `monitoring` it has no fixings, and `running_average` is the mean over the years `elapsed`.
    """

    average: str = "arithmetic"
    fixings: Dates = _FIXINGS
    monitoring: str = "discrete"
    past_fixings: tuple[float, ...] | None = optional()
    running_average: Parameter = optional(KINDS["running_average"])  # of the same kind as `average`
    past_count: Parameter = optional(KINDS["past_count"])
    elapsed: Parameter = optional(KINDS["elapsed"], 0.0)  # of a continuous average
    sign: ClassVar[int]
    memory = ("running_average", "past_count")
    n_assets = 1

    def __post_init__(self) -> None:
        choose("average", self.average, dict.fromkeys(["arithmetic", "geometric"]))
        choose("monitoring", self.monitoring, dict.fromkeys(["discrete", "continuous"]))
        if self.monitoring == "continuous":
            self._check_continuous()
            return
        if self.past_fixings is not None:
            self._sum_up_past_fixings()
        if (self.running_average is None) != (self.past_count is None):
            raise InvalidInput(
                "running_average needs past_count, the number of fixings in it. Give both, or past_fixings."
            )
        super().__post_init__()
        if self.fixings == () and self.past_count is None:
            raise InvalidInput("fixings is empty. Give a count, or a list of times in years.")

    def _check_continuous(self) -> None:
        has_fixings = not isinstance(self.fixings, int) or self.fixings != _FIXINGS
        if has_fixings or self.past_fixings is not None or self.past_count is not None:
            raise InvalidInput("monitoring is continuous, which has no fixings. Clear them, or use discrete.")
        if self.running_average is not None and isinstance(self.elapsed, Real) and self.elapsed == 0:
            raise InvalidInput("running_average needs elapsed, the years that it covers, or an issue_date.")
        elapsed = self.elapsed.high if isinstance(self.elapsed, Range) else self.elapsed
        if self.running_average is None and (as_tensor("elapsed", elapsed) > 0).any():
            raise InvalidInput("the average began before today. Give running_average, its value so far.")

    def _sum_up_past_fixings(self) -> None:
        if self.running_average is not None or self.past_count is not None:
            raise InvalidInput("past_fixings and running_average say the same thing. Give only one.")
        past = as_tensor("past_fixings", self.past_fixings)
        is_text = isinstance(self.past_fixings, str)
        if is_text or past.ndim > 1 or not ((past > 0) & past.isfinite()).all():
            raise InvalidInput(f"past_fixings is {self.past_fixings!r:.60}. Give a list of prices above 0.")
        object.__setattr__(self, "past_fixings", None)
        if past.numel():
            object.__setattr__(self, "running_average", self._level(self._summand(past).mean()).item())
            object.__setattr__(self, "past_count", float(past.numel()))

    def can_replay(self) -> bool:
        return self.monitoring == "discrete" and super().can_replay()

    def later_terms(self, maturity: float, years: float) -> dict[str, Any]:
        """A discrete average goes by its count of fixings, and not by the years."""
        return super().later_terms(maturity, years) | {"elapsed": self.elapsed}

    def _summand(self, level: Tensor) -> Tensor:
        """What is averaged arithmetically."""
        return log(level) if self.average == "geometric" else level

    def _level(self, summand: Tensor) -> Tensor:
        return summand.exp() if self.average == "geometric" else summand

    def _payment(self, average: Tensor, last: Tensor) -> Tensor:
        raise NotImplementedError

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        close, average, count = seen.close[..., 0], memory["running_average"], memory["past_count"]
        if "fixings" in terms.schedules:
            average = self._level((count * self._summand(average) + self._summand(close)) / (count + 1))
            count = count + 1
        cash = self._payment(average, close) if terms.is_last else 0.0
        return {"running_average": average, "past_count": count}, cash

    def __call__(self, path: Path) -> Tensor:
        spot = path.spot[..., 0]
        mean = self._summand(spot) @ self._weights(path)
        if self.past_count is not None:
            share = self.share_to_come(path.marks(self.fixings))
            mean = torch.lerp(self._summand(self.running_average), mean, share)
        return self._payment(self._level(mean), spot[:, :, -1])

    def share_to_come(self, marks: Tensor) -> Tensor:
        """(n or 1,): of a live one's average, given the marks of its fixings."""
        return marks.sum() / (marks.sum() + self.past_count).clamp(min=1)

    def _weights(self, path: Path) -> Tensor:
        if self.monitoring == "continuous":
            raise Unsupported(
                f"{self.product()} with continuous monitoring cannot be simulated or trained on. "
                "Price it with pn.classical_price or in a book, or use discrete monitoring."
            )
        marks = path.marks(self.fixings)
        return marks / marks.sum().clamp(min=1)

    def _outlook(self, path: Path) -> tuple[Tensor, Tensor]:
        """The log of the average if the spot stayed where it is, and the share that is not yet fixed."""
        values, weights = self._summand(path.spot[..., 0]), self._weights(path)
        open_ = (1 - weights.cumsum(0)).relu()
        average = (values * weights).cumsum(2) + open_ * values
        if self.past_count is not None:
            share = self.share_to_come(path.marks(self.fixings))[:, None]
            average = torch.lerp(self._summand(self.running_average)[:, None], average, share)
            open_ = share * open_
        return average if self.average == "geometric" else log(average), open_


@dataclass(frozen=True)
class _FixedStrike(_Asian):
    strike: Parameter = 1.0

    def _payment(self, average: Tensor, last: Tensor) -> Tensor:
        return (self.sign * (average - self.strike)).relu()

    def is_continuous(self) -> bool:
        return True

    def running(self, path: Path) -> Running:
        outlook, open_ = self._outlook(path)
        gap = outlook - log(self.strike)[:, None]
        near = path.nearness(gap, open_.square() * path.time_left() / 3)
        return Running([3 * gap, near, near * near], exposure=open_)


@dataclass(frozen=True)
class _FloatingStrike(_Asian):
    def _payment(self, average: Tensor, last: Tensor) -> Tensor:
        return (self.sign * (last - average)).relu()

    def is_continuous(self) -> bool:
        return True

    def running(self, path: Path) -> Running:
        outlook, open_ = self._outlook(path)
        gap = log(path.spot[..., 0]) - outlook
        near = path.nearness(gap, (1 - open_ + open_.square() / 3) * path.time_left())
        return Running([3 * gap, near, near * near, open_])


class AsianCall(_FixedStrike):
    """Pays max(A - K, 0), where A is the average of the spot.

    average: "arithmetic" or "geometric".
    fixings: the dates to come. With `monitoring="continuous"` there are none.
    past_fixings: a live trade's; or give their `running_average` and `past_count`.
    elapsed: the years over which a continuous average has reached its `running_average`.

    >>> live = AsianCall(strike=100, fixings=[0.25, 0.5], past_fixings=[98, 103])
    """

    sign = 1


class AsianPut(_FixedStrike):
    """Pays max(K - A, 0).

    Its terms are those of `AsianCall`.
    """

    sign = -1


class AsianStrikeCall(_FloatingStrike):
    """Pays max(S - A, 0).

    Its terms are those of `AsianCall`, but for the strike.
    """

    sign = 1


class AsianStrikePut(_FloatingStrike):
    """Pays max(A - S, 0).

    Its terms are those of `AsianCall`, but for the strike.
    """

    sign = -1


ASIANS = (AsianCall, AsianPut, AsianStrikeCall, AsianStrikePut)
