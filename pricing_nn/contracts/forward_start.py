"""Options on one asset whose strike is set later, at `moneyness` times the spot on the date `start`."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

from torch import Tensor

from pricing_nn.contracts.events import Memory, Seen, Terms
from pricing_nn.contracts.path import Path, Running, log
from pricing_nn.contracts.stepwise import Stepwise
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import Kind, number, optional
from pricing_nn.values import Parameter

_MONEYNESS = Kind(low=0, high=10, advice="It is the strike over the spot at the start: write 1.1 or 110%.")


@dataclass(frozen=True)
class _ForwardStart(Stepwise):
    """`start` is in years from today. Once it has passed, `start_spot` is the spot that it saw: that makes a vanilla."""

    moneyness: Parameter = number(_MONEYNESS, 1.0)
    start: Any = None  # 0.25, unless it has passed. It is kept as a schedule of one date, or of none
    start_spot: Parameter = optional(Kind(money=True, low=0, advice="It is a price, 0 or more."), 0.0)
    sign: ClassVar[int]
    memory = ("start_spot",)
    n_assets = 1

    def __post_init__(self) -> None:
        is_unset = isinstance(self.start_spot, Real) and self.start_spot == 0
        start = (0.25 if is_unset else ()) if self.start is None else self.start
        if isinstance(start, Real):
            start = () if float(start) < 0 else (start,)
        object.__setattr__(self, "start", start)
        super().__post_init__()
        if isinstance(self.start, int) or len(self.start) > 1:
            raise InvalidInput(f"start is {self.start!r:.60}. Give one date.")
        if is_unset and not self.start:
            raise InvalidInput("start has passed. Give start_spot, the spot on that date.")
        if self.start and self.start[0] > 0 and isinstance(self.start_spot, Real) and not is_unset:
            raise InvalidInput("start_spot is given, but start is still to come. Clear one of them.")

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return {"moneyness"} if "start_spot" in given else {"moneyness", "start"}

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        close, start_spot = seen.close[..., 0], memory["start_spot"]
        if "start" in terms.schedules:
            start_spot = start_spot.where(start_spot > 0, close)
        cash = (self.sign * (close - self.moneyness * start_spot)).relu() if terms.is_last else 0.0
        return {"start_spot": start_spot}, cash

    def running(self, path: Path) -> Running:
        spot = path.spot[..., 0]
        start_spot = self.start_spot[:, None]
        if self.start:
            (column,) = path.grid.columns(self.start)
            has_started = path.marks(self.start).cumsum(0) > 0
            start_spot = start_spot.where(start_spot > 0, spot[..., column, None].where(has_started, spot))
        gap = log(spot) - log(self.moneyness[:, None] * start_spot)
        return Running([3 * gap, path.nearness(gap, path.time_left())])

    def is_continuous(self) -> bool:
        return True


class ForwardStartCall(_ForwardStart):
    """Pays max(S - moneyness x S(start), 0).

    `start` is in years from today, 0.25 by default. Once it has passed, give `start_spot`, the spot that it saw.
    """

    sign = 1


class ForwardStartPut(_ForwardStart):
    """Pays max(moneyness x S(start) - S, 0).

    Its terms are those of `ForwardStartCall`.
    """

    sign = -1


FORWARD_STARTS = (ForwardStartCall, ForwardStartPut)
