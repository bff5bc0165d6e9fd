"""A training plan: optimisers that run one after another."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput, choose
from pricing_nn.optim.levenberg_marquardt import LevenbergMarquardt
from pricing_nn.optim.own import OptimizerFactory, needs_closure, takes, tried, unwrapped
from pricing_nn.optim.soap import SOAP
from pricing_nn.settings import check_count, check_number, settings
from pricing_nn.user_code import name_of

_FIRST_ORDER = {"steps": 5000, "batch_size": 512, "resample_every": 1, "check_every": 100}
DEFAULTS: dict[str, dict[str, Any]] = {
    "adam": _FIRST_ORDER | {"lr": 5e-3},
    "soap": _FIRST_ORDER | {"lr": 3e-3, "schedule": "ramps"},
    "sgd": _FIRST_ORDER | {"lr": 2e-2},
    "rmsprop": _FIRST_ORDER | {"lr": 1e-3},
    "lbfgs": {
        "steps": 2000,
        "batch_size": 4000,
        "resample_every": 0,
        "check_every": 25,
        "schedule": "constant",
    },
    "lm": {"steps": 300, "batch_size": 2000, "resample_every": 10, "check_every": 10, "schedule": "constant"},
}

# The rate's factor, from the fraction of the stage that is done.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "cosine": lambda done: 0.002 + 0.499 * (1 + math.cos(math.pi * min(done, 1))),
    "cooldown": lambda done: 1.0 if done < 0.75 else 0.05 + 2 * max(1 - done, 0),  # averages the last batches
    "ramps": lambda done: min(
        0.02 + 50 * done, 1, max(1.25 * (1 - done), 0.002)
    ),  # briefly up, and then down to 0
    "cyclical": lambda done: 1 - 0.9 * abs(2 * (12.5 * done % 1) - 1),  # triangles from 0.1 to 1 and back
}


@dataclass(frozen=True)
class Stage:
    name: str
    steps: int
    batch_size: int
    resample_every: int  # steps between fresh batches; 0 keeps the first
    check_every: int  # steps between validations
    lr: float = 1.0
    schedule: str = "cosine"
    weight_decay: float = 0.0  # times the sum of squared weights, added to the loss
    l1: float = 0.0  # times the sum of absolute weights
    patience: int = 0  # validations without a new best that end the run; 0 never does

    def __post_init__(self) -> None:
        for name in ("steps", "check_every"):
            check_count(f"optimizer.{name}", getattr(self, name))
        check_count("optimizer.batch_size", self.batch_size, low=2, high=10**7)
        for name in ("resample_every", "patience"):
            check_count(f"optimizer.{name}", getattr(self, name), low=0)
        for name in ("lr", "weight_decay", "l1"):
            check_number(f"optimizer.{name}", getattr(self, name), strict=name == "lr")
        choose("schedule", self.schedule, SCHEDULES)
        if self.l1 and self.name == "lm":
            raise InvalidInput("optimizer.l1 is not a sum of squares, as lm needs. Use optimizer=adam.")

    @property
    def compares_losses(self) -> bool:
        """Whether a step evaluates the loss several times, which must then be free of noise."""
        return self.name in ("lm", "lbfgs")

    def share_of_rate(self, steps_done: int) -> float:
        return SCHEDULES[self.schedule](steps_done / self.steps)

    def set_rate(self, optimizer: torch.optim.Optimizer, share: float) -> None:
        optimizer.param_groups[0]["lr"] = self.lr * share

    def build(self, weights: Iterable[Tensor], average: Callable[[Tensor], Tensor]) -> torch.optim.Optimizer:
        if self.name == "lm":
            return LevenbergMarquardt(weights, self.weight_decay, average)
        if self.name == "lbfgs":
            # torch's tolerances are absolute, and its line search has no budget unless it is given one.
            return torch.optim.LBFGS(
                weights,
                max_iter=1,
                max_eval=25,
                tolerance_grad=0,
                tolerance_change=0,
                history_size=50,
                line_search_fn="strong_wolfe",
            )
        if self.name == "soap":
            return SOAP(weights, self.lr)
        if self.name == "sgd":
            return torch.optim.SGD(weights, self.lr, momentum=0.9)
        if self.name == "rmsprop":
            return torch.optim.RMSprop(weights, self.lr, foreach=True)
        return torch.optim.Adam(weights, self.lr, eps=1e-12, fused=True)


@dataclass(frozen=True, kw_only=True)
class OwnStage(Stage):
    """Of a user's optimiser. The schedule scales the rate that each of its groups begins with."""

    factory: OptimizerFactory
    keywords: dict[str, Any] = field(default_factory=dict)
    needs_closure: bool = False

    @property
    def compares_losses(self) -> bool:
        return self.needs_closure

    def set_rate(self, optimizer: torch.optim.Optimizer, share: float) -> None:
        for group in optimizer.param_groups:
            if isinstance(group.get("lr"), Real):
                group["lr"] = group.setdefault("initial_lr", group["lr"]) * share

    def build(self, weights: Iterable[Tensor], average: Callable[[Tensor], Tensor]) -> torch.optim.Optimizer:
        return self.factory(list(weights), **self.keywords)


def _own_stage(given: dict[str, Any], inherited: Mapping[str, Any], like_adam: dict[str, Any]) -> OwnStage:
    """Keys that are not a stage's go to the optimiser, as do `lr` and, if it has one, `weight_decay`."""
    factory, keywords = unwrapped(given.pop("name"))
    ours = {entry.name for entry in fields(Stage)} - {"lr"}
    if takes(factory, "weight_decay"):
        ours.remove("weight_decay")
    keywords |= {key: value for key, value in given.items() if key not in ours}
    optimizer = tried(factory, keywords, [torch.ones(2, 2)])
    is_line_search = needs_closure(optimizer)
    # Such a step is many iterations: 20, in torch's L-BFGS.
    usual = (
        DEFAULTS["lbfgs"] | {"steps": 100, "check_every": 5} if is_line_search else _FIRST_ORDER | like_adam
    )
    rate = optimizer.defaults.get("lr")
    chosen = {**usual, **inherited} | {key: value for key, value in given.items() if key in ours}
    chosen["lr"] = float(rate) if isinstance(rate, Real) else 1.0
    return OwnStage(
        name_of(factory), **chosen, factory=factory, keywords=keywords, needs_closure=is_line_search
    )


def plan(
    given: Mapping[str, Any], preferred: Mapping[str, Mapping[str, Any]], **inherited: float
) -> list[Stage]:
    """The stages of `given` and of its `then`, which inherits the penalties.

    `preferred` has a model's own defaults by optimiser. Its first entry is the model's choice.
    """
    own = {key: value for key, value in given.items() if key != "then" and value is not None}
    name = own.setdefault("name", next(iter(preferred)))
    if callable(name):
        stage: Stage = _own_stage(own, inherited, dict(preferred.get("adam", {})))
    elif isinstance(name, torch.optim.Optimizer):
        kind = type(name).__name__
        raise InvalidInput(
            f"optimizer is a {kind} that is already built. Give its class, as in optimizer={kind}."
        )
    else:
        usual = choose("optimizer", name, DEFAULTS) | dict(preferred.get(name, {}))
        stage = settings(Stage, "optimizer", own, **usual | inherited)
    then = given.get("then")
    if not then:
        return [stage]
    following = then if isinstance(then, Mapping) else {"name": then}
    return [stage, *plan(following, preferred, weight_decay=stage.weight_decay, l1=stage.l1)]
