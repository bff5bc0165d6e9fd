"""report.html, which needs no other file."""

import base64
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jinja2
import numpy as np
import pandas as pd

from pricing_nn.risks.events import NEAR_DAYS, NEAR_MOVE
from pricing_nn.risks.words import decimals, status, totals

if TYPE_CHECKING:
    from pricing_nn.risks.result import Risk

_LISTED = 40  # rows of a table; its file has them all
_WORST = 10
_LOSS = "214, 96, 77"
_GAIN = "67, 147, 195"


@dataclass(frozen=True)
class Cell:
    text: str
    error: str = ""
    colour: str = ""
    is_number: bool = False


@dataclass(frozen=True)
class Listing:
    headers: list[str]
    rows: list[list[Cell]]
    more: int  # rows that only its file has
    lack: str  # the worst status of its totals, or empty


def _amounts(values: pd.Series, errors: pd.Series | None = None, shown: str = "") -> list[Cell]:
    shown = shown or f"z,.{decimals(values.abs().max())}f"
    beside = [""] * len(values) if errors is None else [format(error, shown) for error in errors]
    return [
        Cell("" if pd.isna(value) else format(value, shown), "" if pd.isna(value) else error, is_number=True)
        for value, error in zip(values, beside)
    ]


def listing(table: pd.DataFrame, columns: dict[str, str], most: int = _LISTED, **formats: str) -> Listing:
    """`columns` has each one's header. An error is shown beside its amount."""
    shown = table.head(most)
    cells = []
    for name in columns:
        if name in formats or pd.api.types.is_float_dtype(shown[name]):
            errors = shown.get("error" if name == "profit" else f"{name}_error")
            cells.append(_amounts(shown[name], errors, formats.get(name, "")))
        else:
            cells.append([Cell(str(text)) for text in shown[name]])
    return Listing(
        list(columns.values()), list(map(list, zip(*cells))), len(table) - len(shown), _lack(table)
    )


def _lack(table: pd.DataFrame) -> str:
    return status(table["missing"].max()).removeprefix("ok") if "missing" in table and len(table) else ""


def _largest_first(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.sort_values(column, key=abs, ascending=False, kind="stable")


def _heat_map(grid: pd.DataFrame, errors: pd.DataFrame, corner: str, lack: str) -> Listing:
    """Blue for a positive amount and red for a negative one, in proportion."""
    largest = np.nan_to_num(grid.abs().max().max())
    shown = f"z,.{decimals(largest)}f"
    rows = []
    for label, values in grid.head(_LISTED).iterrows():
        cells = [Cell(str(label))]
        for value, cell in zip(values, _amounts(values, errors.loc[label], shown)):
            depth = 0.8 * abs(value) / largest if largest and cell.text else 0
            colour = f"rgba({_LOSS if value < 0 else _GAIN}, {depth:.2f})"
            cells.append(Cell(cell.text, cell.error, colour, is_number=True))
        rows.append(cells)
    return Listing([corner, *map(str, grid.columns)], rows, len(grid) - len(rows), lack)


def _ladder(ladder: pd.DataFrame) -> Listing:
    grid, errors = (
        ladder.pivot(index="vol_change", columns="spot_change", values=name)
        .iloc[::-1]
        .rename(
            index=lambda vol: f"{100 * vol:+g} points" if vol else "0",
            columns=lambda spot: f"{spot:+.0%}" if spot else "0",
        )
        for name in ("profit", "error")
    )
    return _heat_map(grid, errors, "vols \\ spots", _lack(ladder))


def _vega_by_expiry(buckets: pd.DataFrame) -> Listing:
    """Expiries that share a label, such as those of one month, are added."""
    years = buckets["expiry"].astype(float)
    labels = years.map(_tenor)
    grid, errors = (
        buckets.groupby([buckets["underlying"], labels])[name].sum(min_count=1).unstack()
        for name in ("vega", "vega_error")
    )
    order = labels[years.sort_values().index].unique()
    largest_first = grid.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index
    return _heat_map(grid.loc[largest_first, order], errors[order], "underlying", _lack(buckets))


def _tenor(years: float) -> str:
    months = round(12 * years)
    if years < 1 / 13:
        return f"{max(round(52 * years), 1)}W"
    return f"{months}M" if months < 24 and months != 12 else f"{round(2 * years) / 2:g}Y"


def _notes(trades: pd.DataFrame) -> Listing:
    notes = trades[trades["expected_life"].notna()].sort_values("knock_in_probability", ascending=False)
    calls = [
        ", ".join(f"{round(365 * time)}d:\N{NO-BREAK SPACE}{chance:.0%}" for time, chance in zip(*own))
        for own in zip(notes["call_times"], notes["call_probabilities"])
    ]
    columns = {
        "trade": "trade",
        "call_probability": "called",
        "knock_in_probability": "knocked in",
        "expected_life": "expected life, years",
        "calls": "called on each date, in days from today",
    }
    formats = {"call_probability": ".1%", "knock_in_probability": ".1%", "expected_life": ".2f"}
    return listing(notes.assign(calls=calls), columns, _LISTED, **formats)


def _listings(risk: "Risk") -> dict[str, Listing]:
    def totalled(table: pd.DataFrame, columns: dict[str, str], most: int = _LISTED) -> Listing:
        lacks = table["status"].where(table["missing"] > 0, "")
        return listing(table.assign(status=lacks), columns | {"status": ""} if lacks.any() else columns, most)

    greeks = {
        "underlying": "underlying",
        "cash_delta": "cash delta",
        "cash_gamma": "cash gamma",
        "vega": "vega",
    }
    pairs = {"underlying": "underlying", "other": "other", "corr_risk": "for one point"}
    near = {
        "trade": "trade",
        "event": "what",
        "move": "move to the level",
        "days": "days",
        "holding_value": "value",
    }
    trades = risk.trades
    listings = {
        "underlyings": totalled(_largest_first(risk.underlyings, "cash_delta"), greeks),
        "correlations": totalled(_largest_first(risk.correlations, "corr_risk"), pairs),
        "rho": totalled(risk.rho, {"currency": "currency", "rho": "for 1 bp"}),
        "near": listing(risk.near, near, _LISTED, move="+.1%", days=".0f"),
        "notes": _notes(trades),
        "faults": listing(trades[trades["status"] != "ok"], {"trade": "trade", "status": "status"}),
    }
    if len(risk.vega_by_expiry):
        listings["buckets"] = _vega_by_expiry(risk.vega_by_expiry)
    if len(risk.ladder):
        listings["ladder"] = _ladder(risk.ladder)
    if len(risk.scenarios):
        worst = risk.scenarios.sort_values("profit", kind="stable")
        listings["worst"] = totalled(worst, {"scenario": "scenario", "profit": "profit"}, _WORST)
        parts = {"trade": "trade", "var_99": "value at risk", "es_97_5": "shortfall"}
        listings["parts"] = listing(_largest_first(trades, "es_97_5"), parts, _WORST)
    return listings


def template(name: str, *packages: str) -> jinja2.Template:
    """From these packages' templates, or else the ones that every report of a book shares."""
    loaders = [
        jinja2.PackageLoader(f"pricing_nn.{package}") for package in (*packages, "risks", "evaluation")
    ]
    return jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True).get_template(name)


def report_html(risk: "Risk") -> str:
    summary = risk.summary
    picture = b""
    if risk.scenarios["profit"].notna().any():
        from pricing_nn.risks.figures import histogram  # matplotlib takes most of a second

        picture = histogram(risk.scenarios, summary["var_99"], summary["es_97_5"])
    warning = "" if summary["status"] == "ok" else f"{summary['status']}, in some or all of the totals."
    return template("risk.html").render(
        title=f"Risk on {summary['date']}" if summary["date"] else "Risk",
        warning=f"INTERRUPTED. {warning}" if summary["interrupted"] else warning,
        summary=summary,
        totals=totals(summary),
        histogram=base64.b64encode(picture).decode(),
        near_move=f"{NEAR_MOVE:.0%}",
        near_days=NEAR_DAYS,
        pictures={},
        **_listings(risk),
    )
