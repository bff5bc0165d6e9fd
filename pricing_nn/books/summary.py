"""A valuation in words: its totals, and whatever a reader must know before using them."""

from collections import Counter

import numpy as np
import pandas as pd

from pricing_nn.books.book import Book
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.live.refusals import refusals
from pricing_nn.books.reading.columns import CURRENCY
from pricing_nn.books.streams import total_errors
from pricing_nn.books.underlyings import BookUnderlyings
from pricing_nn.books.valuation import Valuation
from pricing_nn.books.words import canonical

WORST = 10  # the most scenarios or faults that a long list shows
FAR = 2.0  # an error above this many times its aim is named
_NAMED = 5


def _trades(count: int) -> str:
    return "1 trade" if count == 1 else f"{count:,} trades"


def _sentences(counts: Counter[str]) -> list[str]:
    return [f"{_trades(count)} {what}." for what, count in counts.items()]


def _by_currency(book: Book) -> dict[str, np.ndarray]:
    """Masks of the rows whose values may be added, by the words that follow their total."""
    underlyings = BookUnderlyings(book)
    currencies = sorted(set(underlyings.currencies[underlyings.codes >= 0]))
    if len(currencies) < 2:
        return {"": np.ones(len(book.table), bool)}
    unknown = ~np.isin(underlyings.currencies, currencies)  # they have no value, and any total may lack them
    return {
        f" in {name or 'no stated currency'}": (underlyings.currencies == name) | unknown
        for name in currencies
    }


def totals(valuation: Valuation) -> pd.DataFrame:
    """A row a scenario, the worst first: the book's `profit`, its `error`, and how many trades are `missing`.

    Errors add up as `total_errors` says. A book in several currencies has a row for each scenario in each.
    """
    ledger = valuation.ledger
    tables = []
    for words, chosen in _by_currency(valuation.book).items():
        sums = np.zeros(ledger.profits.shape[1:])
        missing = np.zeros(len(sums), int)
        for rows in np.array_split(np.flatnonzero(chosen), 16):  # nansum copies what it is given
            profits = ledger.profits[rows]
            sums += np.nansum(profits, 0)
            missing += np.isnan(profits[:, :, 0]).sum(0)
        sums[:, 1] = total_errors(ledger, ledger.profits, chosen)
        names = [name + words for name in ledger.scenarios]
        tables.append(pd.DataFrame(sums, names, ["profit", "error"]).assign(missing=missing))
    return pd.concat(tables).sort_values("profit", kind="stable")


def _worth(ledger: Ledger, rows: np.ndarray) -> str:
    holding = ledger.book.holding[rows]
    return f"{ledger.price[rows] @ holding:z,.2f} +- {ledger.error[rows] @ abs(holding):,.2f}"


def _far_from_tolerance(ledger: Ledger, tolerance: float) -> list[str]:
    sentences = []
    for name, overshoot in ledger.overshoot.items():
        far = np.flatnonzero(overshoot > FAR)
        if not len(far):
            continue
        worst = far[np.argsort(-overshoot[far], kind="stable")[:_NAMED]]
        if name == "price":
            aim = f"the tolerance of {tolerance:g} bp"
            sizes = [f"{tolerance * overshoot[row]:,.1f} bp by {ledger.method[row]}" for row in worst]
        else:
            aim = "its tolerance"
            sizes = [f"{overshoot[row]:,.1f} times" for row in worst]
        named = ", ".join(f"{ledger.book.table.where(row)} ({size})" for row, size in zip(worst, sizes))
        others = f", and {len(far) - _NAMED:,} more" if len(far) > _NAMED else ""
        sentences.append(
            f"The {name} of {_trades(len(far))} has an error above {FAR:g} times {aim}: {named}{others}."
        )
    return sentences


def cautions(valuation: Valuation) -> list[str]:
    """What Python gives as warnings."""
    of_scenarios = valuation.scenarios.cautions(valuation.book) if valuation.scenarios else []
    of_rows = _sentences(valuation.ledger.cautions)
    tolerance = valuation.router.tolerance_bp
    of_rows += _far_from_tolerance(valuation.ledger, tolerance)
    of_market = dict.fromkeys(valuation.book.cautions)
    for name, ledger in valuation.compared.items():
        of_market |= dict.fromkeys(ledger.book.cautions)
        if ledger is not valuation.ledger:
            of_rows += [f"Under {name}: {sentence}" for sentence in _far_from_tolerance(ledger, tolerance)]
    return [*of_market, *valuation.router.cautions(), *of_rows, *of_scenarios]


def _value(valuation: Valuation) -> list[str]:
    results = valuation.results
    priced = results["price"].notna()
    values = [
        _worth(valuation.ledger, rows & priced.to_numpy()) + words
        for words, rows in _by_currency(valuation.book).items()
    ]
    lines = [f"{priced.sum():,} of {len(results):,} trades priced; their value is {' and '.join(values)}."]
    if len(values) > 1:
        lines.append(
            "Each currency has its own totals. pricing-nn risk --currency adds them at their exchange rates."
        )
    if valuation.interrupt:
        lines.append(
            f"INTERRUPTED with {_trades(valuation.ledger.unfinished().sum())} unfinished, as the status column "
            "marks. The totals leave out what is not done."
        )
    if priced.any():
        methods = results["method"][priced].value_counts()
        lines.append(f"By method: {', '.join(f'{name} {count:,}' for name, count in methods.items())}.")
    return lines


def _compared(valuation: Valuation) -> list[str]:
    if not valuation.compared:
        return []
    priced = np.isfinite([ledger.price for ledger in valuation.compared.values()]).all(0)
    lines = [f"Value of the {_trades(priced.sum())} priced under all the dynamics:"]
    for words, rows in _by_currency(valuation.book).items():
        for name, ledger in valuation.compared.items():
            value, error = _worth(ledger, rows & priced).split(" +- ")
            lines.append(f"  {name + words:<24} {value:>16} +- {error}")
    return lines


def _profits(valuation: Valuation) -> list[str]:
    if not valuation.scenarios:
        return []
    table = totals(valuation)
    shown = table if len(table) <= 3 * WORST else table.head(WORST)
    lines = [f"Total profit and loss, the worst first ({len(shown):,} of {len(table):,} scenarios):"]
    for name, profit, error, missing in shown.itertuples():
        gap = f"  INCOMPLETE: without {_trades(missing)}" if missing else ""
        lines.append(f"  {name:<24} {profit:>16,.2f} +- {error:,.2f}{gap}")
    if hidden := (table["missing"].iloc[len(shown) :] > 0).sum():
        lines.append(f"  {hidden:,} of the other scenarios are INCOMPLETE, and may be worse than these.")
    return lines


def faults(valuation: Valuation) -> list[str]:
    found = valuation.book.sheet.faults
    for name, ledger in valuation.compared.items():
        found = {row: f"{fault} (under {name})" for row, fault in ledger.book.sheet.faults.items()} | found
    lines = [found[row] for row in sorted(found)[:WORST]]
    if len(found) > WORST:
        lines.append(f"The status column has {len(found) - WORST:,} more reasons.")
    return lines


def _unread(valuation: Valuation) -> list[str]:
    currency = set(map(canonical, CURRENCY))  # with no market it is no term, but it keeps the totals apart
    sources = {
        "Columns not read": [name for name in valuation.book.unread if canonical(name) not in currency]
    }
    if valuation.scenarios:
        sources["Columns of the scenarios not read"] = valuation.scenarios.unread
    lines = [f"{title}: {', '.join(map(repr, headers))}." for title, headers in sources.items() if headers]
    return lines + list(valuation.book.data.notes if valuation.book.data else ())


def notes(valuation: Valuation) -> list[str]:
    ledger = valuation.ledger
    return _unread(valuation) + _sentences(ledger.notes) + refusals(ledger, valuation.router)


def summary(valuation: Valuation) -> str:
    warnings = [f"Warning: {caution}" for caution in cautions(valuation)]
    amounts = _value(valuation) + _compared(valuation) + _profits(valuation)
    return "\n".join(amounts + notes(valuation) + faults(valuation) + warnings)
