"""A valuation as a CSV, as totals and as a plot."""

import csv
import io
from typing import IO, Any

import numpy as np
import pandas as pd

from pricing_nn.books.pricing import Valuation
from pricing_nn.files import spreadsheet_safe

WORST = 10


def _number(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(_number, value))
    return "" if value is None or value != value else f"{value + 0.0:.13g}"


def _cell(value: Any) -> str:
    return spreadsheet_safe(value) if isinstance(value, str) else _number(value)


def write_csv(valuation: Valuation, file: IO[str]) -> None:
    """With commas and decimal points. The book's own cells stay as they were typed."""
    frame, writer = valuation.joined(valuation.book.table.cells), csv.writer(file, lineterminator="\n")
    writer.writerow(map(spreadsheet_safe, frame.columns))
    size = 1 + 200_000 // frame.shape[1]
    for start in range(0, len(frame), size):
        writer.writerows(
            [list(map(_cell, row)) for row in frame.iloc[start : start + size].to_numpy(object).tolist()]
        )


def totals(valuation: Valuation) -> pd.Series:
    """The book's profit and loss by scenario, the worst first."""
    return valuation.profits.sum().sort_values(kind="stable")


def summary(valuation: Valuation) -> str:
    results, profits = valuation.results, valuation.profits
    failed = results["status"] != "ok"
    lines = [
        f"{results['price'].notna().sum():,} of {len(results):,} trades priced; their value is {results['value'].sum():,.2f}."
    ]
    if profits.shape[1]:
        by_scenario, missing = totals(valuation), profits.isna().sum()
        shown = by_scenario if len(by_scenario) <= 3 * WORST else by_scenario.head(WORST)
        lines.append(
            f"Total profit and loss, the worst first ({len(shown):,} of {len(by_scenario):,} scenarios):"
        )
        for name, total in shown.items():
            note = f"  without {missing[name]:,} trade(s) that have no price" if missing[name] else ""
            lines.append(f"  {name!s:<24} {total:>16,.2f}{note}")
    lines += results.loc[failed, "status"].head(WORST).tolist()
    if failed.sum() > WORST:
        lines.append(f"The status column has {failed.sum() - WORST:,} more reasons.")
    return "\n".join(lines)


def plot(valuation: Valuation) -> bytes:
    """A PNG of the worst scenarios, and of them all if there are many."""
    from matplotlib.figure import Figure  # takes most of a second, which a book without a plot need not pay

    by_scenario = totals(valuation)
    many, worst = len(by_scenario) > 2 * WORST, by_scenario.head(2 * WORST)
    figure = Figure(figsize=(12 if many else 7, 1.6 + 0.22 * max(len(worst), 6)))
    figure.subplots_adjust(
        0.16 if many else 0.27, 0.7 / figure.get_figheight(), 0.96, 1 - 0.4 / figure.get_figheight()
    )
    bars = figure.add_subplot(1, 1 + many, 1)
    bars.barh(np.arange(len(worst)), worst, color=np.where(worst < 0, "tab:red", "tab:green"))
    bars.set_yticks(np.arange(len(worst)), [str(name)[:24] for name in worst.index], parse_math=False)
    bars.invert_yaxis()
    bars.set(xlabel="the book's profit and loss", title="Worst scenarios" if many else "Scenarios")
    if many:
        everything = figure.add_subplot(1, 2, 2)
        everything.hist(by_scenario, 40, histtype="stepfilled")
        everything.set(xlabel="the book's profit and loss", title=f"All {len(by_scenario):,} scenarios")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
