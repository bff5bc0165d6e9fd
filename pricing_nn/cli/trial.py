"""The task that Hydra runs: one training run, alone or as a trial of a sweep."""

import json
import math
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pricing_nn.cli.config import build_recipe
from pricing_nn.errors import PricingError, Unsupported
from pricing_nn.evaluation.comparison import RANKED_BY, RECORD
from pricing_nn.evaluation.report import summary, table, warning
from pricing_nn.files import write_json
from pricing_nn.settings import settings
from pricing_nn.training import Recipe, Result, Run
from pricing_nn.training.environment import local_rank
from pricing_nn.training.path_reduction import EvaluationCall, study


class Trial:
    def __init__(self, cfg: DictConfig) -> None:
        self.hydra: Any = HydraConfig.get()
        self.config: Any = OmegaConf.to_container(cfg, resolve=True)
        self.folder, self.overrides = Path(self.hydra.runtime.output_dir), list(self.hydra.overrides.task)
        self.in_sweep = self.hydra.mode == RunMode.MULTIRUN

    def record(self, status: str, reason: str = "") -> None:
        if self.config["trainer"]["devices"] == 1 or local_rank() == 0:
            content = {"status": status, "reason": reason, "overrides": self.overrides, "config": self.config}
            write_json(self.folder / RECORD, content)

    def __call__(self) -> float:
        """The validation error, by which a sweeper ranks trials. It is infinite if there is no result."""
        try:
            run = Run(self._recipe(), self.folder)
        except PricingError as error:
            if not any(
                self.folder.glob("checkpoints/*")
            ):  # the record of an earlier run is not ours to change
                self.record("refused", str(error))
            if not self.in_sweep:
                raise
            return self._tell(f"refused: {error}", math.inf)
        if self.in_sweep and (earlier := self._earlier_score()) is not None:
            return self._tell("finished earlier", earlier)
        self.record("running")
        try:
            return self._conclude(run.execute(), run.recipe)
        except KeyboardInterrupt:
            self.record("unfinished", "it was interrupted")
            raise
        except Exception as error:
            self.record("failed", f"{type(error).__name__}: {error}")
            raise

    def _recipe(self) -> Recipe:
        is_booked = self.config["book"] is not None
        if is_booked:  # so that the record does not show the default asset, which was not used
            self.config |= {"asset": {"product": None}, "market": None}
        recipe = build_recipe(self.config)
        if is_booked:
            self.config["asset"]["product"] = recipe.problem.contract.product
        if not self.in_sweep:
            return recipe
        trainer, launcher = recipe.trainer, self.hydra.launcher
        if trainer.devices > 1:
            raise Unsupported(
                f"trainer.devices is {trainer.devices}, but each DDP process would replay the whole sweep. "
                "Use one device, and hydra/launcher=joblib for parallel trials."
            )
        if "n_jobs" in launcher:  # joblib counts a negative number of workers back from the cores
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            share = cores // (launcher.n_jobs if launcher.n_jobs > 0 else max(1, cores + 1 + launcher.n_jobs))
        elif "cpus_per_task" in launcher:
            share = launcher.cpus_per_task or 1
        else:
            return recipe
        return replace(
            recipe, trainer=replace(trainer, threads=trainer.threads or max(1, share), progress=False)
        )

    def _earlier_score(self) -> float | None:
        try:
            record, metrics = (
                json.loads((self.folder / name).read_bytes()) for name in (RECORD, "metrics.json")
            )
        except (OSError, ValueError):
            return None
        same = record["config"]["trainer"]["max_steps"] == self.config["trainer"]["max_steps"]
        return _score(metrics) if same and record["status"] in ("finished", "diverged") else None

    def _conclude(self, result: Result | None, recipe: Recipe) -> float:
        if result is None:
            return math.nan
        rows, metrics = summary(result.pricer), result.metrics
        if call := self.config.get("path_reduction"):
            rows |= study(
                result.pricer, recipe, settings(EvaluationCall, "path_reduction", call), self.folder
            )
        self.record(*(("diverged", metrics["stop_reason"]) if metrics["diverged"] else ("finished",)))
        if self.in_sweep:
            return self._tell(
                f"validation error {metrics[RANKED_BY]:.2e} in {rows['training']}", _score(metrics)
            )
        rows |= {
            "folder": str(self.folder),
            "files": "model.pricer, report.html, metrics.json, TensorBoard events",
        }
        print(f"\n{table(rows)}\n", flush=True)
        if metrics["poor"]:
            print(warning(result.pricer), file=sys.stderr)
        return _score(metrics)

    def _tell(self, news: str, score: float) -> float:
        print(f"Trial {self.folder.name}: {news}", flush=True)
        return score


def _score(metrics: dict[str, Any]) -> float:
    return math.inf if metrics["diverged"] or metrics[RANKED_BY] is None else metrics[RANKED_BY]
