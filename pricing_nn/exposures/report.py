"""report.html, which needs no other file."""

import base64
from typing import Any

import pandas as pd

from pricing_nn.exposures import words
from pricing_nn.risks.report import listing, template
from pricing_nn.risks.words import decimals

_LISTED_DATES = 120
_LISTED_TRADES = 40
_PROFILE = {
    "expected_exposure": "expected exposure",
    "exposure_97_5": "97.5%",
    "expected_negative_exposure": "expected negative",
    "negative_exposure_97_5": "97.5% negative",
    "expected_value": "expected value",
}
_TRADES = {
    "trade": "trade",
    "product": "product",
    "method": "valued by",
    "value": "value today",
    "peak_expected_exposure": "peak expected exposure",
    "peak_expected_negative_exposure": "peak expected negative",
    "martingale_standard_errors": "martingale check, standard errors",
}


def report_html(profile: pd.DataFrame, trades: pd.DataFrame, summary: dict[str, Any]) -> str:
    from pricing_nn.exposures.figures import profile_picture  # matplotlib takes most of a second

    is_valued = trades["status"] == "ok"
    sizes = trades["peak_expected_exposure"] - trades["peak_expected_negative_exposure"]
    largest_first = trades.loc[sizes[is_valued].sort_values(ascending=False, kind="stable").index]
    days = ({"date": "date"} if summary["date"] else {}) | {"years": "years"}
    largest = max(profile[list(_PROFILE)].abs().max().max(), sizes.max())
    amounts = [*_PROFILE, "value", "peak_expected_exposure", "peak_expected_negative_exposure"]
    formats = dict.fromkeys(amounts, f"z,.{decimals(largest)}f")
    return template("exposure.html", "exposures").render(
        title=f"Exposure from {summary['date']}" if summary["date"] else "Exposure",
        warning=summary["missing"] and f"{summary['status']}, which could raise or lower every total.",
        summary=summary,
        extent=words.extent(summary),
        totals=words.totals(summary),
        martingale=words.martingale(summary),
        picture=base64.b64encode(profile_picture(profile)).decode(),
        faults=listing(trades[~is_valued], {"trade": "trade", "status": "why"}),
        trades=listing(largest_first, _TRADES, _LISTED_TRADES, martingale_standard_errors="z.1f", **formats),
        profile=listing(profile, days | _PROFILE, _LISTED_DATES, years=".2f", **formats),
        pictures={},
    )
