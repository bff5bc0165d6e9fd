"""A book's rows as batches of trades. All that it knows of a product comes from the payoff's class."""

import datetime
import difflib
import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pricing_nn.books.cells import DateStyle
from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import canonical, read_table
from pricing_nn.contracts import PAYOFFS, Contract, Payoff, products
from pricing_nn.contracts.contract import STYLES
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.errors import InvalidInput, PricingError
from pricing_nn.markets import GBM
from pricing_nn.parameters import KINDS, MAX_ASSETS, faults
from pricing_nn.problem import Trades

_HESTON = ("heston", "v0", "kappa", "xi")
_BLOCK = 2**22  # numbers in a batch's correlation matrices


@dataclass(frozen=True)
class Block:
    """Like rows: one product, with the same terms and number of assets."""

    rows: np.ndarray
    trades: Trades
    fixings: Tensor  # (n, d): what the spots were divided by


class Book:
    def __init__(
        self,
        source: str | Path | pd.DataFrame,
        date: datetime.date | str | None,
        payoffs: tuple[type[Payoff], ...] = (),
        keep: Collection[str] = (),
    ) -> None:
        try:
            today = None if date is None else DateStyle().date(str(date))
        except ValueError as error:
            raise InvalidInput(f"The date {error}.") from None
        self.table = table = read_table(source, ("product", "spot"))
        if "maturity" not in table and ("expiry" not in table or today is None):
            need = (
                "--date, to count the time to each expiry"
                if "expiry" in table
                else "a column maturity or expiry"
            )
            raise InvalidInput(f"{table.name} needs {need}. Add it.")
        table.refuse_lookalikes("dividend", r"div(s|idends)?|(div|dividend)?yield")
        table.refuse_lookalikes("position", r"qty|quantity|positions|contracts|lots")
        self.products = {canonical(name): entry for name, entry in products(payoffs).items()}
        self.names = list(products(payoffs))
        known = {field.name: field for payoff in (*PAYOFFS.values(), *payoffs) for field in fields(payoff)}
        self.columns = [name for name in (*known, "exercise_dates") if name in table]  # of terms
        self.numeric = {
            name
            for name, field in known.items()
            if name in KINDS or isinstance(field.default, float) or field.type is float
        }
        self.sheet = sheet = Sheet(table, {*KINDS, *self.numeric, "position", "initial_fixings"}, today)

        everyone = np.arange(len(table))
        for name in _HESTON:
            sheet.refuse(
                np.flatnonzero(sheet.column(name) != ""),
                "the Heston model is not supported. Give a constant vol instead.",
            )
        self.holding = self.position = sheet.numbers("position", everyone, empty=1.0)
        read = {
            *KINDS,
            *known,
            "product",
            "expiry",
            "position",
            "underlyings",
            "initial_fixings",
            "exercise_dates",
        }
        used = set(map(canonical, read)) - set(map(canonical, keep))
        self.unread = [str(header) for header in table.cells.columns if canonical(header) not in used]
        self.maturity = self._maturities()
        self.blocks = [block for rows in self._groups() for block in self._read(rows)]

    def _maturities(self) -> np.ndarray:
        sheet, dated = self.sheet, self.sheet.column("expiry") != ""
        counted = (sheet.column("maturity") != "") | (~dated & ("maturity" in self.table))
        maturity, rows = np.full(len(self.table), np.nan), np.flatnonzero(counted)
        maturity[rows] = sheet.numbers("maturity", rows)
        rows = np.flatnonzero(~counted | (dated & (sheet.today is not None)))
        years = sheet.parse("expiry", rows, sheet.years_until)[:, 0]
        sheet.refuse(
            rows[abs(years - maturity[rows]) > 3 / 365], "maturity and expiry disagree. Clear one of them."
        )
        maturity[rows] = np.where(counted[rows], maturity[rows], years)
        return maturity

    def _groups(self) -> list[np.ndarray]:
        """Rows that agree in their product, their number of spots, their terms and which numbers they give."""
        column = self.sheet.column
        codes, names = pd.factorize(column("product"))
        keys = {"product": np.array([canonical(name) for name in names], dtype=object)[codes]}
        keys["spots"] = np.array([cell.count("|") for cell in column("spot")])
        for name in (*self.columns, "initial_fixings"):
            keys[name] = column(name) != "" if name in self.numeric | {"initial_fixings"} else column(name)
        return list(pd.DataFrame(keys).groupby(list(keys), sort=False).indices.values())

    def _read(self, rows: np.ndarray) -> list[Block]:
        try:
            payoff, exercise = self._product(self.sheet.column("product")[rows[0]])
            spots = self.sheet.column("spot")[rows[0]].count("|") + 1
            if spots > MAX_ASSETS:
                raise InvalidInput(f"spot has {spots:,} entries, and the limit is {MAX_ASSETS} assets.")
            if payoff.n_assets is None and spots == 1:
                return self._read_by_other_lists(rows, payoff, exercise)
            return self._batches(rows, payoff, exercise, payoff.n_assets or spots)
        except PricingError as error:
            self.sheet.refuse(rows, str(error))
            return []

    def _read_by_other_lists(self, rows: np.ndarray, payoff: type[Payoff], exercise: str) -> list[Block]:
        """One spot stands for every asset, so another list must say how many there are."""
        lists = [
            self.sheet.column(name)[rows]
            for name in ("vol", "dividend", "weights", "underlyings", "initial_fixings")
        ]
        counts = np.array([1 + max(cell.count("|") for cell in cells) for cells in zip(*lists)])
        self.sheet.refuse(
            rows[counts == 1],
            f"spot has one entry, but {payoff.product()} is on several assets. List them with |.",
        )
        self.sheet.refuse(rows[counts > MAX_ASSETS], f"it has more than the limit of {MAX_ASSETS} assets.")
        sizes = [d for d in np.unique(counts).tolist() if 1 < d <= MAX_ASSETS]
        return [block for d in sizes for block in self._batches(rows[counts == d], payoff, exercise, d)]

    def _product(self, cell: str) -> tuple[type[Payoff], str]:
        if canonical(cell) in self.products:
            return self.products[canonical(cell)]
        near = difflib.get_close_matches(cell.lower()[:50], self.names, 1)
        advice = f"Did you mean {near[0]}?" if near else "docs/products.md lists them."
        raise InvalidInput(
            f"product {cell!r:.40} is not known. {advice}" if cell else "product is missing. Fill it in."
        )

    def _batches(self, rows: np.ndarray, payoff: type[Payoff], exercise: str, d: int) -> list[Block]:
        for name in filter(self.table.__contains__, ("exercise", "exercise_style", "exercise_type", "style")):
            stated = np.array([canonical(cell) for cell in self.sheet.column(name)[rows]])
            advice = "The product's name decides, as in american_put."
            self.sheet.refuse(
                rows[np.isin(stated, STYLES) & (stated != exercise)], f"{name} is not {exercise}. {advice}"
            )
        given = [name for name in self.columns if self.sheet.column(name)[rows[0]]]
        own = {field.name for field in fields(payoff)} | (
            {"exercise_dates"} if exercise == "bermudan" else set()
        )
        for name in set(given) - own:  # a term that would be ignored may mean that the product is wrong
            filler = np.isin(self.sheet.column(name)[rows], ["0", "0.0", "0,0", "-"])
            self.sheet.refuse(
                rows[~filler],
                f"{name} is filled in, but {payoff.product()} has none. Clear it, or change the product.",
            )
        given = [name for name in given if name in own]
        terms = {name: self._term(name, rows) for name in given if name not in self.numeric}
        for name in payoff.required_terms(terms) | ({"exercise_dates"} & own):
            if name not in given:
                raise InvalidInput(f"{name} is missing. Fill it in.")
        size = max(1, _BLOCK // d**2)
        numeric = [name for name in given if name in self.numeric]
        blocks = (
            self._block(rows[at : at + size], payoff, exercise, terms, numeric, d)
            for at in range(0, len(rows), size)
        )
        return [block for block in blocks if block]

    def _term(self, name: str, rows: np.ndarray) -> Any:
        """A word, or a schedule: a count, times in years, or calendar dates."""
        sheet, cell = self.sheet, self.sheet.column(name)[rows[0]]
        if not is_schedule(name):
            return re.sub(r"[\W_]+(?:and[\W_]+)?", "_", cell.lower())
        try:
            if re.search(r"[A-Za-z]{3}|\d[-/.]\d+[-/.]\d", cell):
                seasoned = "past dates are not supported. Book only what remains, with the terms adjusted"
                return tuple(sheet.years_until(date, seasoned) for date in cell.split("|"))
            times = sheet.style.numbers(cell.removesuffix("|"))
        except ValueError as error:
            raise InvalidInput(f"{name} {error}.") from None
        if "|" in cell or not times[0].is_integer():
            return tuple(times)
        # A lone 1 at a maturity of 1 is the same date either way.
        unclear = (times[0] <= self.maturity[rows]) & (self.maturity[rows] != 1)
        sheet.refuse(
            rows[unclear],
            f"{name} is {cell}, which could be a count or a time. List the times, as {cell}| or 0.5|1.",
        )
        return int(times[0])

    def _check_levels(self, rows: np.ndarray, values: dict[str, np.ndarray]) -> None:
        """Strikes and barriers are fractions just where there are initial fixings."""
        sheet = self.sheet
        for name in values.keys() & {"strike", "barrier", "autocall_level"}:
            if sheet.column("initial_fixings")[rows[0]]:
                advice = "With initial_fixings it is a fraction: write 0.8 or 80%."
                sheet.refuse(rows[values[name] > 10], f"{name} is above 10. {advice}")
            else:
                share = np.array(["%" in cell for cell in sheet.column(name)[rows]]) & (
                    values["spot"].max(1) > 3
                )
                sheet.refuse(
                    rows[share], f"{name} is a percentage, of nothing. Give a price, or initial_fixings."
                )

    def _block(
        self,
        rows: np.ndarray,
        payoff: type[Payoff],
        exercise: str,
        terms: dict[str, Any],
        numeric: list[str],
        d: int,
    ) -> Block | None:
        sheet = self.sheet
        values = {name: sheet.numbers(name, rows, d) for name in ("spot", "vol", "rate", *numeric)}
        values["maturity"] = self.maturity[rows]
        values["dividend"] = sheet.numbers(
            "dividend", rows, d, empty=None if "dividend" in self.table else 0.0
        )
        values["corr"] = sheet.numbers("corr", rows, d) if d > 1 else np.ones((len(rows), 1, 1))
        fixings = sheet.numbers("initial_fixings", rows, d, empty=1.0)
        sheet.refuse(
            rows[fixings.min(1) <= 0],
            "initial_fixings must be above 0. Give each underlying's initial price.",
        )
        self._check_levels(rows, values)
        values["spot"] = values["spot"] / np.where(fixings > 0, fixings, 1)
        tensors = {name: torch.tensor(value) for name, value in values.items()}
        for name, value in tensors.items():
            for at, message in faults(name, value).items():
                sheet.refuse([rows[at]], message)

        contract = Contract.named(payoff, exercise, terms | {name: tensors[name] for name in numeric})
        if contract.has_listed_dates:
            for maturity in np.unique(values["maturity"][sheet.sound(rows)]).tolist():
                try:
                    contract.check_dates(maturity)
                except InvalidInput as error:
                    sheet.refuse(rows[values["maturity"] == maturity], str(error))
        if not (sound := sheet.sound(rows)).any():
            return None
        market = GBM(*(tensors[name] for name in ("vol", "rate", "dividend", "corr")))
        trades = Trades.of(contract, market, tensors["spot"], tensors["maturity"])
        return Block(rows[sound], trades[torch.from_numpy(sound)], torch.tensor(fixings[sound]))
