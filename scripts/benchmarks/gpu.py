"""On a GPU: the default autocallable's path steps a second, and training over ranges beside two cores."""

from argparse import Namespace

import torch

from benchmarks.common import at_least, header, recipe, row, seconds, train, wanted
from pricing_nn.devices import obstacle_to_card
from pricing_nn.engines import Effort, assign
from pricing_nn.evaluation.points import central_trades

MAX_PATHS = 2**22
TRAINING = "model=pinn asset=basket_call market=gbm_ranges trainer.threads=2 trainer.test_points=256"


def path_steps_a_second(device: str) -> float:
    """Of the engine that prices the note, normals included. A step moves all three assets."""
    problem = recipe("model=resnet asset=autocallable").problem
    spot = torch.ones(1, problem.n_assets, dtype=torch.float64, device=device)
    note = central_trades(problem, spot, spot.new_tensor([problem.longest]))
    ((engine, _),) = assign(note)
    effort = Effort(tolerance=0, max_paths=MAX_PATHS)  # no tolerance is met, so it takes all that it may
    n_paths = engine._price(note, effort).n_paths  # which `price` does not pass on; this compiles it too
    taken = seconds(lambda: engine.price(note, effort).value.item())  # item() waits for the card
    return n_paths * note.grid().n_steps / taken


def main(options: Namespace) -> None:
    if obstacle := obstacle_to_card(0):
        print(f"Both targets are unmeasured: {obstacle}.")
        return
    header(torch.cuda.get_device_name(0), "")
    if wanted(options, "autocallable"):
        row("autocallable, billion path steps a second", at_least(path_steps_a_second("cuda") / 1e9, 100))
    if wanted(options, "training"):
        runs = {name: train(f"{TRAINING} trainer.accelerator={name}").metrics for name in ("cpu", "cuda")}
        for name, run in runs.items():
            row(f"basket over ranges on {name}", f"{run['train_seconds']:.1f} s, rms {run['rms_bp']:.2f} bp")
        gain = runs["cpu"]["train_seconds"] / runs["cuda"]["train_seconds"]
        row("times faster than two cores", at_least(gain, 10))
