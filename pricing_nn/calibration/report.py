"""A calibration's two pages: fit.csv, and report.html, which needs no other file."""

import base64
import math

import jinja2
import pandas as pd

from pricing_nn.calibration import report_figures
from pricing_nn.calibration.fit_table import errors
from pricing_nn.calibration.heston import TOO_CHEAP
from pricing_nn.calibration.pricers import OUTSIDE
from pricing_nn.calibration.quotes import total
from pricing_nn.calibration.result import Calibration
from pricing_nn.calibration.screening import REASONS
from pricing_nn.files import spreadsheet_safe

_LISTED = 40  # arbitrages; fit.csv has them all
_LINES = 8  # that are named for each reason

_LEFT_OUT = {
    TOO_CHEAP: "its time value is within the error of the model's price",
    OUTSIDE: "the pricer was not trained on its strike, maturity or rates",
}

Row = dict[str, str]


def fit_csv(result: Calibration) -> bytes:
    table = result.fit.assign(underlying=spreadsheet_safe(result.underlying))
    return table.to_csv(index=False, lineterminator="\n").encode()


def report_html(result: Calibration) -> bytes:
    loaders = [jinja2.PackageLoader(f"pricing_nn.{package}") for package in ("calibration", "evaluation")]
    template = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True).get_template(
        "calibration.html"
    )
    expiries = _by_expiry(result.used)
    flagged = result.fit[result.fit["arbitrage"] != ""]
    return template.render(
        title=f"{result.underlying} under {result.dynamics}",
        warning=" ".join(result.warnings),
        summary=result.summary(),
        american=result.american,
        has_cash=result.quotes.cash_dividends is not None,
        numbers=[
            {
                "name": name,
                "value": f"{value:.5g}",
                "where it ended": result.remarks.get(name, "within its limits"),
            }
            for name, value in result.numbers.items()
        ],
        pictures={title: _encoded(picture) for title, picture in report_figures.smiles(expiries).items()},
        curves=_encoded(report_figures.curves(result.quotes)),
        local_vol=_encoded(report_figures.local_vol(result.surface.smiles, result.quotes)),
        expiries=[_expiry_row(result, title, rows) for title, rows in expiries.items()],
        arbitrages=[_arbitrage_row(row) for _, row in flagged.head(_LISTED).iterrows()],
        more_arbitrages=max(len(flagged) - _LISTED, 0),
        unused=_unused_rows(result.fit),
    ).encode()


def _encoded(picture: bytes) -> str:
    return base64.b64encode(picture).decode()


def _by_expiry(used: pd.DataFrame) -> dict[str, pd.DataFrame]:
    expiries: dict[str, pd.DataFrame] = {}
    for _, rows in used.groupby("maturity"):
        title = _title(rows.iloc[0])
        expiries[title if title not in expiries else f"{title} ({len(expiries) + 1})"] = rows
    return expiries


def _title(row: pd.Series) -> str:
    days = f"{round(365 * row['maturity'], 2):g} days"
    return f"{row['expiry']}, {days}" if row["expiry"] else days


def _expiry_row(result: Calibration, title: str, rows: pd.DataFrame) -> Row:
    rms, most, within = errors(rows)
    maturity = rows["maturity"].to_numpy()[:1]
    return {
        "expiry": title,
        "forward": f"{rows['forward'].iloc[0]:.6g}",
        "rate": f"{(total(result.quotes.rate, maturity) / maturity).item():.2%}",
        "yield": f"{(total(result.quotes.dividend, maturity) / maturity).item():.2%}",
        "quotes": f"{len(rows):,}",
        "rms miss, vol points": f"{rms:.3f}",
        "largest": f"{most:.3f}",
        "within bid and ask": "" if math.isnan(within) else f"{within:.0%}",
    }


def _arbitrage_row(row: pd.Series) -> Row:
    return {
        "line": str(row["line"]),
        "expiry": _title(row),
        "option": f"{row['strike']:g} {row['type']}",
        "too dear in a": row["arbitrage"],
        "its vol": f"{row['market_vol']:.2%}",
        "the model's": f"{row['model_vol']:.2%}" if row["used"] else "",
    }


def _unused_rows(fit: pd.DataFrame) -> list[Row]:
    rows = []
    for reason, meaning in (REASONS | _LEFT_OUT).items():
        lines = fit.loc[fit["reason"] == reason, "line"]
        if len(lines):
            named = [*map(str, lines.unique()[:_LINES]), *(["..."] if lines.nunique() > _LINES else [])]
            rows.append(
                {"reason": reason, "quotes": f"{len(lines):,}", "lines": ", ".join(named), "since": meaning}
            )
    return rows
