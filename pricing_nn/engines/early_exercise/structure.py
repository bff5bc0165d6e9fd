"""What the numerical engines may assume of a payoff, from its shape."""

from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.contracts import American, Extreme, Linear
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate


def is_convex(trades: Trades) -> bool:
    """Whether the payoff is known to be convex in the spots. Its price then is too."""
    shape = trades.payoff.shape()
    if isinstance(shape, Extreme):
        return shape.struck_as_a_leg or trades.n_assets == 1
    return isinstance(shape, Linear)


def unbounded_in(trades: Trades) -> Tensor:
    """(n, d): the assets with which the payoff may grow without limit."""
    shape = trades.payoff.shape()
    if isinstance(shape, Linear):
        return shape.sign * trades.rows(shape.weights, trades.n_assets) > 0
    is_put = isinstance(shape, Extreme) and shape.sign < 0
    return torch.full_like(trades.spot, not is_put, dtype=torch.bool)


def kink_vol(trades: Trades) -> Tensor:
    """(n, d): the move in one asset's log spot that goes as far across the payoff's kinks as a year's noise."""
    shape, market, d = trades.payoff.shape(), trades.market, trades.n_assets
    if isinstance(shape, Linear):
        amounts = trades.rows(shape.weights, d) * trades.spot
        variance = (amounts[:, None] @ market.covariance() @ amounts[:, :, None])[:, 0]
        vol = variance.relu().sqrt() / amounts.abs().clamp(min=1e-100)
    else:
        itself = torch.eye(d, d + 1, dtype=torch.bool, device=trades.spot.device)
        vol = market.ratio_variances()[:, :d].masked_fill(itself, torch.inf).amin(2).sqrt()
    return trades.rows(vol, d).clamp(1e-6, 1e6)


def worth_stopping(trades: Trades, spot: Tensor, claim: Tensor, wait: Tensor) -> Tensor:
    """(..., n): where exercise may beat waiting for `wait` (n,) years, at spots (..., n, d).

    By Jensen's inequality, waiting for a convex payoff is worth at least the payoff of the forwards.
    """
    if not is_convex(trades):
        return claim != 0
    return claim > trades.market.discount(wait) * trades.payoff(trades.market.forward(spot, wait))


def pool_like_assets(trades: Trades, greeks: dict[str, Tensor]) -> dict[str, Tensor]:
    """Averages each Greek (n, ...) over the assets that could change places without changing the trade."""
    shape, market, d = trades.payoff.shape(), trades.market, trades.n_assets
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
    if "theta" in values and isinstance(trades.contract.exercise, American):
        values["theta"] = values["theta"].clamp(max=0)
    if "gamma_diagonal" in values and is_convex(trades):
        values["gamma_diagonal"] = values["gamma_diagonal"].relu()
    if "gamma" in values and is_convex(trades):
        values["gamma"] = values["gamma"] + (-values["gamma"].diagonal(0, 1, 2)).relu().diag_embed()
    return {name: replace(part, value=values[name]) for name, part in solution.items()}
