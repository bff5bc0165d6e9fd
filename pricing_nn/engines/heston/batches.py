"""What both engines do to a batch: find the rows that can share work, and differentiate a formula."""

from collections.abc import Iterable

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction
from pricing_nn.calculus.pde import gradient
from pricing_nn.problem import Trades


def distinct(columns: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Groups the rows that agree in every column (n,): one row of each group (g,), and each row's group (n,)."""
    table = torch.stack(list(columns))
    group = torch.zeros_like(table[0], dtype=torch.long)
    for column in table[(table != table[:, :1]).any(1)]:
        values, place = column.unique(return_inverse=True)
        group = (group * len(values) + place).unique(return_inverse=True)[1]
    rows = torch.arange(len(group), device=group.device)
    return rows.new_zeros(int(group.max()) + 1).scatter_reduce(0, group, rows, "amax"), group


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
