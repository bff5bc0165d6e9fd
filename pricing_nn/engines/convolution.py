"""A lognormal price that is watched on set dates against one level, by backward convolution on a grid.

Between dates the move is exactly normal, so each step back is an integral over the living side of the level
(Andricopoulos, Widdicks, Duck and Newton, 2003). The integrand is smooth there, and the trapezoid rule with
Gregory's end correction converges at high order. Payments are linear in the price, and are integrated exactly.

Everything is in x = log(price / level), and money is in units of the level.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import bernoulli, ndtr

from pricing_nn import progress

REACH = 8.5  # standard deviations that the grid and each kernel cover
_CORRECTED = 8  # nodes; more would give some a negative weight
_LARGEST_LOG = 700.0  # whose exponential is finite


@dataclass(frozen=True)
class Payment:
    """cash + shares exp(x), if x lies between `low` and `high`."""

    cash: float
    shares: float
    low: float = -math.inf
    high: float = math.inf

    def within(self, low: float, high: float) -> "Payment":
        return Payment(self.cash, self.shares, max(self.low, low), min(self.high, high))


@dataclass(frozen=True)
class Walk:
    """The log price on `times`: the watched dates after today, and then the maturity, in years."""

    times: np.ndarray
    vol: float
    rate: float
    dividend: float

    @property
    def steps(self) -> np.ndarray:
        return np.diff(self.times, prepend=0.0)

    @property
    def drift(self) -> float:
        return self.rate - self.dividend - self.vol**2 / 2

    def value(self, payment: Payment, x: np.ndarray, years: float) -> np.ndarray:
        """At each x, the present value of a payment that is made `years` later."""
        if payment.low >= payment.high or payment.cash == payment.shares == 0:
            return np.zeros_like(x)
        width, median = self.vol * math.sqrt(years), x + self.drift * years
        low, high = (payment.low - median) / width, (payment.high - median) / width
        forward = np.exp(np.minimum(median + width**2 / 2, _LARGEST_LOG))
        mean = payment.cash * _between(low, high) + payment.shares * forward * _between(
            low - width, high - width
        )
        return math.exp(-self.rate * years) * mean

    def density(self, move: np.ndarray, years: float) -> np.ndarray:
        """Of a move of the log price over `years`, discounted."""
        width = self.vol * math.sqrt(years)
        exponent = -self.rate * years - ((move - self.drift * years) / width) ** 2 / 2
        return np.exp(exponent) / (width * math.sqrt(2 * math.pi))

    def span(self, years: float) -> tuple[float, float]:
        """The least and the greatest move over `years` that matter, to cash or to shares."""
        reach = REACH * self.vol * math.sqrt(years)
        return self.drift * years - reach, (self.drift + self.vol**2) * years + reach


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The normal chance of an interval, from the tail that keeps its digits."""
    sign = np.where(low > 0, -1.0, 1.0)
    return sign * (ndtr(sign * high) - ndtr(sign * low))


@dataclass(frozen=True)
class Claim:
    side: int  # 1 if it lives above the level, -1 if below
    at_maturity: tuple[Payment, ...]
    # What it becomes past the level on an earlier date, from the years left and its own value at the level.
    at_hit: Callable[[float, float], Payment]


def dead_side(side: int) -> tuple[float, float]:
    return (-math.inf, 0.0) if side == 1 else (0.0, math.inf)


@dataclass(frozen=True)
class Mesh:
    """The nodes side x spacing x j, for j from `first` to `last`. Node 0 is the level."""

    spacing: float
    first: int
    last: int

    @classmethod
    def around(cls, x: float, side: int, walk: Walk, nodes_a_width: float) -> "Mesh":
        spacing = min(walk.vol * math.sqrt(walk.steps.min()), 1.0) / nodes_a_width
        ends = [
            side * (x + move) for years in walk.times[-1] * np.linspace(0, 1, 33) for move in walk.span(years)
        ]
        first = max(0, math.floor(min(ends) / spacing))
        first = 0 if first < 2 * _CORRECTED else first
        return cls(spacing, first, max(math.ceil(max(ends) / spacing), first + 4 * _CORRECTED))

    def work(self, walk: Walk) -> float:
        """The multiplications of one pass."""
        kernels = 2 * REACH * walk.vol * np.sqrt(walk.steps) + walk.vol**2 * walk.steps
        return (self.last - self.first) * (kernels[1:-1].sum() / self.spacing + 100)

    def is_finite(self) -> bool:
        return self.spacing * self.last < _LARGEST_LOG - 50

    def weights(self) -> np.ndarray:
        weights = np.full(self.last - self.first + 1, self.spacing)
        if self.first == 0:
            weights[:_CORRECTED] *= _gregory()
        return weights


@cache
def _gregory() -> np.ndarray:
    """The first weights of the trapezoid rule that cancel the Euler-Maclaurin terms at its end."""
    powers = np.arange(_CORRECTED)
    moments = bernoulli(_CORRECTED)[1:] / (powers + 1)
    return 1 + np.linalg.solve(np.vander(powers, increasing=True).T.astype(float), moments)


def present_values(claim: Claim, walk: Walk, mesh: Mesh, x: np.ndarray) -> np.ndarray:
    """At each x of today, for a claim that is alive. They must be near the x that the mesh was made for."""
    steps, side = walk.steps, claim.side
    if len(steps) == 1:
        return sum((walk.value(payment, x, steps[0]) for payment in claim.at_maturity), np.zeros_like(x))
    nodes, weights = side * mesh.spacing * np.arange(mesh.first, mesh.last + 1), mesh.weights()
    value = sum(
        (walk.value(payment, nodes, steps[-1]) for payment in claim.at_maturity), np.zeros_like(nodes)
    )

    @cache  # most schedules have few different steps
    def step_back(years: float) -> Callable[[np.ndarray, Payment], np.ndarray]:
        low, high = sorted(side * move / mesh.spacing for move in walk.span(years))
        offsets = np.arange(math.floor(low), math.ceil(high) + 1)
        kernel = walk.density(side * mesh.spacing * offsets, years)
        unit_cash = walk.value(Payment(1, 0, *dead_side(side)), nodes, years)
        unit_share = walk.value(Payment(0, 1, *dead_side(side)), nodes, years)
        before, after = max(0, -offsets[0]), max(0, offsets[-1])
        padded = np.zeros(before + len(nodes) + after)
        read = padded[before + offsets[0] :][: len(nodes) + len(kernel) - 1]

        def step(value: np.ndarray, hit: Payment) -> np.ndarray:
            np.multiply(weights, value, out=padded[before : before + len(nodes)])
            return np.correlate(read, kernel) + hit.cash * unit_cash + hit.shares * unit_share

        return step

    def at_hit(date: int) -> Payment:
        return claim.at_hit(walk.times[-1] - walk.times[date], value[0] if mesh.first == 0 else 0.0)

    # Equal steps that rounding has made unequal share a kernel.
    rounded = np.round(steps / walk.times[-1], 15).tolist()
    for date in range(len(steps) - 2, 0, -1):
        value = step_back(rounded[date] * walk.times[-1])(value, at_hit(date))
    progress.tick()
    living = walk.density(nodes - x[:, None], steps[0]) @ (weights * value)
    return living + walk.value(at_hit(0).within(*dead_side(side)), x, steps[0])
