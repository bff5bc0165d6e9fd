"""Like rows as batches of trades. All that it knows of them comes from the payoff's class and the market's."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.history import history_of
from pricing_nn.books.history.closes import Closes
from pricing_nn.books.history.past import Past
from pricing_nn.books.market_data.assembly import Request
from pricing_nn.books.reading.columns import ROLES, Columns, field_keys
from pricing_nn.books.reading.dynamics import own_fields, own_numbers
from pricing_nn.books.reading.hedges import idle_numbers
from pricing_nn.books.reading.holdings import Holdings
from pricing_nn.books.reading.levels import check_levels, is_per_unit
from pricing_nn.books.reading.markets import market_keys, market_numbers
from pricing_nn.books.reading.notes import refuse_unclear_notes
from pricing_nn.books.reading.own_terms import OwnTerms, TermReader
from pricing_nn.books.reading.products import Product
from pricing_nn.books.reading.supply import Supply
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.sheet import Sheet, alike, say_something
from pricing_nn.books.words import FILLERS, NO, canonical
from pricing_nn.contracts import Contract
from pricing_nn.contracts.corridor import CROSSED
from pricing_nn.contracts.ended import Ended
from pricing_nn.contracts.hedges import Stock
from pricing_nn.errors import InvalidInput, PricingError
from pricing_nn.markets import GBM, Carry, Market
from pricing_nn.parameters import MAX_ASSETS, kinds_of, parameters_of
from pricing_nn.problem import Trades

_IDLE_VOL = 2.0  # of a trade that has ended: no shock takes it out of range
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
            filled = rows[~np.isin(sheet.column(name)[rows], FILLERS)]
            cells = sheet.column(name)[filled]
            is_no = np.array([name == "memory" and cell.lower() in NO for cell in cells], bool)
            sheet.refuse(
                filled[say_something(cells) & ~is_no],
                f"{name} is filled in, but {product.name} has none. Clear it, or change the product.",
            )


@dataclass(frozen=True)
class BlockReader:
    """The last step of reading, given what the others found. Its arrays are (n,), in years."""

    sheet: Sheet
    columns: Columns
    calendar: Calendar
    supply: Supply
    closes: Closes
    holdings: Holdings
    maturity: np.ndarray
    part_day: np.ndarray
    elapsed: np.ndarray

    def read(self, product: Product, rows: np.ndarray) -> list[Block]:
        """Of one product's rows. Those that have a fault are refused, and left out."""
        refuse_foreign_terms(self.sheet, self.columns, product, rows)
        rows = rows[self.sheet.sound(rows)]
        n_assets = np.zeros(len(self.maturity), dtype=int)
        n_assets[rows] = self._count_assets(product, rows)
        for row in rows[n_assets[rows] > MAX_ASSETS].tolist():
            self.sheet.refuse([row], f"it has {n_assets[row]:,} assets, and the limit is {MAX_ASSETS}.")
        rows = rows[n_assets[rows] <= MAX_ASSETS]
        expired = rows[self.maturity[rows] < 0]
        blocks = [
            self._ended(group, "expired", n_assets[group[0]]) for group in alike(expired, [n_assets[expired]])
        ]

        rows = rows[self.maturity[rows] >= 0]
        times = (self.maturity, self.part_day, self.elapsed)
        reader = TermReader(
            self.sheet, self.columns, self.calendar, self.closes, self.holdings, product, *times
        )
        keys = [n_assets[rows], self.sheet.filled("initial_fixings")[rows], *reader.keys(rows)]
        keys += market_keys(self.sheet, product.market, rows) + self.supply.keys(product, rows)
        for group in alike(rows, keys):
            d = int(n_assets[group[0]])
            size = max(1, _BLOCK // d**2)
            for batch in np.split(group, range(size, len(group), size)):
                try:
                    self._check_assets(product, batch, d)
                    blocks += list(self._blocks(product, batch, reader.read(batch, d), d))
                except PricingError as error:
                    self.sheet.refuse(batch, str(error))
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

    def _check_assets(self, product: Product, rows: np.ndarray, d: int) -> None:
        payoff = product.payoff
        if d == 1 and payoff.n_assets is None:
            if not payoff.path_dependent:  # a note on one underlying is usual, and a basket of one is a slip
                raise InvalidInput(
                    f"spot has one entry, but {payoff.product()} is on several assets. List them with |."
                )
            listed = ["|" in cell for cell in self.sheet.column("corr")[rows]]
            self.sheet.refuse(
                rows[listed], "spot has one entry, but corr has several. List each spot, with |."
            )

    def _blocks(self, product: Product, rows: np.ndarray, terms: OwnTerms, d: int) -> Iterator[Block]:
        """Of like rows: a block for each way in which some have ended, and then those that are alive."""
        sheet = self.sheet
        request = self.supply.request(product, rows[0], d)
        values, fixings = self._numbers(product, request, rows, terms, d)
        sound = sheet.sound(rows)
        if not sound.any():
            return
        rows, fixings = rows[sound], fixings[sound]
        values = {name: value[sound] for name, value in values.items()}
        tensors = {name: torch.from_numpy(value) for name, value in values.items()}
        refuse_unclear_notes(sheet, rows, product.payoff, terms.schedules, values)

        numbers = {name: tensors[name] for name in terms.numbers}
        names = request.names if request else ("",) * d
        maturity = values["maturity"][0].item()
        past = Past(
            sheet,
            rows,
            product,
            terms.words,
            numbers,
            terms.schedules,
            maturity,
            terms.age[sound],
            names,
            fixings,
            self.closes,
        )
        today = history_of(product.payoff).today(past)
        self._check_contract(today.contract, rows, values)
        alive = sheet.sound(rows)
        for ending, has_ended in today.ended.items():
            if (ended := alive & has_ended.numpy()).any():
                yield self._ended(rows[ended], ending, d)
            alive &= ~ended
        if not alive.any():
            return

        contract = today.contract
        if not alive.all():
            tensors = {name: value[alive] for name, value in tensors.items()}
            contract = _of_rows(contract, alive)
        divisors = torch.from_numpy(fixings[alive])
        market = self.supply.market(product, request, rows[alive][0], tensors, divisors)
        trades = Trades.of(contract, market, tensors["spot"], tensors["maturity"])
        yield from _rescaled(Block(rows[alive], trades, divisors, product.market))

    def _ended(self, rows: np.ndarray, ending: str, d: int) -> Block:
        """Its market is a stand-in, so that a trade that has ended needs none."""
        self.supply.notes[f"had ended before today ({ending.replace('_', ' ')}), and got a price of 0"] += (
            len(rows)
        )
        ones = torch.ones(len(rows), int(d), dtype=torch.float64)
        zeros = torch.zeros_like(ones)
        market = GBM(vol=_IDLE_VOL * ones, rate=zeros[:, 0], dividend=zeros, corr=torch.diag_embed(ones))
        return Block(rows, Trades.of(Contract(Ended(ending)), market, ones, zeros[:, 0]), ones, GBM)

    def _check_contract(self, contract: Contract, rows: np.ndarray, values: dict[str, np.ndarray]) -> None:
        sheet = self.sheet
        if self.holdings.has_notional[rows].any():
            sheet.refuse(
                rows[self.holdings.has_notional[rows] & ~is_per_unit(sheet, contract.payoff, rows, values)],
                "notional is filled in, but the price is for one contract, not per unit of notional. "
                "Give initial_fixings, or a position in its place; or add --keep notional.",
            )
        if contract.has_listed_dates:
            for maturity in np.unique(values["maturity"][sheet.sound(rows)]).tolist():
                try:
                    contract.check_dates(maturity)
                except InvalidInput as error:
                    sheet.refuse(rows[values["maturity"] == maturity], str(error))

    def _numbers(
        self, product: Product, request: Request | None, rows: np.ndarray, terms: OwnTerms, d: int
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The trades' numbers by name, with the spots divided by the initial fixings; and those, (n, d)."""
        sheet = self.sheet
        kinds = kinds_of(product.payoff, product.market)
        values = {"spot": self.supply.spots(request, rows, d), "maturity": self.maturity[rows]}
        left_out = self.supply.left_out(product, request)
        values |= idle_numbers(product, len(rows), left_out)
        if product.payoff is not Stock:
            values |= market_numbers(sheet, product.market, rows, d, left_out)
        values |= terms.numbers
        fixings = sheet.numbers("initial_fixings", rows, d, empty=1.0)
        sheet.refuse(
            rows[fixings.min(1) <= 0],
            "initial_fixings must be above 0. Give each underlying's initial price.",
        )
        levels = [name for name in terms.numbers if kinds[name].money and not kinds[name].asset_axes]
        check_levels(sheet, rows, values, levels, fixings)
        values["spot"] = values["spot"] / np.where(fixings > 0, fixings, 1)
        for name, value in values.items():
            for at, message in kinds.faults(name, torch.tensor(value)).items():
                sheet.refuse([rows[at]], message)
        if values.keys() >= {"lower_barrier", "upper_barrier"}:
            sheet.refuse(rows[values["lower_barrier"] >= values["upper_barrier"]], CROSSED)
        return values, fixings


def _of_rows(contract: Contract, kept: np.ndarray) -> Contract:
    """With the numbers of the rows that `kept` masks."""
    numbers = parameters_of(contract.payoff).items()
    own = {
        name: value[kept] for name, value in numbers if isinstance(value, Tensor) and len(value) == len(kept)
    }
    return replace(contract, payoff=replace(contract.payoff, **own))
