"""Single barriers on one asset."""

from dataclasses import dataclass
from typing import TypeGuard

from pricing_nn.contracts.dates import Dates
from pricing_nn.contracts.knock import KnockableOption
from pricing_nn.contracts.notes import KNOCKED_IN
from pricing_nn.errors import choose
from pricing_nn.parameters import optional
from pricing_nn.values import Parameter


@dataclass(frozen=True)
class _Barrier(KnockableOption):
    """A knock-out pays `rebate` when it is hit; a knock-in that is never hit pays it at maturity."""

    strike: Parameter = 1.0
    barrier: Parameter = None  # 0.8 of the strike if down, 1.2 if up
    barrier_type: str = "down_out"
    rebate: Parameter = 0.0
    monitoring: str = "discrete"
    monitoring_dates: Dates = 100  # for a continuous barrier, only the simulation's steps
    knocked_in: Parameter = optional(KNOCKED_IN, 0.0)

    def __post_init__(self) -> None:
        choose("barrier_type", self.barrier_type, dict.fromkeys(["down_out", "down_in", "up_out", "up_in"]))
        self._default_level("barrier", 1 - 0.2 * self.side)
        super().__post_init__()

    @property
    def side(self) -> int:
        """1 if the spot lives above the barrier, -1 if below."""
        return 1 if self.barrier_type.startswith("down") else -1

    @property
    def knocks_out(self) -> bool:
        return self.barrier_type.endswith("out")

    def barriers(self) -> dict[int, Parameter]:
        return {self.side: self.barrier}


class BarrierCall(_Barrier):
    """Pays max(S - K, 0) if it is alive at maturity.

    barrier: by default 0.8 of the strike if down, and 1.2 if up. Touching it is a hit.
    barrier_type: "down_out", "down_in", "up_out" or "up_in".
    rebate: paid by a knock-out at the hit, and at maturity by a knock-in that is never hit.
    monitoring: "discrete", on the `monitoring_dates`, or "continuous".
    knocked_in: 1 if the barrier was hit before today.

    >>> call = BarrierCall(strike=100, barrier=85, barrier_type="down_out", monitoring="continuous")
    """

    sign = 1


class BarrierPut(_Barrier):
    """Pays max(K - S, 0) if it is alive at maturity.

    Its terms are those of `BarrierCall`.
    """

    sign = -1


BARRIERS = (BarrierCall, BarrierPut)


def is_continuous_barrier(payoff: object) -> TypeGuard[BarrierCall | BarrierPut]:
    """By exact type, since a subclass may pay something else."""
    return type(payoff) in BARRIERS and getattr(payoff, "monitoring", None) == "continuous"
