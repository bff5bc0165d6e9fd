"""Options out of the money, in a form that cannot underflow; their implied smile; and the effect of one jump."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn import black


class Reading(NamedTuple):
    """A smile at n strikes, and how it moves in each of r directions."""

    width: Tensor  # (n,): implied vol x sqrt(maturity)
    skew: Tensor  # (n,): its slope in the log strike
    density: Tensor  # (n,): over that of a flat smile of the same width; the denominator of Dupire's formula
    moves: Tensor  # (n, r): of the width


class Tails(NamedTuple):
    """Calls at log strikes k of 0 or more, and puts at the rest, on an X of mean 1. All are in units of their own."""

    log_unit: Tensor  # (n,)
    price: Tensor  # (n,): over the strike
    digital: Tensor  # (n,): the chance of exercise
    density: Tensor  # (n,): of log X
    moves: Tensor  # (n, r): of `price`

    def implied(self, k: Tensor) -> Reading:
        sign = black.wing(-k)
        width = black.implied_width_of_log(-k, torch.where(k < 0, 0.0, k) + self.log_unit + self.price.log())
        unit = black.price_over_vega(-k, width) / self.price  # over vega
        black_digital = black.mills(sign * (k / width + width / 2))
        return Reading(
            width=width,
            skew=sign * (black_digital - unit * self.digital),
            density=unit * self.density * width,
            moves=unit[:, None] * self.moves,
        )

    def as_kind(self, k: Tensor, sign: Tensor) -> "Tails":
        """Calls where `sign` is 1 and puts where it is -1, by parity."""
        turned = black.wing(-k) != sign
        unit = torch.where(turned, self.log_unit, 0.0).exp()
        return Tails(
            log_unit=torch.where(turned, 0.0, self.log_unit),
            price=unit * self.price + torch.where(turned, sign * (-k).expm1(), 0.0),
            digital=torch.where(turned, 1 - unit * self.digital, self.digital),
            density=unit * self.density,
            moves=unit[:, None] * self.moves,
        )


def with_jump(tails_at: Callable[[Tensor], Tails], k: Tensor, size: Tensor, fall_chance: float) -> Tails:
    """The tails of X J, from those of X. J is independent, has mean 1, and two values whose logs are `size` (n,) apart.

    The moves gain two columns: the slopes in `size` and in `fall_chance`.
    """
    sign = black.wing(-k)
    rise = -(fall_chance * (-size).expm1()).log1p()
    rise_slope = fall_chance * (rise - size).exp()
    high = tails_at(k - rise).as_kind(k - rise, sign)
    low = tails_at(k - rise + size).as_kind(k - rise + size, sign)
    log_high = high.log_unit + math.log1p(-fall_chance)
    log_low = low.log_unit + math.log(fall_chance)
    log_unit = torch.maximum(log_high, log_low).detach()
    high_weight = (log_high - log_unit).exp()
    low_weight = (log_low - log_unit).exp()

    # An option's slope in the log of its underlying is its price, plus or less the strike times its digital.
    high_delta = high_weight * (high.price + sign * high.digital)
    low_delta = low_weight * (low.price + sign * low.digital)
    size_slope = (rise_slope * high_delta + (rise_slope - 1) * low_delta).clamp(min=0)  # against rounding
    chance_slope = (
        low_weight * low.price / fall_chance
        - high_weight * high.price / (1 - fall_chance)
        - (-size).expm1() * rise.exp() * (high_delta + low_delta)
    )
    moves = high_weight[:, None] * high.moves + low_weight[:, None] * low.moves
    return Tails(
        log_unit=log_unit,
        price=high_weight * high.price + low_weight * low.price,
        digital=high_weight * high.digital + low_weight * low.digital,
        density=high_weight * high.density + low_weight * low.density,
        moves=torch.column_stack([moves, size_slope, chance_slope]),
    )
