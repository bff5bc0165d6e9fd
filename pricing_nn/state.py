"""The small value types."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

from pricing_nn.errors import InvalidInput, Unsupported

# A number, a list with one entry an asset, a matrix or a Range as users write it; a tensor once bound.
Parameter = Any
# A tensor inside the package; NumPy for users who passed lists or arrays.
Array = Any


@dataclass(frozen=True)
class Range:
    """Every value from `low` to `high`, ends included. One network is trained for all of them."""

    low: float
    high: float

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "low", float(self.low))
            object.__setattr__(self, "high", float(self.high))
        except (TypeError, ValueError):
            raise InvalidInput(f"{self!r} needs two numbers, such as Range(0.1, 0.5).") from None
        if not self.low < self.high:
            raise InvalidInput(f"The range {self} is empty. Put the lower end first, or give one number.")

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


@dataclass(frozen=True)
class Estimate:
    """A value and its standard error, in price units. A formula gives its numerical error instead."""

    value: Array
    stderr: Array
    dof: int | None = None  # degrees of freedom, when the error comes from a few replicates
    n_paths: int | None = None  # the most that any trade took

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The two-sided confidence interval."""
        if not 0 < level < 1:
            raise InvalidInput(f"level is {level}. It is a probability, such as 0.95.")
        if self.dof is None:
            quantile = NormalDist().inv_cdf((1 + level) / 2)
        else:
            from scipy.special import stdtrit

            quantile = float(stdtrit(self.dof, (1 + level) / 2))
        return self.value - quantile * self.stderr, self.value + quantile * self.stderr

    def map(self, convert: Callable[[Array], Array]) -> "Estimate":
        return Estimate(convert(self.value), convert(self.stderr), self.dof, self.n_paths)


# Each Greek's number of trailing asset axes.
GREEKS = {"delta": 1, "gamma": 2, "vega": 1, "theta": 0, "rho": 0, "dividend_rho": 1, "corr_delta": 2}


@dataclass(frozen=True)
class Greeks:
    """Plain derivatives of the price, read as attributes. One that is not known raises `Unsupported`.

    delta (..., d) and gamma (..., d, d) are in spot, vega (..., d) in vol, rho (...) in rate and
    dividend_rho (..., d) in dividend. theta (...) is minus the derivative in maturity.
    corr_delta (..., d, d) moves the entries ij and ji together.
    """

    known: dict[str, Array]
    unknown: dict[str, str] = field(default_factory=dict)  # the reasons

    def __getattr__(self, name: str) -> Array:
        if name not in GREEKS:
            raise AttributeError(f"There is no Greek named {name!r}. There are: {', '.join(GREEKS)}.")
        if name not in self.known:
            raise Unsupported(f"{name} is not known: {self.unknown.get(name, 'it was not computed')}.")
        return self.known[name]
