"""The jobs that value a book, taken cheapest first, so that an interrupt leaves the most done."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Block
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.methods import Method
from pricing_nn.books.routing import Routes
from pricing_nn.errors import PricingError
from pricing_nn.problem import Trades


@dataclass(frozen=True)
class Part:
    """Some of a block's trades. It holds no copy of them while it waits."""

    block: Block
    at: np.ndarray  # their places in the block

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, index: np.ndarray | slice) -> "Part":
        return Part(self.block, self.at[index])

    @property
    def rows(self) -> np.ndarray:
        """Their places in the book."""
        return self.block.rows[self.at]

    def trades(self) -> Trades:
        return self.block.trades[torch.from_numpy(self.at)]

    def shared_out(self, routes: Routes) -> list[tuple[Method, "Part"]]:
        """A list, so that nothing is queued twice if a trade has no route and the job is tried in halves."""
        return [(method, self[at.numpy()]) for method, at in routes]


@dataclass(frozen=True)
class Job:
    """It does only what the ledger says is due, and may queue other jobs for what it leaves."""

    title: str
    run: Callable[[Part], None]
    part: Part
    cost: int  # on the scale of `Engine.cost`
    due: np.ndarray  # the ledger's mask of what it works out


class Queue:
    """Formulas and networks finish their rows first. Then come all the other prices, and then the rest."""

    def __init__(self, ledger: Ledger, bar: Bar) -> None:
        self._ledger = ledger
        self._bar = bar
        self._heap: list[tuple[bool, int, int, Job]] = []
        self._arrivals = itertools.count()

    def add(self, job: Job) -> None:
        if len(job.part):
            can_wait = job.cost > 0 and job.due is not self._ledger.price_due
            heapq.heappush(self._heap, (can_wait, job.cost, next(self._arrivals), job))

    def run(self) -> None:
        while self._heap:
            *_, job = heapq.heappop(self._heap)
            self._bar.begin(job.title)
            try:
                job.run(job.part)
            except Exception as failure:  # whatever one trade does to a method, the others keep their work
                self._isolate(job, failure)

    def _isolate(self, job: Job, failure: Exception) -> None:
        """Halves a failed job until the trades at fault are alone."""
        half = len(job.part) // 2
        if half:
            self.add(replace(job, part=job.part[:half]))
            self.add(replace(job, part=job.part[half:]))
        elif isinstance(failure, PricingError):
            self._ledger.abandon(job.due, job.part.rows, str(failure))
        else:
            cause = f"{type(failure).__name__}: {' '.join(str(failure).split()):.200}"
            self._ledger.abandon(job.due, job.part.rows, f"{job.title} failed with {cause}")
