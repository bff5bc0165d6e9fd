"""Like rows as batches of trades. All that it knows of them comes from the payoff's class and the market's."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.market_data.assembly import Request
from pricing_nn.books.reading.columns import ROLES, Columns, field_keys
from pricing_nn.books.reading.dynamics import own_fields, own_numbers
from pricing_nn.books.reading.hedges import idle_numbers
from pricing_nn.books.reading.holdings import Holdings
from pricing_nn.books.reading.markets import market_keys, market_numbers
from pricing_nn.books.reading.notes import refuse_unclear_notes
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.supply import Supply
from pricing_nn.books.reading.terms import Term, missing_history, read_schedule, read_word
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.sheet import Sheet, alike
from pricing_nn.books.words import FILLERS, canonical, in_words
from pricing_nn.contracts import Contract
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.contracts.hedges import Stock
from pricing_nn.contracts.worst_of import Autocallable, WorstOfBarrierPut
from pricing_nn.errors import InvalidInput, PricingError
from pricing_nn.markets import Carry, Market
from pricing_nn.parameters import MAX_ASSETS, kinds_of
from pricing_nn.problem import Trades

_BLOCK = 2**22  # numbers in a batch's correlation matrices
_PER_ASSET = ("dividend", "weights", "underlyings", "initial_fixings")
_READ_FOR_ALL = {"elapsed", *(canonical(name) for names in ROLES.values() for name in names)}


@dataclass(frozen=True)
class Block:
    """Like rows: one product under one market, with the same terms and number of assets."""

    rows: np.ndarray
    trades: Trades
    fixings: Tensor  # (n, d): what the spots were divided by
    dynamics: type[Market]  # as it was booked: GBM under curves too


def _rescaled(block: Block) -> list[Block]:
    """With the market of the divided spots. Where that depends on the fixings, only rows that share them are alike."""
    market = block.trades.market
    if not isinstance(market, Carry) or market.scales_with_spot or (block.fixings == 1).all():
        return [block]
    blocks = []
    for at in alike(np.arange(len(block.rows)), block.fixings.T.numpy()):
        trades = block.trades[torch.from_numpy(at)]
        assert isinstance(trades.market, Carry)
        trades = replace(trades, market=trades.market.rescaled(block.fixings[at[0]].tolist()))
        blocks.append(Block(block.rows[at], trades, block.fixings[at], block.dynamics))
    return blocks


def refuse_foreign_terms(sheet: Sheet, columns: Columns, product: Product, rows: np.ndarray) -> None:
    """A term that would be ignored may mean that the product is wrong."""
    own = field_keys(product.payoff) | ({"exercisedates"} if product.exercise == "bermudan" else set())
    own |= set(map(canonical, own_fields(product.market)))
    for name in columns.terms:
        if canonical(name) not in own | _READ_FOR_ALL:
            sheet.refuse(
                rows[~np.isin(sheet.column(name)[rows], FILLERS)],
                f"{name} is filled in, but {product.name} has none. Clear it, or change the product.",
            )


@dataclass(frozen=True)
class BlockReader:
    """The last step of reading, given what the others found. Its arrays are (n,), in years."""

    sheet: Sheet
    columns: Columns
    calendar: Calendar
    supply: Supply
    holdings: Holdings
    maturity: np.ndarray
    part_day: np.ndarray
    elapsed: np.ndarray

    def read(self, product: Product, rows: np.ndarray) -> list[Block]:
        """Of one product's rows. Those that have a fault are refused, and left out."""
        refuse_foreign_terms(self.sheet, self.columns, product, rows)
        rows = rows[self.sheet.sound(rows)]
        own = [field.name for field in fields(product.payoff) if field.name != "elapsed"]
        if product.exercise == "bermudan":
            own.append("exercise_dates")
        own = [name for name in own if name in self.sheet.table]
        n_assets = np.zeros(len(self.maturity), dtype=int)
        n_assets[rows] = self._count_assets(product, rows)

        keys = [n_assets[rows], np.isnan(self.elapsed[rows]), self.sheet.filled("initial_fixings")[rows]]
        for name in own:
            cells = self.sheet.column(name)[rows]
            keys.append(cells != "" if name in self.columns.numeric else cells)
            if is_schedule(name):
                keys.append(self.part_day[rows])
        keys += market_keys(self.sheet, product.market, rows) + self.supply.keys(product, rows)
        blocks = []
        for group in alike(rows, keys):
            given = [name for name in own if self.sheet.column(name)[group[0]]]
            try:
                blocks += self._batches(product, group, given, int(n_assets[group[0]]))
            except PricingError as error:
                self.sheet.refuse(group, str(error))
        return blocks

    def _count_assets(self, product: Product, rows: np.ndarray) -> np.ndarray:
        """One spot may stand for every asset, and then another list says how many there are."""
        if product.payoff.n_assets:
            return np.full(len(rows), product.payoff.n_assets)

        def entries(name: str) -> np.ndarray:
            return np.array([1 + cell.count("|") for cell in self.sheet.column(name)[rows]], dtype=int)

        spots = entries("spot")
        kinds = kinds_of(product.market)
        lists = [*_PER_ASSET, *(name for name in own_numbers(product.market) if kinds[name].asset_axes == 1)]
        return np.where(spots > 1, spots, np.max([entries(name) for name in lists], axis=0))

    def _batches(self, product: Product, rows: np.ndarray, given: list[str], d: int) -> list[Block]:
        payoff = product.payoff
        if d > MAX_ASSETS:
            raise InvalidInput(f"it has {d:,} assets, and the limit is {MAX_ASSETS}.")
        if d == 1 and payoff.n_assets is None:
            if not payoff.path_dependent:  # a note on one underlying is usual, and a basket of one is a slip
                raise InvalidInput(
                    f"spot has one entry, but {payoff.product()} is on several assets. List them with |."
                )
            listed = ["|" in cell for cell in self.sheet.column("corr")[rows]]
            self.sheet.refuse(
                rows[listed], "spot has one entry, but corr has several. List each spot, with |."
            )
        numeric = [name for name in given if name in self.columns.numeric]
        terms = {name: self._term(product, name, rows) for name in given if name not in numeric}
        if "elapsed" in field_keys(payoff) and not np.isnan(self.elapsed[rows[0]]):
            numeric.append("elapsed")
        required = payoff.required_terms(terms) | (
            {"exercise_dates"} if product.exercise == "bermudan" else set()
        )
        if missing := sorted(required - {*terms, *numeric}):
            if len(missing) == 1:
                raise InvalidInput(f"{missing[0]} is missing. Fill it in.")
            raise InvalidInput(f"{in_words(missing)} are missing. Fill them in.")
        if payoff.path_dependent:
            for row in rows[self.elapsed[rows] > 0].tolist():
                if cause := missing_history(payoff, terms, given, self.holdings.never_hit[row]):
                    column = "issue_date" if self.sheet.column("issue_date")[row] else "elapsed"
                    self.sheet.refuse([row], f"{column} says that it began before today, and {cause}")
        size = max(1, _BLOCK // d**2)
        request = self.supply.request(product, rows[0], d)
        blocks = (
            self._block(product, request, rows[at : at + size], terms, numeric, d)
            for at in range(0, len(rows), size)
        )
        return [part for block in blocks if block for part in _rescaled(block)]

    def _term(self, product: Product, name: str, rows: np.ndarray) -> Term:
        cell = self.sheet.column(name)[rows[0]]
        if not is_schedule(name):
            return read_word(product.payoff, name, cell, self.sheet.style)
        dates = read_schedule(name, cell, self.sheet.style, self.calendar, self.part_day[rows[0]])
        if isinstance(dates, int):
            # A lone 1 at a maturity of 1 is the same date either way.
            unclear = (dates <= self.maturity[rows]) & (self.maturity[rows] != 1)
            self.sheet.refuse(
                rows[unclear],
                f"{name} is {cell}, which could be a count or a time. List the times, as {cell}| or 0.5|1.",
            )
        return dates

    def _block(
        self,
        product: Product,
        request: Request | None,
        rows: np.ndarray,
        terms: dict[str, Term],
        numeric: list[str],
        d: int,
    ) -> Block | None:
        sheet = self.sheet
        kinds = kinds_of(product.payoff, product.market)
        values, fixings = self._numbers(product, request, rows, numeric, d)
        tensors = {name: torch.tensor(value) for name, value in values.items()}
        for name, value in tensors.items():
            for at, message in kinds.faults(name, value).items():
                sheet.refuse([rows[at]], message)

        numbers = {name: tensors[name] for name in numeric}
        contract = Contract.named(product.payoff, product.exercise, terms | numbers)
        if self.holdings.has_notional[rows].any():
            sheet.refuse(
                rows[self.holdings.has_notional[rows] & ~self._is_per_unit(contract, rows, values)],
                "notional is filled in, but the price is for one contract, not per unit of notional. "
                "Give initial_fixings, or a position in its place; or add --keep notional.",
            )
        if isinstance(contract.payoff, Autocallable | WorstOfBarrierPut):
            refuse_unclear_notes(sheet, rows, contract.payoff, values)
        if contract.has_listed_dates:
            for maturity in np.unique(values["maturity"][sheet.sound(rows)]).tolist():
                try:
                    contract.check_dates(maturity)
                except InvalidInput as error:
                    sheet.refuse(rows[values["maturity"] == maturity], str(error))
        sound = sheet.sound(rows)
        if not sound.any():
            return None
        if not sound.all():
            tensors = {name: value[torch.from_numpy(sound)] for name, value in tensors.items()}
            contract = Contract.named(
                product.payoff, product.exercise, terms | {name: tensors[name] for name in numeric}
            )
        divisors = torch.tensor(fixings[sound])
        market = self.supply.market(product, request, rows[sound][0], tensors, divisors)
        trades = Trades.of(contract, market, tensors["spot"], tensors["maturity"])
        return Block(rows[sound], trades, divisors, product.market)

    def _numbers(
        self, product: Product, request: Request | None, rows: np.ndarray, numeric: list[str], d: int
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The trades' numbers by name, with the spots divided by the initial fixings; and those, (n, d)."""
        sheet = self.sheet
        kinds = kinds_of(product.payoff, product.market)
        values = {"spot": self.supply.spots(request, rows, d), "maturity": self.maturity[rows]}
        left_out = self.supply.left_out(product, request)
        values |= idle_numbers(product, len(rows), left_out)
        if product.payoff is not Stock:
            values |= market_numbers(sheet, product.market, rows, d, left_out)
        for name in numeric:
            values[name] = (
                self.elapsed[rows] if name == "elapsed" else sheet.numbers(name, rows, d, kinds=kinds)
            )
        fixings = sheet.numbers("initial_fixings", rows, d, empty=1.0)
        sheet.refuse(
            rows[fixings.min(1) <= 0],
            "initial_fixings must be above 0. Give each underlying's initial price.",
        )
        levels = [name for name in numeric if kinds[name].money and not kinds[name].asset_axes]
        self._check_levels(rows, values, levels, fixings)
        values["spot"] = values["spot"] / np.where(fixings > 0, fixings, 1)
        return values, fixings

    def _check_levels(
        self, rows: np.ndarray, values: dict[str, np.ndarray], levels: list[str], fixings: np.ndarray
    ) -> None:
        """Strikes, barriers and the like are fractions just where there are initial fixings."""
        sheet = self.sheet
        for name in levels:
            if sheet.column("initial_fixings")[rows[0]]:
                advice = "With initial_fixings it is a fraction: write 0.8 or 80%."
                sheet.refuse(rows[values[name] > 10], f"{name} is above 10. {advice}")
            else:
                share = self._percentages(name, rows) & (values["spot"].max(1) > 3) & (values[name] != 0)
                sheet.refuse(
                    rows[share], f"{name} is a percentage, of nothing. Give a price, or initial_fixings."
                )
        largest = np.max([fixings.max(1), *(values[name] for name in levels)], axis=0)
        sheet.refuse(
            rows[self._percentages("spot", rows) & (largest > 10)],
            "spot is a percentage, but the trade's other levels are prices. Give it as a price.",
        )

    def _percentages(self, name: str, rows: np.ndarray) -> np.ndarray:
        cells = self.sheet.column(name)[rows]
        if "%" not in "".join(cells):
            return np.zeros(len(rows), dtype=bool)
        return np.array(["%" in cell for cell in cells])

    def _is_per_unit(self, contract: Contract, rows: np.ndarray, values: dict[str, np.ndarray]) -> np.ndarray:
        """A mask of the rows whose price is per unit of notional."""
        amount = contract.payoff.notional()
        if amount is not None:
            return np.broadcast_to(np.asarray(amount) == 1, len(rows))
        in_fractions = self.sheet.filled("initial_fixings")[rows] | (values["spot"] == 1).all(1)
        if "strike" in values:
            in_fractions |= (values["strike"] == 1) | self._percentages("strike", rows)
        return in_fractions
