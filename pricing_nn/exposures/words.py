"""The summary in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing_nn.risks.words import decimals

PEAKS = {
    "expected_exposure": "Peak expected exposure",
    "exposure_97_5": "Peak exposure, 97.5%",
    "expected_negative_exposure": "Peak expected negative exposure",
    "negative_exposure_97_5": "Peak negative exposure, 97.5%",
}
_TOTALS = {
    "value": "Value today",
    **{f"peak_{name}": title for name, title in PEAKS.items()},
    "average_expected_exposure": "Average expected exposure",
    "average_expected_negative_exposure": "Average expected negative exposure",
}
CONVENTION = (
    "The whole book is netted, with no collateral, under the pricing measure: this is no forecast. Amounts are not "
    "discounted. A payment that is due on a date counts in that date's exposure."
)
_LISTED = 20  # refusals; trades.csv has them all


def refusals(faults: Mapping[int, str], labels: np.ndarray) -> list[str]:
    """Each row's, which already names its line, with its id before it."""
    rows = sorted(faults)
    lines = [
        faults[row] if f"{labels[row]}:" in faults[row] else f"{labels[row]}, {faults[row]}" for row in rows
    ]
    return lines[:_LISTED] + [f"{len(rows) - _LISTED:,} more trades were refused."] * (len(rows) > _LISTED)


def _when(date: str | None, years: float) -> str:
    return f"on {date}" if date else f"at {years:.3g} years"


def totals(summary: dict[str, Any]) -> list[tuple[str, str, str, str]]:
    """Each one's title, amount and error, and for a peak its date."""
    shown = f"z,.{decimals(max(abs(summary[name]) for name in _TOTALS))}f"
    lines = []
    for name, title in _TOTALS.items():
        has_date = f"{name}_years" in summary and summary[name]
        when = _when(summary[f"{name}_date"], summary[f"{name}_years"]) if has_date else ""
        lines.append((title, format(summary[name], shown), format(summary[f"{name}_error"], shown), when))
    return lines


def martingale(summary: dict[str, Any]) -> str:
    check = summary["martingale"]
    return (
        f"The martingale check {'passed' if check['passed'] else 'FAILED'}: the book's discounted value and cash are "
        f"at most {abs(check['standard_errors']):.1f} standard errors from today's value, "
        f"{_when(check['date'], check['years'])}."
    )


def extent(summary: dict[str, Any]) -> str:
    currency = f" Amounts are in {summary['currency']}." if summary["currency"] else ""
    return (
        f"{summary['valued']:,} of {summary['trades']:,} trades valued, on {summary['paths']:,} paths and "
        f"{summary['dates']:,} date{'s' * (summary['dates'] != 1)}.{currency}"
    )


def headline(summary: dict[str, Any]) -> str:
    lines = [extent(summary)]
    if summary["missing"]:
        lines.append(f"{summary['status']}, which could raise or lower every total.")
    for title, amount, error, when in totals(summary):
        lines.append(f"  {title:<36} {amount:>14} +- {error}  {when}".rstrip())
    lines += [martingale(summary), *summary["notes"], *summary["faults"]]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in summary["warnings"])])
