"""Runs: `fit`, checkpoints and what a run shows."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pricing_nn.evaluation.report import warning
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem
from pricing_nn.settings import settings
from pricing_nn.training.plain import plain
from pricing_nn.training.recipe import Recipe, TrainerOptions
from pricing_nn.training.run import Result, Run

Choice = str | Mapping[str, Any] | None


def fit(
    problem: Problem,
    model: str | Mapping[str, Any] = "pinn",
    *,
    network: Choice = None,
    optimizer: Choice = None,
    seed: int = 0,
    folder: str | Path | None = None,
    **trainer: Any,
) -> Pricer:
    """Trains a pricer and measures its errors, with the defaults of `pricing-nn train`.

    `model`, `network` and `optimizer` each take a name, or a mapping with the keys of that config group.
    Other keywords are those of the `trainer` group, such as `max_steps`. Files are written only if
    `folder` is given, and a run that was stopped there is continued.
    """
    options = settings(TrainerOptions, "trainer", plain(trainer))
    recipe = Recipe(
        problem, {"name": "pinn"} | _named(model), _named(network), _named(optimizer), options, plain(seed)
    )
    result = Run(recipe, folder).execute()
    if result is None:  # a further DDP process, whose work is done
        raise SystemExit(0)
    if result.pricer.is_poor:
        warnings.warn(warning(result.pricer), stacklevel=2)
    return result.pricer


def _named(choice: Choice) -> dict[str, Any]:
    return {"name": choice} if isinstance(choice, str) else dict(choice or {})


__all__ = ["Recipe", "Result", "Run", "TrainerOptions", "fit"]
