"""A book's risk as tables, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pricing_nn.files import make_folder, write_json, write_text
from pricing_nn.risks.csv_files import write_frame
from pricing_nn.risks.report import report_html
from pricing_nn.risks.words import headline

TABLES = (
    "trades",
    "underlyings",
    "vega_by_expiry",
    "correlations",
    "rho",
    "scenarios",
    "ladder",
    "profits",
    "near",
)
FILES = (*(f"{name}.csv" for name in TABLES), "summary.json", "report.html")


@dataclass(frozen=True, repr=False)
class Risk:
    """What `pn.risk` returns. Each table is the file of its name in docs/risk.md, and `summary` is summary.json."""

    trades: pd.DataFrame
    underlyings: pd.DataFrame
    vega_by_expiry: pd.DataFrame
    correlations: pd.DataFrame
    rho: pd.DataFrame
    scenarios: pd.DataFrame
    ladder: pd.DataFrame
    profits: pd.DataFrame
    near: pd.DataFrame
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return headline(self.summary)

    def save(self, folder: str | Path) -> None:
        """Writes every file, even of an empty table, so that none is left from an earlier day."""
        folder = Path(folder)
        make_folder(folder)
        for name in TABLES:
            write_frame(getattr(self, name), folder / f"{name}.csv")
        write_json(folder / "summary.json", self.summary)
        write_text(folder / "report.html", report_html(self))
