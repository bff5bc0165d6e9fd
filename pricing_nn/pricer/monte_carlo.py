"""Unbiased prices on fresh paths, less a frozen martingale control if there is one."""

import copy
import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.engines.sampled import rare_payment
from pricing_nn.errors import InvalidInput
from pricing_nn.problem import Trades
from pricing_nn.settings import check_count, check_number
from pricing_nn.simulation import MAX_PATHS, average, replicates
from pricing_nn.surrogates import RegressionSurrogate, Surrogate
from pricing_nn.values import Estimate

DEFAULT_PATHS = 10_000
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


@torch.no_grad()
def simulate(surrogate: Surrogate, trades: Trades, how: Simulation) -> Estimate:
    """`trades` are in the problem's money. They share their random numbers."""
    tolerance = (how.tolerance_bp or 0) * trades.basis_point()
    regression = surrogate if isinstance(surrogate, RegressionSurrogate) else None
    grid = regression.grid if regression else trades.grid()
    # A jump that no path met must not pass for certainty.
    unseen = 0.0 if trades.payoff.is_continuous() else rare_payment(trades, continuous=False)
    trades = trades.with_shared_market().to(how.dtype)
    controller = None
    if regression and regression.control and how.control:
        controller = copy.copy(regression)
        controller._modules = {"control": copy.deepcopy(regression.control).to(trades.spot)}

    def integrand(rows: Tensor, normals: Tensor) -> Tensor:
        part = trades if len(trades) == 1 else trades[rows]
        return (
            controller.controlled_payoff(part, normals)
            if controller
            else part.discounted_payoff(part.path(grid, normals))
        )

    first = most = how.n_paths or DEFAULT_PATHS
    if how.tolerance_bp is not None:
        most = how.n_paths or MOST_FOR_A_TOLERANCE
        first = min(most, 2048)  # enough to see the rare large residuals
    noises = replicates(how.sampling, trades.n_assets, grid, trades.spot, how.seed)
    cost = 16 / trades.n_assets**0.5 if controller else 1
    estimate = average(integrand, noises, tolerance, first, most, cost, unseen=unseen)
    if how.tolerance_bp is not None and (estimate.stderr > tolerance).any():
        warnings.warn(f"{estimate.n_paths:,} paths did not reach tolerance_bp. Raise n_paths.", stacklevel=4)
    return estimate
