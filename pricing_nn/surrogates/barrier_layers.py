"""The two functions that make a barrier's price, each as features and a last layer.

All of it runs on a `Jet` as it does on a tensor.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.black import black_formula
from pricing_nn.markets import Heston
from pricing_nn.normal import pdf
from pricing_nn.problem import Trades
from pricing_nn.surrogates.barrier_features import (
    Life,
    barrier_distance,
    barrier_features,
    barrier_of,
    life_of,
    n_barrier_features,
    strike_features,
    strike_gap,
)
from pricing_nn.surrogates.heston_features import smile_width
from pricing_nn.surrogates.smoothing import bump, floored, kink_distance, sharpened

# The network's outputs: one for the European, and then a stretch and a mend for each of the two profiles.
N_OUTPUTS = 5
_EUROPEAN = 0
_OPTION = 1
_REBATE = 3

Layer = Callable[[Tensor], Tensor]  # from the network's outputs (n, g, N_OUTPUTS) to present values (n,)


class Piece(NamedTuple):
    features: Tensor  # (n, g, k): the network runs g times
    layer: Layer


def european(trades: Trades) -> Piece:
    """The call or the put with no barrier."""
    life = life_of(trades)
    gap = strike_gap(trades, trades.spot[:, 0], life)
    features = _with_no_barrier(trades, strike_features(trades, gap, life))
    return Piece(features[:, None], _european_layer(trades, gap, life))


def european_scale(trades: Trades) -> Layer:
    """The size of a residual of the European that counts as one.

    Under Heston it follows the vega, which makes the equation one for the implied width. In money, a wing that is
    far too thin would have hardly any residual.
    """
    if not isinstance(trades.market, Heston):
        size = trades.level() * trades.moneyness().clamp(min=1).sqrt()
        return lambda outputs: size
    life = life_of(trades)
    gap = strike_gap(trades, trades.spot[:, 0], life)
    guess = smile_width(gap, life.outline)
    size = 3 * floored(barrier_of(trades).strike) * (1 + (gap / guess).square() / 5)

    def vega(outputs: Tensor) -> Tensor:
        width = guess * outputs[:, 0, _EUROPEAN].exp()
        return size * (pdf(gap / width - width / 2) + 1e-9)  # kept above the rounding of the residual

    return vega


def touch(trades: Trades, has_rebate: bool) -> Piece:
    """The claim that pays, at the hit, the European less what the rebate is then worth; and nothing without a hit.

    On the barrier it is that amount exactly, with the European that the same weights give.
    """
    payoff = barrier_of(trades)
    life = life_of(trades)
    gap = strike_gap(trades, payoff.barrier, life)
    reaches = barrier_distance(trades, life)
    common = strike_features(trades, gap, life)
    own = barrier_features(trades, reaches, life, pays_at_the_hit=has_rebate and payoff.knocks_out)
    features = torch.stack([_with_no_barrier(trades, common), torch.stack(common + own, 1)], 1)

    european_on_barrier = _european_layer(trades, gap, life)
    # Heston's tails are long on one side and short on the other, as its smile is high or low.
    distance = reaches * life.width / smile_width(payoff.side * reaches * life.reach, life.outline)
    # A European that is worthless on the barrier today need not be so at the hit.
    time_value = 0.2 * life.width * floored(payoff.strike) / (1 + (gap / life.width).square() / 2)
    rebate = trades.rows(payoff.rebate)
    if not payoff.knocks_out:
        rebate = rebate * (-life.interest).exp()

    def layer(outputs: Tensor) -> Tensor:
        option = european_on_barrier(outputs)
        value = _faded(option, option + time_value, distance, outputs[:, 1, _OPTION:])
        if has_rebate:
            value = value - _faded(rebate, rebate, distance, outputs[:, 1, _REBATE:])
        return value

    return Piece(features, layer)


def _with_no_barrier(trades: Trades, features: list[Tensor]) -> Tensor:
    return torch.stack(features + [trades.rows(0.0)] * n_barrier_features(trades), 1)


def _european_layer(trades: Trades, gap: Tensor, life: Life) -> Layer:
    """Under Heston, Black's formula at a learnt width. Under GBM that is the answer, so a sigmoid stands there."""
    sign = barrier_of(trades).sign
    strike = floored(barrier_of(trades).strike) * (-life.interest).exp()
    forward = strike * gap.exp()
    if not isinstance(trades.market, Heston):
        logit = sharpened(kink_distance(gap, life.width), life.width)
        smoothed = sign * (forward - strike) * (sign * logit).sigmoid()
        gate = bump(life.width * (forward * strike).sqrt(), logit)
        return lambda outputs: smoothed + gate * outputs[:, 0, _EUROPEAN]

    guess = smile_width(gap, life.outline)

    def black(outputs: Tensor) -> Tensor:
        width = guess * outputs[:, 0, _EUROPEAN].exp()
        d1 = kink_distance(gap, width) + width / 2
        return black_formula(sign, forward, strike, d1, d1 - width)

    return black


def _faded(amount: Tensor, size: Tensor, distance: Tensor, outputs: Tensor) -> Tensor:
    """`amount` on the barrier, and 0 far from it, along a sigmoid that the network stretches and mends.

    The stretch gives the powers of the distance that Heston's wedge has. The mend, in multiples of `size`, lets
    the value pass `amount`. Far out the stretch fades: a profile that never fell would solve the equation too.
    """
    stretch = outputs[:, 0] / (1 + distance.square() / 16)
    stretched = (distance * stretch.exp()).clamp(max=25)
    profile = 2 * (-stretched * (1.6 + 0.05 * stretched.square())).sigmoid()
    return profile * (amount + size * stretched.tanh() * outputs[:, 1])
