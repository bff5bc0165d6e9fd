"""Live trades: reading notes with their fixings, in CPU time on one thread, and the martingale along histories."""

import datetime
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row, wanted
from pricing_nn.books.book import Book

TODAY = datetime.date(2026, 3, 2)
RATE = 0.03
VOL = 0.3


def write_market(folder: Path, closes: pd.DataFrame) -> None:
    """`closes` has a row a day and a column an underlying. Its last row is today's."""
    closes.iloc[-1].rename_axis("underlying").rename("spot").to_csv(folder / "spots.csv")
    past = closes.iloc[:-1].rename_axis("date").reset_index()
    past.melt("date", var_name="underlying", value_name="close").to_csv(folder / "fixings.csv", index=False)


def histories(days: pd.DatetimeIndex, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """From 100, under the measure that prices them."""
    years = (days[1:] - days[:-1]).days.to_numpy()[:, None] / 365
    moves = (RATE - VOL**2 / 2) * years + VOL * np.sqrt(years) * rng.normal(size=(len(years), count))
    closes = 100 * np.exp(np.pad(moves.cumsum(0), ((1, 0), (0, 0))))
    return pd.DataFrame(closes, days, [f"U{k}" for k in range(count)])


def notes(closes: pd.DataFrame, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Five-year Phoenixes on three underlyings, each about two years old and with its own dates."""
    rows = []
    for _ in range(count):
        issue = closes.index[rng.integers(40)]
        names = rng.choice(closes.columns, 3, replace=False)
        dates = [issue + pd.DateOffset(months=3 * k) + pd.offsets.BDay(0) for k in range(1, 21)]
        rows.append(
            {
                "underlyings": "|".join(names),
                "initial_fixings": closes.loc[issue, names].tolist(),
                "issue_date": issue.date(),
                "expiry": dates[-1].date(),
                "observation_dates": "|".join(str(date.date()) for date in dates),
                "autocall_level": [1.2 - 0.01 * k for k in range(20)],
            }
        )
    terms = {"strike": 1, "barrier": 0.6, "coupon_barrier": 0.7, "period_coupon": 0.02, "memory": "yes"}
    market = {"vol": VOL, "rate": RATE, "corr": 0.5}
    return pd.DataFrame(rows).assign(product="phoenix", monitoring_dates="daily", **terms, **market)


def reading(folder: Path) -> None:
    header("notes, with two years of daily fixings", "CPU seconds to read", "called", "refused")
    rng = np.random.default_rng(0)
    closes = histories(pd.bdate_range(end=TODAY, periods=545), 50, rng)
    write_market(folder, closes)
    for count in (200, 2000):
        table = notes(closes, count, rng)
        start = time.process_time()
        book = Book(table, None, data=pn.MarketData.load(folder, TODAY))
        spent = time.process_time() - start
        called = sum(len(block.rows) for block in book.blocks if block.trades.payoff.product() == "ended")
        row(count, spent, called, len(book.sheet.faults))


def coupons_and_calls(levels: pd.DataFrame, issue: pd.Timestamp) -> np.ndarray:
    """What the note of `martingale` paid on the dates of `levels`, discounted: from its terms, with no payoff class."""
    cash, missed = np.zeros((2, levels.shape[1]))
    alive = np.ones(levels.shape[1], bool)
    for date, level in levels.iterrows():
        is_paid = level.to_numpy() >= 0.95
        is_called = level.to_numpy() >= 1.05
        cash += (
            alive * (0.03 * (1 + missed) * is_paid + is_called) * np.exp(-RATE * (date - issue).days / 365)
        )
        missed = (1 + missed) * ~is_paid
        alive &= ~is_called
    return cash


def martingale(folder: Path, count: int = 400) -> None:
    header(
        "weekdays since the issue",
        "mean of discounted value and cash",
        "standard error",
        "errors from the first",
    )
    days = pd.bdate_range("2026-01-05", periods=81)
    closes = histories(days, count, np.random.default_rng(1))
    dates = days[20::20]
    terms = {
        "product": "phoenix",
        "initial_fixings": 100,
        "strike": 1,
        "barrier": 0.85,
        "coupon_barrier": 0.95,
    }
    terms |= {"autocall_level": 1.05, "period_coupon": 0.03, "memory": "yes", "vol": VOL, "rate": RATE}
    terms |= {"issue_date": days[0].date(), "expiry": days[-1].date(), "monitoring_dates": "daily"}
    book = pd.DataFrame({"underlyings": closes.columns}).assign(
        observation_dates="|".join(str(date.date()) for date in dates), **terms
    )
    first = None
    for age in (0, 41, 80):
        today = days[age]
        write_market(folder, closes[: age + 1])
        rows, tolerance = (book, 50) if age else (book[:1], 1)
        priced = pn.price_book(rows, market=folder, date=today.date(), tolerance_bp=tolerance, progress=False)
        value = priced["price"].to_numpy() * np.exp(-RATE * (today - days[0]).days / 365)
        if first is None:
            first = value[0]
            row(age, f"{first:.4f}", priced["error"][0], "")
            continue
        total = value + coupons_and_calls(closes.loc[dates[dates < today]] / 100, days[0])
        error = total.std(ddof=1) / np.sqrt(count)
        row(age, f"{total.mean():.4f}", error, at_most(abs(total.mean() - first) / error, 3))


def main(options: Namespace) -> None:
    with one_thread(), tempfile.TemporaryDirectory() as folder:
        for part in (reading, martingale):
            if wanted(options, part.__name__):
                part(Path(folder))
