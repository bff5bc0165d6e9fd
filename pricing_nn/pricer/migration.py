"""Evidence that the first release stored, brought up to date."""

import math
from typing import Any

import torch

from pricing_nn.pricer.cells import MATURITY, MONEYNESS
from pricing_nn.pricer.error_bars import (
    FEW_POINTS,
    MISSED_ONE_IN,
    cell_bar,
    expiry_growth,
    money_unit,
    widening,
)
from pricing_nn.problem import Domain, sample, stream
from pricing_nn.values import SIGMAS

_NO_POINTS = {"count": 0, "max": 0.0}


def upgraded(evidence: dict[str, Any], origin: dict[str, Any], domain: Domain) -> dict[str, Any]:
    """Adds the bars of the Greeks, and widens those of the price where few points were measured.

    That release judged every run against GBM. So of a POOR run on a file of labels, nothing says that it
    learnt GBM's prices, nor how good its Greeks are.
    """
    if not evidence or "greek_bars" in evidence:
        return evidence
    labels = origin.get("settings", {}).get("model", {}).get("labels", "engine")
    follows_its_market = labels in ("engine", "sobol", "payoffs") or not evidence["poor"]
    greeks = evidence["greeks"] if follows_its_market else {}
    return evidence | {
        "follows_its_market": follows_its_market,
        "error_bars_bp": _price_bars(evidence),
        "greek_bars": {name: _greek_bars(name, tables, domain) for name, tables in greeks.items()},
    }


def _cells(
    tables: dict[str, Any], units: dict[str, float], most: float = math.inf
) -> list[tuple[float, float]]:
    """Each cell's likely number of points, and a bound on its largest error.

    The tables hold only the totals of rows and of columns. A cell's largest error is at most that of either.
    `units` has the least `error_unit` in each column. No error is taken to be above `most`.
    """
    total = tables["uniform"]["count"] + tables["hard"]["count"]
    cells = []
    for moneyness in MONEYNESS:
        row = tables["moneyness"].get(moneyness, _NO_POINTS)
        for maturity in MATURITY:
            column = tables["maturity"].get(maturity, _NO_POINTS)
            largest = min(row["max"], column["max"], most) / units[maturity]
            cells.append((row["count"] * column["count"] / total, largest))
    return cells


def _bars(cells: list[tuple[float, float]]) -> list[float]:
    counts, largest = zip(*cells)
    overall = widening(sum(counts)) * max(largest)
    return [cell_bar(*cell, overall) for cell in cells]


def _price_bars(evidence: dict[str, Any]) -> list[float]:
    cells = _cells(evidence["price_bp"], dict.fromkeys(MATURITY, 1.0))
    return [
        stored if count >= MISSED_ONE_IN else max(stored, derived)
        for stored, derived, (count, _) in zip(evidence["error_bars_bp"], _bars(cells), cells)
    ]


def _greek_bars(name: str, tables: dict[str, Any], domain: Domain) -> list[float]:
    """The tables are in the Greek's own units, at the problem's scale of money."""
    problem = domain.problem
    money = money_unit(name, sample(problem, 16, stream(0, "units")), domain).median()
    longest = torch.tensor(list(MATURITY.values()), dtype=torch.float64).clamp(max=problem.longest)
    units = money * expiry_growth(name, longest, domain)
    # The reference's own noise was stored relative to the Greek, as was the pricer's error.
    noise = tables["uniform"]["rms"] * tables["reference_rel_l2"] / (tables["rel_l2"] or 1)
    reference_error = SIGMAS * noise / money.item()
    # That release's delta was wrong at a spot of exactly 0, which only the hard points reach.
    is_tainted = name == "delta" and problem.spot.low == 0
    most = widening(FEW_POINTS) * tables["uniform"]["max"] if is_tainted else math.inf
    bars = _bars(_cells(tables, dict(zip(MATURITY, units.tolist())), most))
    return [math.hypot(bar, reference_error) for bar in bars]
