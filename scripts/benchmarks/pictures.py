"""Draws the docs' pictures into docs/images: the main job, and the depth and width searches."""

import contextlib
import io
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import train, wanted
from pricing_nn.cli.main import main as command
from pricing_nn.evaluation.plotting import panels, png

IMAGES = Path(__file__).parents[2] / "docs/images"
REDUCED = {
    "mlp": "optimizer.steps=2000 optimizer.lr=0.01 optimizer.schedule=cosine model.n_labels=100000",
    "pinn": "optimizer.steps=50 optimizer.then.steps=400 optimizer.batch_size=500",
}
PUBLISHED = {
    "supervised": (233, 6.7e-4),
    "PINN": (19_262, 1.06e-2),
}  # seconds and error on the exchange option


def main_job() -> None:
    figure, (left, right) = panels(2)
    for model, label in (("mlp", "supervised"), ("pinn", "PINN")):
        result = train(f"model={model} asset=exchange")
        history = pd.DataFrame(result.history)
        (line,) = right.loglog(history["seconds"], history["val/rel_l2"], label=f"pricing_nn, {label}")
        right.loglog(
            *PUBLISHED[label], "*", markersize=12, color=line.get_color(), label=f"the paper, {label}"
        )
    right.set(
        xlabel="training time, seconds", ylabel="relative L2 error", title="Error against training time"
    )
    right.legend(loc="lower right")
    spot = np.linspace(70, 130, 200)
    for maturity, label in ((1, "a year"), (1 / 12, "a month"), (1 / 52, "a week")):
        left.plot(
            spot,
            result.pricer.price(spot=np.stack([spot, np.full_like(spot, 100)], 1), maturity=maturity),
            label=label,
        )
    left.set(
        xlabel="first spot, the second at 100",
        ylabel="price",
        title="An exchange option, learnt from its PDE",
    )
    left.legend()
    (IMAGES / "exchange.png").write_bytes(png(figure))


def searches() -> None:
    figure, row = panels(2)
    for axes, setting in zip(row, ("depth", "width")):
        for model, budget in REDUCED.items():
            folder = Path(f"benchmarks/{model}_{setting}")
            sweep = f"train experiment=paper_call_{model} sweep={setting} {budget} trainer.test_points=4000"
            with contextlib.redirect_stdout(io.StringIO()):
                command([*sweep.split(), f"hydra.sweep.dir={folder}"])
            trials = pd.read_csv(folder / "compare.csv").sort_values(f"network.{setting}")
            axes.semilogy(trials[f"network.{setting}"], trials["val_rel_l2"], "o-", label=model)
        axes.set(xlabel=setting, ylabel="validation relative L2")
        axes.legend()
    (IMAGES / "searches.png").write_bytes(png(figure))


def main(options: Namespace) -> None:
    IMAGES.mkdir(exist_ok=True)
    for picture in (main_job, searches):
        if wanted(options, picture.__name__):
            picture()
