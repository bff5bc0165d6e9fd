"""How much finer the references of a default run are than its error, before and after they are refined.

Errors are rms, in bp, on uniform points and then on hard ones. Times are CPU seconds on one thread.
"""

import re
import time
from argparse import Namespace

from benchmarks.common import at_least, header, one_thread, row, stored, train, wanted
from pricing_nn.evaluation.metrics import in_chunks, rms
from pricing_nn.evaluation.points import default_count, scored
from pricing_nn.evaluation.refinement import FINER, scored_for
from pricing_nn.pricer import Pricer

RUNS = (
    "model=resnet asset=autocallable",
    "model=resnet asset=asian_call",
    "model=resnet asset=barrier_call",
    "model=resnet asset=worst_of_barrier_put",
    "model=resnet asset=asian_call market=heston",
    "model=stopping asset=bermudan_max_call",
)


def _pricer(overrides):
    path = stored(re.sub(r"\W+", "_", overrides))
    if not path.exists():
        train(f"{overrides} trainer.test_points=8").pricer.save(path)
    return Pricer.load(path)


def _measured(pricer, score):
    """The pricer's error, the reference's standard error, and the seconds that the reference took."""
    start = time.process_time()
    points = score()
    seconds = time.process_time() - start
    prices = in_chunks(pricer.value, points.trades, pricer.surrogate.row_size)
    basis_point = points.trades.basis_point()
    miss = rms((prices - points.reference.value) / basis_point)
    return miss, rms(points.reference.stderr / basis_point), seconds


def _compare(overrides, pricer, hard, seed):
    n = default_count(pricer.problem)
    n, purpose = (n // 2 + 1, "hard test") if hard else (n, "test")
    first = _measured(pricer, lambda: scored(pricer.problem, n, seed, purpose, hard))
    miss, noise, seconds = _measured(pricer, lambda: scored_for(pricer, n, seed, purpose, hard))
    points = f"{n} {'hard' if hard else 'uniform'}"
    row(overrides, points, *first, miss, noise, seconds, at_least(miss / noise, FINER))


def main(options: Namespace) -> None:
    header("run", "points", "first: error", "noise", "s", "refined: error", "noise", "s", "times finer")
    for overrides in RUNS:
        if wanted(options, overrides):
            with one_thread():
                pricer = _pricer(overrides)
                for hard in (False, True):
                    _compare(overrides, pricer, hard, options.seed)
