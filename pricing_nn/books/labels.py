"""A user's own prices, as labels for training."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.sheet import Sheet
from pricing_nn.books.table import canonical, read_table
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, faults
from pricing_nn.problem import Domain, Problem, Trades


def read_labels(path: Path, problem: Problem) -> tuple[Trades, Tensor]:
    """Trades and prices in the problem's money. The columns are a book's; what training holds fixed may go."""
    table, domain, product = read_table(path, ("spot", "price")), Domain(problem), problem.contract.product
    if len(table) < 2:
        raise InvalidInput(f"{path.name} has {len(table)} price(s). Give at least two: one is held out.")
    sheet, rows, d = Sheet(table, {*KINDS, "price"}), np.arange(len(table)), problem.n_assets
    others = [bool(cell) and canonical(cell) != canonical(product) for cell in sheet.column("product")]
    sheet.refuse(rows[others], f"product is not {product}, which is being trained. Remove the row.")
    names = [name for name in (*problem.ranges, *problem.fixed) if name in table or name in problem.ranges]
    names = [
        name
        for name in names
        if name in problem.ranges or (sheet.column(name).any() and (name, d) != ("corr", 1))
    ]
    values = {
        name: torch.tensor(sheet.numbers(name, rows, d, 1 / d if name == "weights" else None))
        for name in names
    }
    prices = torch.tensor(sheet.numbers("price", rows))
    if domain.never_negative:
        sheet.refuse(rows[prices.numpy() < 0], "price is negative. Give the price of one contract held.")
    for name, value in values.items():
        for row, message in faults(name, value).items():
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
