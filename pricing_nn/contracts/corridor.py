"""Double barriers and touches on one asset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.knock import Knockable, KnockableOption
from pricing_nn.contracts.notes import KNOCKED_IN
from pricing_nn.errors import InvalidInput, choose
from pricing_nn.parameters import KINDS, as_tensor, number, optional
from pricing_nn.values import Parameter, Range

CROSSED = "lower_barrier is not below upper_barrier. Swap them, or correct one."


class _Corridor(Knockable):
    lower_barrier: Parameter
    upper_barrier: Parameter
    is_double: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.is_double:
            self._default_level("lower_barrier", 0.8)
        if self.is_double or self.lower_barrier is None:
            self._default_level("upper_barrier", 1.2)
        levels = self.barriers()
        if len(levels) == 2 and not any(isinstance(level, Tensor | Range) for level in levels.values()):
            lower, upper = (
                as_tensor(name, getattr(self, name)) for name in ("lower_barrier", "upper_barrier")
            )
            if (lower.shape == upper.shape or not lower.ndim * upper.ndim) and (lower >= upper).any():
                raise InvalidInput(CROSSED)
        super().__post_init__()

    def barriers(self) -> dict[int, Parameter]:
        levels = {1: self.lower_barrier, -1: self.upper_barrier}
        return {side: level for side, level in levels.items() if level is not None}

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        levels = {"lower_barrier", "upper_barrier"}
        if not cls.is_double:
            levels = set() if levels & given.keys() else {"lower_barrier or upper_barrier"}
        return super().required_terms(given) | levels


@dataclass(frozen=True)
class _DoubleBarrier(_Corridor, KnockableOption):
    """A knock-out pays `rebate` when either barrier is hit; a knock-in that is never hit pays it at maturity."""

    strike: Parameter = 1.0
    lower_barrier: Parameter = None  # 0.8 of the strike
    upper_barrier: Parameter = None  # 1.2 of the strike
    barrier_type: str = "knock_out"
    rebate: Parameter = 0.0
    monitoring: str = "discrete"
    monitoring_dates: Dates = 100  # if it is continuous, only the simulation's steps
    knocked_in: Parameter = optional(KNOCKED_IN, 0.0)

    def __post_init__(self) -> None:
        choose("barrier_type", self.barrier_type, dict.fromkeys(["knock_out", "knock_in"]))
        super().__post_init__()

    @property
    def knocks_out(self) -> bool:
        return self.barrier_type == "knock_out"


class DoubleBarrierCall(_DoubleBarrier):
    """Pays max(S - K, 0) if it is alive at maturity.

    The barriers are by default 0.8 and 1.2 of the strike, and `barrier_type` is "knock_out" or "knock_in". Its
    other terms are those of `BarrierCall`.
    """

    sign = 1


class DoubleBarrierPut(_DoubleBarrier):
    """Pays max(K - S, 0) if it is alive at maturity.

    Its terms are those of `DoubleBarrierCall`.
    """

    sign = -1


@dataclass(frozen=True)
class _Touch(_Corridor):
    lower_barrier: Parameter = None
    upper_barrier: Parameter = None
    cash: Parameter = 1.0
    rebate: Parameter = number(KINDS["cash"], 0.0)  # which does not grow with the spot either
    monitoring: str = "discrete"
    monitoring_dates: Dates = 100  # if it is continuous, only the simulation's steps
    knocked_in: Parameter = optional(KNOCKED_IN, 0.0)

    def option(self, spot: Tensor) -> Tensor:
        return self.cash.expand_as(spot)

    def notional(self) -> Parameter:
        return self.cash


class OneTouch(_Touch):
    """Pays `cash` when its barrier, or either of two, is hit; and `rebate` at maturity if none is.

    With neither barrier given, it has an upper one of 1.2. Monitoring and `knocked_in` are as for `BarrierCall`.
    """

    is_double = False

    def option(self, spot: Tensor) -> Tensor:
        return self.rebate.expand_as(spot)

    def at_hit(self) -> Parameter:
        return self.cash * (self.knocked_in == 0)


class NoTouch(_Touch):
    """Pays `cash` at maturity if its barrier is never hit, and `rebate` when it is.

    Its terms are those of `OneTouch`, with one barrier.
    """

    is_double = False

    def __post_init__(self) -> None:
        if len(self.barriers()) == 2:
            raise InvalidInput(
                "no_touch has lower_barrier and upper_barrier. Clear one, or use double_no_touch."
            )
        super().__post_init__()


class DoubleNoTouch(_Touch):
    """Pays `cash` at maturity if neither barrier is hit, and `rebate` when one is.

    Its terms are those of `OneTouch`. The barriers are by default 0.8 and 1.2.
    """


DOUBLE_BARRIERS = (DoubleBarrierCall, DoubleBarrierPut)
CORRIDORS = (*DOUBLE_BARRIERS, OneTouch, NoTouch, DoubleNoTouch)
