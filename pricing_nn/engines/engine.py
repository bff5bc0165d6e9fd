"""What every classical engine is."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.parameters import check_count, check_number
from pricing_nn.problem import Trades
from pricing_nn.simulation import average, power_of_two, replicates
from pricing_nn.simulation.averaging import Integrand
from pricing_nn.state import GREEKS, Estimate


@dataclass(frozen=True)
class Effort:
    """How hard a random engine works: until the standard error is `tolerance` bp, or up to `max_paths`."""

    tolerance: float = 0.1
    max_paths: int = 2**22
    seed: int = 0
    greeks: tuple[str, ...] = tuple(GREEKS)  # those wanted; "gamma_diagonal" (n, d) spares the cross-gammas
    greek_tolerance: float = 1.0  # times the errors of `greek_aim`

    def __post_init__(self) -> None:
        check_number("tolerance_bp", self.tolerance)
        check_number("tolerance", self.greek_tolerance, strict=True)
        check_count("max_paths", self.max_paths, high=2**32)
        check_count("seed", self.seed, low=0)


def sobol_points(dimension: int, most: int, effort: Effort, like: Tensor) -> Tensor:
    """One set of normals (paths, dimension), for Greeks whose every bump must see the same."""
    (noise,) = replicates("sobol", dimension, Grid(), like, effort.seed, 1)
    return noise.draw(power_of_two(min(most, effort.max_paths)))[:, :, 0].T


def sobol_mean(integrand: Integrand, dimension: int, trades: Trades, effort: Effort, first: int) -> Estimate:
    """`integrand` takes rows and normals (paths, dimension)."""
    noises = replicates("sobol", dimension, Grid(), trades.spot, effort.seed)
    tolerance = effort.tolerance * trades.basis_point()
    return average(
        lambda rows, normals: integrand(rows, normals[:, :, 0].T), noises, tolerance, first, effort.max_paths
    )


class Engine:
    name: ClassVar[str]
    handles: ClassVar[frozenset[str]] = frozenset()  # its contracts' traits; none for plain European ones
    cost: ClassVar[int] = 0  # a trade takes: 0 microseconds, 1 milliseconds, 2 a second or so, 3 many seconds
    batch_size: ClassVar[int] = 2**16  # rows that are worth pricing together, and take a few seconds at most

    def covers(self, trades: Trades) -> Tensor:
        """(n,): the rows that it can price."""
        return self.everywhere(trades, True)

    @staticmethod
    def everywhere(trades: Trades, answer: bool) -> Tensor:
        return torch.full((len(trades),), answer, device=trades.spot.device)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        raise NotImplementedError

    def greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        """Each of `effort.greeks`, with its error."""
        found = self._greeks(trades, effort)
        found = {k: v if isinstance(v, Estimate) else Estimate(v, 1e-12 + 0 * v) for k, v in found.items()}
        found.setdefault("corr_delta", found["gamma"].map(torch.zeros_like)) if "gamma" in found else None
        if "gamma" in found:
            found["gamma_diagonal"] = found["gamma"].map(lambda gamma: gamma.diagonal(0, 1, 2))
        return {name: found[name] for name in effort.greeks}

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        """At least those of `effort.greeks`. The whole of gamma will do for its diagonal."""
        raise NotImplementedError
