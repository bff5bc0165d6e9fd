"""From a valuation under scenarios, rungs and probes to the tables of its risk."""

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pricing_nn.books import summary as words
from pricing_nn.books.ids import labels_of
from pricing_nn.books.ledger import Ledger, profit_columns
from pricing_nn.books.shocks import Shocks
from pricing_nn.books.streams import total_errors
from pricing_nn.books.table import canonical
from pricing_nn.books.valuation import Valuation
from pricing_nn.risks import tail
from pricing_nn.risks.conversion import Conversion
from pricing_nn.risks.events import NoteOutcomes, near_events
from pricing_nn.risks.probes import ProbedScenarios
from pricing_nn.risks.result import Risk
from pricing_nn.risks.sensitivities import Sensitivities, greek_of, times
from pricing_nn.risks.sums import Sums
from pricing_nn.risks.words import TOTALS, status

_FEW_SCENARIOS = 100


def _with_status(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(status=list(map(status, table["missing"])))


def _totals(ledger: Ledger, profits: np.ndarray) -> pd.DataFrame:
    """A row a scenario, from (n, scenarios, 2)."""
    sums = pd.DataFrame({"profit": np.nansum(profits[..., 0], 0), "error": total_errors(ledger, profits)})
    missing = np.isnan(profits[..., 0]).sum(0)
    sums[missing == len(profits)] = np.nan
    return _with_status(sums.assign(missing=missing))


class Tables:
    """The scenarios of `shocks` are the user's, then the `rungs` of the ladder, and then the probes."""

    def __init__(
        self,
        valuation: Valuation,
        shocks: Shocks,
        rungs: Sequence[tuple[float, float]],
        conversion: Conversion,
        outcomes: NoteOutcomes,
    ) -> None:
        scenarios = shocks.scenarios
        assert isinstance(scenarios, ProbedScenarios)
        ledger = valuation.ledger
        self._valuation = valuation
        self._rungs = rungs
        self._conversion = conversion
        self._outcomes = outcomes
        entries = Sensitivities(ledger, scenarios, shocks.underlyings, conversion).entries()
        self._sums = Sums(entries, np.isnan(ledger.price))

        self._names = scenarios.names[: scenarios.first_probe - len(rungs)]
        profits = conversion.profits(ledger, shocks, scenarios.first_probe)
        self._profits, self._ladder = np.split(profits, [len(self._names)], 1)
        self._tails = {}
        if self._names:
            errors = total_errors(ledger, self._profits)
            self._tails["var_99"] = tail.value_at_risk(self._profits[..., 0], errors)
            self._tails["es_97_5"] = tail.expected_shortfall(self._profits[..., 0], errors)

        holding = valuation.book.holding
        value = np.stack([ledger.price, ledger.error], 1)
        theta = greek_of(ledger, "theta", np.arange(len(holding)))[:, 0] / 365
        self._amounts = {
            name: conversion.converted(times(amounts, holding))
            for name, amounts in (("value", value), ("theta", theta))
        }

    def risk(self, day: datetime.date | None) -> Risk:
        summed = self._sums.by_key
        greeks = {name: name for name in ("cash_delta", "cash_gamma", "vega")}
        labels = labels_of(self._valuation.book.table)
        status = self._status()
        scenarios = _totals(self._valuation.ledger, self._profits)
        scenarios.insert(0, "scenario", self._names)
        rungs = pd.DataFrame(self._rungs, columns=["spot_change", "vol_change"])
        profits = pd.DataFrame(
            self._profits.reshape(len(labels), 2 * len(self._names)), columns=profit_columns(self._names)
        )
        profits.insert(0, "trade", labels, allow_duplicates=True)
        near = near_events(self._valuation.ledger)
        rows = near.pop("row").to_numpy()
        near.insert(0, "trade", labels[rows])
        return Risk(
            trades=self._trades(labels, status),
            underlyings=_with_status(summed(["underlying"], greeks)),
            vega_by_expiry=_with_status(summed(["underlying", "expiry"], {"vega_by_expiry": "vega"})),
            correlations=_with_status(summed(["underlying", "other"], {"corr_risk": "corr_risk"})),
            rho=_with_status(summed(["currency"], {"rho": "rho"})),
            scenarios=scenarios,
            ladder=rungs.join(_totals(self._valuation.ledger, self._ladder)),
            profits=profits.assign(status=status),
            near=near.assign(holding_value=self._amounts["value"][rows, 0]),
            summary=self._summary(day, status),
        )

    def _status(self) -> np.ndarray:
        """(n,): the valuation's, unless that is ok and something else is lacking."""
        status = self._valuation.results["status"].to_numpy(object, copy=True)
        lacks = {f"its {name} is not known": rows for name, rows in self._sums.lacking().items()}
        lacks["a scenario takes its exchange rate to 0"] = np.flatnonzero(np.isnan(self._profits).any((1, 2)))
        undone = [row for row in self._outcomes.notes if row not in self._outcomes.found]
        lacks["interrupted: it lacks its outcomes"] = np.array(undone, int)
        for reason, rows in lacks.items():
            status[rows[status[rows] == "ok"]] = reason
        return status

    def _trades(self, labels: np.ndarray, status: np.ndarray) -> pd.DataFrame:
        by_trade = self._sums.by_trade
        own = {
            "currency_used": self._conversion.currencies,
            "exchange_rate": self._conversion.rates,
            "holding_value": self._amounts["value"][:, 0],
            "cash_delta": by_trade("cash_delta"),
            "cash_gamma": by_trade("cash_gamma"),
            "cash_vega": by_trade("vega"),
            "cash_theta": self._amounts["theta"][:, 0],
            **{name: loss.parts for name, loss in self._tails.items()},
        }
        results = self._valuation.results.assign(status=status, **own).join(self._outcomes.table())
        results.insert(0, "trade", labels)
        inputs = self._valuation.book.table.cells
        taken = set(map(canonical, results))
        headers = []
        for header in inputs.columns:  # as in a priced book
            while canonical(header) in taken or (header.endswith("_in") and header in headers):
                header += "_in"
            headers.append(header)
        return pd.concat([inputs.set_axis(headers, axis=1), results], axis=1)

    def _summary(self, day: datetime.date | None, status_of_rows: np.ndarray) -> dict[str, Any]:
        valuation = self._valuation
        totals: dict[str, float | None] = {
            name + ending: None for name in TOTALS for ending in ("", "_error")
        }
        missing = {}
        for name, amounts in self._amounts.items():
            totals[name], totals[f"{name}_error"] = np.nansum(amounts, 0).tolist()
            missing[name] = int(np.isnan(amounts[:, 0]).sum())
        for name, loss in self._tails.items():
            totals[name], totals[f"{name}_error"] = float(loss.loss), float(loss.error)
            missing[name] = int(np.isnan(self._profits).any((1, 2)).sum())
        warnings = words.cautions(valuation)
        if 0 < len(self._names) < _FEW_SCENARIOS:
            warnings.append(f"With {len(self._names)} scenario(s), the value at risk is only the worst loss.")
        faulty = np.flatnonzero(status_of_rows != "ok")
        return {
            "date": day and str(day),
            "currency": self._conversion.currency,
            **totals,
            "status": status(len(faulty)),
            "missing": missing,
            "trades": len(status_of_rows),
            "priced": int(np.isfinite(valuation.ledger.price).sum()),
            "scenarios": len(self._names),
            "interrupted": valuation.interrupt is not None,
            "convention": tail.CONVENTION,
            "notes": words.notes(valuation),
            "faults": words.faults(valuation),
            "warnings": warnings,
        }
