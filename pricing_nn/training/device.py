"""Where a run trains. Small networks are often faster on the CPU, so `auto` times both."""

import copy
import math
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch.types import Storage

from pricing_nn.devices import count_cards, obstacle_to_card
from pricing_nn.errors import InvalidInput
from pricing_nn.models import Model
from pricing_nn.optim import Stage
from pricing_nn.problem import stream
from pricing_nn.training.recipe import TrainerOptions

T = TypeVar("T")

SHORT_RUN = 5.0  # seconds; a run that the CPU ends sooner is not worth the start of CUDA
LEAST_GAIN = 1.25  # a few steps time a run only roughly, and a near tie should fall the same way each time
TIMED_STEPS = 3


def choose_device(options: TrainerOptions, model: Model, folder: Path | None) -> str:
    """Gives "cpu" or "cuda". The model's weights and torch's random numbers stay as they were.

    Call it with the run's thread count set, on which the CPU's speed depends.
    """
    if options.accelerator == "cpu":
        return "cpu"
    obstacle = _obstacle_to_cuda(options.devices)
    if options.accelerator != "auto":
        if obstacle:
            raise InvalidInput(f"{obstacle}, or use trainer.accelerator=cpu.")
        return "cuda"
    if obstacle:
        return "cpu"
    if options.devices > 1:  # every process must come to the same choice, which timings would not
        return "cuda"
    # The two devices draw different paths, and a resumed run must repeat an unbroken one.
    if folder is not None and (checkpoint := folder / "checkpoints" / "last.ckpt").exists():
        return _device_of(checkpoint)
    return _faster_device(model, options.max_steps)


def _obstacle_to_cuda(n_devices: int) -> str | None:
    """The cause and its fix, if the first `n_devices` cards cannot train."""
    found = count_cards()
    if 0 < found < n_devices:
        return f"trainer.devices is {n_devices}, but there are {found} CUDA devices. Ask for fewer"
    return next(filter(None, map(obstacle_to_card, range(n_devices))), None)


def _device_of(checkpoint: Path) -> str:
    """Where the checkpoint's tensors were when it was written."""
    locations = []

    def note(storage: Storage, location: str) -> Storage:
        locations.append(location)
        return storage

    torch.load(checkpoint, map_location=note, weights_only=True)
    return "cuda" if any(location.startswith("cuda") for location in locations) else "cpu"


def _faster_device(model: Model, max_steps: int | None) -> str:
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        model.prepare()
        on_cpu = expected_seconds(model, "cpu", max_steps)
        if on_cpu < SHORT_RUN:
            return "cpu"
        try:
            on_cuda = expected_seconds(model, "cuda", max_steps)
        except RuntimeError as error:  # such as a card whose memory another program holds
            cause = str(error).partition("\n")[0]
            warnings.warn(f"Training on the CPU, since a step failed on CUDA: {cause}", stacklevel=2)
            on_cuda = math.inf
    return "cuda" if LEAST_GAIN * on_cuda < on_cpu else "cpu"


def expected_seconds(model: Model, device: str, max_steps: int | None) -> float:
    """How long the run's steps would take, from a few steps of each stage on a copy of the model."""
    trial = copy.deepcopy(model).to(device)
    trial.progress.best_weights = copy.deepcopy(trial.surrogate.state_dict())  # for a step that diverges
    left = sum(stage.steps for stage in trial.stages) if max_steps is None else max_steps
    total = 0.0
    for stage, optimizer in zip(trial.stages, trial.configure_optimizers()):
        steps = left if stage is trial.stages[-1] else min(left, stage.steps)
        left -= steps
        if steps:
            per_batch, per_step = _time_stage(trial, stage, optimizer)
            batches = math.ceil(steps / stage.resample_every) if stage.resample_every else 1
            total += batches * per_batch + steps * per_step
    return total


def _time_stage(trial: Model, stage: Stage, optimizer: torch.optim.Optimizer) -> tuple[float, float]:
    """Seconds to draw a batch, and to take a step. Each is the best of a few, as the first loads kernels."""
    draw = partial(trial.draw, stage.batch_size, stream(trial.seed, "timing"))
    _, first_draw = _timed(draw, trial.device)
    batch, second_draw = _timed(draw, trial.device)
    step = partial(trial.take_step, stage, optimizer, batch)
    return min(first_draw, second_draw), min(_timed(step, trial.device)[1] for _ in range(TIMED_STEPS))


def _timed(work: Callable[[], T], device: torch.device) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    if device.type == "cuda":
        torch.cuda.synchronize()  # kernels return before they end
    return result, time.perf_counter() - start
