"""The same residual with derivatives carried forward, at a cost that hardly grows with the assets.

A surrogate is base + sum(gate * network(features)). Its parts do not depend on the weights, so their
derivatives are taken once a batch, and each optimiser step differentiates the network alone.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.func import jvp, vmap

from pricing_nn.networks import MLP
from pricing_nn.problem import Trades


@dataclass(frozen=True)
class Jet:
    """Columns f (n, g, k), their slopes (n, g, c, k) along c independent shocks, and the operator
    f_T - drift . grad f - (second derivatives along the shocks) / 2."""

    value: Tensor
    slopes: Tensor
    operator: Tensor

    def columns(self, which: slice, dtype: torch.dtype = torch.float64) -> "Jet":
        return Jet(
            *(part[..., which].to(dtype).contiguous() for part in (self.value, self.slopes, self.operator))
        )


@torch.no_grad()
def jet_of(columns: Callable[[Trades], Tensor], trades: Trades) -> Jet:
    """`columns` gives (n, g, k)."""
    spot, maturity = trades.spot.contiguous(), trades.maturity.contiguous()

    def at(spot: Tensor, maturity: Tensor = maturity) -> Tensor:
        return columns(trades.with_values(spot=spot, maturity=maturity))

    def along(shock: Tensor) -> tuple[Tensor, ...]:
        return jvp(lambda s: jvp(at, (s,), (shock,))[1], (spot,), (shock,))

    shocks = (spot[:, :, None] * trades.market.loadings()).permute(2, 0, 1).contiguous()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.script")  # torch's own forward rules use it
        value, carry, *_ = jvp(
            at, (spot, maturity), (-trades.market.growth() * spot, torch.ones_like(maturity))
        )
        slopes, bends = vmap(along)(shocks)
    slopes = slopes.permute(1, 2, 0, 3)
    if slopes.shape[2] > slopes.shape[3]:
        # Only the slopes' inner products matter, and k rotated shocks have the same ones as d.
        slopes = torch.linalg.qr(slopes, mode="r").R
    return Jet(value, slopes, carry - bends.sum(0) / 2)


def through(network: MLP, jet: Jet) -> Jet:
    """The jet of the network's output, by the chain rule."""
    value, slopes, operator = jet.value, jet.slopes, jet.operator
    activation = network.activation
    assert activation.derivatives is not None
    for depth, layer in enumerate(network.layers):
        if depth:
            before, value = value, activation.function(value)
            first, second = activation.derivatives(before, value)
            operator = first * operator - second * (slopes * slopes).sum(2) / 2
            slopes = first[:, :, None] * slopes
        value, slopes, operator = layer(value), layer(slopes, biased=False), layer(operator, biased=False)
    return Jet(value, slopes, operator)


def forward_residual(
    network: MLP, columns: Callable[[Trades], Tensor], trades: Trades
) -> Callable[[], Tensor]:
    """The PDE residual (n,) as a function of the network's current weights.

    `columns` gives the base, the gate and then the features, (n, g, 2 + k).
    """
    jet, rate = jet_of(columns, trades), trades.market.rate[:, None, None]
    base, gate = jet.columns(slice(1)), jet.columns(slice(1, 2))
    features = jet.columns(slice(2, None), network.dtype)
    known, gate_operator = base.operator + rate * base.value, gate.operator + rate * gate.value

    def evaluate() -> Tensor:
        net = through(network, features)
        product = gate_operator * net.value + gate.value * net.operator - (gate.slopes * net.slopes).sum(2)
        return (known + product).sum((1, 2))

    return evaluate
