"""A block of simulated paths, and the payoffs that read one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Dates, Grid, as_dates, is_schedule
from pricing_nn.contracts.payoff import Payoff
from pricing_nn.errors import InvalidInput
from pricing_nn.values import Parameter, Range


@dataclass(frozen=True)
class Path:
    """The simulated paths that a `PathPayoff` is called with, for n trades on d assets.

    `spot` is (paths, n, dates + 1, d), today first, and `times` is (n or 1, dates + 1), in years. `states` has the
    market's own, such as Heston's variances.
    """

    spot: Tensor  # (paths, n, steps + 1, d), today first
    times: Tensor  # (n or 1, steps + 1), years
    grid: Grid
    vol: Tensor  # (n or 1, d): under any market but flat GBM, only a typical one
    accrued: Tensor  # (n or 1, steps + 1): the integral of the rate up to each date
    states: Tensor | None = None  # (paths, n, steps + 1, k): the market's own, such as Heston's variances

    def at(self, dates: Dates) -> Tensor:
        """The spots on the dates, (paths, n, dates, d)."""
        return self.spot[:, :, self.grid.columns(dates)]

    def marks(self, dates: Dates) -> Tensor:
        return self.grid.marks(dates, self.spot)

    def time_left(self) -> Tensor:
        return self.times[:, -1:] - self.times

    def interest(self) -> Tensor:
        """(n or 1, steps + 1): what 1 paid on each date is worth at maturity."""
        return interest_to_maturity(self.accrued)

    def nearness(self, log_gap: Tensor, time: Tensor) -> Tensor:
        """A gap (paths, n, steps + 1) in standard deviations over `time`, squashed into (-1, 1)."""
        root = time.clamp(min=1e-30).sqrt()  # whose slope at 0 would make theta NaN
        return (log_gap * (0.8 / (self.vol.mean(1, keepdim=True) * root + 1e-6))).tanh()


@dataclass(frozen=True)
class Running:
    """What a payoff remembers of the path so far. Entry k must depend on the dates up to k alone.

    It only guides the network: whatever it holds, Monte Carlo prices stay unbiased.

    features: tensors that broadcast to (paths, n, dates + 1), near 1 in size.
    exposure: likewise, how much of the payoff is still open, from 0 to 1.
    jumps: spot levels (n,) whose crossing changes the value at once.
    """

    features: list[Tensor] = field(default_factory=list)
    exposure: Tensor | None = None
    jumps: list[Tensor] = field(default_factory=list)


@dataclass(frozen=True)
class PathPayoff(Payoff):
    """A payoff that depends on the path. A field named `fixings`, `start` or `...dates` is a schedule.

    Its `__call__` maps a `Path` to (paths, n): what is paid, valued at maturity.
    """

    path_dependent = True

    def __post_init__(self) -> None:
        for name in self._schedule_names():
            dates = getattr(self, name)
            if not (isinstance(dates, tuple) and not dates):  # a live trade may have none left
                object.__setattr__(self, name, as_dates(name, dates))

    def _schedule_names(self) -> list[str]:
        # A user's own `start` may be a plain number.
        others = (
            f for f in fields(self) if not isinstance(f.default, float) and f.type not in (float, "float")
        )
        names = (f.name for f in others if is_schedule(f.name))
        return [name for name in names if getattr(self, name) is not None]

    def schedules(self, maturity: float) -> dict[str, Dates]:
        return {name: getattr(self, name) for name in self._schedule_names()}

    def __call__(
        self, path: Path
    ) -> Tensor:  # Path -> (paths, n); an earlier payment counts with its interest
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, path).")

    @classmethod
    def required_terms(cls, given: Mapping[str, Any]) -> set[str]:
        needed = {f.name for f in fields(cls) if f.name in ("barrier", "barrier_type") or is_schedule(f.name)}
        if given.get("monitoring") == "continuous":
            needed = {name for name in needed if not is_schedule(name)}
        return super().required_terms(given) | needed

    def running(self, path: Path) -> Running:
        """What a `resnet` should remember of the path so far. By default nothing."""
        return Running()

    def _default_level(self, name: str, share_of_strike: float) -> None:
        strike: Parameter = getattr(self, "strike", 1.0)
        if getattr(self, name) is None:
            if isinstance(strike, Range | list | tuple):
                raise InvalidInput(f"{name} has no default when the strike varies. Give it.")
            object.__setattr__(self, name, share_of_strike * strike)


def interest_to_maturity(accrued: Tensor) -> Tensor:
    return torch.exp(accrued[:, -1:] - accrued)


def log(amount: Tensor) -> Tensor:
    """Finite at 0, in float32 too."""
    return amount.clamp(min=1e-30).log()
