"""The process-wide state that a run sets, and puts back."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities import rank_zero_only


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def local_rank() -> int:
    """This process's place among those that DDP starts for one run."""
    return LightningEnvironment().local_rank()


@contextmanager
def ranked(n_devices: int) -> Iterator[None]:
    """Lightning logs only at rank 0, and takes its rank from SLURM_PROCID. But each Slurm task is a whole run."""
    before = rank_zero_only.rank  # type: ignore[attr-defined]
    LightningEnvironment().set_global_rank(local_rank() if n_devices > 1 else 0)
    try:
        yield
    finally:
        LightningEnvironment().set_global_rank(before)


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Without its tips, and its advice on data loaders and on Slurm, neither of which it handles here."""
    loggers = {
        logger: logger.level for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))
    }
    with warnings.catch_warnings():
        for message in (
            ".*LeafSpec",
            ".*resuming from a checkpoint that ended",
            "Found .* in eval mode",  # the batch norms that keep their statistics
            "Checkpoint directory .* exists",
            "GPU available but not used",
            "The `srun` command is available",
        ):
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)
