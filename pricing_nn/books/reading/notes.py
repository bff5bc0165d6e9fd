"""Terms of a note that are possible, but far more likely to mean something else."""

from collections.abc import Collection

import numpy as np

from pricing_nn.books.reading.levels import has_prices_for_spots
from pricing_nn.books.sheet import Sheet
from pricing_nn.contracts import Payoff
from pricing_nn.contracts.notes import Note
from pricing_nn.contracts.worst_of import Autocallable, WorstOfBarrierPut, quarters_to

_SHORTEST_FIRST_PERIOD = 14 / 365
# Of the strike.
_USUAL_SHARES = {"barrier": (0.3, 0.99), "coupon_barrier": (0.3, 1.2), "autocall_level": (0.5, 1.5)}


def refuse_unclear_notes(
    sheet: Sheet,
    rows: np.ndarray,
    payoff: type[Payoff],
    schedules: Collection[str],
    values: dict[str, np.ndarray],
) -> None:
    """`schedules` names those that the rows give, and `values` has their numbers by name."""
    if not issubclass(payoff, Note | WorstOfBarrierPut):
        return
    strike = values["strike"]
    for name, (low, high) in _USUAL_SHARES.items():
        if name in values:
            level = values[name]
            as_fraction = (strike >= 20) & (low <= level) & (level <= high)
            as_percentage = (strike == 1) & (100 * low <= level) & (level <= 100 * high)
            sheet.refuse(
                rows[as_fraction | as_percentage],
                f"{name} and strike seem to be in different units. Give both as prices, or both as fractions.",
            )
    sheet.refuse(
        rows[(strike <= 1) & has_prices_for_spots(sheet, rows, values["spot"])],
        "strike is a fraction, but the spots are prices. Give initial_fixings, or the levels as prices.",
    )
    if issubclass(payoff, Autocallable) and "observation_dates" not in schedules and len(rows):
        # A year with a leap day is a day longer than four quarters, and that day is no period of the note.
        first_dates = np.array([quarters_to(maturity)[0] for maturity in values["maturity"]])
        too_soon = first_dates + values.get("elapsed", 0.0) < _SHORTEST_FIRST_PERIOD
        sheet.refuse(
            rows[too_soon & (first_dates < values["maturity"])],
            "quarters counted back from maturity would put a call date within two weeks of the issue. "
            "Give observation_dates, or an earlier issue_date.",
        )
