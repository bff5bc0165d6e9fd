"""A book's profits under scenarios, each the difference of two prices by one method."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from pricing_nn.books.jobs import Job, Part, Queue
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.methods import ByNetwork, Method
from pricing_nn.books.routing import Router, has_engine, label
from pricing_nn.books.scenarios import Scenarios, impossible_shifts
from pricing_nn.books.sheet import alike

_LISTED = 2**20  # how many profits, or entries of their correlations, are listed at a time
_LEAST_SHARING = 4  # fewer shocks gain more from a full batch than from shared paths

Pairs = Iterator[tuple[np.ndarray, np.ndarray]]  # places in a part, each with a scenario


@dataclass(frozen=True)
class ProfitJobs:
    queue: Queue
    ledger: Ledger
    router: Router
    scenarios: Scenarios

    def add(self, method: Method, part: Part) -> None:
        """For trades that `method` has priced."""
        self.queue.add(Job("shocking", partial(self._screen, method), part, 0, self.ledger.profits_due))

    def _pairs(self, part: Part, size: int) -> Pairs:
        """The profits that are due, `size` at a time: each one's place in the part, and its scenario."""
        due = self.ledger.profits_due
        rows = part.rows
        step = max(1, _LISTED // due.shape[1])
        for first in range(0, len(rows), step):
            at, scenario = np.nonzero(due[rows[first : first + step]])
            for start in range(0, len(at), size):
                yield first + at[start : start + size], scenario[start : start + size]

    def _batches(self, method: Method, part: Part, columns: np.ndarray) -> Pairs:
        """The profits that are due. One trade's shocks that differ in the spots alone go together, to share paths."""
        n_assets = columns.shape[1]
        size = method.batch_size(n_assets)
        shared_size = method.shared_batch_size(n_assets)
        if shared_size <= size or not part.block.trades.market.scales_with_spot:
            yield from self._pairs(part, size)
            return
        for at, scenario in self._pairs(part, _LISTED // n_assets):
            vol_change = self.scenarios.changes_of(columns[at], scenario)[1]
            groups = alike(np.arange(len(at)), [at, *vol_change.T])
            lone = np.array([k for group in groups if len(group) < _LEAST_SHARING for k in group], int)
            batches = [lone[start : start + size] for start in range(0, len(lone), size)]
            for group in groups:
                if len(group) >= _LEAST_SHARING:
                    batches += np.array_split(group, math.ceil(len(group) / shared_size))
            for batch in batches:
                yield at[batch], scenario[batch]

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
        for at, scenario in self._pairs(part, max(1, _LISTED // trades.n_assets**2)):
            spot_change, vol_change = self.scenarios.changes_of(columns[at], scenario)
            unmoved = ~(spot_change.any(1) | vol_change.any(1))
            nothing = np.zeros(unmoved.sum())
            ledger.enter_profits(rows[at[unmoved]], scenario[unmoved], nothing, nothing)
            if (shifted := vol_change.any(1)).any():
                self._refuse_impossible(part[at[shifted]], scenario[shifted], vol_change[shifted])
        self._add_repricing(method, self._lacking(part), has_priced=True)

    def _refuse_impossible(self, pairs: Part, scenario: np.ndarray, vol_change: np.ndarray) -> None:
        """`pairs` has a trade for each entry of `scenario`."""
        trades = pairs.trades()
        if not trades.market.has_vol():
            reason = f"changes the vol, and {trades.market.name()} has none to shift"
            self.ledger.refuse_profits(pairs.rows, scenario, reason, "Give the market a method shifted_vol")
            return
        for impossible, reason in impossible_shifts(
            trades, pairs.block.dynamics, torch.from_numpy(vol_change)
        ):
            self.ledger.refuse_profits(pairs.rows[impossible.numpy()], scenario[impossible.numpy()], reason)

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
        for at, scenario in self._batches(method, part, columns):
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
        if isinstance(method, ByNetwork) and not (
            method.pricer.follows_its_market and has_engine(part.trades()).all()
        ):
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
