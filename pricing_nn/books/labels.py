"""A user's own prices, as labels for training."""

from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.reading.blocks import refuse_foreign_terms
from pricing_nn.books.reading.columns import ROLES, Columns, field_keys, refuse_lookalikes
from pricing_nn.books.reading.dynamics import Dynamics, own_numbers
from pricing_nn.books.reading.markets import refuse_numbers_without_fields
from pricing_nn.books.reading.products import Catalogue, Product, refuse_contradictions
from pricing_nn.books.reading.terms import read_schedule, read_word
from pricing_nn.books.reading.times import Calendar
from pricing_nn.books.reading.vocabulary import HOLDING, OTHER_MODEL
from pricing_nn.books.sheet import Sheet, alike
from pricing_nn.books.table import read_table
from pricing_nn.books.words import words_of
from pricing_nn.contracts.dates import is_schedule, same_dates
from pricing_nn.errors import InvalidInput
from pricing_nn.problem import Domain, Problem, Trades


def read_labels(path: Path, problem: Problem) -> tuple[Trades, Tensor]:
    """Trades and prices in the problem's money. The columns are a book's; what training holds fixed may go."""
    payoff = type(problem.contract.payoff)
    market = type(problem.market)
    columns = Columns.of(read_table(path, ("spot", "price")), [payoff], Dynamics([market]))
    table = columns.table
    if len(table) < 2:
        raise InvalidInput(f"{path.name} has {len(table)} price(s). Give at least two: one is held out.")
    sheet = Sheet(table, {*columns.of_numbers(), "price"})
    rows = np.arange(len(table))
    product = Product(payoff, problem.contract.style, market)
    _refuse_other_products(sheet, columns, product)
    refuse_lookalikes(sheet, columns, _harmful_lookalikes(columns), can_keep=False)
    refuse_contradictions(sheet, columns, {product: rows})
    refuse_foreign_terms(sheet, columns, product, rows)
    _refuse_other_terms(sheet, problem)
    _refuse_other_markets(sheet, columns, problem)
    refuse_numbers_without_fields(sheet, market, rows, problem.n_assets)
    _refuse_unread_columns(sheet, problem)

    d = problem.n_assets
    repeated = [name for name in problem.fixed if sheet.filled(name).any() and (name, d) != ("corr", 1)]
    values = {
        name: torch.tensor(sheet.numbers(name, rows, d, 1 / d if name == "weights" else None, problem.kinds))
        for name in (*problem.ranges, *repeated)
    }
    prices = torch.tensor(sheet.numbers("price", rows))
    domain = Domain(problem)
    if domain.never_negative:
        sheet.refuse(rows[prices.numpy() < 0], "price is negative. Give the price of one contract held.")
    for name, value in values.items():
        for row, message in problem.kinds.faults(name, value).items():
            sheet.refuse([row], message)
    sheet.require_sound()
    rescaled, factor = domain.rescale(values)
    for name, breach in domain.breaches(rescaled):
        if outside := breach.nonzero()[:, 0].tolist():
            sheet.refuse(
                outside,
                f"{domain.explain(name, rescaled[name][outside[0]])}. Widen the domain, or remove the row.",
            )
    sheet.require_sound()
    return domain.complete(rescaled), prices / factor


def _refuse_other_products(sheet: Sheet, columns: Columns, product: Product) -> None:
    catalogue = Catalogue([product.payoff])
    names = sheet.column("product")
    descriptions = {sheet.table.header(name): sheet.column(name) for name in columns.named("description")}
    for rows in alike(np.arange(len(names)), [names, *descriptions.values()]):
        said = {header: cells[rows[0]] for header, cells in descriptions.items()}
        try:
            found = catalogue.find(names[rows[0]] or product.name, said)
            if replace(found, market=product.market) != product:
                sheet.refuse(rows, f"product is not {product.name}, which is being trained. Remove the row.")
        except InvalidInput as error:
            sheet.refuse(rows, str(error))


def _harmful_lookalikes(columns: Columns) -> dict[int, str]:
    """A label is the price of one contract, and may come with its implied volatility and its model's constants."""

    def is_harmless(position: int, meaning: str) -> bool:
        if meaning == OTHER_MODEL:
            return len(set(columns.table.column_at(position))) == 1
        return meaning == HOLDING or not {"implied", "iv"}.isdisjoint(words_of(columns.unread[position]))

    return {p: meaning for p, meaning in columns.lookalikes.items() if not is_harmless(p, meaning)}


def _refuse_other_markets(sheet: Sheet, columns: Columns, problem: Problem) -> None:
    """Another model's constants may stay. Its numbers may not vary, since the network would not see them."""
    market = type(problem.market)
    known = {*own_numbers(market), *(field.name for field in fields(problem.contract.payoff))}
    for name in ("dynamics", *columns.of_markets):
        cells = sheet.column(name)
        if name not in known:
            sheet.refuse(
                np.flatnonzero(cells != cells[0]),
                f"{name} varies, but training under {market.name()} would ignore it. "
                "Train under the market that has it, or remove the column.",
            )


def _refuse_other_terms(sheet: Sheet, problem: Problem) -> None:
    """Words and schedules that are not those being trained, and numbers that it goes without."""
    payoff = problem.contract.payoff
    maturity = problem.ends("maturity")[1]
    schedules = problem.contract.schedules(maturity)
    calendar = Calendar(sheet, [], None)

    def agrees(name: str, cell: str) -> bool:
        if name in schedules:
            return same_dates(read_schedule(name, cell, sheet.style, calendar, 0), schedules[name], maturity)
        return not is_schedule(name) and read_word(type(payoff), name, cell, sheet.style) == getattr(
            payoff, name
        )

    for name in dict.fromkeys([*(field.name for field in fields(payoff)), *schedules]):
        if name in problem.ranges or name in problem.fixed:
            continue
        filled = np.flatnonzero(sheet.filled(name))
        for rows in alike(filled, [sheet.column(name)[filled]]):
            try:
                if not agrees(name, sheet.column(name)[rows[0]]):
                    sheet.refuse(
                        rows, f"{name} is not that of the contract being trained. Change one of them."
                    )
            except InvalidInput as error:
                sheet.refuse(rows, str(error))


def _refuse_unread_columns(sheet: Sheet, problem: Problem) -> None:
    """Those of a book that labels go without: there is no date to count from."""
    payoff = problem.contract.payoff
    advice = {"initial_fixings": "Divide the spots by them, and remove the column."}
    if "maturity" not in sheet.table:
        advice["expiry"] = "Give maturity, in years."
    if payoff.path_dependent and "elapsed" not in field_keys(type(payoff)):
        advice |= dict.fromkeys(["issue_date", "elapsed"], "Give prices of trades that begin today.")
    elif payoff.path_dependent and "elapsed" not in sheet.table:
        advice["issue_date"] = "Give elapsed, in years."
    if payoff.path_dependent and "knockedin" not in field_keys(type(payoff)):
        advice |= dict.fromkeys(
            ROLES["knocked_in"], "Give prices of trades that were not hit, and remove it."
        )
    for name, fix in advice.items():
        sheet.refuse(
            np.flatnonzero(sheet.filled(name)), f"{name} is filled in, but labels do not read it. {fix}"
        )
