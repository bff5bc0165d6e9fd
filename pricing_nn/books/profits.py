"""A book's profits under scenarios, each the difference of two prices by one method, or on common paths."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from pricing_nn.books.jobs import Job, Part, Queue
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.live.changes import follows
from pricing_nn.books.live.refusals import explain_profit
from pricing_nn.books.methods import ByEngine, ByLivePricer, ByNetwork, Method
from pricing_nn.books.routing import Router, has_engine, label
from pricing_nn.books.scenarios import impossible_shifts
from pricing_nn.books.sheet import alike
from pricing_nn.books.shocks import Shocked, Shocks
from pricing_nn.books.streams import streams_of
from pricing_nn.engines.common_paths.engine import has_tame_tails
from pricing_nn.engines.common_paths.profits import Repricing
from pricing_nn.problem import Trades

_LISTED = 2**20  # how many profits, or entries of their correlations, are listed at a time
_ON_COMMON_PATHS = 1024  # the scenarios of one trade that are simulated together
_LEAST_SHARING = 4  # fewer shocks gain more from a full batch than from shared paths

Pairs = Iterator[tuple[np.ndarray, np.ndarray]]  # places in a part, each with a scenario
Prices = tuple[np.ndarray, np.ndarray, np.ndarray]  # places in a batch, each with a price and its error


def _is_the_same_product(after: Trades, before: Trades) -> bool:
    """A scenario's days may knock a barrier in, or bring an expiry."""
    return after.contract.product == before.contract.product


@dataclass(frozen=True)
class ProfitJobs:
    queue: Queue
    ledger: Ledger
    router: Router
    shocks: Shocks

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

    def _batches(self, method: Method, part: Part) -> Pairs:
        """The profits that are due. One trade's shocks that differ in the spots alone go together, to share paths."""
        n_assets = part.block.trades.n_assets
        size = method.batch_size(n_assets)
        shared_size = method.shared_batch_size(n_assets)
        if shared_size <= size or not part.block.trades.market.scales_with_spot:
            yield from self._pairs(part, size)
            return
        for at, scenario in self._pairs(part, max(1, _LISTED // n_assets**2)):
            moves = self.shocks.moves(part.block, part.at[at], scenario)
            groups = alike(np.arange(len(at)), [at, *moves.path_keys()])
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
        rows = part.rows
        misnamed = self.shocks.misnamed(rows)
        ledger.abandon(ledger.profits_due, misnamed, "underlyings must name each of its assets, with |.")
        for at, scenario in self._pairs(part, max(1, _LISTED // part.block.trades.n_assets**2)):
            moves = self.shocks.moves(part.block, part.at[at], scenario)
            unmoved = moves.is_still()
            nothing = np.zeros(unmoved.sum())
            ledger.enter_profits(rows[at[unmoved]], scenario[unmoved], nothing, nothing)
            if (shifted := moves.vol.any(1)).any():
                self._refuse_impossible(part[at[shifted]], scenario[shifted], moves.vol[shifted])
        lacking = self._lacking(part)
        if isinstance(method, ByLivePricer):
            self._by_live_pricer(method, lacking)
        elif isinstance(method, ByEngine):
            self._add_engine(method, lacking, has_priced=True)
        else:
            self._add_repricing(method, lacking, has_priced=True)

    def _add_engine(self, method: ByEngine, part: Part, has_priced: bool) -> None:
        if not len(part):
            return
        due = self.ledger.profits_due
        streams = streams_of(part.trades(), method.name, len(self.ledger.scenarios))
        for place in np.flatnonzero(streams).tolist():
            run = partial(self._on_common_paths, method, int(streams[place]), has_priced)
            self.queue.add(Job("scenarios on common paths", run, part[place : place + 1], 2, due))
        self._add_repricing(method, part[streams == 0], has_priced)

    def _by_live_pricer(self, method: ByLivePricer, part: Part) -> None:
        """An engine takes the scenarios that leave its domain, or that move what it holds fixed."""
        if not len(part):
            return
        ledger = self.ledger
        trades = part.trades()
        before = method.match(trades)
        for at, scenario in self._pairs(part, method.batch_size(trades.n_assets)):
            is_followed = follows(method.problem, self.shocks.moves(part.block, part.at[at], scenario))
            at, scenario = at[is_followed], scenario[is_followed]
            for shocked in self.shocks.shocked(part.block, part.at[at], scenario) if len(at) else ():
                places = at[shocked.pairs]
                rows = part.rows[places]
                scenarios = scenario[shocked.pairs]
                if shocked.trades is None:
                    ledger.enter_profits(
                        rows, scenarios, shocked.cash - ledger.price[rows], ledger.error[rows]
                    )
                    continue
                after = method.match(shocked.trades)
                kept = after.reasons == ""
                for pair in np.flatnonzero(~kept):
                    explain_profit(ledger, method, rows[pair], scenarios[pair], after.reasons[pair])
                if kept.any():
                    change, error = method.change(before[torch.from_numpy(places[kept])], after[after.served])
                    profit = change.numpy() + shocked.cash[kept]
                    ledger.enter_profits(rows[kept], scenarios[kept], profit, error.numpy())
        if len(lacking := self._lacking(part)):
            for engine, batch in lacking.shared_out(self.router.engines(lacking.trades())):
                assert isinstance(engine, ByEngine)
                self._add_engine(engine, batch, has_priced=False)
            note = f"took from an engine the moves that the {label(method.pricer)} does not cover"
            ledger.notes[note] += len(lacking)

    def _on_common_paths(self, method: ByEngine, stream: int, has_priced: bool, part: Part) -> None:
        """For one trade. Each profit has the error that was measured for it."""
        trade = part.trades().to(method.device)
        count = int(self.ledger.profits_due[part.rows].sum())
        repricing = Repricing(trade, method.effort, stream, count)
        for at, scenario in self._pairs(part, _ON_COMMON_PATHS):
            pairs, batches, cash = [], [], []
            for shocked in self.shocks.shocked(part.block, part.at[at], scenario):
                if shocked.trades and _is_the_same_product(shocked.trades, trade):
                    kept = (has_tame_tails(shocked.trades) & (shocked.trades.maturity > 0)).numpy()
                    if kept.any():
                        pairs.append(shocked.pairs[kept])
                        batches.append(shocked.trades[torch.from_numpy(kept)].to(method.device))
                        cash.append(shocked.cash[kept])
            if batches:
                change = repricing.changes(batches)
                done = np.concatenate(pairs)
                profit = change.value.cpu().numpy() + np.concatenate(cash)
                error = change.error.cpu().numpy()
                self.ledger.enter_profits(part.rows[at[done]], scenario[done], profit, error)
        self._add_repricing(method, self._lacking(part), has_priced)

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
        for at, scenario in self._batches(method, part):
            for shocked in self.shocks.shocked(part.block, part.at[at], scenario):
                for places, after, after_error in self._prices_after(method, trades, shocked):
                    pairs = shocked.pairs[places]
                    done = at[pairs]
                    change = after + shocked.cash[places] - price[done]
                    ledger.enter_profits(rows[done], scenario[pairs], change, after_error + error[done])
        if len(lacking := self._lacking(part)):
            self._pass_on(method, lacking)

    def _prices_after(self, method: Method, before: Trades, shocked: Shocked) -> Iterator[Prices]:
        """By `method`, of those that it covers. A trade that has become another product is routed afresh."""
        trades = shocked.trades
        if trades is None:
            nothing = np.zeros(len(shocked.pairs))
            yield np.arange(len(nothing)), nothing, nothing
            return
        if _is_the_same_product(trades, before):
            routes = [(method, method.covers(trades).nonzero()[:, 0])]
        else:
            routes = list(self.router.routes(trades))
        for own, places in routes:
            if len(places):
                quote = own.quote(trades[places])
                yield places.numpy(), quote.price.numpy(), quote.error.numpy()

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
