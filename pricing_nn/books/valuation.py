"""Values a book that has been read: prices first, and from each its Greeks and its profits."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Book
from pricing_nn.books.greeks import GreekJobs
from pricing_nn.books.jobs import Job, Part, Queue
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.live.refusals import explain_prices
from pricing_nn.books.methods import ByEngine, Method
from pricing_nn.books.profits import ProfitJobs
from pricing_nn.books.routing import Router, has_engine, label
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.table import canonical
from pricing_nn.errors import Unsupported
from pricing_nn.markets.trial import try_market


def _side_by_side(results: pd.DataFrame, compared: dict[str, Ledger]) -> pd.DataFrame:
    """With each price and its error, and the highest less the lowest. A row that lacks one says why."""
    for name, ledger in compared.items():
        status = ledger.results()["status"]
        results.loc[(results["status"] == "ok") & (status != "ok"), "status"] = status + f" (under {name})"
        results[f"price_{name}"] = ledger.price
        results[f"error_{name}"] = ledger.error
    prices = results[[f"price_{name}" for name in compared]]
    results["price_spread"] = (prices.max(axis=1) - prices.min(axis=1)).where(prices.count(axis=1) > 1)
    return results


@dataclass(frozen=True)
class Valuation:
    ledger: Ledger
    router: Router
    scenarios: Scenarios | None
    interrupt: KeyboardInterrupt | None  # what stopped the work early, if anything
    compared: dict[str, Ledger] = field(default_factory=dict)  # the prices under each of several dynamics

    @property
    def book(self) -> Book:
        return self.ledger.book

    @cached_property
    def results(self) -> pd.DataFrame:
        results = self.ledger.results()
        return _side_by_side(results, self.compared) if self.compared else results

    @cached_property
    def profits(self) -> pd.DataFrame:
        return self.ledger.profit_table()

    def input_headers(self, inputs: pd.DataFrame) -> list[str]:
        """An input column that has a result's name is kept, under that name with `_in`."""
        results = {canonical(name) for name in self.results}
        taken = {*inputs.columns, *self.profits.columns}
        headers = []
        for header in inputs.columns:
            if canonical(header) in results or header in self.profits:
                header = f"{header}_in"
                while header in taken:
                    header += "_in"
                taken.add(header)
            headers.append(header)
        return headers

    def joined(self, inputs: pd.DataFrame) -> pd.DataFrame:
        parts = [part.set_axis(inputs.index) for part in (self.results, self.profits)]
        return pd.concat([inputs.set_axis(self.input_headers(inputs), axis=1), *parts], axis=1)


@dataclass(frozen=True)
class PriceJobs:
    queue: Queue
    ledger: Ledger
    router: Router
    sequels: list[GreekJobs | ProfitJobs]  # what follows a price

    def add(self, part: Part) -> None:
        self.queue.add(Job("choosing methods", self._route, part, 0, self.ledger.price_due))

    def _refuse_unserved(self, part: Part) -> Part:
        """Gives the others: those that an engine or a pricer covers."""
        trades = part.trades()
        served = (has_engine(trades) | self.router.has_pricer(trades)).numpy()
        product = trades.contract.product
        if getattr(trades.payoff, "monitoring", None) == "continuous":
            product += " with continuous monitoring"
        if trades.n_assets > 1:
            product += f" on {trades.n_assets} assets"
        market = part.block.dynamics.name()
        if type(trades.market) is not part.block.dynamics:
            market += " with curves, cash dividends or a quanto"
        reason = (
            f"no engine prices {product} under {market}. "
            "Book it under other dynamics: docs/markets.md says what each serves."
        )
        self.ledger.abandon(self.ledger.price_due, part.rows[~served], reason)
        return part[served]

    def _route(self, part: Part) -> None:
        trades = part.trades()
        try_market(trades.market, trades.spot, trades.maturity)
        other_models = [
            pricer
            for pricer in self.router.pricers
            if not pricer.follows_its_market and pricer.problem.contract.product == trades.contract.product
        ]
        try:
            batches = part.shared_out(self.router.routes(trades))
        except Unsupported:  # refused together, since halving a large job down to its rows is slow
            served = self._refuse_unserved(part)
            if len(served) == len(part):
                raise
            self.add(served)
            return
        left = [batch.at for method, batch in batches if isinstance(method, ByEngine)]
        if left:
            explain_prices(self.ledger, self.router, Part(part.block, np.concatenate(left)))
        for method, batch in batches:
            if other_models and isinstance(method, ByEngine):
                caution = (
                    f"went to an engine, which follows {type(trades.market).__name__} "
                    f"and not the model of the {label(other_models[0])}"
                )
                self.ledger.cautions[caution] += len(batch)
            run = partial(self._price, method)
            self.queue.add(Job(f"pricing by {method.name}", run, batch, method.cost, self.ledger.price_due))

    def _price(self, method: Method, part: Part) -> None:
        trades = part.trades()
        quote = method.quote(trades)
        tolerance = self.router.tolerance_bp * trades.basis_point()
        self.ledger.enter_prices(part.rows, method.name, quote.price, quote.error, tolerance)
        priced = part[np.isfinite(self.ledger.price[part.rows])]
        for sequel in self.sequels:
            sequel.add(method, priced)


def value_book(book: Book, router: Router, greeks: bool, scenarios: Scenarios | None, bar: Bar) -> Valuation:
    """An interrupt ends the work early and is returned, with what was done, for the caller to raise."""
    if scenarios:
        scenarios.check(book)
    ledger = Ledger(book, greeks, scenarios.names if scenarios else [], bar.advance)
    queue = Queue(ledger, bar)
    sequels: list[GreekJobs | ProfitJobs] = []
    if greeks:
        sequels.append(GreekJobs(queue, ledger, router))
    if scenarios:
        sequels.append(ProfitJobs(queue, ledger, router, scenarios.on(book)))
    prices = PriceJobs(queue, ledger, router, sequels)
    for block in book.blocks:
        prices.add(Part(block, np.flatnonzero(ledger.price_due[block.rows])))

    interrupt = None
    try:
        with bar.counting(ledger.count_due(), "results"):
            queue.run()
    except KeyboardInterrupt as stop:
        interrupt = stop
    return Valuation(ledger, router, scenarios, interrupt)
