"""Random and extreme trades of every product, against independent prices and Greeks.

The references are kept under benchmarks/, beside a table of every comparison of the last run.
"""

import multiprocessing
import os
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import pandas as pd
from tqdm import tqdm

from benchmarks.common import wanted
from benchmarks.differential.references import CACHE, reference
from benchmarks.differential.references.trade import Row
from benchmarks.differential.report import report
from benchmarks.differential.scoring import score
from benchmarks.differential.trades import draw_trades

_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def main(options: Namespace) -> None:
    drawn = enumerate(draw_trades(options.seed, options.trades))
    chosen = [(number, row, twists) for number, (row, twists) in drawn if wanted(options, row["product"])]
    if not chosen:
        print(f"No trade's product matches {options.only!r}.")
        return
    # Libraries count their threads as they load, so the workers start afresh.
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, _ONE_THREAD), ProcessPoolExecutor(options.jobs, spawn) as pool:
        tables = tqdm(pool.map(_compare, *zip(*chosen)), total=len(chosen), unit="trade", disable=None)
        scores = pd.concat(tables, ignore_index=True)
    path = CACHE.with_name(f"differential_seed_{options.seed}.csv")
    scores.to_csv(path, index=False)
    report(scores)
    print(f"Every comparison is in {path}")


def _compare(number: int, row: Row, twists: list[str]) -> pd.DataFrame:
    found, seconds = reference(row)
    about = {"trade": number, "product": row["product"], "twists": " ".join(twists), "row": repr(row)}
    return score(row, found).assign(reference_seconds=seconds, **about)
