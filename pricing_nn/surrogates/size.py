"""How large a network, and how long a run, a form gets by default."""

from dataclasses import dataclass
from typing import Any

from pricing_nn.problem import Problem


@dataclass(frozen=True)
class Size:
    network: dict[str, Any]
    lm: dict[str, Any]  # the Levenberg-Marquardt stage


def exact(width: int, depth: int, points: int, steps: int) -> Size:
    """For a function of two features, which a small network matches to seven digits."""
    return Size({"width": width, "depth": depth}, {"batch_size": points, "steps": steps})


def fitted(width: int, depth: int, points: int, steps: int, resample_every: int) -> Size:
    """For a function that no small network matches exactly, so that fresh points matter more than digits."""
    return Size(
        {"width": width, "depth": depth, "activation": "swish", "precision": 32},
        {"batch_size": points, "steps": steps, "resample_every": resample_every, "schedule": "cooldown"},
    )


def has_ranged_covariance(problem: Problem) -> bool:
    return bool({"vol", "corr"} & problem.ranges.keys())
