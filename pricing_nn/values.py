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

# An `error` is a bound at the confidence of three standard errors, which a normal miss passes 0.3% of the time.
SIGMAS = 3.0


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


def _quantile(probability: float, dof: int | None) -> float:
    if dof is None:
        return NormalDist().inv_cdf(probability)
    from scipy.special import stdtrit

    return float(stdtrit(dof, probability))


def sigmas(dof: int | None) -> float:
    """The standard errors in an `error`: three, widened by Student's t if they come from few replicates."""
    return SIGMAS if dof is None else _quantile(NormalDist().cdf(SIGMAS), dof)


@dataclass(frozen=True)
class Estimate:
    """A value and its standard error, in price units. A formula gives its numerical error instead.

    `dof` is the degrees of freedom, if the error comes from a few replicates. `n_paths` is the most that any trade took.
    """

    value: Array
    stderr: Array
    dof: int | None = None
    n_paths: int | None = None

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """The two-sided confidence interval."""
        if not 0 < level < 1:
            raise InvalidInput(f"level is {level}. It is a probability, such as 0.95.")
        reach = _quantile((1 + level) / 2, self.dof) * self.stderr
        return self.value - reach, self.value + reach

    @property
    def error(self) -> Array:
        """How far off the value may be: the `error` of books."""
        return sigmas(self.dof) * self.stderr

    def widened(self, stderr: Array) -> "Estimate":
        """With another source of error added."""
        return Estimate(self.value, self.stderr + stderr, self.dof, self.n_paths)

    def map(self, convert: Callable[[Array], Array]) -> "Estimate":
        return Estimate(convert(self.value), convert(self.stderr), self.dof, self.n_paths)


# Each Greek's number of trailing asset axes.
GREEKS = {"delta": 1, "gamma": 2, "vega": 1, "theta": 0, "rho": 0, "dividend_rho": 1, "corr_delta": 2}


@dataclass(frozen=True)
class Greeks:
    """Plain derivatives of the price, read as attributes. One that is not known raises `Unsupported`.

    delta (..., d) and gamma (..., d, d) are in spot, vega (..., d) in vol, rho (...) in rate and
    dividend_rho (..., d) in dividend. theta (...) is minus the derivative in maturity.
    corr_delta (..., d, d) moves the entries ij and ji together. The slope in another of a market's numbers has
    that number's name and shape, as in `vol_of_vol_slope`.

    Each has an error of the same shape and units, as in `delta_error`: a bound that holds 99 times in 100.
    """

    known: dict[str, Array]
    unknown: dict[str, str] = field(default_factory=dict)  # the reasons
    errors: dict[str, Array] = field(default_factory=dict)

    def __getattr__(self, attribute: str) -> Array:
        name = attribute.removesuffix("_error")
        if name not in GREEKS and not name.endswith("_slope"):
            raise AttributeError(f"There is no Greek named {name!r}. There are: {', '.join(GREEKS)}.")
        if name not in self.known:
            raise Unsupported(f"{name} is not known: {self.unknown.get(name, 'it was not computed')}.")
        if name == attribute:
            return self.known[name]
        if name not in self.errors:
            raise Unsupported(
                f"The error of {name} was never measured. Train again, or use pn.classical_greeks."
            )
        return self.errors[name]
