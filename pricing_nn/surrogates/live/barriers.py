"""The legs of a barrier option, as far as they are known: see docs/live_pricers.md.

Spots and levels are logarithms over the strike, and every array is (n, 1).
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.black import black_formula
from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.live import place_among
from pricing_nn.contracts.replay import TODAY
from pricing_nn.normal import cdf, pdf, scaled_cdf
from pricing_nn.problem import Trades
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.surrogates.live.options import bump, option_gates
from pricing_nn.surrogates.live.outlook import Outlook
from pricing_nn.surrogates.live.parts import (
    OVERSHOOT,
    LegParts,
    features_of,
    next_dates,
    squashed,
    unevenness,
)

_NEVER = -1e4  # the logarithm of a weight


class Normal(NamedTuple):
    """The distribution of a log spot."""

    mean: Tensor
    variance: Tensor

    def moved(self, other: "Normal") -> "Normal":
        return Normal(self.mean + other.mean, self.variance + other.variance)

    def deviations(self, level: Tensor, side: int) -> Tensor:
        return side * (self.mean - level) / self.variance.sqrt()

    def beyond(self, level: Tensor, side: int) -> "Normal":
        """With the mean and the variance that it has given that it lies on that side of the level."""
        z = self.deviations(level, side).clamp(min=-6)
        hazard = pdf(z) / cdf(z)
        gap = self.variance.sqrt() * (z + hazard)
        return Normal(level + side * gap, self.variance * (1 - hazard * (z + hazard)))

    def option(self, sign: int) -> Tensor:
        width = self.variance.sqrt()
        forward = (self.mean + self.variance / 2).exp()
        return black_formula(sign, forward, 1.0, self.mean / width + width, self.mean / width)


def _choose(condition: Tensor, first: Normal, second: Normal) -> Normal:
    return Normal(*(torch.where(condition, one, other) for one, other in zip(first, second)))


def _living(payoff: Any, last: Normal, edge: Tensor, tail: Normal | None, log_weight: Tensor) -> list[Tensor]:
    """The chance that the `last` monitored spot is on the living side of `edge`, and what the option pays then.

    Both are times exp(`log_weight`). `tail` is the move from that date to the maturity, if they differ.
    """
    side = payoff.side
    chance = scaled_cdf(log_weight, last.deviations(edge, side))
    if tail:
        return [chance, chance * last.beyond(edge, side).moved(tail).option(payoff.sign)]

    def gain(level: Tensor) -> Tensor:
        """E[spot - 1], where it is beyond the level."""
        z = last.deviations(level, side)
        log_forward = last.mean + last.variance / 2
        return scaled_cdf(log_weight + log_forward, z + side * last.variance.sqrt()) - scaled_cdf(
            log_weight, z
        )

    further = gain(side * (side * edge).relu())
    return [chance, payoff.sign * (further if payoff.sign == side else gain(edge) - further)]


@lru_cache(8)
def _spacings(dates: tuple[float, ...]) -> list[float]:
    """For each number of the next date: a usual step's standard deviation, over that from it to the last date.

    A barrier is crossed in a step in proportion to its length, so a weekend counts for more than a weekday.
    """
    gaps = np.diff(dates)[::-1]
    return [*((gaps**1.5).cumsum() / gaps.cumsum() ** 1.5)[::-1].tolist(), 0.0, 0.0]


def barrier_parts(trades: Trades, outlook: Outlook) -> LegParts:
    """The next monitoring date is taken as it is. The others act as a continuous barrier that lies further off."""
    contract, day = life_and_day(trades)
    payoff: Any = trades.payoff
    side = payoff.side
    life = contract.life
    dates = contract.dates(MONITORING)
    next_watch, count = next_dates(dates, day, life)
    last_watch = 0 * day + (dates[-1] if dates else life)
    to_watch, to_last, to_end = outlook.spans(trades, next_watch, last_watch, 0 * day + life)
    spacing = day.new_tensor(_spacings(dates))[place_among(dates, day).following, None]
    x = (outlook.spots(trades) / payoff.strike[:, None]).log()
    barrier = (payoff.barrier / payoff.strike).clamp(min=1e-6).log()[:, None] + 0 * x
    is_watched = (count > 0).to(x)

    variance = to_end.variance(x / 2)
    width = variance.sqrt()
    end = Normal(x + to_end.growth - variance / 2, variance)
    vanilla = to_end.discount * end.option(payoff.sign)

    # A local volatility is read on the way to the barrier or, where that is out of reach, to the strike.
    above_barrier = side * to_last.deviations(x, barrier)
    level = (x + is_watched * barrier * (1 - (above_barrier / 2).relu().tanh() ** 4)) / 2
    early, watched, whole = (span.variance(level) for span in (to_watch, to_last, to_end))
    first = Normal(x + to_watch.growth - early / 2, early)
    rest = (watched - early).relu() + 1e-14
    later = Normal(to_last.growth - to_watch.growth - rest / 2, rest)
    tail = None
    if dates and dates[-1] < life - TODAY:
        after = (whole - watched).relu() + 1e-14
        tail = Normal(to_end.growth - to_last.growth - after / 2, after)

    z = first.deviations(barrier, side)
    start = first.beyond(barrier, side)
    step = spacing * rest.sqrt()
    edge = barrier - side * OVERSHOOT * step
    has_more = count > 1
    last = _choose(has_more, start.moved(later), first)
    gap = to_watch.nearer(side * (start.mean - edge), barrier, to_last, side)
    mirrored = Normal(last.mean - 2 * side * gap, last.variance)
    drift = side * (last.mean - edge) - gap
    log_weight = torch.where(has_more, -2 * drift * gap / last.variance, _NEVER)
    direct = _living(payoff, last, edge, tail, 0 * x)
    reflected = _living(payoff, mirrored, edge, tail, log_weight)
    survives, spared = (
        torch.where(has_more, cdf(z), 1.0) * (own - image) for own, image in zip(direct, reflected)
    )
    survives = torch.where(count > 0, survives, 1.0)
    free = to_end.discount * Normal(x + to_end.growth - whole / 2, whole).option(payoff.sign)
    spared = torch.where(count > 0, to_end.discount * spared, free)

    reach = is_watched * gap / last.variance.sqrt()
    near = is_watched * cdf(z) * (-reach).exp()
    layer = has_more * cdf(z) * (-gap / (2 * step + 1e-9)).exp()
    at_first = is_watched * bump(z / 1.25)
    jump = 0.1 * (width + (payoff.sign * (barrier.exp() - 1)).relu())
    in_the_money = payoff.sign * end.deviations(0 * x, 1)
    time_value, forward = option_gates(in_the_money, width, (x + to_end.growth).exp(), to_end.years)
    alive = survives if payoff.knocks_out else 1 - survives
    zero = 0 * x
    if payoff.knocks_out:
        first_hit = is_watched * cdf(-z)
        rebate = first_hit * to_watch.discount
        rebate = rebate + (1 - survives - first_hit) * to_watch.discount**0.6 * to_last.discount**0.4
    else:
        rebate = survives * to_end.discount
    legs = [
        [vanilla, time_value, forward, zero, zero],
        [
            spared if payoff.knocks_out else free - spared,
            alive * time_value,
            alive * forward,
            jump * near,
            jump * at_first,
        ],
        [rebate, 0.1 * near, 0.1 * at_first, zero, zero],
    ]

    shift, spot_change = outlook.shifts(trades)
    features = [
        squashed(3 * x),
        squashed(x),
        squashed(in_the_money),
        cdf(in_the_money),
        is_watched * squashed(above_barrier),
        is_watched * squashed(z / 1.5),
        is_watched * cdf(z),
        survives,
        near,
        layer,
        squashed(barrier / width / 2),
        barrier.clamp(-2, 2),
        to_end.vol(x),
        to_end.vol(barrier),
        to_watch.vol(barrier),
        to_end.growth / to_end.years,
        squashed(4 * to_end.growth / width),
        -to_end.discount.log() / to_end.years,
        shift,
        spot_change,
        to_end.years.sqrt(),
        to_last.years.sqrt(),
        (to_watch.years / to_last.years).sqrt(),
        (day[:, None] + 0.003).sqrt(),
        1 / (1 + count),
        has_more.to(x),
        spacing,
        *(layer * (stride - 1) for stride in unevenness(dates, day).split(1, 1)),
        *outlook.local_features(trades, x),
    ]
    table = torch.stack([torch.cat(leg, 1) for leg in legs], 1)
    return LegParts(table[..., 0], table[..., 1:], features_of(features, []))
