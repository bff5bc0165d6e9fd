"""All that is known of the past of like rows: what they say themselves, and their underlyings' closes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.history.closes import Closes
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.schedules import Schedule
from pricing_nn.books.sheet import Sheet
from pricing_nn.contracts import Contract, Dates

_LONG_FIRST_PERIOD = 1.5  # of the longest of the others


def days_of(times: Any) -> np.ndarray:
    """Past times, in years from today, as whole days."""
    return np.minimum(np.rint(365 * np.array(times)).astype(int), -1)


@dataclass(frozen=True)
class Past:
    """Of n rows. If any of their dates has passed they share their maturity and their age."""

    sheet: Sheet
    rows: np.ndarray
    product: Product
    words: Mapping[str, Any]  # the terms that are neither numbers nor schedules
    numbers: Mapping[str, Tensor]  # those of the payoff that the rows give, each (n, ...)
    schedules: Mapping[str, Schedule]
    maturity: float
    age: np.ndarray  # (n,): years since the issue
    names: tuple[str, ...]  # of the underlyings
    divisors: np.ndarray  # (n, d): the initial fixings
    closes: Closes

    def contract(self, **changes: Any) -> Contract:
        """With the dates from today on. A change to None gives a term its default."""
        terms = {**self.words, **self.numbers, **self.ahead, **changes}
        return Contract.named(self.product.payoff, self.product.exercise, terms)

    @property
    def ahead(self) -> dict[str, Dates]:
        return {name: schedule.ahead for name, schedule in self.schedules.items()}

    def has_passed(self, name: str | None = None) -> bool:
        """Whether any date has, of one schedule or of all."""
        return any(own.past for key, own in self.schedules.items() if name in (key, None))

    def may_omit_dates(self, name: str, first_period: float | None = None) -> np.ndarray:
        """(n,): the rows that began so long before this schedule that it may list only what remains.

        `first_period` is the most years from the issue to its first date that would be usual.
        """
        schedule = self.schedules.get(name, Schedule(1))
        if schedule.past or schedule.is_frequency:
            return np.zeros(len(self.rows), bool)
        if isinstance(schedule.ahead, int):
            return self.age > 0
        if first_period is None:
            first_period = _LONG_FIRST_PERIOD * np.diff(schedule.ahead).max(initial=0)
        return (self.age > 0) & (self.age + schedule.ahead[0] > first_period)

    def without_holidays(self) -> "Past":
        """A day on which no underlying traded leaves the daily schedules."""
        past = self
        for name, schedule in self.schedules.items():
            if schedule.is_daily and schedule.past:
                days = days_of(schedule.past)
                is_holiday = np.isnan(self.closes.on(self.names, days)) & ~np.isnan(self.closes_on(days))
                past = past.with_past_dates(name, ~is_holiday.all(1))
        return past

    def with_past_dates(self, name: str, kept: np.ndarray) -> "Past":
        """With those of one schedule that `kept` masks."""
        schedule = self.schedules[name]
        times = tuple(np.array(schedule.past)[kept].tolist())
        return replace(self, schedules={**self.schedules, name: replace(schedule, past=times)})

    @cached_property
    def listed_days(self) -> np.ndarray:
        """The past days that are never holidays."""
        return days_of([time for own in self.schedules.values() for time in own.listed()])

    def closes_on(self, days: np.ndarray) -> np.ndarray:
        """(days, d), or NaN in a gap. On its holiday an underlying keeps its last close."""
        closes = self.closes.on(self.names, days)
        held = self.closes.on(self.names, days, over_holidays=True)
        return np.where(np.isin(days, self.listed_days)[:, None], closes, held)

    def levels(self, days: np.ndarray) -> Tensor:
        """(n, days, d): likewise, in the strike's units."""
        return torch.from_numpy(self.closes_on(days) / self.divisors[:, None])

    def levels_since_issue(self) -> Tensor:
        """(n, days, d): on every day before today, with NaN where there is no close."""
        days = np.arange(-round(365 * self.age.max()), 0) if self.closes.exist else np.arange(0)
        return torch.from_numpy(self.closes.on(self.names, days) / self.divisors[:, None])

    def refuse(self, rows: Any, message: str) -> None:
        """`rows` is a mask, or one bool for all."""
        self.sheet.refuse(self.rows[np.broadcast_to(np.asarray(rows), len(self.rows))], message)

    def refuse_as_begun(self, rows: Any, cause: str) -> None:
        for column, is_its in (("issue_date", True), ("elapsed", False)):
            says_so = self.sheet.filled("issue_date")[self.rows] == is_its
            self.refuse(np.asarray(rows) & says_so, f"{column} says that it began before today, and {cause}")

    def refuse_uncounted_hit(self, rows: Tensor) -> None:
        self.refuse(
            rows,
            f"{self.closes.file} has a close past its barrier, but monitoring_dates is a count, which begins today. "
            "Give its dates or its frequency, or knocked_in.",
        )

    def refuse_gap(self, rows: Any, days: np.ndarray, levels: Tensor, columns: str) -> None:
        """Names the first gap in `levels` (n, days, d). The row could give `columns` in place of the closes."""
        day, asset = levels[0].isnan().nonzero()[0].tolist()
        self.refuse(rows, self.closes.lack(self.names[asset], int(days[day]), columns))

    def refuse_disagreement(self, name: str, least: Tensor, most: Tensor, among: Any = True) -> None:
        """Refuses the rows whose own `name` lies outside what the closes allow, which is (n,) at each end."""
        said = self.numbers[name]
        nearest = said.clamp(least, most)
        agrees = torch.isclose(said, nearest, rtol=1e-4, atol=1e-6)
        agrees |= (said > 1) & ((nearest.round(decimals=2) - said).abs() < 1e-9)  # a price in cents
        for at in np.flatnonzero(np.asarray(among) & ~agrees.numpy()).tolist():
            ours, theirs = (_in_words(name, value[at].item()) for value in (said, nearest))
            self.sheet.refuse(
                [self.rows[at]],
                f"{name} is {ours} in the row, but {theirs} by the closes before today in {self.closes.file}. "
                "Correct one of them.",
            )


def _in_words(name: str, value: float) -> str:
    if name == "knocked_in":
        return "yes" if value else "no"
    return f"{value:.8g}"
