"""One training run, from its recipe to its files."""

import copy
import itertools
import json
import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment

from pricing_nn.errors import Interrupted
from pricing_nn.evaluation.evidence import Evaluation, evaluate
from pricing_nn.evaluation.figures import History, run_figures
from pricing_nn.evaluation.metrics import in_chunks, price_metrics, relative_l2
from pricing_nn.evaluation.points import default_count, scored
from pricing_nn.files import make_folder
from pricing_nn.models import build_model
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Domain
from pricing_nn.problem.spec import to_spec
from pricing_nn.training.checkpoints import AtomicCheckpointIO, Checkpoints, check_same_run
from pricing_nn.training.monitor import Monitor
from pricing_nn.training.outputs import open_board, write_results
from pricing_nn.training.recipe import Recipe


@dataclass(frozen=True)
class Result:
    pricer: Pricer
    metrics: dict[str, Any]
    history: History


class Run:
    """Making one checks everything that can be checked; `execute` does the work.

    A folder that holds a checkpoint of the same recipe is continued.
    """

    def __init__(self, recipe: Recipe, folder: str | Path | None = None) -> None:
        self.recipe, self.folder = recipe, None if folder is None else Path(folder)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            self.model = build_model(
                recipe.problem, recipe.model, recipe.network, recipe.optimizer, recipe.seed
            )
        Domain(recipe.problem)  # tries the payoff, so that a faulty one stops the run now
        self.untrained = copy.deepcopy(self.model.surrogate)
        settings = {
            "problem": to_spec(recipe.problem),
            "model": {key: value for key, value in recipe.model.items() if value is not None},
            "network": self.model.surrogate.settings,
            "optimizer": [asdict(stage) for stage in self.model.stages],
            "seed": recipe.seed,
        }
        self.settings = json.loads(json.dumps(settings, default=_plain))
        self.checkpoint = self.folder and self.folder / "checkpoints" / "last.ckpt"
        if self.checkpoint:
            make_folder(self.checkpoint.parent.parent)
            make_folder(self.checkpoint.parent)
            if self.checkpoint.exists():
                check_same_run(self.checkpoint, self.settings)

    def execute(self) -> Result | None:
        """Trains, measures and writes. Under DDP only the first process has a result."""
        options, problem = self.recipe.trainer, self.recipe.problem
        with _threads(options.threads), _quiet_lightning(), torch.random.fork_rng(devices=[]):
            count = min(
                1000,
                2**20 // self.model.surrogate.row_size + 32,
                max(8, (options.test_points or default_count(problem)) // 4),
            )
            monitor = Monitor(scored(problem, count, self.recipe.seed, "validation"), options.progress)
            board = open_board(self.folder, self._hyperparameters()) if self.folder else None
            trainer = self._train(monitor, board)
            return self._conclude(trainer, monitor, board) if trainer.is_global_zero else None

    def _hyperparameters(self) -> dict[str, Any]:
        stages = self.settings["optimizer"]
        optimizer = stages[0] | {"name": "+".join(stage["name"] for stage in stages)}
        return self.settings | {"problem": self.recipe.problem.describe(), "optimizer": optimizer}

    def _train(self, monitor: Monitor, board: TensorBoardLogger | None) -> Trainer:
        options, model = self.recipe.trainer, self.model
        checkpoints = Checkpoints(self.checkpoint, self.settings)
        trainer = Trainer(
            accelerator=options.device_type,
            devices=options.devices,
            strategy="ddp" if options.devices > 1 else "auto",
            # Naming the environment stops Lightning from taking over a Slurm job that submitit runs.
            plugins=[AtomicCheckpointIO(), LightningEnvironment()],
            max_steps=sum(stage.steps for stage in model.stages)
            if options.max_steps is None
            else options.max_steps,
            max_epochs=-1,
            callbacks=[monitor, checkpoints],
            logger=board or False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        resumed = self.checkpoint if self.checkpoint and self.checkpoint.exists() else None
        # The model draws its own batches, so the data is only a clock.
        trainer.fit(model, itertools.count(), ckpt_path=resumed, weights_only=True)
        if checkpoints.received:
            advice = f" Continue with resume={self.folder}" if self.folder else ""
            raise Interrupted(f"Stopped at step {trainer.global_step}.{advice}", checkpoints.received)
        return trainer

    def _conclude(self, trainer: Trainer, monitor: Monitor, board: TensorBoardLogger | None) -> Result:
        recipe, model = self.recipe, self.model
        model.to(trainer.strategy.root_device).finish()
        reason = model.progress.stop_reason or "all steps done"
        if model.progress.rollbacks:
            reason += f" ({model.progress.rollbacks} diverging steps were rolled back)"
        origin = {
            "model": model.name,
            "seed": recipe.seed,
            "steps": trainer.global_step,
            "train_seconds": monitor.seconds,
            "stop_reason": reason,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {name: version(name) for name in ("pricing_nn", "torch")},
            "settings": {key: self.settings[key] for key in ("model", "network", "optimizer")},
        }
        pricer = Pricer(model.surrogate.cpu(), origin=origin)
        evaluation = evaluate(pricer, recipe.trainer.test_points, recipe.seed)
        metrics = self._metrics(pricer, evaluation, monitor)
        pricer.evidence = evaluation.evidence | {"untrained_rel_l2": metrics["untrained_rel_l2"]}
        from pricing_nn.pricer.migration import upgraded

        pricer.evidence = upgraded(pricer.evidence, origin, pricer.domain)
        if self.folder and board:
            pricer.save(self.folder / "model.pricer")
            write_results(
                self.folder, board, pricer, metrics, run_figures(pricer, evaluation, monitor.history)
            )
        return Result(pricer, metrics, monitor.history)

    def _metrics(self, pricer: Pricer, evaluation: Evaluation, monitor: Monitor) -> dict[str, Any]:
        test, evidence, size = evaluation.points, evaluation.evidence, pricer.surrogate.row_size
        validation = price_metrics(
            in_chunks(pricer.value, monitor.validation.trades, size), monitor.validation
        )
        untrained = in_chunks(Pricer(self.untrained).value, test.trades, size)
        start = time.perf_counter()
        raw = in_chunks(pricer.surrogate, test.trades, size)
        seconds = time.perf_counter() - start
        return (
            evidence["metrics"]
            | {f"{name}_rel_l2": greek["rel_l2"] for name, greek in evidence["greeks"].items()}
            | {f"hard_{name}_bp": evidence["price_bp"]["hard"][name] for name in ("rms", "max")}
            | {f"val_{name}": validation[name] for name in ("rel_l2", "rms_bp")}
            | {key: pricer.origin[key] for key in ("train_seconds", "steps", "stop_reason")}
            | evidence.get("monte_carlo", {})
            | evidence.get("bounds", {})
            | {key: evidence[key] for key in ("reference", "reference_error_bp", "poor")}
            | {
                "untrained_rel_l2": relative_l2(untrained, test.reference.value),
                "network_rel_l2": relative_l2(raw, test.reference.value),
                "us_per_price": 1e6 * seconds / len(test.trades),
                "weights": sum(weight.numel() for weight in pricer.surrogate.parameters()),
                "diverged": self.model.diverged,
            }
        )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    """Without its tips, and its advice on data loaders, which the models do not have."""
    loggers = {
        logger: logger.level for logger in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))
    }
    with warnings.catch_warnings():
        for message in (
            ".*LeafSpec",
            ".*resuming from a checkpoint that ended",
            "GPU available but not used",
        ):
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)
