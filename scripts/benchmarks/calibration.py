"""`pricing-nn calibrate` on the chains given with --chains, from its start to its folder, on one thread.

The quotes are then priced as a book, from the folder alone. QuantLib reads no chains; the suite `surfaces` has its fit.
"""

import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, one_thread, row, wanted
from pricing_nn.calibration.fit_table import errors
from pricing_nn.markets.surface import Surface

COMMAND = [
    sys.executable,
    "-c",
    "import sys; from pricing_nn.cli.main import main; sys.exit(main())",
    "calibrate",
]


def main(options: Namespace) -> None:
    if not options.chains:
        print("Give the paths of some chains, with --chains.")
        return
    header(
        "chain", "used", "% within bid and ask", "rms, vol points", "arbitrages on a grid", "book less fit.csv, bp",
        "CPU s", "wall s",
    )  # fmt: skip
    for chain in map(Path, options.chains):
        if wanted(options, chain.name):
            with tempfile.TemporaryDirectory() as folder, one_thread():
                row(chain.name, *_measure(chain, Path(folder)))


def _measure(chain: Path, folder: Path) -> list[object]:
    before = os.times()
    start = time.perf_counter()
    arguments = [str(chain), "--underlying", "INDEX", "-o", str(folder)]
    subprocess.run(
        [*COMMAND, *arguments],
        check=True,
        stdout=subprocess.DEVNULL,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    wall = time.perf_counter() - start
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system

    fit = pd.read_csv(folder / "fit.csv", float_precision="round_trip")
    used = fit[fit["used"]]
    data = pn.MarketData.load(folder)
    book = used[["strike", "maturity"]].assign(product=used["type"], underlyings="INDEX")
    prices = pn.price_book(book, market=data)["price"]
    within = 100 * float(prices.between(used["bid"], used["ask"]).mean())
    miss = 1e4 * float((prices - used["model_price"]).abs().max(skipna=False)) / data.spot("INDEX")
    return [
        f"{len(used):,} of {len(fit):,}",
        at_least(within, 90) if used["bid"].notna().any() else "no bids",
        errors(used)[0],
        at_most(_arbitrages(data.surface("INDEX"), used["maturity"].to_numpy()), 0),
        at_most(miss, 0.01),
        at_most(cpu, 10),
        wall,
    ]


def _arbitrages(surface: Surface, expiries: np.ndarray) -> int:
    """Call spreads, butterflies and calendars worth under -1e-12 of the forward, also between and past the expiries."""
    times = np.unique([*expiries, *np.geomspace(expiries.min() / 4, 1.5 * expiries.max(), 60)])[:, None]
    strikes = np.linspace(0.05, 2.5, 491)  # as shares of the forward
    forwards = surface.spot * surface.log_growth(torch.tensor(times)).exp().numpy()
    width = surface.vol(strikes * forwards, times) * np.sqrt(times)
    d1 = -np.log(strikes) / width + width / 2
    calls = ndtr(d1) - strikes * ndtr(d1 - width)
    values = (-np.diff(calls), np.diff(calls) + np.diff(strikes), np.diff(calls, 2), np.diff(calls, axis=0))
    return sum(int((~(value > -1e-12)).sum()) for value in values)
