"""Payoffs on one asset's returns from each date of a schedule to the next, per unit of notional."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts.dates import MAX_DATES, Dates, Grid
from pricing_nn.contracts.events import Event, Memory, Seen, Terms
from pricing_nn.contracts.path import Path, Running, log
from pricing_nn.contracts.stepwise import Stepwise
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind, number, optional
from pricing_nn.values import Parameter

RETURNS_A_YEAR = 252  # by which a variance swap annualises
_WEEKDAYS_A_YEAR = 365 * 5 / 7
_ROUNDING = 1e-6  # of a limit that went through float32


@dataclass(frozen=True)
class _Periodic(Stepwise):
    """Of listed dates the first is the start, unless `last_fixing` is given. A count of periods starts today."""

    # The close at which the running period began, or 0 before the start.
    last_fixing: Parameter = optional(Kind(money=True, low=0, advice="It is a price, 0 or more."), 0.0)
    schedule: ClassVar[str]
    n_assets = 1
    bp_of_mean_spot = True

    def __post_init__(self) -> None:
        super().__post_init__()
        dates = getattr(self, self.schedule)
        is_new = isinstance(self.last_fixing, Real) and self.last_fixing == 0
        if is_new and isinstance(dates, tuple) and len(dates) < 2:
            raise InvalidInput(f"{self.schedule} has no period. List the start, and the end of each period.")

    @property
    def starts_today(self) -> bool:
        return not isinstance(getattr(self, self.schedule), tuple)

    def notional(self) -> Parameter:
        return 1.0

    def events(self, grid: Grid) -> list[Event]:
        start = [Event(0, frozenset(), [])] if self.starts_today else []
        return start + super().events(grid)

    def _period(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Tensor, Tensor, Tensor]:
        """Whether a period ends on this event, the spot's growth over it, and the new last fixing."""
        close, last = seen.close[..., 0], memory["last_fixing"]
        has_begun = last > 0
        if self.schedule not in terms.schedules:
            return torch.zeros_like(has_begun), torch.ones_like(close), last.where(has_begun, close)
        return has_begun, close / last.where(has_begun, 1.0), close

    def _periods(self, path: Path) -> tuple[Tensor, Tensor]:
        """(paths, n, steps + 1) each: the growth since the last fixing before each date, or 1; and 1 where a period ends."""
        spot = path.spot[..., 0]
        marks = path.marks(self.schedules(path.grid.maturity)[self.schedule])
        columns = torch.arange(len(marks), device=marks.device)
        latest = torch.where(marks > 0, columns, -1).cummax(0).values
        previous = torch.nn.functional.pad(latest[:-1], (1, 0), value=-1)
        first = self.last_fixing[:, None]
        if self.starts_today:
            first = first.where(first > 0, spot[..., :1])
        start = torch.where(previous < 0, first, spot[..., previous])
        has_begun = start > 0
        return torch.where(has_begun, spot / start.where(has_begun, 1.0), 1.0), marks * has_begun


def _is_at_hand(limit: Parameter) -> bool:
    """Whether it can be compared without waiting for a device, or breaking a traced graph."""
    if isinstance(limit, Tensor):
        return limit.is_cpu and not torch.compiler.is_compiling()
    return isinstance(limit, Real)


def _held(amount: Tensor, floor: Tensor | None, cap: Tensor | None) -> Tensor:
    amount = amount if floor is None else amount.maximum(floor)
    return amount if cap is None else amount.minimum(cap)


@dataclass(frozen=True)
class Cliquet(_Periodic):
    """Pays the sum of the periods' returns, each held between the local limits, and the sum between the global ones.

    A limit of None is no limit.

    A live one has `last_fixing`, the close at which the running period began, and `past_returns`, their sum so far.
    Otherwise the first of the listed `reset_dates` is the start, and a count of periods starts today.
    """

    reset_dates: Dates = 12
    local_floor: Parameter = None
    local_cap: Parameter = None
    global_floor: Parameter = None
    global_cap: Parameter = None
    past_returns: Parameter = optional(Kind(), 0.0)  # the sum so far, each return within the local limits
    schedule = "reset_dates"
    memory = ("last_fixing", "past_returns")

    def __post_init__(self) -> None:
        super().__post_init__()
        for scope in ("local", "global"):
            floor, cap = getattr(self, f"{scope}_floor"), getattr(self, f"{scope}_cap")
            if not (_is_at_hand(floor) and _is_at_hand(cap)):
                continue
            floor, cap = torch.broadcast_tensors(torch.as_tensor(floor), torch.as_tensor(cap))
            if (crossed := floor > cap + _ROUNDING).any():
                raise InvalidInput(
                    f"{scope}_floor is {floor[crossed][0]:g}, above the {scope}_cap of {cap[crossed][0]:g}. "
                    "Put the floor at or below the cap."
                )

    def is_continuous(self) -> bool:
        return True

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        ends, growth, fixing = self._period(memory, seen, terms)
        total = memory["past_returns"] + ends * _held(growth - 1, self.local_floor, self.local_cap)
        cash = _held(total, self.global_floor, self.global_cap) if terms.is_last else 0.0
        return {"last_fixing": fixing, "past_returns": total}, cash

    def running(self, path: Path) -> Running:
        growth, ends = self._periods(path)
        limits = (None if limit is None else limit[:, None] for limit in (self.local_floor, self.local_cap))
        total = self.past_returns[:, None] + (ends * _held(growth - 1, *limits)).cumsum(2)
        open_return = (1 - ends) * log(growth)
        return Running([5 * total, path.nearness(total, path.time_left() / 4), 10 * open_return])


@dataclass(frozen=True)
class VarianceSwap(_Periodic):
    """Pays 252 / n x the sum of its n squared log returns, less the square of `strike`, which is a volatility.

    Without `fixings` it starts today, and has as many equal periods as there are weekdays to maturity.

    A live one has `last_fixing`, `past_squares`, their sum so far, and `past_count`, their number.
    """

    strike: Parameter = number(
        Kind(low=0, high=5, advice="A variance swap's is a volatility: write 0.2 for 20%."), 0.2
    )
    fixings: Dates | None = None
    past_squares: Parameter = optional(Kind(low=0, advice="It is a sum of squared log returns."), 0.0)
    past_count: Parameter = optional(KINDS["past_count"], 0.0)  # the returns in that sum
    schedule = "fixings"
    memory = ("last_fixing", "past_squares", "past_count")

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        return {"strike"}

    def is_continuous(self) -> bool:
        return True

    def schedules(self, maturity: float) -> dict[str, Dates]:
        if self.fixings is not None:
            return super().schedules(maturity)
        count = max(1, round(_WEEKDAYS_A_YEAR * maturity))
        if count > MAX_DATES:
            raise InvalidInput(
                f"maturity is {maturity:g}, which is over {MAX_DATES:,} weekdays. Give fixings."
            )
        return {"fixings": tuple(maturity * k / count for k in range(1, count + 1))}

    def payment(self, squares: Tensor, count: Tensor) -> Tensor:
        return RETURNS_A_YEAR * squares / count.clamp(min=1) - self.strike.square()

    def advance(self, memory: Memory, seen: Seen, terms: Terms) -> tuple[Memory, Tensor | float]:
        ends, growth, fixing = self._period(memory, seen, terms)
        squares = memory["past_squares"] + ends * log(growth).square()
        count = memory["past_count"] + ends
        cash = self.payment(squares, count) if terms.is_last else 0.0
        return {"last_fixing": fixing, "past_squares": squares, "past_count": count}, cash

    def running(self, path: Path) -> Running:
        growth, ends = self._periods(path)
        return Running([10 * (1 - ends) * log(growth)])
