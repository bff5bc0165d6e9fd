"""The pricing equation of a diffusion: under GBM, that of Black and Scholes on d assets."""

from collections.abc import Callable

import torch
from torch import Tensor

from pricing_nn.markets import Diffusion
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
    """(n,): V_T - drift . grad V - tr(covariance Hess V) / 2 + r V, which is zero for a true price.

    T is the maturity, and the derivatives are in the market's state: the spots, and any more that it has.
    Under GBM it is V_T - sum_i (r - q_i) S_i V_i - sum_ij cov_ij S_i S_j V_ij / 2 + r V.
    """
    differentiable, market = torch.is_grad_enabled(), trades.market
    assert isinstance(market, Diffusion)
    today, state = trades.maturity.new_zeros(1), market.today(trades.spot)
    drift, diffusion = market.drift(today, state), market.state_covariance(today, state) / 2
    with torch.enable_grad():
        state, maturity = state.clone().requires_grad_(), trades.maturity.clone().requires_grad_()
        value = price(trades.at_state(state).with_values(maturity=maturity))
        slopes, ageing = gradient(value, [state, maturity], create_graph=True)
        total = ageing - (drift * slopes).sum(1) + market.rate * value
        for i in range(state.shape[1]):
            (hessian_row,) = gradient(slopes[:, i], [state], create_graph=differentiable)
            total = total - (diffusion[:, i] * hessian_row).sum(1)
    return total if differentiable else total.detach()
