"""Prices on fresh paths, less a frozen martingale control if there is one.

The control adds no bias. Under a market that must be stepped, that of the steps is measured and counted.
"""

import copy
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.contracts import Grid
from pricing_nn.engines.sampled import rare_payment
from pricing_nn.errors import InvalidInput
from pricing_nn.pricer.step_bias import stepped_average
from pricing_nn.problem import Trades
from pricing_nn.settings import check_count, check_number
from pricing_nn.simulation import MAX_PATHS, Noise, average, replicates
from pricing_nn.surrogates import RegressionSurrogate, Surrogate
from pricing_nn.surrogates.walk import walk
from pricing_nn.values import Estimate

DEFAULT_PATHS = 10_000
FIRST_FOR_A_TOLERANCE = 2048  # enough to see the rare large residuals
MOST_FOR_A_TOLERANCE = 2**24


@dataclass(frozen=True)
class Simulation:
    n_paths: int | None = None
    tolerance_bp: float | None = None
    seed: int = 0
    sampling: str = "pseudo"
    control: bool = True
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        check_count("seed", self.seed, low=0)
        if self.n_paths is not None:
            check_count("n_paths", self.n_paths, low=4, high=MAX_PATHS)
        if self.tolerance_bp is not None:
            check_number("tolerance_bp", self.tolerance_bp, strict=True)
        if self.dtype not in (torch.float32, torch.float64):
            raise InvalidInput(f"dtype is {self.dtype}. Give torch.float32 or torch.float64.")

    def path_counts(self) -> tuple[int, int]:
        """How many to begin with, and the most."""
        if self.tolerance_bp is None:
            return (self.n_paths or DEFAULT_PATHS,) * 2
        most = self.n_paths or MOST_FOR_A_TOLERANCE
        return min(most, FIRST_FOR_A_TOLERANCE), most


def _controller(surrogate: Surrogate, like: Tensor) -> RegressionSurrogate | None:
    """The surrogate with its control alone, in the precision and on the device of `like`."""
    if not isinstance(surrogate, RegressionSurrogate) or surrogate.control is None:
        return None
    controller = copy.copy(surrogate)
    controller._modules = {"control": copy.deepcopy(surrogate.control).to(like)}
    return controller


@torch.no_grad()
def simulate(surrogate: Surrogate, trades: Trades, how: Simulation) -> Estimate:
    """`trades` are in the problem's money. They share their random numbers."""
    is_stepped = bool(trades.market.steps_a_year)
    tolerance = (how.tolerance_bp or 0) * trades.basis_point()
    grid = surrogate.grid if isinstance(surrogate, RegressionSurrogate) else trades.grid()
    # A jump that no path met must not pass for certainty.
    unseen = 0.0 if trades.payoff.is_continuous() else rare_payment(trades, continuous=False)
    trades = trades.with_shared_market().to(how.dtype)
    controller = _controller(surrogate, trades.spot) if how.control else None

    def payments(rows: Tensor, grid: Grid, normals: Tensor) -> Tensor:
        part = trades if len(trades) == 1 else trades[rows]
        if controller is None:
            return part.discounted_payoff(part.path(grid, normals))
        walked = walk(part, grid, normals)
        pieces = walked.pieces() if is_stepped else [walked]
        return torch.cat([controller.less_control(part, piece) for piece in pieces])

    def noises(grid: Grid) -> list[Noise]:
        return replicates(how.sampling, trades.n_drivers, grid, trades.spot, how.seed)

    first, most = how.path_counts()
    if is_stepped:
        estimate = stepped_average(
            payments, noises, trades.market, grid, tolerance, first, most, unseen
        ).estimate
    else:
        cost = 16 / trades.n_assets**0.5 if controller else 1
        estimate = average(
            lambda rows, z: payments(rows, grid, z), noises(grid), tolerance, first, most, cost, unseen=unseen
        )
    if how.tolerance_bp is not None and (estimate.stderr > tolerance).any():
        advice = "Raise n_paths"
        if is_stepped and (estimate.n_paths or 0) < most:
            advice = "The bias of the finest steps is too large for it: raise tolerance_bp"
        warnings.warn(f"{estimate.n_paths:,} paths did not reach tolerance_bp. {advice}.", stacklevel=4)
    return estimate
