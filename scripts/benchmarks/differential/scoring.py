"""Prices a row as a user would, and compares each figure with its reference."""

import time
import warnings

import numpy as np
import pandas as pd
import torch

import pricing_nn as pn
from benchmarks.differential.references.greeks import QUANTITIES, Reference
from benchmarks.differential.references.trade import Row
from pricing_nn.books.book import Book
from pricing_nn.calculus.tolerances import greek_aim
from pricing_nn.problem import Trades

PRICE_AIM_BP = 0.5


def miss_ratio(ours: np.ndarray, error: np.ndarray, truth: np.ndarray, truth_error: np.ndarray) -> np.ndarray:
    """What the reference's own error leaves of the miss, over our error. A missing figure is an infinite miss."""
    miss = np.maximum(np.abs(ours - truth) - truth_error, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(miss == 0, 0, miss / error)
    return np.where(np.isfinite(ours) & np.isfinite(error) & (error >= 0), ratio, np.inf)


def score(row: Row, reference: Reference) -> pd.DataFrame:
    """A line for the price and for each entry of each Greek. Those of a refused row are infinite misses."""
    book = pd.DataFrame([row])
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore"):  # of missed aims, which are counted here
            result = pn.price_book(book, greeks=True, progress=False).iloc[0].to_dict()
    except Exception as crash:  # one trade's crash must not cost the others' results
        result = {"status": f"{type(crash).__name__}: {crash}"}
    seconds = time.process_time() - start
    priced = result["status"] == "ok"
    trades = Book(book, None).blocks[0].trades if priced else None

    tables = []
    for name in QUANTITIES:
        truth, truth_error = reference.values[name], reference.errors[name]
        columns = (name, "error" if name == "price" else f"{name}_error")
        ours, error = (np.full(truth.shape, result[column] if priced else None, float) for column in columns)
        table = {"quantity": name, "asset": np.arange(len(truth)), "ours": ours, "error": error}
        table |= {"reference": truth, "reference_error": truth_error}
        table |= {"ratio": miss_ratio(ours, error, truth, truth_error)}
        tables.append(pd.DataFrame(table | {"aim": _aim(name, ours, trades) if priced else np.nan}))
    method = result["method"] if priced else "refused"
    return pd.concat(tables).assign(method=method, status=result["status"], seconds=seconds)


def _aim(name: str, values: np.ndarray, trades: Trades) -> np.ndarray:
    if name == "price":
        return PRICE_AIM_BP * trades.basis_point().numpy()
    batch = torch.from_numpy(values[None] if name in ("delta", "gamma", "vega") else values)
    return greek_aim("gamma_diagonal" if name == "gamma" else name, batch, trades).numpy().ravel()
