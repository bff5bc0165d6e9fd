"""The PDE residual with derivatives carried forward, at a cost that hardly grows with the assets.

A surrogate is base + sum(gate * network(features)). Its parts do not depend on the weights, so their
derivatives are taken once a batch, and each optimiser step differentiates the network alone.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from pricing_nn.calculus.jet import Jet
from pricing_nn.markets import GBM, Diffusion
from pricing_nn.networks import MLP
from pricing_nn.problem import Trades

# From trades: the base (n,), the gates (n, g) and the features (n, g, k).
PartsFunction = Callable[[Trades], Sequence[Tensor]]

_STEP = 5e-4  # of the maturity, and of a shock's standard deviation over it


def _lognormal_jets(parts: PartsFunction, trades: Trades) -> list[Jet]:
    spot, maturity, market = trades.spot, trades.maturity, trades.gbm
    shocks = (spot[:, :, None] * market.loadings()).permute(2, 0, 1).contiguous()
    inputs: dict[str, Any] = {
        "spot": Jet(spot, shocks, -market.growth() * spot),
        "maturity": Jet(maturity, torch.zeros_like(maturity)[None], torch.ones_like(maturity)),
    }
    return [Jet.of(part) for part in parts(trades.with_values(**inputs))]


def _differenced_jets(parts: PartsFunction, trades: Trades) -> list[Jet]:
    """By central differences, to about seven digits, since a user's market may use operations that `Jet` lacks."""
    market = trades.market
    assert isinstance(market, Diffusion)
    today = torch.zeros_like(trades.maturity)
    state = market.today(trades.spot)
    years = _STEP * trades.maturity
    root_years = _STEP * trades.maturity.sqrt()

    def both_ways(move: Tensor, longer: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each part after a move of the state and of the maturity, and after the opposite."""
        up = trades.at_state(state + move).with_values(maturity=trades.maturity + longer)
        down = trades.at_state(state - move).with_values(maturity=trades.maturity - longer)
        return zip(parts(up), parts(down))

    drifted = both_ways(-market.drift(today, state) * years[:, None], years)
    shocks = market.diffusion(today, state).unbind(2)
    shocked = [both_ways(shock * root_years[:, None], 0 * years) for shock in shocks]
    jets = []
    for value, (longer, shorter), *pairs in zip(parts(trades), drifted, *shocked):
        column = (-1, *[1] * (value.ndim - 1))
        size = root_years.view(column)
        slopes = torch.stack([(up - down) / (2 * size) for up, down in pairs])
        curvature = sum(up + down - 2 * value for up, down in pairs) / size.square()
        jets.append(Jet(value, slopes, (longer - shorter) / (2 * years.view(column)) - curvature / 2))
    return jets


def _through(network: MLP, value: Tensor, slopes: Tensor, operator: Tensor) -> tuple[Tensor, ...]:
    """The chain rule. Here the slopes are (n, c, g, k), since `row_jacobian` needs the rows first."""
    activation = network.activation
    assert activation.derivatives is not None
    for depth, layer in enumerate(network.layers):
        if depth:
            before, value = value, activation.function(value)
            first, second = activation.derivatives(before, value)
            operator = torch.addcmul(first * operator, second, (slopes * slopes).sum(1), value=-0.5)
            slopes = first[:, None] * slopes
        value, slopes, operator = layer(value), layer(slopes, biased=False), layer(operator, biased=False)
    return value[..., 0], slopes[..., 0], operator[..., 0]


def forward_residual(network: MLP, parts: PartsFunction, trades: Trades) -> Callable[[], Tensor]:
    """The PDE residual (n,) as a function of the network's current weights."""
    jets = _lognormal_jets if type(trades.market) is GBM else _differenced_jets
    base, gate, features = jets(parts, trades)
    rate = trades.market.rate
    known, gate_operator = base.operator + rate * base.value, gate.operator + rate[:, None] * gate.value
    slopes = torch.cat([gate[..., None], features], 2).slopes.permute(1, 2, 0, 3)  # type: ignore[list-item,attr-defined]
    if slopes.shape[2] > slopes.shape[3]:
        # Only the slopes' inner products matter, and k rotated shocks have the same ones as d.
        slopes = torch.linalg.qr(slopes, mode="r").R
    slopes = slopes.transpose(1, 2)
    gate_value, gate_slopes = gate.value, slopes[..., 0].contiguous()
    inputs = [x.to(network.dtype).contiguous() for x in (features.value, slopes[..., 1:], features.operator)]

    def evaluate() -> Tensor:
        value, slopes, operator = _through(network, *inputs)
        return known + (gate_operator * value + gate_value * operator - (gate_slopes * slopes).sum(1)).sum(1)

    return evaluate
