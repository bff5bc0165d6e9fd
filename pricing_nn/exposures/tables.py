"""From a simulation to the tables and the summary of its exposure."""

import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pricing_nn.books.book import Book
from pricing_nn.books.words import in_words
from pricing_nn.exposures import profiles
from pricing_nn.exposures.joint import JointMarket
from pricing_nn.exposures.positions import Position
from pricing_nn.exposures.result import Exposure
from pricing_nn.exposures.simulation import Tally
from pricing_nn.exposures.words import CONVENTION, PEAKS, refusals
from pricing_nn.risks.conversion import Conversion
from pricing_nn.risks.words import status
from pricing_nn.values import SIGMAS

_FEW_OUTSIDE = (
    0.01  # of a trade's valuations: so many outside its pricer's domain are a note, and more a warning
)
_NAMED = 5  # trades or underlyings in a sentence


@dataclass(frozen=True)
class Tables:
    """`labels` (rows of the book,) name the trades. `years` (k,) are the exposure dates, of which `day` is the first."""

    book: Book
    labels: np.ndarray
    conversion: Conversion
    market: JointMarket
    positions: Sequence[Position]
    tally: Tally
    years: np.ndarray
    day: datetime.date | None

    @property
    def _rows(self) -> np.ndarray:
        """Of the book, for each position."""
        return np.array([held.row for held in self.market.drivers.held])

    @property
    def _dates(self) -> np.ndarray:
        days = (datetime.timedelta(round(365 * years)) for years in self.years)
        return np.array([str(self.day + later) if self.day else "" for later in days], object)

    def exposure(self, seed: int, cautions: list[str]) -> Exposure:
        rows = self._rows
        sizes = abs(self.book.holding[rows]) * self.conversion.rates[rows]
        martingale = profiles.Martingale(
            self.tally, sizes * [own.trade.basis_point().item() for own in self.positions]
        )
        means = profiles.means(self.tally)
        missing = len(self.book.sheet.faults)
        netted = {name: column[-1] for name, column in means.items()} | profiles.quantiles(self.tally)
        check = {"martingale_gap": martingale.gap[-1], "martingale_gap_error": SIGMAS * martingale.stderr[-1]}
        profile = pd.DataFrame({"date": self._dates, "years": self.years, **netted, **check})
        profile = profile.assign(missing=missing, status=status(missing))
        by_trade = pd.DataFrame(
            {
                "trade": self.labels[rows].repeat(len(self.years)),
                "date": np.tile(self._dates, len(rows)),
                "years": np.tile(self.years, len(rows)),
                **{name: column[:-1].ravel() for name, column in means.items()},
            }
        )
        summary = self._summary(profile, martingale, seed, cautions)
        return Exposure(profile, self._trades(means, martingale), by_trade, summary)

    def _trades(self, means: dict[str, np.ndarray], martingale: profiles.Martingale) -> pd.DataFrame:
        """A row for each of the book's. One that has ended is worth 0, and one that was refused has no numbers."""
        book = self.book
        each = np.arange(len(self.positions))
        numbers = {
            "value": means["expected_value"][each, 0],
            "value_error": means["expected_value_error"][each, 0],
        }
        for name in ("expected_exposure", "expected_negative_exposure"):
            peaks = abs(means[name][:-1]).argmax(1)
            numbers |= {
                f"peak_{name}{ending}": means[name + ending][each, peaks] for ending in ("", "_error")
            }
        numbers["martingale_standard_errors"] = martingale.worst()[1][:-1]
        numbers["outside_domain"] = self.tally.n_outside
        every_row = np.arange(len(book.table))
        table = pd.DataFrame(numbers, self._rows, dtype=float).reindex(every_row, fill_value=0.0)
        methods = pd.Series([position.method for position in self.positions], self._rows, object)
        faults = pd.Series(book.sheet.faults, dtype=object).reindex(every_row)
        table[faults.notna()] = np.nan
        words = {
            "trade": self.labels,
            "product": book.sheet.column("product"),
            "currency": self.conversion.currencies,
            "method": methods.reindex(every_row, fill_value="ended").where(faults.isna(), ""),
        }
        return pd.DataFrame(words).join(table).assign(status=faults.where(faults.notna(), "ok"))

    def _summary(
        self, profile: pd.DataFrame, martingale: profiles.Martingale, seed: int, cautions: list[str]
    ) -> dict[str, Any]:
        book = self.book
        missing = len(book.sheet.faults)
        dates, standard_errors = martingale.worst()
        failing = abs(standard_errors) > martingale.limit
        return {
            "date": self.day and str(self.day),
            "currency": self.conversion.currency,
            "status": status(missing),
            "missing": missing,
            "trades": len(book.table),
            "valued": len(book.table) - missing,
            "paths": self.tally.values[0].size,
            "dates": len(self.years) - 1,
            "seed": seed,
            "value": float(profile["expected_value"][0]),
            "value_error": float(profile["expected_value_error"][0]),
            **{key: value for name in PEAKS for key, value in profiles.peak(profile, name).items()},
            **profiles.time_averages(self.tally, self.years),
            "martingale": {
                "passed": not failing.any(),
                "standard_errors": float(standard_errors[-1]),
                "limit": martingale.limit,
                "date": self._dates[dates[-1]] or None,
                "years": float(self.years[dates[-1]]),
                "gap": float(martingale.gap[-1, dates[-1]]),
                "stderr": float(martingale.stderr[-1, dates[-1]]),
                "sampling_stderr": float(martingale.sampling[-1, dates[-1]]),
            },
            "convention": CONVENTION,
            "notes": self._notes(),
            "faults": refusals(book.sheet.faults, self.labels),
            "warnings": [*book.cautions, *cautions, *self._warnings(failing)],
        }

    def _notes(self) -> list[str]:
        counts = Counter(self.book.notes)
        notes = [f"{count:,} trade{'s' * (count != 1)} {what}." for what, count in counts.items()]
        if names := self.market.with_several_dynamics():
            notes.append(
                f"The trades on {_some(names)} differ in their volatilities or their carry. Each keeps its own, and "
                "all are moved by the same noise."
            )
        return notes + self._outside(self.tally.n_outside <= _FEW_OUTSIDE * self.tally.values.size)

    def _outside(self, among: np.ndarray) -> list[str]:
        """Of the positions that `among` masks."""
        counts = self.tally.n_outside * among
        if not counts.any():
            return []
        return [
            f"{counts.sum():,} valuation(s) of {_some(self.labels[self._rows][counts > 0].tolist())} lay outside the "
            "pricer's domain. Each took the price at its edge, with a wider error."
        ]

    def _warnings(self, failing: np.ndarray) -> list[str]:
        labels = self.labels[self._rows]
        warnings = self._outside(self.tally.n_outside > _FEW_OUTSIDE * self.tally.values.size)
        if failing.any():
            warnings.append(
                f"The martingale check failed for {_some(np.append(labels, 'the netted book')[failing].tolist())}: "
                "the values on later days do not average to today's. Train a pricer longer, or take more paths."
            )
        return warnings


def _some(names: list[str]) -> str:
    return in_words(
        names if len(names) <= _NAMED else [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1:,} more"]
    )
