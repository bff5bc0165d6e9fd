"""A user's own module beside the built-in MLP of the same shape, after 20 steps of Levenberg-Marquardt."""

import time
from argparse import Namespace
from dataclasses import replace

from lightning import Callback
from torch import nn

from benchmarks.common import header, one_thread, recipe, row, wanted
from pricing_nn.training import Recipe, Run

STEPS = 20
CASES = {
    "call": "model=pinn asset=call",
    "labels": "model=mlp asset=call",
    "basket": "model=pinn asset=basket_call market=gbm_ranges",
    "heston": "model=pinn asset=call market=heston_ranges",
}


def sequential(
    n_inputs: int, n_outputs: int, width: int, depth: int, activation: str, norm: bool
) -> nn.Module:
    layers: list[nn.Module] = []
    for size in [n_inputs, *[width] * (depth - 1)]:
        layers.append(nn.Linear(size, width))
        if norm:
            layers.append(nn.LayerNorm(width))
        layers.append({"tanh": nn.Tanh, "swish": nn.SiLU}[activation]())
    return nn.Sequential(*layers, nn.Linear(width, n_outputs))


class Clock(Callback):
    def on_train_start(self, *_: object) -> None:
        self.start = time.process_time()

    def on_train_end(self, *_: object) -> None:
        self.seconds = time.process_time() - self.start


def measure(label: str, name: str, settings: Recipe) -> None:
    clock = Clock()
    run = Run(replace(settings, callbacks=[clock]))
    run.model.prepare()
    metrics = run.execute().metrics
    row(label, name, metrics["weights"], clock.seconds / metrics["steps"], metrics["rms_bp"])


def main(options: Namespace) -> None:
    header("problem", "network", "weights", "CPU seconds a step", "rms, bp")
    for label, overrides in CASES.items():
        if not wanted(options, label):
            continue
        built_in = recipe(
            f"{overrides} optimizer.steps={STEPS} trainer.test_points=500 trainer.accelerator=cpu"
        )
        layout = {"name": sequential} | Run(built_in).model.surrogate.settings
        with one_thread():
            measure(label, "built in", built_in)
            measure(label, "nn.Sequential", replace(built_in, network=layout | {"norm": False}))
            measure(label, "with LayerNorm", replace(built_in, network=layout | {"norm": True}))
