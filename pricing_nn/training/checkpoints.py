"""Checkpoints that survive Ctrl-C, SIGTERM and a hard kill."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from pricing_nn.errors import InvalidInput
from pricing_nn.files import replacing

SECONDS_BETWEEN_SAVES = 5.0


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes through the system's temporary folder, and ignores a refusal."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(path) as file:
            torch.save(checkpoint, file)


def check_same_run(path: Path, identity: dict[str, Any]) -> None:
    """Refuses a checkpoint that another recipe wrote, so that no run is overwritten or mixed up."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)["recipe"]
    except Exception:  # the zip and pickle readers each have their own ways to fail
        raise InvalidInput(f"{path} is damaged. Delete it to train from the start.") from None
    if changed := [part for part in identity if stored.get(part) != identity[part]]:
        raise InvalidInput(
            f"{path.parent.parent} holds a run with a different {' and '.join(changed)}. "
            "Give the same settings to continue it, or choose another folder."
        )


class Checkpoints(Callback):
    """Saves between steps, where the weights and the optimiser agree. A signal waits for that moment."""

    def __init__(self, path: Path | None, identity: dict[str, Any]) -> None:
        self.path, self.identity = path, identity
        self.received = 0
        self._saved_at = -SECONDS_BETWEEN_SAVES
        self._handlers: dict[int, Any] = {}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                number: signal.signal(number, self._note) for number in (signal.SIGINT, signal.SIGTERM)
            }

    def _note(self, number: int, _: Any) -> None:
        self.received = number

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        due = time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES
        if trainer.world_size > 1:  # every process must take the same decision
            votes = module.all_gather(torch.tensor([self.received, due]))
            self.received, due = torch.as_tensor(votes).amax(0).tolist()
        if self.received:
            trainer.should_stop = True
        elif due:
            self._save(trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save(trainer)
        self._restore_handlers()

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint["recipe"] = self.identity

    def _save(self, trainer: Trainer) -> None:
        if self.path:
            trainer.save_checkpoint(self.path, weights_only=False)
        self._saved_at = time.monotonic()

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())
