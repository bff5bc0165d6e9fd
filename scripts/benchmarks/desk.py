"""A desk's prices and risk, and many notes under local volatility.

The desk is made up here, unless PRICING_NN_DESK names a folder with book.csv, market/, scenarios.csv and perhaps
expected.csv (price, tolerance), all for 2026-03-02. Times are the CPU seconds of this one process.
"""

import os
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

import pricing_nn as pn
from benchmarks.common import at_most, header, peak_gb, row, timed, wanted
from pricing_nn.books.book import Book
from pricing_nn.engines import Effort
from pricing_nn.engines.common_paths.engine import CommonPaths
from pricing_nn.engines.common_paths.profits import Repricing
from pricing_nn.engines.monte_carlo import SteppedMonteCarlo
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

DATE = pd.Timestamp("2026-03-02")
DAY = str(DATE.date())
CORES = 2  # the targets are on the clock for so many, so a process's CPU time may be that many times as long
SEED = 1


def made_up_market(folder: Path, n_names: int, rng: np.random.Generator) -> list[str]:
    """SSVI surfaces with a power law (Gatheral and Jacquier, 2014), and correlations from one factor."""
    names = [f"U{k:02}" for k in range(n_names)]
    folder.mkdir()
    pd.DataFrame({"underlying": names, "spot": 100.0, "currency": "EUR"}).to_csv(
        folder / "spots.csv", index=False
    )
    curves = [("EUR", years, 0.02 + 0.002 * years) for years in (0.25, 1, 2, 3, 6)]
    curves += [(name, 1, rng.uniform(0, 0.04)) for name in names]
    pd.DataFrame(curves, columns=["name", "maturity", "rate"]).to_csv(folder / "curves.csv", index=False)
    quotes = []
    for name, _, dividend in curves[5:]:
        level, rho, eta = rng.uniform((0.16, -0.7, 0.6), (0.32, -0.4, 1.1))
        for years in (0.1, 0.25, 0.5, 1, 2, 3, 6):
            theta = level**2 * years
            k = np.linspace(-3, 2, 11) * theta**0.5
            x = k * eta / (theta * (1 + theta)) ** 0.5
            vols = np.sqrt(theta / 2 * (1 + rho * x + np.sqrt((x + rho) ** 2 + 1 - rho**2)) / years)
            strikes = np.exp(k + (0.02 + 0.002 * years - dividend) * years)
            quotes += [(name, years, strike, vol) for strike, vol in zip(strikes, vols)]
    pd.DataFrame(quotes, columns=["underlying", "maturity", "moneyness", "vol"]).to_csv(
        folder / "vols.csv", index=False
    )
    loadings = rng.uniform(0.6, 0.85, n_names)
    corr = np.where(np.eye(n_names), 1, np.outer(loadings, loadings))
    pd.DataFrame(corr, names, names).to_csv(folder / "correlations.csv")
    return names


def made_up_notes(names: list[str], count: int, rng: np.random.Generator) -> pd.DataFrame:
    """On one to three underlyings, with half a year to four years left. Half of the barriers are watched daily."""
    notes = []
    for _ in range(count):
        d = rng.integers(1, 4)
        product = rng.choice(["phoenix", "autocallable", "reverse_convertible"], p=[0.5, 0.25, 0.25])
        first = DATE + pd.Timedelta(days=int(rng.integers(20, 91)))
        quarters = rng.integers(3, 7 if product == "reverse_convertible" else 17)
        dates = [
            str((first + pd.DateOffset(months=3 * k) + pd.offsets.BDay(0)).date()) for k in range(quarters)
        ]
        note = {
            "product": product,
            "underlyings": "|".join(rng.choice(names, d, replace=False)),
            "notional": 1e6 * rng.integers(1, 6),
            "side": "sell",
            "expiry": dates[-1],
            "initial_fixings": "|".join(f"{fixing:.2f}" for fixing in rng.uniform(92, 115, d)),
            "strike": 1,
            "barrier": rng.choice([0.6, 0.65, 0.7]),
            "monitoring_dates": rng.choice(["daily", dates[-1]]),
            "observation_dates": "|".join(dates),
        }
        if product != "reverse_convertible":
            note["autocall_level"] = rng.choice([1.0, 1.05])
        if product == "phoenix":
            note |= {"coupon_barrier": 0.7, "memory": "yes"}
        notes.append(note | ({"coupon": 0.08} if product == "autocallable" else {"period_coupon": 0.02}))
    return pd.DataFrame(notes)


def made_up_desk(folder: Path) -> Path:
    rng = np.random.default_rng(SEED)
    names = made_up_market(folder / "market", 8, rng)
    made_up_notes(names, 28, rng).to_csv(folder / "book.csv", index=False)
    moves = 0.01 * (rng.standard_normal((500, 1)) + rng.standard_normal((500, len(names)))).ravel()
    scenarios = pd.MultiIndex.from_product(
        [[f"day {k}" for k in range(500)], names], names=["scenario", "underlying"]
    )
    pd.DataFrame({"spot_change": moves, "vol_change": -0.3 * moves}, scenarios).to_csv(
        folder / "scenarios.csv"
    )
    return folder


def timed_quietly(work: Callable[[], Any]) -> tuple[Any, float]:
    with warnings.catch_warnings(action="ignore"):  # that an error is above its tolerance: the rows say so
        return timed(work)


def priced(book: Path | pd.DataFrame, market: Path, **options: Any) -> pd.DataFrame:
    return pn.price_book(book, date=DAY, market=market, progress=False, workers=pn.Workers(1), **options)


def prices(desk: Path) -> None:
    table, seconds = timed_quietly(partial(priced, desk / "book.csv", desk / "market", tolerance_bp=3))
    assert (table["status"] == "ok").all()
    row("prices at 3 bp: CPU seconds", at_most(seconds, 120 * CORES))
    if (desk / "expected.csv").exists():
        expected = pd.read_csv(desk / "expected.csv")
        misses = abs(table["price"] - expected["price"]) / expected["tolerance"]
        row("prices at 3 bp: the worst miss, in tolerances", at_most(misses.max(), 1))


@contextmanager
def as_if_with(left_out: int) -> Iterator[list[float]]:
    """Each trade takes the paths that it would with so many more scenarios. Gives the seconds that those would add."""
    added = []

    class Cut(Repricing):
        def __init__(self, trade: Trades, effort: Effort, key: int, n_scenarios: int) -> None:
            super().__init__(trade, effort, key, n_scenarios + left_out)

        def changes(self, shocked: Sequence[Trades]) -> Estimate:
            found, seconds = timed_quietly(partial(super().changes, shocked))
            added.append(seconds * left_out / len(found.value))
            return found

    with mock.patch("pricing_nn.books.profits.Repricing", Cut):
        yield added


def risk(desk: Path, count: int) -> None:
    """The converged run takes the four largest scenarios and two others, at 0.5 bp and on up to nine times the paths."""
    scenarios = pd.read_csv(desk / "scenarios.csv")
    names = scenarios["scenario"].unique()
    scenarios = scenarios[scenarios["scenario"].isin(names[:count])]
    book, market = desk / "book.csv", desk / "market"
    options = {"date": DAY, "market": market, "progress": False, "workers": pn.Workers(1)}
    with as_if_with(len(names[count:])) as added:
        found, seconds = timed_quietly(partial(pn.risk, book, scenarios=scenarios, **options))
    row(f"risk, {count} scenarios: CPU seconds", seconds)
    row(
        f"risk, {len(names)} scenarios: CPU seconds, scaled if need be",
        at_most(seconds + sum(added), 300 * CORES),
    )
    row("risk: GB", at_most(peak_gb(), 2 / CORES))
    totals = found.scenarios.set_index("scenario")
    one_percent = abs(found.summary["var_99"]) / 100
    row(
        "risk: the largest error of a total, in % of the value at risk",
        at_most(totals["error"].max() / one_percent, 1),
    )

    greeks = found.underlyings.set_index("underlying")
    moves = scenarios.join(greeks, on="underlying")
    terms = moves["cash_delta"] * moves["spot_change"] + 50 * moves["cash_gamma"] * moves["spot_change"] ** 2
    explained = (terms + 100 * moves["vega"] * moves["vol_change"]).groupby(moves["scenario"]).sum()
    sizes = scenarios.groupby("scenario")["spot_change"].apply(lambda change: change.abs().max())
    small = sizes.index[sizes <= sizes.median()]
    left = (totals["profit"] - explained)[small]
    share = 100 * np.sqrt((left**2).sum() / (totals["profit"][small] ** 2).sum())
    row("risk: % of the smaller half of the scenarios that the Greeks leave unexplained, rms", share)

    chosen = [*totals["profit"].abs().nlargest(4).index, *totals.index[:2]]
    table, _ = timed_quietly(
        partial(priced, book, market, scenarios=scenarios[scenarios["scenario"].isin(chosen)])
    )
    misses = abs(table[chosen].sum() - totals["profit"][chosen])
    row("risk: the worst miss against a converged run, likewise", at_most(misses.max() / one_percent, 1))
    row("risk: the worst miss, over its error", at_most((misses / totals["error"][chosen]).max(), 1))


def notes(options: Namespace, folder: Path) -> None:
    rng = np.random.default_rng(SEED)
    market = folder / "fifty"
    book = made_up_notes(made_up_market(market, 50, rng), 2000, rng)
    seconds = {}
    for count in (20, 200, 2000):
        if wanted(options, label := f"{count} notes"):
            table, seconds[count] = timed_quietly(partial(priced, book[:count], market, tolerance_bp=5))
            assert (table["status"] == "ok").all(), table["status"].unique()
            row(f"{label}: CPU seconds, with reading", at_most(seconds[count], 600 * CORES * count / 2000))
            row(f"{label}: the largest error in bp", at_most(1e4 * table["error"].max(), 5))
            if count // 10 in seconds:
                row(f"{label}: over the time of a tenth", at_most(seconds[count] / seconds[count // 10], 12))
    if wanted(options, "every date"):
        daily = book[
            (book["monitoring_dates"] == "daily") & book["underlyings"].str.contains("|", regex=False)
        ]
        trade = Book(daily[:1], DAY, data=pn.MarketData.load(market, DAY)).blocks[0].trades
        for name, engine in (("filled in", CommonPaths()), ("a step to every date", SteppedMonteCarlo())):
            price, spent = timed_quietly(partial(engine.price, trade, Effort(0.01, 2**15)))
            row(
                f"a daily note on 32,768 paths, {name}",
                f"{price.value.item():.4f} +- {price.error.item():.4f} in {spent:.2f} s",
            )


def main(options: Namespace) -> None:
    header("job", "figure")
    with tempfile.TemporaryDirectory() as folder:
        own = os.environ.get("PRICING_NN_DESK")
        desk = Path(own) if own else made_up_desk(Path(folder))
        if wanted(options, "prices"):
            prices(desk)
        for count in (50, 500):
            if wanted(options, f"risk, {count} scenarios"):
                risk(desk, count)
        notes(options, Path(folder))
