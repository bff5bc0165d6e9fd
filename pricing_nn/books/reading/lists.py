"""Terms that a row gives as a list of prices, and that a payoff keeps as a number or two."""

from collections.abc import Mapping

import numpy as np

from pricing_nn.books.sheet import Sheet
from pricing_nn.errors import InvalidInput

_WIDEST_STEPS = 20  # the highest call level over the lowest. 999% is a usual way to say that there is no call


def _prices(sheet: Sheet, cell: str) -> np.ndarray:
    """Raises ValueError, in words that follow the column's name."""
    prices = np.array(sheet.style.numbers(cell.removesuffix("|")))
    if not (prices > 0).all():
        raise ValueError(f"has {prices.min():g}. List prices above 0")
    return prices


def read_step_down(sheet: Sheet, rows: np.ndarray) -> tuple[np.ndarray, tuple[float, ...] | None]:
    """Of rows that share their cell: the first call level (n,), and each level over the first."""
    try:
        levels = _prices(sheet, sheet.column("autocall_level")[rows[0]])
    except ValueError as error:
        raise InvalidInput(f"autocall_level {error}.") from None
    if levels.max() > _WIDEST_STEPS * levels.min():
        raise InvalidInput(
            f"autocall_level has {levels.min():g} and {levels.max():g}, which seem to be in different units. "
            "Write them alike."
        )
    steps = tuple((levels / levels[0]).tolist()) if len(levels) > 1 else None
    return np.full(len(rows), levels[0]), steps


def read_past_fixings(
    sheet: Sheet, rows: np.ndarray, is_geometric: bool, others: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """As their `running_average` and `past_count`, each (n,). If the rows' `others` have those, they must agree."""

    def summed_up(cell: str) -> tuple[float, int]:
        prices = _prices(sheet, cell)
        return np.exp(np.log(prices).mean()) if is_geometric else prices.mean(), len(prices)

    found = dict(zip(("running_average", "past_count"), sheet.parse("past_fixings", rows, summed_up, 2).T))
    for name in found.keys() & others.keys():
        agrees = np.isclose(others[name], found[name], rtol=1e-4) | (others[name] == found[name].round(2))
        sheet.refuse(rows[~agrees], f"past_fixings and {name} disagree. Clear one of them.")
    return found
