"""The task that Hydra runs: one training run, alone or as a trial of a sweep."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from pricing_nn.files import write_json

RECORD = "run.json"


def _spread(low: float, high: float, count: Any) -> Any:
    """For configs: `count` evenly spaced numbers. A bad count is left for the problem to refuse."""
    if not isinstance(count, int) or not 1 < count <= 10_000:
        return (low + high) / 2
    return [round(low + (high - low) * k / (count - 1), 12) for k in range(count)]


OmegaConf.register_new_resolver("spread", _spread, replace=True)


def run_trial(cfg: DictConfig) -> float:
    """Returns the validation error, by which a sweeper ranks trials."""
    from pricing_nn.cli.config import build_recipe
    from pricing_nn.evaluation.report import POOR, summary, table
    from pricing_nn.training import Run
    from pricing_nn.training.path_reduction import EvaluationCall, study

    hydra = HydraConfig.get()
    folder, config = Path(hydra.runtime.output_dir), OmegaConf.to_container(cfg, resolve=True)
    assert isinstance(config, dict)
    recipe = build_recipe(config)
    run = Run(recipe, folder)
    write_json(folder / RECORD, {"overrides": list(hydra.overrides.task), "config": config})
    result = run.execute()
    if result is None:
        return math.nan
    files = {"folder": str(folder), "files": "model.pricer, report.html, metrics.json, TensorBoard events"}
    rows = summary(result.pricer)
    if call := config.get("path_reduction"):
        rows |= study(result.pricer, recipe, EvaluationCall(**call), folder)
    print(f"\n{table(rows | files)}\n", flush=True)
    if result.metrics["poor"]:
        print(POOR, file=sys.stderr)
    return math.inf if result.metrics["diverged"] else result.metrics["val_rel_l2"]


def read_record(folder: Path) -> dict[str, Any]:
    return json.loads((folder / RECORD).read_bytes())
