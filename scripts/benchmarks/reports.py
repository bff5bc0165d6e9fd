"""What a report's slices add to a run, in CPU seconds on one thread, beside its curves of Greeks.

Their cost is the reference's, so the networks are left untrained.
"""

import time
from argparse import Namespace

from benchmarks.common import at_most, header, one_thread, recipe, row, wanted
from pricing_nn.evaluation.figures import greek_curves
from pricing_nn.evaluation.plotting import png
from pricing_nn.evaluation.points import default_count
from pricing_nn.evaluation.slices import slice_figure, slices
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.cells import N_CELLS
from pricing_nn.training import Run

MOST_SECONDS = 5
RUNS = (
    "model=pinn asset=call market=gbm_ranges",
    "model=pinn asset=basket_call market=gbm_ranges",
    "model=resnet asset=autocallable",
    "model=stopping asset=bermudan_max_call asset.n_assets=2",
    "model=stopping asset=bermudan_max_call asset.n_assets=3",
    "model=pinn asset=american_put market=heston_ranges",
    "model=pinn asset=barrier_call asset.monitoring=continuous market=heston_ranges",
    "model=pinn asset=basket_call market=heston_ranges",
    "model=resnet asset=barrier_call market=heston",
    "model=resnet asset=asian_call market=heston",
    "model=mlp asset=call market=rough_bergomi_ranges",
)


def main(options: Namespace) -> None:
    header("run", "references on slices", "slices", "curves of Greeks")
    for overrides in RUNS:
        if not wanted(options, overrides):
            continue
        pricer = Pricer(Run(recipe(overrides)).model.surrogate, {"error_bars_bp": [1.0] * N_CELLS})
        with one_thread():
            start = time.process_time()
            found = slices(pricer, default_count(pricer.problem))
            for lines in found:
                png(slice_figure(lines))
            sliced = time.process_time()
            png(greek_curves(pricer))
            end = time.process_time()
        count = sum(len(line.rows) for lines in found for line in lines)
        row(overrides, count, at_most(sliced - start, MOST_SECONDS), end - sliced)
