"""Exported pricers in onnxruntime, on one thread, beside the same pricers in Python.

The networks have their default sizes and are untrained, since the cost of a price does not depend on the weights.
"""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import pricing_nn as pn
from benchmarks.common import at_most, header, recipe, row, timed, wanted
from pricing_nn.models import build_model
from pricing_nn.pricer.export import TOLERANCE_BP, to_onnx
from pricing_nn.pricer.export.graph import graph_of

CASES = {
    "put under Heston": "model=pinn asset=put market=heston_ranges",
    "American put under Heston": "model=pinn asset=american_put market=heston_ranges",
    "live autocallable on 3": "model=mlp asset=autocallable asset.monitoring_dates=756",
}
BATCH = 2000


def microseconds(
    price: Callable[[dict[str, np.ndarray]], Any], trades: dict[str, np.ndarray], n: int
) -> float:
    """A price, in batches of n."""
    batch = {name: value[:n] for name, value in trades.items()}
    return 1e6 * timed(lambda: price(batch), repeats=50 if n == 1 else 5)[1] / n


def measure(label: str, overrides: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model = {"name": overrides.split()[0].removeprefix("model=")}
    pricer = pn.Pricer(build_model(recipe(overrides).problem, model, {}, {}, 0).surrogate)
    (content, _, worst), seconds = timed(lambda: to_onnx(pricer))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options)

    graph = graph_of(pricer)
    examples, _ = graph.examples()
    covered = graph(examples)[1].nonzero()[:, 0]
    trades = {
        name: value[covered[torch.arange(BATCH) % len(covered)]].numpy() for name, value in examples.items()
    }
    exported = partial(session.run, None)
    row(
        label,
        at_most(worst, TOLERANCE_BP),
        seconds,
        microseconds(exported, trades, 1),
        microseconds(exported, trades, BATCH),
        microseconds(lambda batch: pricer.price(**batch), trades, BATCH),
    )


def main(options: Namespace) -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    header("Pricer", "Difference, bp", "Export, s", "One price, us", f"us each of {BATCH:,}", "in Python")
    for label, overrides in CASES.items():
        if wanted(options, label):
            measure(label, overrides)
    torch.set_num_threads(threads)
