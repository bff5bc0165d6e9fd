"""What the numerical engines may assume of a payoff, from its shape."""

from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.contracts import American, Extreme, Linear
from pricing_nn.engines.early_exercise.pathwise import claim_and_exposure
from pricing_nn.markets import Carry
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def is_convex(trades: Trades) -> bool:
    """Whether the payoff is known to be convex in the spots. Its price then is too."""
    shape = trades.payoff.shape()
    if isinstance(shape, Extreme):
        return shape.struck_as_a_leg or trades.n_assets == 1
    return isinstance(shape, Linear)


def has_ridge(trades: Trades) -> bool:
    """Whether it peaks where two assets are level, as a call on the worst does. It is then exercised there."""
    return isinstance(trades.payoff.shape(), Extreme) and not is_convex(trades)


def unbounded_in(trades: Trades) -> Tensor:
    """(n, d): the assets with which the payoff may grow without limit."""
    shape = trades.payoff.shape()
    if isinstance(shape, Linear):
        return shape.sign * trades.rows(shape.weights, trades.n_assets) > 0
    is_put = isinstance(shape, Extreme) and shape.sign < 0
    return torch.full_like(trades.spot, not is_put, dtype=torch.bool)


def crossing_amounts(trades: Trades) -> Tensor:
    """(n, d): the slopes in the log spots of what the payoff pays on, or zeros if today's spots do not tell."""
    shape = trades.payoff.shape()
    if isinstance(shape, Linear):
        return shape.weights * trades.spot
    return claim_and_exposure(trades, trades.spot)[1]


def basket_vol(trades: Trades, amounts: Tensor) -> Tensor:
    """(n,): the yearly standard deviation of holding these amounts (n, d) of money in the assets."""
    return (amounts[:, None] @ trades.gbm.covariance() @ amounts[:, :, None])[:, 0, 0].relu().sqrt()


def kink_vol(trades: Trades) -> Tensor:
    """(n, d): the move in one asset's log spot that goes as far across the payoff's kinks as a year's noise.

    A rainbow has a kink against each other asset and against cash. So may a user's payoff.
    """
    d = trades.n_assets
    itself = torch.eye(d, d + 1, dtype=torch.bool, device=trades.spot.device)
    vol = trades.gbm.ratio_variances()[:, :d].masked_fill(itself, torch.inf).amin(2).sqrt()
    if not trades.payoff.leader():
        amounts = crossing_amounts(trades)
        vol = torch.where(amounts != 0, basket_vol(trades, amounts)[:, None] / amounts.abs(), vol)
    return trades.rows(vol, d).clamp(1e-6, 1e6)


def worth_stopping(
    trades: Trades, spot: Tensor, claim: Tensor, wait: Tensor, drops: Tensor | float = 0.0
) -> Tensor:
    """(..., n): where exercise may beat waiting for `wait` (n,) years, at spots (..., n, d).

    By Jensen's inequality, waiting for a convex payoff is worth at least the payoff of the forwards. Cash
    dividends take `drops` (n, d) off those.
    """
    if not is_convex(trades):
        return claim != 0
    forward = (trades.market.forward(spot, wait) - drops).relu()
    waiting = trades.market.discount(wait) * trades.payoff(forward)
    return (claim > 0) & (claim - waiting > 1e-14 * (claim + spot.sum(-1)))  # more than rounding


def pool_like_assets(trades: Trades, greeks: dict[str, Tensor]) -> dict[str, Tensor]:
    """Averages each Greek (n, ...) over the assets that could change places without changing the trade."""
    shape, market, d = trades.payoff.shape(), trades.gbm, trades.n_assets
    if shape is None or d == 1:
        return greeks
    marks = [trades.spot, market.vol, market.dividend, market.corr.sort(2).values.cumsum(2).sum(2)]
    if isinstance(shape, Linear):
        marks.append(shape.weights)
    columns = torch.stack([trades.rows(mark, d) for mark in marks])
    alike = (columns[..., None] == columns[..., None, :]).all(0).to(trades.spot)
    eye = torch.eye(d).to(alike)

    def pooled(greek: Tensor, alike: Tensor) -> Tensor:
        if greek.ndim == 2:
            return (alike @ greek[..., None])[..., 0] / alike.sum(2)
        pairs = (alike @ (greek * (1 - eye)) @ alike) / (alike @ (1 - eye) @ alike).clamp(min=1)
        return pairs * (1 - eye) + pooled(greek.diagonal(0, 1, 2), alike).diag_embed()

    # Assets with the same correlations in another order cannot change places.
    exchangeable = (pooled(market.corr, alike) - market.corr).abs().amax((1, 2)) < 1e-12
    alike = torch.where(exchangeable[:, None, None], alike, eye)
    return {name: greek if greek.ndim == 1 else pooled(greek, alike) for name, greek in greeks.items()}


def within_bounds(trades: Trades, solution: dict[str, Estimate]) -> dict[str, Estimate]:
    """Moves each value that is past a bound which the true one keeps onto that bound. It can only come nearer."""
    values = {name: part.value for name, part in solution.items()}
    if "price" in values and trades.payoff.shape() is not None:
        values["price"] = values["price"].relu()
    if "price" in values and trades.contract.can_be_claimed_today:
        values["price"] = values["price"].maximum(trades.payoff(trades.spot))
    # Cash dividends, and a smile that follows the spot, can give theta and gamma either sign.
    has_signs = not isinstance(trades.market, Carry)
    if has_signs and "theta" in values and isinstance(trades.contract.exercise, American):
        values["theta"] = values["theta"].clamp(max=0)
    if has_signs and "gamma_diagonal" in values and is_convex(trades):
        values["gamma_diagonal"] = values["gamma_diagonal"].relu()
    if has_signs and "gamma" in values and is_convex(trades):
        values["gamma"] = values["gamma"] + (-values["gamma"].diagonal(0, 1, 2)).relu().diag_embed()
    return {name: replace(part, value=values[name]) for name, part in solution.items()}
