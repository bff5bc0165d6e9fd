"""The Lightning modules as users hold them, for a `Trainer` of their own.

>>> import lightning, pricing_nn as pn
>>> model = pn.PINN(pn.Problem(pn.Contract(pn.Call()), pn.GBM(vol=0.2, rate=0.03)))
>>> lightning.Trainer().fit(model)  # doctest: +SKIP
>>> pricer = model.pricer()  # doctest: +SKIP
"""

import copy
import time
import warnings
from typing import Any

import torch

from pricing_nn.evaluation.report import warning
from pricing_nn.models import Model, check_problem, hybrid, pinn, regression, stopping, supervised
from pricing_nn.models.loss_terms import Losses
from pricing_nn.pricer import Pricer
from pricing_nn.pricer.history import History, thin
from pricing_nn.problem import Problem
from pricing_nn.training.measuring import check_measurable, foreign_labels, measure, origin_of
from pricing_nn.training.plain import plain
from pricing_nn.training.recipe import Choice, Recipe, TrainerOptions, named


class Standalone(Model):
    """Takes the arguments of `fit`, and the model's own settings as keywords. It draws its own batches.

    An epoch runs from one validation to the next, and logs `val/loss` and each `loss/NAME`. Training ends with
    the optimiser's last stage, unless the trainer has `max_steps`.
    """

    def __init__(
        self,
        problem: Problem,
        network: Choice = None,
        optimizer: Choice = None,
        seed: int = 0,
        losses: Losses = None,
        **options: Any,
    ) -> None:
        recipe = Recipe(
            problem,
            plain(options),
            named("network", network),
            named("optimizer", optimizer),
            seed=plain(seed),
        )
        options = {key: value for key, value in recipe.model.items() if value is not None}
        check_problem(self.name, problem, options)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(recipe.seed)
            # Next in line is one method's own class, whose arguments these are.
            super().__init__(problem, recipe.network, recipe.optimizer, recipe.seed, **options)  # type: ignore[call-arg,arg-type]
            self.complete(losses)
        check_measurable(self)
        self.steps_done = 0
        self.seconds = 0.0
        self.history: History = []

    def training_step(self, batch: Any) -> None:
        start = time.perf_counter()
        super().training_step(batch)
        self.steps_done += 1
        self.seconds += time.perf_counter() - start
        if self.checked:
            self.history.append(self.checked | {"step": self.steps_done, "seconds": self.seconds})
            thin(self.history)

    def on_train_end(self) -> None:
        self.keep_last_if_best()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["record"] = [self.steps_done, self.seconds, self.history]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.steps_done, self.seconds, self.history = checkpoint.get(
            "record", [checkpoint["global_step"], 0.0, []]
        )

    def pricer(self, test_points: int | None = None) -> Pricer:
        """A copy with the best weights so far, and its errors measured on fresh points, as `fit` gives."""
        options = TrainerOptions(test_points=plain(test_points))
        surrogate = copy.deepcopy(self.surrogate).cpu()
        surrogate.load_state_dict(self.progress.best_weights or self.surrogate.state_dict())
        labels = foreign_labels(self)
        origin = origin_of(self, self.steps_done, self.planned_steps, self.seconds)
        pricer = Pricer(surrogate, labels.reach(self.problem) if labels else {}, origin, list(self.history))
        measure(pricer, labels, options.test_points, self.seed)
        if pricer.is_poor:
            warnings.warn(warning(pricer), stacklevel=2)
        return pricer


class PINN(Standalone, pinn.PINN):
    """model=pinn: the pricing equation alone.

    `network`, `optimizer`, `seed` and `losses` are as for `fit`, and the other keywords are the model's settings in
    docs/config.md. It draws its own batches, and stops after the optimiser's last stage.

    >>> model = PINN(problem, optimizer={"steps": 20})
    >>> lightning.Trainer(max_epochs=-1).fit(model)
    >>> pricer = model.pricer()
    """


class Supervised(Standalone, supervised.Supervised):
    """model=mlp: labelled prices.

    It is made and trained as `PINN` is.
    """


class Hybrid(Standalone, hybrid.Hybrid):
    """model=hybrid: the equation and labelled prices.

    It is made and trained as `PINN` is.
    """


class Regression(Standalone, regression.Regression):
    """model=resnet: a regression on simulated paths, and a martingale control.

    It is made and trained as `PINN` is.
    """


class Stopping(Standalone, stopping.Stopping):
    """model=stopping: an exercise rule.

    It is made and trained as `PINN` is.
    """
