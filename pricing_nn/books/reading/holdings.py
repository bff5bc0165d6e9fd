"""How much of each trade is held: position x multiplier x notional, negative if it was sold."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pricing_nn.books.reading.columns import Columns, field_keys
from pricing_nn.books.reading.products import Product, unknown_phrases
from pricing_nn.books.sheet import Sheet, say_something
from pricing_nn.books.words import NO, YES, canonical
from pricing_nn.contracts.knock import Knockable

_SIDE_WORDS = {
    **dict.fromkeys(["buy", "bought", "long", "purchase", "purchased", "buytoopen", "buytoclose"], 1),
    **dict.fromkeys(["sell", "sold", "short", "write", "written", "sellshort", "shortsell"], -1),
    **dict.fromkeys(["selltoopen", "selltoclose", "sld"], -1),
}
_SIDES = (
    _SIDE_WORDS | dict.fromkeys(["b", "l", "bot", "bto", "btc"], 1) | dict.fromkeys(["s", "sto", "stc"], -1)
)
_OF_A_DEAL = re.compile(
    "action|trans|order|instruction|operation|trade|deal"
)  # headers under which S means sell
_HIT_WORDS = {"knockedin", "knockedout", "barrierhit", "barrierbreached", "breached", "autocalled"}
_SIGNS = {"1": 1, "+1": 1, "-1": -1}


@dataclass(frozen=True)
class Holdings:
    """Each is (n,)."""

    size: np.ndarray
    has_notional: np.ndarray
    knocked_in: (
        np.ndarray
    )  # 1 if a barrier was hit before today, 0 if none was, and NaN if the row does not say


def read_holdings(sheet: Sheet, columns: Columns, booked: Mapping[Product, np.ndarray]) -> Holdings:
    def agreed(role: str, read: Callable[[str], float] | None = None) -> np.ndarray:
        """(n,): what the role's columns say, or NaN. Two that differ refuse the row."""
        values = np.full(len(sheet.table), np.nan)
        names = columns.named(role)
        for name in names:
            filled = say_something(sheet.column(name)) if role == "knocked_in" else sheet.filled(name)
            for product, rows in booked.items():
                is_state = name == "knocked_in" and name in columns.numbers_of(product.payoff)
                if canonical(name) in field_keys(product.payoff) and not is_state:
                    filled[rows] = False
            rows = np.flatnonzero(filled)
            header = sheet.table.header(name)
            found = sheet.parse(header, rows, read)[:, 0] if read else sheet.numbers(header, rows)
            if differing := rows[abs(found - values[rows]) > 0].tolist():
                headers = " and ".join(map(sheet.table.header, names))
                sheet.refuse(differing, f"{headers} disagree. Correct one, or name it in --keep.")
            values[rows] = found
        return values

    position = agreed("position")
    multiplier = agreed("multiplier")
    notional = agreed("notional")
    side = agreed("side", _side)
    sheet.refuse(
        np.flatnonzero(multiplier <= 0), "multiplier must be above 0. Put the sign in position or side."
    )
    sheet.refuse(
        np.flatnonzero((position < 0) & (notional < 0) & np.isnan(side)),
        "position and notional are both negative, which could be a sale or a purchase. Give one of them the sign.",
    )
    sheet.refuse(
        np.flatnonzero((side > 0) & ((position < 0) | (notional < 0))),
        "side says that it was bought, but its position or notional is negative. Correct one of them.",
    )
    with np.errstate(over="ignore", invalid="ignore"):  # pricing refuses a size that is too large
        size = np.nan_to_num([position, multiplier, notional], nan=1.0).prod(0)
    size = np.where(side < 0, -abs(size), size)
    knocked_in = agreed("knocked_in", _was_hit)
    _refuse_unclear_hits(sheet, columns, booked, knocked_in == 1)
    _refuse_telling_cells(sheet, columns, size, knocked_in == 1)
    return Holdings(size, ~np.isnan(notional), knocked_in)


def _side(cell: str) -> float:
    sign = _SIGNS.get(cell) or _SIDES.get(canonical(cell))
    if sign is None:
        raise ValueError(
            f"is {cell!r:.40}. Write buy or sell, or name the column in --keep if it is only a note"
        )
    return sign


def _was_hit(cell: str) -> float:
    if cell.lower() not in YES | NO | {"0.0", "1.0"}:
        raise ValueError(f"is {cell!r:.40}. Write yes or no")
    return cell.lower() in YES | {"1.0"}


def _refuse_unclear_hits(
    sheet: Sheet, columns: Columns, booked: Mapping[Product, np.ndarray], was_hit: np.ndarray
) -> None:
    for product, rows in booked.items():
        hit = rows[was_hit[rows]]
        if "knocked_in" not in columns.numbers_of(product.payoff):
            sheet.refuse(
                hit, f"it says that a barrier was hit, but {product.name} keeps no knocked_in. Clear that."
            )
        elif not issubclass(product.payoff, Knockable):
            sheet.refuse(
                hit[say_something(sheet.column("knocked_out")[hit])],
                "knocked_out could mean that it was called, or that its barrier was hit. "
                "Remove the row, or write knocked_in.",
            )


def _refuse_telling_cells(sheet: Sheet, columns: Columns, size: np.ndarray, was_hit: np.ndarray) -> None:
    """In an unread column, "Sell" gives a wrong sign away, and "Knocked In" a past event, whatever its header."""
    for header, codes, cells in unknown_phrases(sheet, columns):
        sides = _SIDES if _OF_A_DEAL.search(canonical(header)) else _SIDE_WORDS
        for code, cell in cells.items():
            if canonical(cell) in _HIT_WORDS:
                sheet.refuse(
                    np.flatnonzero((codes == code) & ~(was_hit & (canonical(cell) != "autocalled"))),
                    f"{header!r} is {cell!r}, but past events are read from knocked_in or the fixings. "
                    f'Give it there and add --keep "{header}".',
                )
            if sign := sides.get(canonical(cell)):
                sheet.refuse(
                    np.flatnonzero((codes == code) & (sign * size < 0)),
                    f"{header!r} is {cell!r}, but the position has the other sign. "
                    f'Name the column side or, if it is only a note, add --keep "{header}".',
                )
