"""Runs: `fit`, checkpoints and what a run shows."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger

from pricing_nn.evaluation.report import warning
from pricing_nn.models.loss_terms import Losses
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem
from pricing_nn.settings import settings
from pricing_nn.training.plain import plain
from pricing_nn.training.recipe import Choice, Recipe, TrainerOptions, listed, named
from pricing_nn.training.run import Result, Run


def fit(
    problem: Problem,
    model: Choice = "pinn",
    *,
    network: Choice = None,
    optimizer: Choice = None,
    losses: Losses = None,
    callbacks: Callback | Sequence[Callback] | None = None,
    logger: Logger | Sequence[Logger] | None = None,
    seed: int = 0,
    folder: str | Path | None = None,
    **trainer: Any,
) -> Pricer:
    """Trains a pricer and measures its errors, with the defaults of `pricing-nn train`.

    `model`, `network` and `optimizer` each take a name, or a mapping with the keys of that config group. In
    place of a name, `network` takes a function of (n_inputs, n_outputs) that returns a module, `optimizer` a
    torch optimiser's class, and `model` a subclass of `PINN` or its like. `losses` are extra terms, each a
    function of (price, trade). `callbacks` and `logger` are Lightning's. See docs/own_parts.md.

    Other keywords are those of the `trainer` group, such as `max_steps`. Files are written only if
    `folder` is given, and a run that was stopped there is continued.
    """
    recipe = Recipe(
        problem,
        {"name": "pinn"} | named("model", model),
        named("network", network),
        named("optimizer", optimizer),
        settings(TrainerOptions, "trainer", plain(trainer)),
        plain(seed),
        losses,
        listed("callbacks", callbacks, Callback),
        listed("logger", logger, Logger),
    )
    result = Run(recipe, folder).execute()
    if result is None:  # a further DDP process, whose work is done
        raise SystemExit(0)
    if result.pricer.is_poor:
        warnings.warn(warning(result.pricer), stacklevel=2)
    return result.pricer


__all__ = ["Recipe", "Result", "Run", "TrainerOptions", "fit"]
