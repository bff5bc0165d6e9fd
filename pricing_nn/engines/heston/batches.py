"""The Greeks of a formula under Heston."""

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction
from pricing_nn.calculus.pde import gradient
from pricing_nn.problem import Trades


def vega_of(trades: Trades, variance_slope: Tensor, mean_variance_slope: Tensor) -> Tensor:
    """(n, 1): the slope when the roots of both variances rise together."""
    values = trades.values()
    return 2 * (
        values["variance"].sqrt() * variance_slope + values["mean_variance"].sqrt() * mean_variance_slope
    )


def formula_greeks(formula: PriceFunction, trades: Trades) -> dict[str, Tensor]:
    """The price, every Greek and gamma's diagonal, by autograd, on one asset."""
    inputs = {"delta": "spot"} | trades.greek_inputs()
    with torch.inference_mode(False), torch.enable_grad():
        trades = trades.map(lambda value: value.detach().clone())
        values = trades.values()
        leaves = {
            name: trades.rows(values[name], *values[name].shape[1:]).clone().requires_grad_()
            for name in inputs.values()
        }
        price = formula(trades.with_values(**leaves))
        greeks = dict(zip(inputs, gradient(price, list(leaves.values()), create_graph=False)))
        (delta,) = gradient(price, [leaves["spot"]], create_graph=True)
        (gamma,) = gradient(delta, [leaves["spot"]], create_graph=False)
    return greeks | {
        "price": price.detach(),
        "gamma": gamma[:, :, None],
        "gamma_diagonal": gamma,
        "theta": -greeks["theta"],
        "vega": vega_of(trades, greeks["variance_slope"], greeks["mean_variance_slope"]),
    }
