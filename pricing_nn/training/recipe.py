"""Everything that decides a run's result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pricing_nn.errors import InvalidInput, choose
from pricing_nn.problem import Problem
from pricing_nn.settings import check_count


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

    def __post_init__(self) -> None:
        check_count("seed", self.seed, low=0, high=2**32 - 1)
        if not isinstance(self.problem, Problem):
            raise InvalidInput(f"{self.problem!r} is not a problem. Give pn.Problem(contract, market).")
