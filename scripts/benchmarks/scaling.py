"""What Lightning adds to a bare loop, and what a second joblib worker saves. Needs the joblib extra."""

import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from benchmarks.common import at_least, at_most, recipe, seconds, wanted
from pricing_nn.problem import stream
from pricing_nn.training import Run

STEPS = 100
SHORT = f"model=pinn asset=exchange trainer.max_steps={STEPS}"


def bare_loop() -> float:
    """The same batches and steps, with no Trainer, validation, logging or checkpoints."""
    model = Run(recipe(SHORT)).model
    (stage,) = model.stages
    optimizer, start = stage.build(model.parameters(), lambda x: x), time.perf_counter()
    for step in range(STEPS):
        if step % stage.resample_every == 0:
            batch = model.draw(stage.batch_size, stream(0, "batch", 0, 0, step // stage.resample_every))
        model.take_step(stage, optimizer, batch)
    return time.perf_counter() - start


def full_run() -> float:
    with tempfile.TemporaryDirectory() as folder:
        return Run(recipe(f"{SHORT} trainer.test_points=4000"), folder).execute().metrics["train_seconds"]


def sweep(workers: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = f"-m {SHORT} seed=range(8) trainer.threads=1 hydra/launcher=joblib hydra.launcher.n_jobs={workers}"
        arguments = [
            sys.executable,
            Path(__file__).parents[1] / "train.py",
            *command.split(),
            f"hydra.sweep.dir={folder}",
        ]
        return seconds(lambda: subprocess.run(arguments, check=True, capture_output=True), repeats=1)


def main(options: Namespace) -> None:
    if wanted(options, "overhead"):
        bare, full = map(min, zip(*((bare_loop(), full_run()) for _ in range(3))))
        print(
            f"{STEPS} steps: {bare:.2f} s bare, {full:.2f} s in a run. Added, %: {at_most(100 * (full / bare - 1), 10)}"
        )
    if wanted(options, "joblib"):
        one, two = sweep(1), sweep(2)
        print(
            f"Eight trials: {one:.0f} s on one worker, {two:.0f} s on two. Times sooner: {at_least(one / two, 1.5)}"
        )
