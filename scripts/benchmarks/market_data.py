"""Books that take their numbers from a market folder, beside the same book with its numbers in its rows."""

import time
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pricing_nn as pn
from benchmarks.common import header, one_thread, row, timed, wanted
from pricing_nn.books.market_data.nearest import nearest_valid

FOLDER = Path(__file__).parents[2] / "tests/data/market"
TRADES = 100_000
NAMES = 200


def calls(underlying: str, spot: float) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    strike = spot * rng.uniform(0.8, 1.2, TRADES)
    maturity = rng.uniform(0.1, 2, TRADES)
    return pd.DataFrame(
        {"product": "call", "underlyings": underlying, "strike": strike, "maturity": maturity}
    )


def price(book: pd.DataFrame, data: pn.MarketData | None) -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert (pn.price_book(book, market=data, progress=False)["status"] == "ok").all()


def repair() -> None:
    """Beside the clipping of eigenvalues, which gives a valid matrix but not the nearest."""
    rng = np.random.default_rng(0)
    noise = np.triu(rng.normal(0.5, 0.15, (NAMES, NAMES)).clip(-1, 1), 1)
    table = noise + noise.T + np.eye(NAMES)
    start = time.process_time()
    distance = np.linalg.norm(nearest_valid(table) - table)
    seconds = time.process_time() - start
    values, vectors = np.linalg.eigh(table)
    rows = vectors * np.sqrt(values.clip(0))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    clipped = np.linalg.norm(rows @ rows.T - table)
    row(f"repair of {NAMES} names: it moves {distance:.4g}, and clipping {clipped:.4g}", seconds)


def main(options: Namespace) -> None:
    data = pn.MarketData.load(FOLDER, "2026-03-02")
    books = {
        "flat numbers in the rows": (
            calls("FLAT", 40).assign(spot=40, vol=0.2, rate=0.03, dividend=0.01),
            None,
        ),
        "flat numbers in the folder": (calls("FLAT", 40), data),
        "curves": (calls("BOLT", 50), data),
        "quantos under curves": (calls("CORE", 200).assign(currency="EUR"), data),
        "a surface, with its fit": (calls("ACME", 100), data),
    }
    header("job", "CPU seconds on one thread")
    with one_thread():
        price(calls("FLAT", 40).head(), data)  # the first price pays for imports
        for label, (book, market) in books.items():
            if wanted(options, label):
                row(f"{TRADES:,} calls, {label}", timed(partial(price, book, market))[1])
        if wanted(options, "repair"):
            repair()
