"""A book's profits under scenarios, each the difference of two prices by one method."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from pricing_nn.books.jobs import Job, Part, Queue
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.methods import ByNetwork, Method
from pricing_nn.books.routing import Router, label
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.parameters import KINDS

_LISTED = 2**20  # how many profits, or shocks to assets, are listed at a time


@dataclass(frozen=True)
class ProfitJobs:
    queue: Queue
    ledger: Ledger
    router: Router
    scenarios: Scenarios

    def add(self, method: Method, part: Part) -> None:
        """For trades that `method` has priced."""
        self.queue.add(Job("shocking", partial(self._screen, method), part, 0, self.ledger.profits_due))

    def _pairs(self, part: Part, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The profits that are due, `size` at a time: each one's place in the part, and its scenario."""
        due = self.ledger.profits_due
        rows = part.rows
        step = max(1, _LISTED // due.shape[1])
        for first in range(0, len(rows), step):
            at, scenario = np.nonzero(due[rows[first : first + step]])
            for start in range(0, len(at), size):
                yield first + at[start : start + size], scenario[start : start + size]

    def _lacking(self, part: Part) -> Part:
        return part[self.ledger.profits_due[part.rows].any(1)]

    def _screen(self, method: Method, part: Part) -> None:
        """Settles the profits that need no pricing, and queues the others."""
        ledger = self.ledger
        trades = part.trades()
        rows = part.rows
        columns = self.scenarios.columns(ledger.book, rows, trades.n_assets)
        misnamed = rows[columns[:, 0] < 0]
        ledger.abandon(ledger.profits_due, misnamed, "underlyings must name each of its assets, with |.")
        vols = trades.rows(trades.gbm.vol, trades.n_assets).numpy()
        highest = KINDS["vol"].high
        for at, scenario in self._pairs(part, _LISTED // trades.n_assets):
            spot_change, vol_change = self.scenarios.changes_of(columns[at], scenario)
            unmoved = ~(spot_change.any(1) | vol_change.any(1))
            nothing = np.zeros(unmoved.sum())
            ledger.enter_profits(rows[at[unmoved]], scenario[unmoved], nothing, nothing)
            vol = vols[at] + vol_change
            impossible = ((vol < -1e-12) | (vol > highest)).any(1)
            reason = f"takes its vol out of 0 to {highest:g}"
            ledger.refuse_profits(rows[at[impossible]], scenario[impossible], reason)
        self._add_repricing(method, self._lacking(part), has_priced=True)

    def _add_repricing(self, method: Method, part: Part, has_priced: bool) -> None:
        run = partial(self._reprice, method, has_priced)
        self.queue.add(Job(f"scenarios by {method.name}", run, part, method.cost, self.ledger.profits_due))

    def _reprice(self, method: Method, has_priced: bool, part: Part) -> None:
        """Both prices come from `method`, on one seed, so that much of their errors cancels.

        How much is not known, so the profit's error is the sum of theirs.
        """
        ledger = self.ledger
        trades = part.trades()
        rows = part.rows
        if has_priced:
            price = ledger.price[rows]
            error = ledger.error[rows]
        else:
            before = method.quote(trades)
            price = before.price.numpy()
            error = before.error.numpy()
        columns = self.scenarios.columns(ledger.book, rows, trades.n_assets)
        for at, scenario in self._pairs(part, method.batch_size(trades.n_assets)):
            shocked = self.scenarios.shocked(trades[torch.from_numpy(at)], columns[at], scenario)
            covered = method.covers(shocked)
            if covered.any():
                after = method.quote(shocked if covered.all() else shocked[covered])
                done = at[covered.numpy()]
                change = after.price.numpy() - price[done]
                both_errors = after.error.numpy() + error[done]
                ledger.enter_profits(rows[done], scenario[covered.numpy()], change, both_errors)
        if len(lacking := self._lacking(part)):
            self._pass_on(method, lacking)

    def _pass_on(self, method: Method, part: Part) -> None:
        """For trades that a shock takes out of the method's reach."""
        if isinstance(method, ByNetwork) and not method.pricer.follows_its_market:
            reason = (
                f"takes it out of the domain of the {label(method.pricer)}, whose model no engine follows"
            )
            for at, scenario in self._pairs(part, _LISTED):
                self.ledger.refuse_profits(part.rows[at], scenario, reason)
            return
        for engine, batch in part.shared_out(self.router.engines(part.trades(), after=method)):
            self._add_repricing(engine, batch, has_priced=False)
        if isinstance(method, ByNetwork):
            note = f"left the domain of the {label(method.pricer)} in a scenario, and took that profit from an engine"
            self.ledger.notes[note] += len(part)
