"""Solving for a note's terms beside pricing it, and a book on workers beside one process."""

import tempfile
import time
import warnings
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, row, timed, wanted

MARKET = Path(__file__).parents[2] / "docs" / "examples" / "market"
NOTE = {
    "product": "phoenix", "underlyings": "ACME|BOLT", "initial_fixings": "100|50", "maturity": 2, "strike": 1,
    "barrier": 0.6, "coupon_barrier": 0.7, "autocall_level": 1, "period_coupon": 0.02, "memory": "yes",
    "observation_dates": 8, "monitoring_dates": 24,
}  # fmt: skip


def solving(options: Namespace, market: pn.MarketData) -> None:
    header("note", "tolerance, bp", "price, CPU s", "solve, CPU s", "ratio", "solved", "error", "booked")
    cases = [
        ("period_coupon", "gbm", 3.0),
        ("period_coupon", "gbm", 1.0),
        ("period_coupon", "local_vol", 10.0),
    ]
    cases += [("period_coupon", "local_vol", 3.0), ("barrier", "gbm", 3.0)]
    note = pd.DataFrame([NOTE])
    for term, dynamics, tolerance in cases:
        if not wanted(options, label := f"solve {term} under {dynamics}"):
            continue
        given = {"market": market, "dynamics": dynamics, "progress": False}
        pn.price_book(note, tolerance_bp=100, **given)  # which fits the surfaces
        priced, price_time = timed(partial(pn.price_book, note, tolerance_bp=tolerance, **given))
        solve = partial(pn.solve, note, term, priced["price"][0], tolerance_bp=tolerance, **given)
        solved, solve_time = timed(solve)
        ratio = solve_time / price_time
        found = [f"{solved['solved'][0]:.6f}", float(solved["solved_error"][0]), NOTE[term]]
        row(
            label,
            tolerance,
            price_time,
            solve_time,
            ratio if term == "barrier" else at_most(ratio, 2),
            *found,
        )


def sharing(options: Namespace, market: pn.MarketData) -> None:
    header("book", "workers", "seconds", "largest difference from one process")
    rng = np.random.default_rng(options.seed)
    notes = pd.DataFrame([NOTE] * 80).assign(barrier=rng.uniform(0.5, 0.7, 80))
    price = partial(pn.price_book, notes, market=market, dynamics="gbm", tolerance_bp=3, progress=False)
    first = None
    with tempfile.TemporaryDirectory() as work:
        for jobs, launcher in ((1, "joblib"), (2, "joblib"), (2, "submitit_local")):
            if wanted(options, f"workers {launcher}"):
                found, seconds = timed(
                    partial(price, workers=pn.Workers(jobs, launcher, work=work)), clock=time.monotonic
                )
                first = found if first is None else first
                row(
                    "80 notes",
                    f"{jobs}, {launcher}",
                    seconds,
                    float(abs(found["price"] - first["price"]).max()),
                )


def main(options: Namespace) -> None:
    market = pn.MarketData.load(MARKET, "2026-03-02")
    with one_thread(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        solving(options, market)
        print()
        sharing(options, market)
