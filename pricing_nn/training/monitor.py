"""What a run shows while it trains. Nothing here reaches the model, so a PINN still sees no prices."""

import sys
import time
from typing import Any

from lightning import Callback, Trainer
from tqdm import tqdm

from pricing_nn.evaluation.metrics import in_chunks, price_metrics
from pricing_nn.evaluation.points import Scored
from pricing_nn.pricer.history import History, thin


class Monitor(Callback):
    """The progress bar, the clock, the validation errors for the loggers, and the history."""

    def __init__(self, validation: Scored | None, show_progress: bool) -> None:
        self.validation, self.show_progress = validation, show_progress
        self.history: History = []
        self.seconds = 0.0
        self._bar: Any = None

    def setup(self, trainer: Trainer, module: Any, stage: str) -> None:
        self._clock = time.perf_counter()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._bar = tqdm(
            desc=f"{module.name} {module.problem.contract.product}",
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            mininterval=0.2 if sys.stderr.isatty() else 10,  # a log file needs few lines
            disable=not (self.show_progress and trainer.is_global_zero),
        )

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        now = time.perf_counter()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        if module.checked and trainer.is_global_zero:
            errors = self._errors(module)
            row = module.checked | errors
            self.history.append(row | {"step": trainer.global_step, "seconds": self.seconds})
            thin(self.history)
            for (
                logger
            ) in trainer.loggers:  # not by `module.log`, or a callback could choose weights by prices
                logger.log_metrics(errors, trainer.global_step)
            error = f", error {row['val/rms_bp']:.3g} bp" if self.validation else ""
            self._bar.set_postfix_str(f"loss {row['val/loss']:.1e}{error}", refresh=False)
        self._bar.update()

    def history_to(self, step: int, module: Any) -> History:
        """With a row for a last `step` that fell between validations. A checkpoint lacks that, as a longer run does."""
        history = list(self.history)
        if not history or history[-1]["step"] < step:
            losses = {f"loss/{name}": value for name, value in module.latest.items()}
            history.append(losses | self._errors(module) | {"step": step, "seconds": self.seconds})
        thin(history)
        return history

    def _errors(self, module: Any) -> dict[str, float]:
        if self.validation is None:
            return {}
        surrogate = module.surrogate.eval()
        prices = in_chunks(surrogate, self.validation.trades.to(module.device), surrogate.row_size).cpu()
        surrogate.train()
        errors = price_metrics(prices, self.validation)
        return {f"val/{name}": errors[name] for name in ("rel_l2", "rms_bp", "max_bp")}

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._bar.close()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        if self._bar is not None:
            self._bar.close()

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.seconds = state_dict["history"], state_dict["seconds"]
