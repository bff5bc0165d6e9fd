"""Why a live pricer did not serve a row, for the summary."""

import numpy as np

from pricing_nn.books.ids import ids_of
from pricing_nn.books.jobs import Part
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.live.matching import with_names
from pricing_nn.books.methods import ByLivePricer
from pricing_nn.books.routing import Router, label
from pricing_nn.books.underlyings import listed

_SHOWN = 5  # rows


def _with_names(ledger: Ledger, row: int, n_assets: int, reason: str) -> str:
    names = listed(ledger.book.sheet.column("underlyings")[row])
    return with_names(reason, names) if len(names) == n_assets else reason


def explain_prices(ledger: Ledger, router: Router, part: Part) -> None:
    """For rows that go to an engine. Each takes the reason of the pricer that is nearest to serving it."""
    payoff = type(part.block.trades.payoff)
    methods = [method for method in router.live if type(method.problem.contract.payoff) is payoff]
    if not (methods and len(part)):
        return
    trades = part.trades()
    ids = ids_of(ledger.book.table)[part.rows]
    nearest = np.full(len(part), -1)
    for method in methods:
        found = method.match(trades)
        booking = method.problem.booking
        has_terms = found.has_terms.numpy()
        may_be_its_own = ids == booking.trade if booking and booking.trade else np.ones(len(part), bool)
        nearness = 2 * has_terms + may_be_its_own
        for at in np.flatnonzero((nearness > nearest) & (found.reasons != "")):
            row = part.rows[at]
            reason = _with_names(ledger, row, trades.n_assets, found.reasons[at])
            advice = (
                "Retrain it, with start_from"
                if has_terms[at] and booking
                else "Train on this row, with book="
            )
            ledger.passed_over[row] = (
                f"went to an engine, not to the {label(method.pricer)}: {reason}. {advice}."
            )
            ledger.is_another_trade[row] = nearness[at] == 0
        nearest = np.maximum(nearest, nearness)


def explain_profit(ledger: Ledger, method: ByLivePricer, row: int, scenario: int, reason: str) -> None:
    """A row keeps the reason of its first scenario."""
    if not ledger.passed_over[row]:
        ledger.passed_over[row] = (
            f"took some profits from an engine, not from the {label(method.pricer)}. In scenario "
            f"{ledger.scenarios[scenario]!r}, {_with_names(ledger, row, method.problem.n_assets, reason)}."
        )


def refusals(ledger: Ledger, router: Router) -> list[str]:
    """Rows that are plainly other trades are named only if there is nothing else to say of the live pricers."""
    told = ledger.passed_over != ""
    rows = np.flatnonzero(told & ~ledger.is_another_trade)
    if not (len(rows) or np.isin(ledger.method, [method.name for method in router.live]).any()):
        rows = np.flatnonzero(told)
    table = ledger.book.table
    ids = ids_of(table) if len(rows) else ()
    lines = [
        f"{table.where(row)}{f' ({ids[row]})' if ids[row] else ''} {ledger.passed_over[row]}"
        for row in rows[:_SHOWN]
    ]
    if len(rows) > _SHOWN:
        lines.append(f"A live pricer passed over {len(rows) - _SHOWN:,} more.")
    return lines
