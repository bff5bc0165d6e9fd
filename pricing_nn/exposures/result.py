"""A book's exposure as tables, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pricing_nn.exposures.report import report_html
from pricing_nn.exposures.words import headline
from pricing_nn.files import make_folder, write_json, write_text
from pricing_nn.risks.csv_files import write_frame

TABLES = ("exposure", "trades", "profiles")
FILES = (*(f"{name}.csv" for name in TABLES), "summary.json", "report.html")


@dataclass(frozen=True, repr=False)
class Exposure:
    """What `pn.exposure` returns. Each table is the file of its name in docs/exposure.md, and `summary` is summary.json."""

    exposure: pd.DataFrame
    trades: pd.DataFrame
    profiles: pd.DataFrame
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return headline(self.summary)

    def save(self, folder: str | Path) -> None:
        """Writes the command's files."""
        folder = Path(folder)
        make_folder(folder)
        for name in TABLES:
            write_frame(getattr(self, name), folder / f"{name}.csv")
        write_json(folder / "summary.json", self.summary)
        write_text(folder / "report.html", report_html(self.exposure, self.trades, self.summary))
