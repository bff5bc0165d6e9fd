"""Everything that decides a run's result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lightning import Callback
from lightning.pytorch.loggers import Logger

from pricing_nn.errors import InvalidInput, choose
from pricing_nn.models.loss_terms import Losses
from pricing_nn.problem import Problem
from pricing_nn.settings import check_count
from pricing_nn.training.plain import plain

Choice = str | Callable[..., Any] | Mapping[str, Any] | None


def named(group: str, choice: Choice) -> dict[str, Any]:
    """The keys of a config group, from those or from its `name` alone."""
    if isinstance(choice, list | tuple):
        raise InvalidInput(
            f"{group} is a list. Give one, or a mapping: an optimizer's `then` is its next stage."
        )
    if choice is None:
        return {}
    return plain(choice) if isinstance(choice, Mapping) else {"name": choice}


def listed(keyword: str, given: object, kind: type) -> list[Any]:
    """One or several of Lightning's callbacks or loggers."""
    if given is None or given is False:
        return []
    entries = list(given) if isinstance(given, list | tuple) else [given]
    for entry in entries:
        if not isinstance(entry, kind):
            raise InvalidInput(
                f"{keyword} has {entry!r:.80}. Give instances of {kind.__name__} from lightning.pytorch, "
                "and not their classes or those of pytorch_lightning."
            )
    return entries


@dataclass(frozen=True)
class TrainerOptions:
    max_steps: int | None = None  # by default, the sum of the stages' steps
    accelerator: str = "auto"
    devices: int = 1
    threads: int | None = None
    test_points: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        choose("trainer.accelerator", self.accelerator, dict.fromkeys(["auto", "cpu", "cuda", "gpu"]))
        limits = {
            "max_steps": (0, 10**9),
            "devices": (1, 64),
            "threads": (1, 1024),
            "test_points": (8, 10**6),
        }
        for name, (low, high) in limits.items():
            if getattr(self, name) is not None:
                check_count(f"trainer.{name}", getattr(self, name), low, high)


@dataclass(frozen=True)
class Recipe:
    problem: Problem
    model: Mapping[str, Any]
    network: Mapping[str, Any] = field(default_factory=dict)
    optimizer: Mapping[str, Any] = field(default_factory=dict)
    trainer: TrainerOptions = field(default_factory=TrainerOptions)
    seed: int = 0
    losses: Losses = None
    callbacks: Sequence[Callback] = ()
    loggers: Sequence[Logger] = ()

    def __post_init__(self) -> None:
        check_count("seed", self.seed, low=0, high=2**32 - 1)
        if not isinstance(self.problem, Problem):
            raise InvalidInput(f"{self.problem!r} is not a problem. Give pn.Problem(contract, market).")
