"""Random and extreme trades of every product, against independent prices and Greeks.

The references are kept under benchmarks/, beside a table of every comparison of the last run.
"""

import multiprocessing
import os
from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import pandas as pd
from tqdm import tqdm

from benchmarks.common import wanted
from benchmarks.differential.references import CACHE, reference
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
    rows = [row for _, row, _ in chosen]
    bar = partial(tqdm, total=len(rows), unit="trade", disable=None)
    # Libraries count their threads as they load, so the workers start afresh.
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, _ONE_THREAD), ProcessPoolExecutor(options.jobs, spawn) as pool:
        references, costs = zip(*bar(pool.map(reference, rows), "references"))
        tables = list(bar(pool.map(score, rows, references), "pricing"))
    scores = pd.concat(
        table.assign(trade=number, product=row["product"], twists=" ".join(twists), row=repr(row))
        for table, (number, row, twists) in zip(tables, chosen)
    ).reset_index(drop=True)
    path = CACHE.with_name(f"differential_seed_{options.seed}.csv")
    scores.to_csv(path, index=False)
    report(scores)
    print(
        f"The references took {sum(costs):.0f} CPU seconds when first computed. Every comparison is in {path}"
    )
