"""Every row's search, in step: each round prices what they all ask for as one book."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace

import numpy as np

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Book
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.inputs import Inputs
from pricing_nn.books.jobs import Part
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.live.refusals import explain_prices
from pricing_nn.books.reading.columns import Columns
from pricing_nn.books.reading.dynamics import Dynamics
from pricing_nn.books.reading.products import Catalogue, Product, read_products
from pricing_nn.books.routing import Router
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.solving.roots import Asking, Point, Root, Search
from pricing_nn.books.solving.trials import Trials, with_column
from pricing_nn.books.table import Table
from pricing_nn.books.valuation import Valuation
from pricing_nn.books.words import canonical
from pricing_nn.contracts import PAYOFFS
from pricing_nn.contracts.ended import ENDINGS
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import Kind, kinds_of
from pricing_nn.settings import LARGEST, check_number

MAX_SOLVED = 100_000  # rows
# A built-in European payoff is linear in these. Each pair spans the usual values, so that errors are not magnified.
_LINEAR = {"coupon": (0.0, 0.2), "period_coupon": (0.0, 0.05), "rebate": (0.0, 1.0), "cash": (0.0, 1.0)}
_LEVELS = (
    0.05,
    0.3,
    0.5,
    0.65,
    0.8,
    0.95,
    1.05,
    1.2,
    1.5,
    2.0,
    4.0,
)  # of money, over the initial level or spot
_NUMBERS = (-0.5, -0.1, -0.02, 0.01, 0.05, 0.1, 0.2, 0.35, 0.6, 0.9, 1.5)
_ROUGH = 8  # times the tolerance, in the first round
_STOPPED = "it was interrupted"
_OF_EVERY_ROW = ("spot", "maturity", "vol", "rate", "dividend", "corr")


@dataclass(frozen=True)
class Solver:
    inputs: Inputs
    workers: Workers
    bar: Bar

    def solve(self, term: str, target: float | str, greeks: bool) -> Valuation:
        """The book at its solved values. `target` is a price, or the name of a column of prices."""
        inputs = self.inputs
        table = inputs.table
        scenarios = inputs.scenarios
        if len(table) > MAX_SOLVED:
            raise InvalidInput(
                f"{table.name} has {len(table):,} rows, and solve takes {MAX_SOLVED:,}. Split it."
            )
        solver = replace(self, inputs=inputs.keeping(target)) if isinstance(target, str) else self
        term = self._known_term(table, term, target)
        trials, searches, reasons = solver._begin(with_column(table, term), term, target)
        if scenarios:
            scenarios.check(solver._read(trials.table))
        roots, interrupt = solver._run(trials, searches, reasons)
        book = solver._read(trials.solved({row: root.point.value for row, root in roots.items()}, reasons))
        if (greeks or scenarios) and not interrupt:
            valuation = self.workers.value(book, self.inputs.router, greeks, scenarios, self.bar)
        else:
            ledger = Ledger(book, greeks, scenarios.names if scenarios else [], lambda _: None)
            _enter_prices(ledger, roots, inputs.router)
            for row in searches.keys() - roots.keys() if interrupt else ():
                if reasons[row] == _STOPPED:  # which is no fault of the row
                    del book.sheet.faults[row]
                    ledger.price_due[row] = True
            valuation = Valuation(ledger, self.inputs.router, scenarios, interrupt)
        solved = np.full((2, len(table)), np.nan)
        for row, root in roots.items():
            solved[:, row] = (root.point.value, root.error)
        valuation.ledger.leading = {"solved": solved[0], "solved_error": solved[1]}
        book.table = replace(book.table, cells=table.cells)  # the result has the cells as they were typed
        return valuation

    @property
    def dynamics(self) -> str | None:
        dynamics = self.inputs.dynamics
        if dynamics and not (isinstance(dynamics, str) and "," not in dynamics):
            raise InvalidInput(f"dynamics is {dynamics!r}, and solve takes one. Run it for each.")
        return str(dynamics) if dynamics else None

    def _read(self, table: Table) -> Book:
        return self.inputs.read(table, self.dynamics)

    def _known_term(self, table: Table, term: str, target: float | str) -> str:
        """Its own spelling."""
        if not isinstance(target, str):
            check_number("the target", target, low=-LARGEST)
        elif target not in table or canonical(target) == canonical(term):
            raise InvalidInput(f"The target is {target!r}. Give a price, or another column of {table.name}.")
        dynamics = Dynamics(self.inputs.markets, self.dynamics)
        numeric = Columns.of(table, self.inputs.payoffs, dynamics, self.inputs.keep).numeric
        names = {canonical(name): name for name in (*numeric, *_OF_EVERY_ROW, *dynamics.columns)}
        if canonical(term) not in names:
            near = difflib.get_close_matches(str(term), list(names.values()), 1)
            advice = (
                f"Did you mean {near[0]}?" if near else "Name one, such as coupon, strike, barrier or vol."
            )
            raise InvalidInput(f"{term!r:.40} is no number of a trade or of its market. {advice}")
        if canonical(term) in map(canonical, self.inputs.keep):
            raise InvalidInput(f"--keep names {term!r}, which is to be solved for. Leave it out.")
        return names[canonical(term)]

    def _begin(
        self, table: Table, term: str, target: float | str
    ) -> tuple[Trials, dict[int, Asking[Root]], dict[int, str]]:
        """Each row's search, or else the reason that it has none."""
        dynamics = Dynamics(self.inputs.markets, self.dynamics)
        columns = Columns.of(table, self.inputs.payoffs, dynamics, self.inputs.keep)
        sheet = Sheet(table, {*columns.of_numbers(), *([target] if isinstance(target, str) else [])})
        booked = read_products(sheet, columns, Catalogue(self.inputs.payoffs))
        everyone = np.arange(len(table))
        targets = sheet.numbers(target, everyone) if isinstance(target, str) else np.full(len(table), target)
        of_markets = term in (*_OF_EVERY_ROW, *dynamics.columns)
        searches = {}
        shapes = {}
        for product, rows in booked.items():
            if not (of_markets or term in (field.name for field in fields(product.payoff))):
                sheet.refuse(rows, f"{product.name} has no {term} to solve for.")
            kind = kinds_of(*(dynamics.markets.values() if of_markets else [product.payoff]))[term]
            for row in rows[sheet.sound(rows)].tolist():
                given = _given(sheet, term, row)
                if len(set(given)) > 1 and given[0]:
                    shapes[row] = np.array(given) / given[0]
                search = Search(term, float(targets[row]), kind.low, kind.high)
                searches[row] = _asking(search, product, kind, self._level(sheet, row), given)
        return Trials(table, term, shapes), searches, {row: _cause(sheet, row) for row in sheet.faults}

    def _level(self, sheet: Sheet, row: int) -> float | None:
        """The size of this row's amounts of money, if it can be told."""
        if sheet.column("initial_fixings")[row]:
            return 1.0
        spots = _given(sheet, "spot", row)
        names = sheet.column("underlyings")[row] or sheet.column("underlying")[row]
        if not spots and self.inputs.data:
            with suppress(InvalidInput):  # which the trials will meet, and report
                spots = [self.inputs.data.spot(name) for name in names.split("|")]
        spots = spots or _given(sheet, "strike", row)
        return float(np.mean(spots)) if spots else None

    def _run(
        self, trials: Trials, searches: dict[int, Asking[Root]], reasons: dict[int, str]
    ) -> tuple[dict[int, Root], KeyboardInterrupt | None]:
        """The roots by row. The rows that have none are added to `reasons`."""
        roots: dict[int, Root] = {}
        asked = {row: next(search) for row, search in searches.items()}
        fine = self.inputs.router
        router = Router(fine.pricers, _ROUGH * fine.tolerance_bp, device=fine.device)
        try:
            while asked:
                for row, points in self._priced(trials, asked, router).items():
                    try:
                        asked[row] = searches[row].send(points)
                        continue
                    except StopIteration as end:
                        roots[row] = end.value
                    except InvalidInput as refusal:
                        reasons[row] = str(refusal)
                    del asked[row]
                router = fine
        except KeyboardInterrupt as stop:
            reasons |= dict.fromkeys(asked.keys() - roots.keys(), _STOPPED)
            return roots, stop
        return roots, None

    def _priced(
        self, trials: Trials, asked: dict[int, Sequence[float]], router: Router
    ) -> dict[int, list[Point]]:
        rows = [row for row, values in asked.items() for _ in values]
        values = [value for own in asked.values() for value in own]
        book = self._read(trials.asked(rows, values))
        valuation = self.workers.value(book, router, False, None, self.bar)
        if valuation.interrupt:
            raise valuation.interrupt
        ledger = valuation.ledger
        points: dict[int, list[Point]] = {row: [] for row in asked}
        for at, (row, value) in enumerate(zip(rows, values)):
            method = ledger.method[at]
            fault = f"it has ended ({method})." if method in ENDINGS else _cause(book.sheet, at)
            is_rough = router is not self.inputs.router and bool(ledger.overshoot["price"][at] > 1 / _ROUGH)
            points[row].append(
                Point(value, float(ledger.price[at]), float(ledger.error[at]), method, fault, is_rough)
            )
        return points


def _cause(sheet: Sheet, row: int) -> str:
    """A row's fault without its line, or empty."""
    return sheet.faults.get(row, "").removeprefix(f"{sheet.table.where(row)}: ")


def _given(sheet: Sheet, name: str, row: int) -> list[float]:
    """The numbers in a cell. None if it is empty, or holds a mark such as ?."""
    try:
        return sheet.style.numbers(sheet.column(name)[row])
    except ValueError:
        return []


def _asking(
    search: Search, product: Product, kind: Kind, level: float | None, given: list[float]
) -> Asking[Root]:
    is_built_in = product.payoff in PAYOFFS.values()
    if search.term in _LINEAR and is_built_in and product.exercise == "european":
        return search.linear(*_LINEAR[search.term])
    ladder = (level or 1.0) * np.array(_LEVELS) if kind.money else np.array(_NUMBERS)
    inside = {value for value in (*ladder.tolist(), *given[:1]) if kind.low <= value <= kind.high}
    if len(inside) < 4:  # a user's own number, with limits far from 1
        inside = set(np.linspace(kind.low, min(kind.high, kind.low + 10 * (1 + abs(kind.low))), 9).tolist())
    return search.general(sorted(inside))


def _enter_prices(ledger: Ledger, roots: dict[int, Root], router: Router) -> None:
    """Those that the searches found, which spares pricing the book again."""
    for block in ledger.book.blocks:
        for row, basis_point in zip(block.rows.tolist(), block.trades.basis_point().tolist()):
            point = roots[row].point
            ledger.price[row] = point.price
            ledger.error[row] = point.error
            ledger.method[row] = point.method
            ledger.overshoot["price"][row] = point.error / (router.tolerance_bp * basis_point or 1.0)
            ledger.price_due[row] = False
        by_pricer = np.isin(ledger.method[block.rows], [method.name for method in router.live])
        explain_prices(ledger, router, Part(block, np.flatnonzero(~by_pricer)))
