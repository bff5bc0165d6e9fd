"""The totals in words."""

import math
from typing import Any

TOTALS = {
    "value": "Value",
    "theta": "Theta, a day",
    "var_99": "Value at risk, 99%",
    "es_97_5": "Expected shortfall, 97.5%",
}


def status(missing: int) -> str:
    """Of a total that lacks so many trades."""
    return f"INCOMPLETE: without {missing:,} trade{'' if missing == 1 else 's'}" if missing else "ok"


def decimals(largest: float) -> int:
    """With which to show amounts up to this size."""
    return 4 if not largest > 0 else min(max(4 - math.floor(math.log10(largest)), 0), 4)


def totals(summary: dict[str, Any]) -> list[tuple[str, str, str, str]]:
    """Each one's title, amount and error, and what it lacks."""
    lines = []
    for name, title in TOTALS.items():
        if summary[name] is not None:
            shown = f",.{decimals(abs(summary[name]))}f"
            lack = status(summary["missing"][name]).removeprefix("ok")
            lines.append((title, format(summary[name], shown), format(summary[f"{name}_error"], shown), lack))
    return lines


def headline(summary: dict[str, Any]) -> str:
    currency = f" Totals are in {summary['currency']}." if summary["currency"] else ""
    lines = [f"{summary['priced']:,} of {summary['trades']:,} trades priced.{currency}"]
    if summary["interrupted"]:
        lines.append("INTERRUPTED: the totals leave out what is not done.")
    for title, amount, error, lack in totals(summary):
        lines.append(f"  {title:<26} {amount:>16} +- {error}  {lack}".rstrip())
    lines += [*summary["notes"], *summary["faults"]]
    return "\n".join([*lines, *(f"Warning: {warning}" for warning in summary["warnings"])])
