"""First-order Greeks as derivatives along each path. One backward pass gives them all."""

from collections.abc import Collection

import torch
from torch import Tensor

from pricing_nn.calculus.pde import gradient
from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator
from pricing_nn.problem import Trades

INPUT_OF = {"delta": "spot", "vega": "vol", "rho": "rate", "dividend_rho": "dividend", "corr_delta": "corr"}
PATHWISE = (*INPUT_OF, "theta")


@torch.enable_grad()
def pathwise_means(
    estimator: Estimator, trade: Trades, draw: Draw, names: Collection[str]
) -> dict[str, Tensor]:
    """Each Greek (1, ...) of one trade, on one chunk of noise. The estimator must be continuous."""
    values = trade.values()
    leaves = {name: values[INPUT_OF[name]].clone().requires_grad_() for name in names if name in INPUT_OF}
    trade = trade.with_values(**{INPUT_OF[name]: leaf for name, leaf in leaves.items()})
    if "corr_delta" in names:  # the entries ij and ji move together, and the diagonal not at all
        moved = (leaves["corr_delta"] - values["corr"]).triu(1)
        trade = trade.with_values(corr=values["corr"] + moved + moved.mT)
    if "theta" in names:
        leaves["theta"] = torch.zeros_like(trade.maturity, requires_grad=True)
        trade = trade.aged(leaves["theta"])
    greeks = dict(
        zip(
            leaves,
            gradient(estimator.differentiable_mean(trade, draw), list(leaves.values()), create_graph=False),
        )
    )
    if "corr_delta" in names:
        greeks["corr_delta"] = greeks["corr_delta"] + greeks["corr_delta"].mT
    return greeks
