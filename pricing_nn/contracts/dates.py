"""Schedules, and the grid of times that a simulation needs for them."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import as_tensor
from pricing_nn.settings import check_count

# A count m, for the dates k T / m with k = 1 to m; or the dates themselves, in years from today.
Dates = int | tuple[float, ...]

MAX_DATES = 3000
SAME_TIME = 1e-7  # of the maturity: dates that were typed with a few digits fewer are still one date


def as_dates(name: str, value: Any) -> Dates:
    if isinstance(value, Integral):
        check_count(name, value, high=MAX_DATES)
        return int(value)
    # Each copy of a payoff comes here again, and a tensor made from NumPy would spoil a pricer's recording.
    is_plain = isinstance(value, tuple) and all(type(date) is float for date in value)
    shape = (len(value),) if is_plain else as_tensor(name, value).shape
    if len(shape) != 1 or not 1 <= shape[0] <= MAX_DATES:
        raise InvalidInput(
            f"{name} is {value!r:.60}. Give a count, or a list of 1 to {MAX_DATES:,} times in years."
        )
    dates = tuple(map(float, value))  # and not from the array, whose numbers are unknown during an export
    if not dates[0] >= 0:
        raise InvalidInput(f"{name} begins at {dates[0]:g}. Dates are years from today, 0 or more.")
    for earlier, later in pairwise(dates):
        if not earlier < later:
            raise InvalidInput(
                f"{name} has {later:g} after {earlier:g}. List each date once, in rising order."
            )
    return dates


def _fractions(dates: Dates, maturity: float) -> np.ndarray:
    return np.arange(1, dates + 1) / dates if isinstance(dates, int) else np.array(dates) / (maturity or 1)


@dataclass(frozen=True)
class Grid:
    """Times as fractions of the maturity, from 0 to 1. Listed dates are read against `maturity`."""

    fractions: tuple[float, ...] = (0.0, 1.0)
    maturity: float = 1.0
    substeps: tuple[int, ...] = ()  # a market's steps from each date to the next, unless it needs only one

    @classmethod
    def of(cls, schedules: dict[str, Dates], maturity: float) -> "Grid":
        for name, dates in schedules.items():
            if not isinstance(dates, int) and dates and dates[-1] > maturity * (1 + SAME_TIME):
                raise InvalidInput(
                    f"{name} has {dates[-1]:g}, after the maturity of {maturity:g}. Remove it."
                )
        times = np.sort(
            np.concatenate([[0.0], *(_fractions(dates, maturity) for dates in schedules.values())])
        )
        inner = times[1:][(np.diff(times) > SAME_TIME) & (times[1:] < 1 - SAME_TIME)]
        return cls((0.0, *inner.tolist(), 1.0), maturity)

    @property
    def n_steps(self) -> int:
        return len(self.fractions) - 1

    def stepped(self, steps_a_year: int) -> "Grid":
        """With at least that many substeps a year, and in all. For 0, as it is."""
        if not steps_a_year:
            return self
        counts = np.ceil(np.diff(self.fractions) * steps_a_year * max(self.maturity, 1) - 1e-6)
        return replace(self, substeps=tuple(counts.clip(1).astype(int).tolist()))

    def halved(self) -> "Grid":
        """With each substep cut in two."""
        return replace(self, substeps=tuple(2 * count for count in self.substeps or [1] * self.n_steps))

    @cached_property
    def fine(self) -> "Grid":
        """With a date after every substep."""
        if not self.substeps:
            return self
        periods = zip(pairwise(self.fractions), self.substeps)
        times = np.concatenate([np.linspace(*ends, count + 1)[1:] for ends, count in periods])
        return Grid((0.0, *times.tolist()), self.maturity)

    def divided(self, times: Tensor) -> Tensor:
        """Times (n, steps + 1) on the dates -> those of the substeps, equally spaced between them."""
        if not self.substeps:
            return times
        counts = torch.tensor(self.substeps, device=times.device)
        lengths = (times.diff() / counts).repeat_interleave(counts, 1, output_size=sum(self.substeps))
        return torch.nn.functional.pad(lengths.cumsum(1), (1, 0))

    @cached_property
    def fine_columns(self) -> list[int]:
        """Where today and each date lie in `fine`."""
        return [0, *accumulate(self.substeps or [1] * self.n_steps)]

    def times(self, like: Tensor) -> Tensor:
        """The fractions, (steps + 1,)."""
        return _on_device(self, None, like.dtype, like.device)

    def marks(self, dates: Dates, like: Tensor) -> Tensor:
        """(steps + 1,): 1 on the dates and 0 elsewhere."""
        return _on_device(self, dates, like.dtype, like.device)

    def columns(self, dates: Dates) -> list[int]:
        return np.searchsorted(self.fractions, _fractions(dates, self.maturity) - SAME_TIME).tolist()


@lru_cache(64)  # so that no chunk of paths waits for a copy from the host
@torch.inference_mode(False)  # or a later derivative could not use it
def _on_device(grid: Grid, dates: Dates | None, dtype: torch.dtype, device: torch.device) -> Tensor:
    if dates is None:
        values = np.array(grid.fractions)
    else:
        values = np.bincount(grid.columns(dates), minlength=grid.n_steps + 1) > 0
    return torch.tensor(values, dtype=dtype, device=device)


def is_schedule(name: str) -> bool:
    return name in ("fixings", "start") or name.endswith("dates")


def same_dates(first: Dates, second: Dates, maturity: float) -> bool:
    ours, theirs = _fractions(first, maturity), _fractions(second, maturity)
    return len(ours) == len(theirs) and bool(np.allclose(ours, theirs, 0, 10 * SAME_TIME))
