"""The cells that fill a product's own fields: its words and schedules, which like rows share, and its numbers."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from pricing_nn.books.history import history_of
from pricing_nn.books.history.closes import Closes
from pricing_nn.books.reading.columns import Columns, field_keys
from pricing_nn.books.reading.holdings import Holdings
from pricing_nn.books.reading.lists import read_past_fixings, read_step_down
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.schedules import Frequency, Life, Schedule, counted_back, is_dated, read_listed
from pricing_nn.books.reading.terms import read_word
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.sheet import Sheet, say_something
from pricing_nn.books.words import in_words
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.contracts.notes import CallableNote
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import kinds_of


@dataclass(frozen=True)
class OwnTerms:
    """Of n like rows."""

    words: dict[str, Any]
    schedules: dict[str, Schedule]
    numbers: dict[str, np.ndarray]  # each (n, ...)
    age: np.ndarray  # (n,): years since the issue


@dataclass(frozen=True)
class TermReader:
    """For the rows of one product. Its arrays have an entry for each row of the book, in years."""

    sheet: Sheet
    columns: Columns
    calendar: Calendar
    closes: Closes
    holdings: Holdings
    product: Product
    maturity: np.ndarray
    part_day: np.ndarray
    elapsed: np.ndarray  # NaN if a row does not say

    def _is_numeric(self, name: str) -> bool:
        return name in self.columns.numbers_of(self.product.payoff)

    def _names(self) -> list[str]:
        """Those that the book has a column for, and that are not read with the times or the holdings."""
        names = [field.name for field in fields(self.product.payoff)]
        if self.product.exercise == "bermudan":
            names.append("exercise_dates")
        apart = ["elapsed", *filter(self._is_numeric, ["knocked_in"])]
        return [name for name in names if name in self.sheet.table and name not in apart]

    def _is_by_row(self, name: str) -> bool:
        return self._is_numeric(name) or (name == "past_fixings" and issubclass(self.product.payoff, ASIANS))

    def _is_given(self, name: str, rows: np.ndarray) -> np.ndarray:
        cells = self.sheet.column(name)[rows]
        return say_something(cells) if self._is_by_row(name) or is_schedule(name) else cells != ""

    def keys(self, rows: np.ndarray) -> list[np.ndarray]:
        """What like rows must agree in."""
        keys = [np.isnan(self.elapsed[rows]), np.isnan(self.holdings.knocked_in[rows])]
        has_a_past = (self.elapsed[rows] > 0) & self.product.payoff.path_dependent & self.closes.exist
        has_a_past |= bool(history_of(self.product.payoff).frequencies)
        for name in self._names():
            cells = self.sheet.column(name)[rows]
            keys.append(self._is_given(name, rows) if self._is_by_row(name) else cells)
            if name == "autocall_level":
                keys.append(np.array([cell if "|" in cell else "" for cell in cells], object))
            if is_schedule(name) and not self._is_numeric(name):
                keys.append(self.part_day[rows])
                codes, distinct = pd.factorize(cells)
                has_a_past |= np.array(list(map(is_dated, distinct)), bool)[codes]
        lives = (self.maturity[rows], np.nan_to_num(self.elapsed[rows]))
        return keys + [np.where(has_a_past, years, -1) for years in lives]

    def read(self, rows: np.ndarray, d: int) -> OwnTerms:
        """Of like rows, on d assets."""
        payoff = self.product.payoff
        given = [name for name in self._names() if self._is_given(name, rows[:1])[0]]
        shared = {name: self.sheet.column(name)[rows[0]] for name in given if not self._is_by_row(name)}
        words: dict[str, Any] = {
            name: read_word(payoff, name, cell, self.sheet.style)
            for name, cell in shared.items()
            if not is_schedule(name)
        }
        required = payoff.required_terms(dict.fromkeys(given) | words)
        if self.product.exercise == "bermudan":
            required |= {"exercise_dates"}
        if missing := sorted(required - {*given, "elapsed", "knocked_in"}):
            if len(missing) == 1:
                raise InvalidInput(f"{missing[0]} is missing. Fill it in.")
            raise InvalidInput(f"{in_words(missing)} are missing. Fill them in.")

        schedules, age = self._schedules({k: cell for k, cell in shared.items() if k not in words}, rows)
        numbers = {}
        for name in filter(self._is_numeric, given):
            is_list = "|" in self.sheet.column(name)[rows[0]]
            if name == "autocall_level" and is_list and issubclass(payoff, CallableNote):
                numbers[name], words["call_steps"] = read_step_down(self.sheet, rows)
            else:
                numbers[name] = self.sheet.numbers(name, rows, d, kinds=kinds_of(payoff))
        if "past_fixings" in given and "past_fixings" not in words:
            numbers |= read_past_fixings(self.sheet, rows, words.get("average") == "geometric", numbers)
        if "elapsed" in field_keys(payoff) and (age.any() or not np.isnan(self.elapsed[rows[0]])):
            numbers["elapsed"] = age
        if self._is_numeric("knocked_in") and not np.isnan(self.holdings.knocked_in[rows[0]]):
            numbers["knocked_in"] = self.holdings.knocked_in[rows]
        return OwnTerms(words, schedules, numbers, age)

    def _schedules(self, cells: dict[str, str], rows: np.ndarray) -> tuple[dict[str, Schedule], np.ndarray]:
        """And the rows' ages. A trade that gives no issue began on its first listed date, or else today."""
        history = history_of(self.product.payoff)
        if self.calendar.has_today:
            cells = history.frequencies | cells
        part_day = self.part_day[rows[0]].item()
        frequencies = {name: every for name, cell in cells.items() if (every := Frequency.read(cell))}
        schedules = {
            name: read_listed(name, cell, self.sheet.style, self.calendar, part_day)
            for name, cell in cells.items()
            if name not in frequencies
        }
        for name, schedule in schedules.items():
            if isinstance(schedule.ahead, int):
                # A lone 1 at a maturity of 1 is the same date either way.
                unclear = (schedule.ahead <= self.maturity[rows]) & (self.maturity[rows] != 1)
                self.sheet.refuse(
                    rows[unclear],
                    f"{name} is {cells[name]}, which could be a count or a time. "
                    f"List the times, as {cells[name]}| or 0.5|1.",
                )
        first = min((own.past[0] for own in schedules.values() if own.past), default=0.0)
        age = np.nan_to_num(self.elapsed[rows], nan=max(-first - part_day, 0) if first else 0.0)
        life = Life(age[0].item(), self.maturity[rows[0]].item(), part_day)
        for name, every in frequencies.items():
            schedules[name] = counted_back(name, every, life, self.calendar, name == history.from_issue)
        return schedules, age
