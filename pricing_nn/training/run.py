"""One training run, from its recipe to its files."""

import copy
import json
import math
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint, ProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from pricing_nn.errors import Interrupted, InvalidInput
from pricing_nn.evaluation.evidence import Evaluation
from pricing_nn.evaluation.figures import run_figures
from pricing_nn.evaluation.held_out import HeldOut
from pricing_nn.evaluation.metrics import in_chunks, price_metrics, relative_l2, rms
from pricing_nn.evaluation.points import Scored
from pricing_nn.files import make_folder
from pricing_nn.models import build_model
from pricing_nn.models.labels import FilePrices
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.file import FORMS_OF_FORMAT_1
from pricing_nn.pricer.history import History
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.problem.live.problem import LiveProblem, can_live
from pricing_nn.problem.spec import as_stored, migrated, to_spec
from pricing_nn.surrogates import AmericanSurrogate, PlainSurrogate
from pricing_nn.training.checkpoints import (
    AtomicCheckpointIO,
    Checkpoints,
    allowing_numpy_numbers,
    check_same_run,
    stored_identity,
)
from pricing_nn.training.device import choose_device
from pricing_nn.training.environment import quiet_lightning, ranked, threads
from pricing_nn.training.measuring import (
    check_measurable,
    foreign_labels,
    measure,
    origin_of,
    validation_points,
)
from pricing_nn.training.monitor import Monitor
from pricing_nn.training.outputs import open_board, write_results
from pricing_nn.training.plain import plain
from pricing_nn.training.recipe import Recipe, TrainerOptions
from pricing_nn.user_code import name_of

# Sweeps and TensorBoard read these of every run. With no reference they are NaN.
_ERRORS = ("val_rel_l2", "rel_l2", "network_rel_l2", "rmse", "max_error", "r2")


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
        self.folder = None if folder is None else Path(folder)
        self.checkpoint = self.folder and self.folder / "checkpoints" / "last.ckpt"
        stored = stored_identity(self.checkpoint) if self.checkpoint else {}
        recipe = _in_plain_types(recipe)
        if stored:  # the same settings may have meant another problem to the release that wrote it
            recipe = replace(recipe, problem=as_stored(recipe.problem, stored["problem"]))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            self.model = build_model(
                recipe.problem,
                _as_trained(recipe, stored),
                recipe.network,
                recipe.optimizer,
                recipe.seed,
                recipe.losses,
            )
        recipe = replace(recipe, problem=self.model.problem)  # which may follow the trade through its life
        self.recipe = recipe
        check_measurable(self.model)
        self.untrained = copy.deepcopy(self.model.surrogate)
        settings: dict[str, Any] = {
            "problem": to_spec(recipe.problem),
            "model": {key: value for key, value in recipe.model.items() if value is not None},
            "network": self.model.surrogate.settings,
            "optimizer": [asdict(stage) for stage in self.model.stages],
            "seed": recipe.seed,
        }
        if self.model.surrogate.form not in FORMS_OF_FORMAT_1:
            settings["form"] = self.model.surrogate.form
        if "own" in self.model.surrogate.settings:
            settings["network's code"] = self.model.surrogate.network.fingerprint
        if start := getattr(self.model, "start", None):  # its file may move, or be replaced by another
            settings["model"]["start_from"] = f"the pricer with checksum {start.checksum}"
        if self.model.terms:
            settings["set of loss terms"] = list(self.model.terms.terms)
        labels = getattr(self.model, "labels", None)
        if isinstance(
            labels, FilePrices
        ):  # other rows would be split anew, and a label that had trained might then judge
            settings["file of labels"] = labels.checksum
        self.settings = json.loads(json.dumps(settings, default=_for_json))
        if self.folder:
            make_folder(self.folder)
            make_folder(self.folder / "checkpoints")
        if self.folder and stored:
            earlier = {"set of loss terms": None} | _brought_up_to_date(stored, recipe.problem)
            check_same_run(self.folder, earlier, self.settings)
        # Later checkpoints keep the stored words, so that the same settings go on meaning the same problem.
        self._identity = self.settings | stored

    @cached_property
    def foreign_labels(self) -> HeldOut | None:
        return foreign_labels(self.model)

    def execute(self) -> Result | None:
        """Trains, measures and writes. Under DDP only the first process has a result."""
        options = self.recipe.trainer
        with threads(options.threads), quiet_lightning(), ranked(options.devices), allowing_numpy_numbers():
            device = choose_device(options, self.model, self.folder)
            with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if device == "cuda" else []):
                points = validation_points(
                    self.model, self.foreign_labels, options.test_points, torch.device(device)
                )
                monitor = Monitor(points, options.progress)
                board = open_board(self.folder, self._hyperparameters()) if self.folder else None
                trainer = self._train(device, monitor, board)
                return self._conclude(trainer, monitor, board) if trainer.is_global_zero else None

    def _hyperparameters(self) -> dict[str, Any]:
        stages = self.settings["optimizer"]
        optimizer = stages[0] | {"name": "+".join(stage["name"] for stage in stages)}
        return self.settings | {"problem": self.recipe.problem.describe(), "optimizer": optimizer}

    def _train(self, device: str, monitor: Monitor, board: TensorBoardLogger | None) -> Trainer:
        options, model = self.recipe.trainer, self.model
        checkpoints = Checkpoints(self.checkpoint, self._identity)
        own = self.recipe.callbacks
        saves = any(isinstance(callback, Checkpoint) for callback in own)
        for logger in self.recipe.loggers:
            logger.log_hyperparams(self._hyperparameters())
        trainer = Trainer(
            accelerator=device,
            devices=options.devices,
            strategy="ddp" if options.devices > 1 else "auto",
            # Naming the environment stops Lightning from taking over a Slurm job that submitit runs.
            plugins=[AtomicCheckpointIO(), LightningEnvironment()],
            # Under Slurm it would still resume from any hpc_ckpt_*.ckpt in this folder, so here is one with none.
            default_root_dir=None if saves else os.devnull,
            max_steps=model.planned_steps if options.max_steps is None else options.max_steps,
            max_epochs=-1,
            callbacks=[monitor, checkpoints, *own],
            logger=[*filter(None, [board]), *self.recipe.loggers] or False,
            enable_checkpointing=saves,
            enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in own),
            enable_model_summary=False,
        )
        resumed = self.checkpoint if self.checkpoint and self.checkpoint.exists() else None
        try:
            trainer.fit(model, ckpt_path=resumed, weights_only=True)
        except MisconfigurationException as error:  # such as a callback that needs a logger
            raise InvalidInput(f"Lightning refuses the callbacks or the logger: {error}") from None
        if checkpoints.stopped_by:
            advice = f" Continue with resume={self.folder}" if self.folder else ""
            raise Interrupted(f"Stopped at step {trainer.global_step}.{advice}", checkpoints.stopped_by)
        return trainer

    def _conclude(self, trainer: Trainer, monitor: Monitor, board: TensorBoardLogger | None) -> Result:
        recipe, model = self.recipe, self.model
        model.to(trainer.strategy.root_device)
        history = monitor.history_to(trainer.global_step, model)
        model.finish()
        origin = origin_of(model, trainer.global_step, trainer.max_steps, monitor.seconds)
        origin["settings"] = {key: self.settings[key] for key in ("model", "network", "optimizer")}
        labels = self.foreign_labels
        pricer = Pricer(model.surrogate, labels.reach(recipe.problem) if labels else {}, origin, history)
        evaluation = measure(pricer, labels, recipe.trainer.test_points, recipe.seed)
        if evaluation is None or monitor.validation is None:
            errors = dict.fromkeys(_ERRORS, math.nan)
            timed = sample(recipe.problem, 64, stream(recipe.seed, "timing"))
        else:
            errors = self._errors(pricer, evaluation, monitor.validation)
            pricer.evidence = evaluation.evidence | {
                "untrained_rel_l2": errors["untrained_rel_l2"],
                "validation_error_bp": errors["val_reference_error_bp"],
            }
            timed = evaluation.points.trades
        pricer.surrogate.cpu()
        metrics = errors | self._facts(pricer, timed)
        if self.folder and board:
            pricer.save(self.folder / "model.pricer")
            write_results(
                self.folder, board, pricer, metrics, run_figures(pricer, evaluation, monitor.history)
            )
        return Result(pricer, metrics, monitor.history)

    def _errors(self, pricer: Pricer, evaluation: Evaluation, validation: Scored) -> dict[str, float]:
        test = evaluation.points
        evidence = evaluation.evidence
        size = pricer.surrogate.row_size
        validated = price_metrics(in_chunks(pricer.value, validation.trades, size), validation)
        untrained = in_chunks(Pricer(self.untrained, pricer.evidence).value, test.trades, size)
        raw = in_chunks(pricer.surrogate, test.trades, size)
        return (
            evidence["metrics"]
            | {f"{name}_rel_l2": greek["rel_l2"] for name, greek in evidence["greeks"].items()}
            | {
                f"{name}_reference_rel_l2": greek["reference_rel_l2"]
                for name, greek in evidence["greeks"].items()
            }
            | {f"hard_{name}_bp": evidence["price_bp"]["hard"].get(name) for name in ("rms", "p99", "max")}
            | {f"val_{name}": validated[name] for name in ("rel_l2", "rms_bp")}
            | {
                "p99_bp": evidence["price_bp"]["uniform"]["p99"],
                "reference_error_bp": evidence["reference_error_bp"],
                "val_reference_error_bp": rms(validation.reference.stderr / validation.trades.basis_point()),
                "untrained_rel_l2": relative_l2(untrained, test.reference.value),
                "network_rel_l2": relative_l2(raw, test.reference.value),
            }
        )

    def _facts(self, pricer: Pricer, timed: Trades) -> dict[str, Any]:
        """The metrics that need no reference."""
        evidence = pricer.evidence
        start = time.perf_counter()
        in_chunks(pricer.surrogate, timed, pricer.surrogate.row_size)
        seconds = time.perf_counter() - start
        return (
            {key: pricer.origin[key] for key in ("train_seconds", "steps", "stop_reason")}
            | evidence.get("monte_carlo", {})
            | evidence.get("bounds", {})
            | {key: evidence[key] for key in ("reference", "poor", "follows_its_market")}
            | {
                "us_per_price": 1e6 * seconds / len(timed),
                "weights": sum(weight.numel() for weight in pricer.surrogate.parameters()),
                "diverged": self.model.diverged,
            }
        )


def _as_trained(recipe: Recipe, stored: dict[str, Any]) -> Mapping[str, Any]:
    """The model's settings. A run whose checkpoint names no form goes on in the form that it began in."""
    if not stored or "form" in stored or isinstance(recipe.problem, LiveProblem):
        return recipe.model
    name = recipe.model.get("name")
    if name == "pinn" and recipe.problem.contract.is_early:
        return {**recipe.model, "form": AmericanSurrogate.form}
    if name == "mlp" and can_live(recipe.problem) and stored["model"].get("name") == name:
        return {**recipe.model, "form": PlainSurrogate.form}
    return recipe.model


def _brought_up_to_date(stored: dict[str, Any], problem: Problem) -> dict[str, Any]:
    """A checkpoint's settings as this release would write them, if they are of the same product."""
    payoff = problem.contract.payoff
    if stored["problem"]["product"] != payoff.product():
        return stored
    return stored | {"problem": migrated(stored["problem"], type(payoff))}


def _in_plain_types(recipe: Recipe) -> Recipe:
    parts = {name: plain(getattr(recipe, name)) for name in ("model", "network", "optimizer", "seed")}
    return replace(recipe, trainer=TrainerOptions(**plain(asdict(recipe.trainer))), **parts)


def _for_json(value: Any) -> Any:
    """Such as a path, a user's class, or the NumPy numbers in a problem."""
    if callable(value):
        return name_of(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
