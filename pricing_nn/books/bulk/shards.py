"""A book's rows in shards. They depend on the job alone, so that any number of workers gives the same prices."""

import copy
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Block, Book
from pricing_nn.books.ledger import Entries
from pricing_nn.books.methods import ByLivePricer
from pricing_nn.books.routing import DEFAULT_TOLERANCE_BP, Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.valuation import value_book
from pricing_nn.engines.common_paths.engine import CommonPaths

MOST_SHARDS = 128
LEAST_SECONDS = 8.0  # of a shard, roughly: smaller ones would share too few paths
_SECONDS = (2e-6, 5e-3, 0.5, 2.0)  # of a price, by `Engine.cost`
_GREEKS = 4  # prices
_SIMULATED_SCENARIO = 0.02  # prices, on shared paths


@dataclass(frozen=True)
class Shard:
    rows: np.ndarray
    seconds: float  # a rough guess, on one core
    is_instant: bool = False  # whether formulas and networks price it


class _Within(Bar):
    """Adds one shard's progress to the bar of the whole book."""

    def __init__(self, whole: Bar) -> None:
        self._whole = whole

    @contextmanager
    def counting(self, total: int, unit: str) -> Iterator[None]:
        yield

    def begin(self, task: str) -> None:
        self._whole.begin(task)

    def advance(self, count: int) -> None:
        self._whole.advance(count)


@dataclass(frozen=True)
class Task:
    """All that a worker needs."""

    book: Book
    router: Router
    greeks: bool
    scenarios: Scenarios | None

    def value(self, rows: np.ndarray, bar: Bar) -> tuple[Entries, KeyboardInterrupt | None]:
        """Of these rows alone, and what stopped the work early, if anything."""
        others = np.ones(len(self.book.table), bool)
        others[rows] = False
        book = copy.copy(self.book)
        book.notes = Counter()
        book.sheet = copy.copy(book.sheet)
        book.sheet.faults = dict.fromkeys(np.flatnonzero(others).tolist(), "it is in another shard")
        valuation = value_book(book, self.router, self.greeks, self.scenarios, _Within(bar))
        return valuation.ledger.entries(rows), valuation.interrupt

    def shards(self, due: np.ndarray) -> list[Shard]:
        """Of the rows in the mask `due`. Those that formulas and networks price are kept apart."""
        seconds = np.zeros(len(due))
        is_instant = np.zeros(len(due), bool)
        for block in self.book.blocks:
            cost = self._cost(block)
            seconds[block.rows] = self._seconds(block, cost)
            is_instant[block.rows] = cost == 0
        total = seconds[due].sum()
        size = max(LEAST_SECONDS, total / MOST_SHARDS)
        if total <= size:
            return [Shard(np.flatnonzero(due), total)]
        codes, cells = pd.factorize(self.book.sheet.column("underlyings"))
        names = ["|".join(sorted(name.strip().upper() for name in cell.split("|"))) for cell in cells]
        family = np.unique(names, return_inverse=True)[1][codes]
        parts = [
            np.sort(part)
            for mask in (due & is_instant, due & ~is_instant)
            for part in _packed(np.flatnonzero(mask), family, seconds, size)
        ]
        return [Shard(rows, seconds[rows].sum(), bool(is_instant[rows[0]])) for rows in parts]

    def _cost(self, block: Block) -> int:
        try:
            method, _ = next(self.router.routes(block.trades[torch.zeros(1, dtype=torch.long)]))
        except Exception:  # the valuation meets it too, and refuses the rows at fault
            return 0
        simulates_theta = self.greeks and isinstance(method, ByLivePricer)
        return CommonPaths.cost if simulates_theta else method.cost

    def _seconds(self, block: Block, cost: int) -> float:
        """Of each of its trades."""
        n_scenarios = len(self.scenarios.names) if self.scenarios else 0
        prices = 1 + _GREEKS * self.greeks
        if cost < 2:
            return _SECONDS[cost] * (prices + n_scenarios)
        effort = math.sqrt(DEFAULT_TOLERANCE_BP / self.router.tolerance_bp)
        return _SECONDS[cost] * effort * (prices + _SIMULATED_SCENARIO * n_scenarios)


def _packed(rows: np.ndarray, family: np.ndarray, seconds: np.ndarray, size: float) -> Iterator[np.ndarray]:
    """Parts of about `size` seconds. A family, which is on the same underlyings, is split only if it is twice that."""
    if not len(rows):
        return
    rows = rows[np.argsort(family[rows], kind="stable")]
    waiting: list[np.ndarray] = []
    load = 0.0
    for members in np.split(rows, 1 + np.flatnonzero(np.diff(family[rows]))):
        weight = seconds[members].sum()
        if weight >= size:
            yield from np.array_split(members, min(len(members), int(weight / size)))
            continue
        waiting.append(members)
        load += weight
        if load >= size:
            yield np.concatenate(waiting)
            waiting = []
            load = 0.0
    if waiting:
        yield np.concatenate(waiting)
