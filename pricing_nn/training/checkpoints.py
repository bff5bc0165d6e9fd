"""Checkpoints that survive Ctrl-C, SIGTERM, a scheduler's signals and a hard kill."""

import signal
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from pricing_nn.errors import InvalidInput
from pricing_nn.files import make_folder, replacing

SECONDS_BETWEEN_SAVES = 5.0
# What schedulers send ahead of a preemption or a time limit. Windows has only the first.
_NOTICES = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGUSR1", "SIGUSR2")]


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writes through the system's temporary folder, and ignores a refusal."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        make_folder(Path(path).parent)  # that of a user's ModelCheckpoint may be new
        with replacing(path) as file:
            torch.save(checkpoint, file)


def allowing_numpy_numbers() -> AbstractContextManager[None]:
    """The first release stored a setting such as lr=np.float64(0.01) as it came, which torch refuses to load."""
    rebuild: Any = np.float64(0).__reduce__()[0]
    dtypes = [type(np.dtype(name)) for name in ("float64", "float32", "int64", "int32")]
    return torch.serialization.safe_globals([rebuild, np.dtype, *dtypes])


def stored_identity(path: Path) -> dict[str, Any]:
    """The settings of the run that wrote a checkpoint, or nothing if there is none."""
    try:
        with allowing_numpy_numbers():
            return torch.load(path, map_location="cpu", weights_only=True)["recipe"]
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except PermissionError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Choose another folder.") from None
    except Exception:  # the zip and pickle readers each have their own ways to fail
        raise InvalidInput(f"{path} is damaged. Delete it to train from the start.") from None


def check_same_run(folder: Path, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    """Refuses a checkpoint that another recipe wrote, so that no run is overwritten or mixed up."""
    if changed := [part for part in stored if stored[part] != identity.get(part)]:
        raise InvalidInput(
            f"{folder} holds a run with a different {' and '.join(changed)}. "
            "Give the same settings to continue it, or choose another folder."
        )


class Checkpoints(Callback):
    """Saves between steps, where the weights and the optimiser agree. A signal waits for that moment.

    After the save, a signal means what it meant before the run. Ctrl-C stops it, as does a SIGTERM that had
    no handler. An earlier handler is called, and the run goes on if that returns: submitit lets SIGTERM pass,
    and requeues the job on the SIGUSR2 that comes with it.
    """

    def __init__(self, path: Path | None, identity: dict[str, Any]) -> None:
        self.path = path
        self.identity = identity
        self.stopped_by = 0  # the signal, if one ended the run
        self._to_pass_on: list[int] = []
        self._saved_at = -SECONDS_BETWEEN_SAVES
        self._earlier: dict[int, Any] = {}

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        """Before Lightning wraps the handler of SIGTERM in its own, which ends the process as a success."""
        if threading.current_thread() is threading.main_thread():
            handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, *_NOTICES)}
            # None is a handler from outside Python, which could not be put back.
            self._earlier = {number: handler for number, handler in handlers.items() if handler is not None}

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        for number, earlier in self._earlier.items():
            if number == signal.SIGINT or (number == signal.SIGTERM and earlier == signal.SIG_DFL):
                signal.signal(number, self._stop_after_saving)
            else:
                signal.signal(number, self._pass_on_after_saving if callable(earlier) else earlier)

    def _stop_after_saving(self, number: int, _: Any) -> None:
        self.stopped_by = number

    def _pass_on_after_saving(self, number: int, _: Any) -> None:
        self._to_pass_on.append(number)

    def _pass_on(self) -> None:
        while self._to_pass_on:
            number = self._to_pass_on.pop(0)
            self._earlier[number](number, None)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        due = bool(self._to_pass_on) or time.monotonic() - self._saved_at > SECONDS_BETWEEN_SAVES
        if trainer.world_size > 1:  # every process must take the same decision
            votes = module.all_gather(torch.tensor([self.stopped_by, due]))
            self.stopped_by, due = torch.as_tensor(votes).amax(0).tolist()
        if self.stopped_by:
            trainer.should_stop = True
        elif due:
            self._save(trainer)
            self._pass_on()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save(trainer)
        self._restore_handlers()
        self._pass_on()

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
        for number, earlier in self._earlier.items():
            signal.signal(number, earlier)
