"""Whether a row's strikes, barriers and spots are in one unit, and whether its price is per unit of notional."""

import numpy as np

from pricing_nn.books.sheet import Sheet
from pricing_nn.contracts import Payoff


def check_levels(
    sheet: Sheet, rows: np.ndarray, values: dict[str, np.ndarray], levels: list[str], fixings: np.ndarray
) -> None:
    """Strikes, barriers and the like are fractions just where there are initial fixings."""
    for name in levels:
        if sheet.column("initial_fixings")[rows[0]]:
            advice = "With initial_fixings it is a fraction: write 0.8 or 80%."
            sheet.refuse(rows[values[name] > 10], f"{name} is above 10. {advice}")
        else:
            share = _percentages(sheet, name, rows) & (values["spot"].max(1) > 3) & (values[name] != 0)
            sheet.refuse(
                rows[share], f"{name} is a percentage, of nothing. Give a price, or initial_fixings."
            )
    largest = np.max([fixings.max(1), *(values[name] for name in levels)], axis=0)
    sheet.refuse(
        rows[_percentages(sheet, "spot", rows) & (largest > 10)],
        "spot is a percentage, but the trade's other levels are prices. Give it as a price.",
    )


def _percentages(sheet: Sheet, name: str, rows: np.ndarray) -> np.ndarray:
    cells = sheet.column(name)[rows]
    if "%" not in "".join(cells):
        return np.zeros(len(rows), dtype=bool)
    return np.array(["%" in cell for cell in cells])


def has_prices_for_spots(sheet: Sheet, rows: np.ndarray, spot: np.ndarray) -> np.ndarray:
    """A mask of the rows whose spots (n, d) are too large to be fractions of where they began."""
    return ~sheet.filled("initial_fixings")[rows] & ((spot.min(1) > 3) | (spot.max(1) > 10))


def is_per_unit(sheet: Sheet, payoff: Payoff, rows: np.ndarray, values: dict[str, np.ndarray]) -> np.ndarray:
    """A mask of the rows whose price is per unit of notional."""
    amount = payoff.notional()
    if amount is not None:
        return np.broadcast_to(np.asarray(amount) == 1, len(rows))
    in_fractions = sheet.filled("initial_fixings")[rows] | (values["spot"] == 1).all(1)
    if "strike" in values:
        # A basket's weights may turn prices into fractions.
        in_prices = has_prices_for_spots(sheet, rows, values["spot"]) & ~sheet.filled("weights")[rows]
        in_fractions |= ((values["strike"] == 1) & ~in_prices) | _percentages(sheet, "strike", rows)
    return in_fractions
