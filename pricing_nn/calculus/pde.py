"""The Black-Scholes equation on d assets."""

from collections.abc import Callable

import torch
from torch import Tensor

from pricing_nn.problem import Trades

PriceFunction = Callable[[Trades], Tensor]  # present values (n,), each from its own row


def gradient(total: Tensor, inputs: list[Tensor], create_graph: bool) -> tuple[Tensor, ...]:
    """Of the sum over rows, which is each row's own. Zero for an input that is not used."""
    if not total.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(
        total.sum(), inputs, create_graph=create_graph, retain_graph=True, materialize_grads=True
    )


def residual(price: PriceFunction, trades: Trades) -> Tensor:
    """(n,): V_T - sum_i (r - q_i) S_i V_i - sum_ij cov_ij S_i S_j V_ij / 2 + r V, zero for a true price."""
    differentiable, market = torch.is_grad_enabled(), trades.market
    drift = market.growth() * trades.spot
    diffusion = trades.spot[:, :, None] * market.covariance() * trades.spot[:, None, :] / 2
    with torch.enable_grad():
        spot, maturity = trades.spot.clone().requires_grad_(), trades.maturity.clone().requires_grad_()
        value = price(trades.with_values(spot=spot, maturity=maturity))
        delta, ageing = gradient(value, [spot, maturity], create_graph=True)
        total = ageing - (drift * delta).sum(1) + market.rate * value
        for i in range(trades.n_assets):
            (gamma_row,) = gradient(delta[:, i], [spot], create_graph=differentiable)
            total = total - (diffusion[:, i] * gamma_row).sum(1)
    return total if differentiable else total.detach()
