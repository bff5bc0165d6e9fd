"""The legs of notes on the worst asset, as far as they are known: see docs/live_pricers.md."""

from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.live import place_among
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote
from pricing_nn.contracts.worst_of import Autocallable, Phoenix, ReverseConvertible
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.problem.live.notes import call_levels
from pricing_nn.surrogates.live.outlook import Outlook
from pricing_nn.surrogates.live.parts import (
    Copula,
    LegParts,
    features_of,
    mean_above,
    next_dates,
    squashed,
    survival,
    unevenness,
)

_SOFTNESS = 0.55  # of the standard deviation to maturity: the temperature of the soft minimum


def _soft_minimum(x: Tensor, temperature: Tensor) -> tuple[Tensor, Tensor]:
    """Of 0 and the log spots x (n, d): its value (n, 1), and each spot's share in it (n, d)."""
    scaled = -torch.cat([x, 0 * x[:, :1]], 1) / temperature
    return -temperature * scaled.logsumexp(1, keepdim=True), scaled.softmax(1)[:, :-1]


def note_parts(trades: Trades, outlook: Outlook) -> LegParts:
    contract, day = life_and_day(trades)
    payoff: Any = trades.payoff
    life = contract.life
    observations = contract.dates(OBSERVATIONS)
    monitoring = contract.dates(MONITORING)

    def log_level(level: Tensor) -> Tensor:
        return (level / payoff.strike).clamp(min=1e-6).log()[:, None]

    x = (outlook.spots(trades) / payoff.strike[:, None]).log()
    barrier = log_level(payoff.barrier)
    next_observation, n_observations = next_dates(observations, day, life)
    second_observation, _ = next_dates(observations, day, life, skipping=1)
    next_watch, n_watches = next_dates(monitoring, day, life)
    last_watch = 0 * day + (monitoring[-1] if monitoring else life)
    to_next, to_second, to_watch, to_last_watch, to_end = outlook.spans(
        trades, next_observation, second_observation, next_watch, last_watch, 0 * day + life
    )
    copula = Copula.of(trades.values()["corr"])
    is_observed = (n_observations > 0).to(x)
    zero = 0 * is_observed

    # What is repaid at maturity, and the part of the loss that the barrier spares.
    variance = to_end.variance(x / 2)
    width = variance.mean(1, keepdim=True).sqrt()
    mean = x + to_end.growth
    log_repayment, shares = _soft_minimum(mean, _SOFTNESS * width)
    repayment = to_end.discount * log_repayment.exp()
    strides = unevenness(monitoring, day)
    own_survival = survival(x, barrier, to_watch, to_last_watch, n_watches, stride=strides[:, :1])
    survives = copula.joint(own_survival)
    above_barrier = to_end.deviations(x, barrier)
    spared_mean = torch.where(n_watches > 0, barrier + variance.sqrt() * mean_above(above_barrier), mean)
    spared = to_end.discount * (1 - _soft_minimum(spared_mean, _SOFTNESS * width)[0].exp())

    own = [
        squashed(3 * x),
        squashed(x),
        log_repayment.exp() * shares,
        shares,
        squashed(to_end.deviations(x, zero)),
        squashed(above_barrier),
        squashed(to_watch.deviations(x, barrier) / 1.5),
        own_survival,
        variance.sqrt() / width,
        to_end.vol(x),
        to_end.vol(barrier + 0 * x),
        to_next.vol(x),
        to_end.growth / to_end.years,
    ]
    # A feature that barely varies would be magnified, and upset a warm start when the market moves.
    if outlook.is_local:
        own += outlook.shifts(trades)
    if "corr" in outlook.ranged:
        own += [copula.loadings + 0 * x]
    shared = [
        to_end.years.sqrt(),
        to_next.years.sqrt(),
        (to_end.years - to_next.years + 0.01).sqrt(),
        (day[:, None] + 0.003).sqrt(),
        1 / (1 + n_observations),
        (n_observations <= 1).to(x),
        -to_end.discount.log() / to_end.years,
        barrier,
        survives,
        repayment,
        survives * spared,
    ]
    if len(monitoring) > 1:
        # The calendar matters only near the barrier, and elsewhere would let the network learn the labels' noise.
        nearness = 1 / (1 + ((x - barrier) / (0.15 * to_end.vol(x))).square())
        own += [nearness, nearness * (to_watch.years / (to_watch.years + 0.004)).sqrt()]
        own += [nearness * (stride - 1) for stride in strides.split(1, 1)]
        shared += [(to_watch.years / to_end.years).sqrt()]
    own += outlook.local_features(trades, x)

    called = zero
    if isinstance(payoff, CallableNote):
        number = place_among(observations, day).following
        level = log_level(call_levels(payoff, number))
        above_call = to_next.deviations(x, level)
        called = is_observed * copula.joint(cdf(above_call))
        above_second = to_second.deviations(x, log_level(call_levels(payoff, number + 1)))
        own += [squashed(above_call), cdf(above_call), squashed(above_second)]
        shared += [called, level]
    goes_on = 1 - called
    size = width / (width + 0.3)  # the bases are exact at maturity

    def leg(base: Tensor, *gates: Tensor) -> Tensor:
        return torch.cat([base, *gates, *[zero] * (3 - len(gates))], 1)

    principal = leg(
        called * to_next.discount + goes_on * repayment,
        0.2 * goes_on * size * repayment,
        0.2 * called * goes_on * (1 - repayment),
    )
    protection = leg(
        goes_on * survives * spared,
        0.2 * goes_on * survives * size,
        0.2 * goes_on * survives * (1 - survives),
    )
    missed = leg(zero)
    is_later = (n_observations > 1).to(x)
    if isinstance(payoff, Autocallable):
        accrual = (payoff.elapsed + next_observation)[:, None] * to_next.discount
        coupons = leg(
            called * accrual,
            0.3 * is_later * goes_on * (accrual + to_end.years),
            0.3 * called * goes_on * accrual,
        )
    elif isinstance(payoff, Phoenix):
        coupon_barrier = log_level(payoff.coupon_barrier)
        above_coupon = to_next.deviations(x, coupon_barrier)
        paid = is_observed * copula.joint(cdf(above_coupon))
        own += [squashed(above_coupon), cdf(above_coupon), squashed(to_second.deviations(x, coupon_barrier))]
        shared += [paid, coupon_barrier]
        unsure = 0.3 * paid * (1 - paid)
        to_come = 0.3 * goes_on * (n_observations - 1).relu()
        coupons = leg(paid * to_next.discount, to_come, unsure, is_later * goes_on * (1 - paid) * 0.3)
        if payoff.memory:
            missed = leg(paid * to_next.discount, 0.5 * is_later * goes_on * (1 - paid), unsure)
    elif isinstance(payoff, ReverseConvertible):
        coupons = leg(outlook.annuity(trades, observations))
    else:
        coupons = leg(to_end.discount)
    legs = torch.stack([principal, protection, coupons, missed], 1)
    return LegParts(legs[..., 0], legs[..., 1:], features_of(own, shared))
