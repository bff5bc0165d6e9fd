"""The PDE residual with derivatives carried forward, at a cost that hardly grows with the assets.

A surrogate is base + sum(gate * network(features)). Its parts do not depend on the weights, so their
derivatives are taken once a batch, and each optimiser step differentiates the network alone.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from pricing_nn.calculus.jet import Jet
from pricing_nn.calculus.pde import gradient
from pricing_nn.markets import GBM, Diffusion
from pricing_nn.networks import MLP, OwnNetwork
from pricing_nn.problem import Trades

# From trades, tensors with a row for each. For `forward_residual` they begin with the base (n,), the gates (n, g)
# and the features (n, g, k).
PartsFunction = Callable[[Trades], Sequence[Any]]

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
    found = []
    for value, (longer, shorter), *pairs in zip(parts(trades), drifted, *shocked):
        column = (-1, *[1] * (value.ndim - 1))
        size = root_years.view(column)
        slopes = torch.stack([(up - down) / (2 * size) for up, down in pairs])
        curvature = sum(up + down - 2 * value for up, down in pairs) / size.square()
        found.append(Jet(value, slopes, (longer - shorter) / (2 * years.view(column)) - curvature / 2))
    return found


def jets(parts: PartsFunction, trades: Trades) -> list[Jet]:
    """Each of the parts with its slopes along the market's drivers, and the PDE's operator without the discounting."""
    return (_lognormal_jets if type(trades.market) is GBM else _differenced_jets)(parts, trades)


def network_jet(network: MLP | OwnNetwork, features: Jet) -> Callable[[], Jet]:
    """The outputs (n, g, outputs) of features (n, g, k), in the features' precision, from the current weights."""
    rows_first = features.value, features.slopes.transpose(0, 1), features.operator
    inputs = [x.to(network.dtype).contiguous() for x in rows_first]

    def evaluate() -> Jet:
        value, slopes, operator = (x.to(features.dtype) for x in _through(network, *inputs))
        return Jet(value, slopes.transpose(0, 1), operator)

    return evaluate


def _through(
    network: MLP | OwnNetwork, value: Tensor, slopes: Tensor, operator: Tensor
) -> tuple[Tensor, ...]:
    """The chain rule. Here the slopes are (n, c, g, k), since `row_jacobian` needs the rows first."""
    if isinstance(network, OwnNetwork):
        return _by_autograd(network, value, slopes, operator)
    activation = network.activation
    assert activation.derivatives is not None
    for depth, layer in enumerate(network.layers):
        if depth:
            before, value = value, activation.function(value)
            first, second = activation.derivatives(before, value)
            operator = torch.addcmul(first * operator, second, (slopes * slopes).sum(1), value=-0.5)
            slopes = first[:, None] * slopes
        value, slopes, operator = layer(value), layer(slopes, biased=False), layer(operator, biased=False)
    return value, slopes, operator


def _by_autograd(network: OwnNetwork, value: Tensor, slopes: Tensor, operator: Tensor) -> tuple[Tensor, ...]:
    """The same for any network. An output with gradient G and Hessian H has, from features with the slopes s,

    the slopes G . s, and the operator G . (the features' operator) - sum(s' H s) / 2.
    """
    is_differentiable = torch.is_grad_enabled()
    output_slopes = []
    output_operators = []
    with torch.enable_grad():
        features = value.detach().requires_grad_()
        outputs = network(features)
        for output in outputs.unbind(-1):
            (first,) = gradient(output, [features], create_graph=True)
            total = (first * operator).sum(-1)
            for shock in slopes.unbind(1):
                (second,) = gradient(first * shock, [features], is_differentiable)
                total = total - (second * shock).sum(-1) / 2
            output_slopes.append((first[:, None] * slopes).sum(-1))
            output_operators.append(total)
    return outputs.clone(), torch.stack(output_slopes, -1), torch.stack(output_operators, -1)


def forward_residual(network: MLP | OwnNetwork, parts: PartsFunction, trades: Trades) -> Callable[[], Tensor]:
    """The PDE residual (n,) as a function of the network's current weights."""
    base, gate, features = jets(lambda trades: parts(trades)[:3], trades)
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
        value, slopes, operator = (x[..., 0] for x in _through(network, *inputs))
        return known + (gate_operator * value + gate_value * operator - (gate_slopes * slopes).sum(1)).sum(1)

    return evaluate
