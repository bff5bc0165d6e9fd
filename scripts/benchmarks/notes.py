"""The default autocallable on one thread, beside the first release at equal error. It needs the git history.

The first release would take hours at these errors. So it runs on fewer paths, and its time is scaled by the
ratio of the variances. Times are CPU seconds.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from argparse import Namespace
from pathlib import Path

import torch
from torch import Tensor

import pricing_nn as pn
from benchmarks.common import at_least, at_most, header, one_thread, row, timed, trades_of, wanted
from pricing_nn.engines import Effort, reference_price
from pricing_nn.engines.monte_carlo import ConditionalMonteCarlo
from pricing_nn.problem import Trades
from pricing_nn.simulation.noise import SCRAMBLES
from pricing_nn.values import sigmas

RELEASE = "5c2e1e3"
IN_THE_RELEASE = """
import json, sys, time, torch, pricing_nn as pn
from pricing_nn.engines import Effort, reference_price
from pricing_nn.pricer.classical import checked_trades, trade_batch
torch.set_num_threads(1)
spots, paths = json.load(sys.stdin)
note, market = pn.Contract(pn.Autocallable()), pn.GBM(0.25, 0.03, 0.0, 0.5)
((_, trades),) = checked_trades(note, market, trade_batch(note, market, spots, 3.0))
start = time.process_time()
found = reference_price(trades, Effort(0.0, paths))
print(json.dumps([time.process_time() - start, found.stderr.square().mean().item()]))
"""


def notes(spots: Tensor) -> Trades:
    note, market = pn.Contract(pn.Autocallable()), pn.GBM(0.25, 0.03, 0.0, 0.5)
    return trades_of(note, market, spots, 3.0)


def release_seconds(spots: Tensor, paths: int, stderr: Tensor) -> float:
    """What the release would take to reach the mean square of `stderr`, from its run on `paths`."""
    root = Path(__file__).parents[2]
    archive = subprocess.run(
        ["git", "archive", RELEASE, "pricing_nn"], cwd=root, capture_output=True, check=True
    )
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
        answer = subprocess.check_output(
            [sys.executable, "-c", IN_THE_RELEASE],
            input=json.dumps([spots.tolist(), paths]).encode(),
            cwd=folder,
            env=os.environ | {"PYTHONPATH": folder},
        )
    seconds, variance = json.loads(answer)
    return seconds * variance / stderr.square().mean().item()


def price_on(trades: Trades, paths: int) -> pn.Estimate:
    return reference_price(trades, Effort(0.0, paths // ConditionalMonteCarlo.paths_a_path))


def shocks() -> None:
    """Each asset moves by its own amount, of up to 20%."""
    spots = 0.8 + 0.4 * torch.rand(200, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    found, seconds = timed(lambda: price_on(notes(spots), 2**15))
    theirs = release_seconds(spots, 2**15, found.stderr)
    row("200 spot shocks", seconds, 1e4 * found.error.mean().item(), theirs, at_least(theirs / seconds, 15))


def single() -> None:
    spots = torch.ones(1, 3, dtype=torch.float64)
    found, seconds = timed(lambda: reference_price(notes(spots), Effort(0.5 / sigmas(SCRAMBLES - 1))))
    theirs = release_seconds(spots, 2**20, found.stderr)
    row("one note", seconds, at_most(1e4 * found.error.item(), 0.5), theirs, at_least(theirs / seconds, 4))


def greeks(n_assets: int, paths: int) -> None:
    trade = notes(torch.ones(1, n_assets, dtype=torch.float64))
    effort = Effort(max_paths=paths, greeks=("delta", "gamma_diagonal", "vega"))
    found, seconds = timed(lambda: ConditionalMonteCarlo().greeks(trade, effort))
    assert all(greek.n_paths == paths for greek in found.values()), "each must take all the paths"
    price_seconds = timed(lambda: price_on(trade, paths))[1]
    errors = [f"{(greek.error / greek.value.abs()).max():.1%}" for greek in found.values()]
    row(n_assets, f"{paths:,}", price_seconds, seconds, *errors, at_most(seconds / price_seconds, 5))


def main(options: Namespace) -> None:
    with one_thread():
        price_on(notes(torch.ones(1, 3, dtype=torch.float64)), 2**12).error  # noqa: B018  (imports SciPy)
        header("", "seconds", "error, bp", f"{RELEASE}, seconds at that error", "times faster")
        if wanted(options, "200 spot shocks"):
            shocks()
        if wanted(options, "one note"):
            single()
        if wanted(options, "greeks"):
            print()
            header("assets", "paths", "price, s", "Greeks, s", "delta's error", "gamma's", "vega's", "ratio")
            greeks(3, 2**17)
            greeks(20, 2**17)
