"""Today's choice between exercising and holding on, and what it does to the Greeks."""

import torch
from torch import Tensor

from pricing_nn.calculus import autograd_greeks
from pricing_nn.engines.early_exercise.pathwise import claim_and_exposure
from pricing_nn.engines.early_exercise.structure import kink_vol, worth_stopping
from pricing_nn.problem import Trades

# Chances of being in the exercise region soon, between which the spot counts as beside the boundary.
_BESIDE = (2e-3, 1 - 1e-4)


def exercised_today(trades: Trades, holding: Tensor, wait: Tensor, drops: Tensor | float = 0.0) -> Tensor:
    """(n,), from the value of holding on until the next date, which is `wait` years away."""
    claim = trades.payoff(trades.spot)
    if not trades.contract.can_be_claimed_today:
        return torch.zeros_like(claim, dtype=torch.bool)
    return (claim >= holding) & worth_stopping(trades, trades.spot, claim, wait, drops)


def payoff_greeks(trades: Trades, like: dict[str, Tensor]) -> dict[str, Tensor]:
    """Those of exercise today, for the names of `like`. A payoff without a shape may be curved."""
    greeks = {name: torch.zeros_like(value) for name, value in like.items()}
    if trades.payoff.shape() is None:
        gamma = autograd_greeks(lambda trades: trades.payoff(trades.spot), trades)["gamma"]
        greeks |= {"gamma": gamma, "gamma_diagonal": gamma.diagonal(0, 1, 2)}
    greeks["delta"] = claim_and_exposure(trades, trades.spot)[1] / trades.spot
    return {name: greeks[name] for name in like}


def boundary_doubts(trades: Trades, wait: Tensor, chance: Tensor) -> dict[str, Tensor]:
    """Errors of an American that is solved with dates, where its spot is beside the exercise boundary.

    Dates move the boundary by about the noise of the first few, which take `wait` years, and every level errs on
    the same side. `chance` (n,) is that of being in the exercise region then. For a spot that near, gamma may be 0
    or its value at the boundary, which the PDE gives from the income that holding on forgoes. The other Greeks are
    in doubt by that gamma, times the distance, times how fast their input moves the boundary.
    """
    market, maturity = trades.gbm, trades.maturity
    claim, exposure = claim_and_exposure(trades, trades.spot)
    beside = (chance > _BESIDE[0]) & (chance < _BESIDE[1])
    income = (market.rate * claim - (market.growth() * exposure).sum(1)).abs()
    distance = torch.where(beside, 1.2 * wait.sqrt(), 0)
    # These two are in a Brownian motion across the boundary.
    curvature = torch.where(beside, 3 * income, 0)
    slope = curvature * distance
    per_vol = 1 / kink_vol(trades)
    per_spot = per_vol / trades.spot
    share = (market.vol * per_vol).clamp(max=1)
    swing = slope * maturity.sqrt()
    carry = distance * maturity.sqrt() * (claim.abs() + exposure.abs().sum(1))
    gamma = 2 * curvature[:, None, None] * per_spot[:, :, None] * per_spot[:, None, :]
    return {
        "price": slope * distance / 8,
        "delta": slope[:, None] * per_spot,
        "gamma": gamma,
        "gamma_diagonal": gamma.diagonal(0, 1, 2),
        "vega": swing[:, None] * per_vol,
        "theta": swing / (2 * maturity),
        "rho": carry,
        "dividend_rho": carry[:, None] * share,
        "corr_delta": swing[:, None, None] * share[:, :, None] * share[:, None, :],
    }
