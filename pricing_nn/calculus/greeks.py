"""Greeks by autograd, and from each other."""

from collections.abc import Collection

import torch
from torch import Tensor

from pricing_nn.calculus.pde import PriceFunction, gradient
from pricing_nn.problem import Trades


def autograd_greeks(price: PriceFunction, trades: Trades, inputs: Collection[str] = ()) -> dict[str, Tensor]:
    """The price, delta and gamma, and the Greek of each of `inputs`, as `trades.greek_inputs()` names it."""
    values = trades.values()
    differentiable = torch.is_grad_enabled() and any(value.requires_grad for value in values.values())
    with torch.inference_mode(False), torch.enable_grad():
        trades = trades.map(lambda value: value.clone() if value.is_inference() else value)
        leaves = {
            k: trades.rows(values[k], *values[k].shape[1:]).clone().requires_grad_()
            for k in ("spot", *inputs)
        }
        value = price(trades.with_values(**leaves))
        delta, *slopes = gradient(value, list(leaves.values()), create_graph=True)
        gamma = torch.stack(
            [gradient(row, [leaves["spot"]], differentiable)[0] for row in delta.unbind(1)], 1
        )
    greeks = {"price": value, "delta": delta, "gamma": (gamma + gamma.mT) / 2}
    greek_of = {name: greek for greek, name in trades.greek_inputs().items()}
    for name, slope in zip(inputs, slopes):
        greeks[greek_of[name]] = -slope if name == "maturity" else slope
    if "corr" in inputs:
        greeks["corr_delta"] = _off_diagonal(greeks["corr_delta"] + greeks["corr_delta"].mT)
    return greeks if differentiable else {name: greek.detach() for name, greek in greeks.items()}


def autograd_vega(price: PriceFunction, trades: Trades) -> Tensor:
    """(n, d): the slope in the market's `shifted_vol`, for a market in which no one number is the volatility."""
    differentiable = torch.is_grad_enabled() and any(
        value.requires_grad for value in trades.values().values()
    )
    with torch.inference_mode(False), torch.enable_grad():
        trades = trades.map(lambda value: value.clone() if value.is_inference() else value)
        change = torch.zeros_like(trades.spot).requires_grad_()
        return gradient(price(trades.with_vol_shifted(change)), [change], differentiable)[0]


def _off_diagonal(matrix: Tensor) -> Tensor:
    return matrix - matrix.diagonal(0, 1, 2).diag_embed()


def complete_european(trades: Trades, greeks: dict[str, Tensor]) -> dict[str, Tensor]:
    """Adds the missing Greeks of a European price, which under GBM follow from its delta and gamma.

    The price is a discounted function of the forwards and of covariance x maturity alone, and the PDE
    ties its slope in the covariance to gamma.
    """
    market, spot, maturity = trades.gbm, trades.spot, trades.maturity
    exposure = spot * greeks["delta"]
    convexity = spot[:, :, None] * greeks["gamma"] * spot[:, None, :]
    carry = market.rate * greeks["price"] - (market.growth() * exposure).sum(1)
    pairs = market.vol[:, :, None] * convexity * market.vol[:, None, :]
    derived = {
        "vega": maturity[:, None] * (market.corr * convexity * market.vol[:, None, :]).sum(2),
        "theta": carry - (market.corr * pairs).sum((1, 2)) / 2,
        "rho": maturity * (exposure.sum(1) - greeks["price"]),
        "dividend_rho": -maturity[:, None] * exposure,
        "corr_delta": maturity[:, None, None] * _off_diagonal(pairs),
    }
    return derived | greeks
