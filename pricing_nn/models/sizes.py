"""How large a network, and how long a run, each kind of problem gets by default."""

from dataclasses import dataclass

from pricing_nn.problem import Problem
from pricing_nn.surrogates import KinkSurrogate, RainbowSurrogate, Surrogate
from pricing_nn.surrogates.kink import structure


@dataclass(frozen=True)
class Size:
    width: int
    depth: int
    points: int  # in a Levenberg-Marquardt batch
    steps: int
    resample_every: int = 10


def default_size(problem: Problem, form: type[Surrogate], model: str) -> Size:
    parametric = bool({"vol", "corr"} & set(problem.ranges))
    if form is KinkSurrogate:
        if structure(problem).lognormal:
            return Size(16, 2, 1500, 500 if model == "mlp" else 300)
        return Size(24, 3, 5000, 200) if parametric else Size(20, 2, 3000, 120)
    if form is RainbowSurrogate:
        return Size(28, 3, 6000, 200) if parametric else Size(20, 2, 2500, 60)
    return Size(20, 3, 3000, 200)
