"""What may soon happen to a trade: a barrier or a call that is near, and how a note is likely to end."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.book import Block
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.routing import Router
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote, Note
from pricing_nn.engines.outcomes import note_outcomes
from pricing_nn.errors import PricingError
from pricing_nn.problem import Trades

NEAR_MOVE = 0.1  # of the worst spot, to a barrier
NEAR_DAYS = 30  # to a call date
_BARRIERS = ("barrier", "lower_barrier", "upper_barrier", "coupon_barrier")
_OUTCOME_BP = 50  # the standard error of a probability
_OUTCOMES = ("call_probability", "knock_in_probability", "expected_life")

Event = tuple[
    int, str, float, float
]  # a place in a block, what is near, the move that reaches it, and the days to it


def _near_barriers(trades: Trades) -> Iterator[Event]:
    values = trades.values()
    worst = trades.spot.amin(1)
    is_open = trades.rows(values.get("knocked_in", 0.0)) == 0
    for name in filter(values.__contains__, _BARRIERS):
        move = trades.rows(values[name]) / worst - 1
        is_near = move.abs() <= NEAR_MOVE
        if name == "barrier" and isinstance(trades.payoff, Note):
            is_near |= move > 0  # under a barrier that is not watched today
        if name != "coupon_barrier":
            is_near &= is_open
        for at in is_near.nonzero()[:, 0].tolist():
            yield at, name, move[at].item(), np.nan


def _near_calls(trades: Trades) -> Iterator[Event]:
    note = trades.payoff
    if not isinstance(note, CallableNote):
        return
    moves = trades.rows(note.autocall_level) / trades.spot.amin(1) - 1
    for at, maturity in enumerate(trades.rows(trades.maturity).tolist()):
        dates = note.schedules(maturity).get(OBSERVATIONS)
        if dates:
            days = round(365 * (maturity / dates if isinstance(dates, int) else dates[0]))
            if days <= NEAR_DAYS:
                yield at, "call date", moves[at].item(), days


def near_events(ledger: Ledger) -> pd.DataFrame:
    """A row an event, the nearest first: the book's `row`, the `event`, the `move` of the worst spot, and `days`."""
    events = [
        (block.rows[at], *event)
        for block in ledger.book.blocks
        for find in (_near_barriers, _near_calls)
        for at, *event in find(block.trades)
    ]
    table = pd.DataFrame(events, columns=["row", "event", "move", "days"]).astype({"row": int, "move": float})
    return table.sort_values("move", key=abs, kind="stable", ignore_index=True)


class NoteOutcomes:
    """found: by row of the book, its cells of `COLUMNS`. Rows of `notes` that are not there lack them."""

    COLUMNS = (
        "call_times",
        "call_probabilities",
        *(name + ending for name in _OUTCOMES for ending in ("", "_error")),
    )

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._blocks = [block for block in ledger.book.blocks if _is_note(block)]
        rows = np.array([row for block in self._blocks for row in block.rows], int)
        self.notes = np.sort(rows[np.isfinite(ledger.price[rows])])
        self.found: dict[int, list[float | list[float]]] = {}

    def work_out(self, router: Router, bar: Bar) -> None:
        effort = replace(router.effort, tolerance=_OUTCOME_BP)
        with bar.counting(len(self.notes), "notes"):
            bar.begin("outcomes")
            for block in self._blocks:
                for at in np.flatnonzero(np.isfinite(self._ledger.price[block.rows])):
                    row = int(block.rows[at])
                    try:
                        found = note_outcomes(block.trades[torch.tensor([at])].to(router.device), effort)
                    except PricingError as error:
                        self._ledger.book.sheet.refuse([row], f"its outcomes are not known: {error}")
                        continue
                    cells = [found.dates[0].tolist(), found.call.value[0].tolist()]
                    for estimate in (found.call, found.knock_in, found.life):
                        cells += [estimate.value.sum().item(), estimate.error.sum().item()]
                    self.found[row] = cells
                    bar.advance(1)

    def table(self) -> pd.DataFrame:
        """A row for each of the book's."""
        table = pd.DataFrame(list(self.found.values()), list(self.found), self.COLUMNS)
        return table.reindex(range(len(self._ledger.price)))


def _is_note(block: Block) -> bool:
    payoff = block.trades.payoff
    return isinstance(payoff, Note) and payoff.can_replay()
