"""The leg of an Asian option, as far as it is known: see docs/live_pricers.md.

Money counts over `Trades.level`, and every array is (n, 1).
"""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts.live import place_among
from pricing_nn.contracts.replay import TODAY
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades
from pricing_nn.problem.live.asians import FIXINGS, average_of
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.surrogates.live.options import option_gates
from pricing_nn.surrogates.live.outlook import Outlook, Span
from pricing_nn.surrogates.live.parts import LegParts, features_of, next_dates, squashed
from pricing_nn.surrogates.live.soft import softplus

_SOFTNESS = (
    0.5755  # of the standard deviation: at the money, the soft maximum then agrees with Black's formula
)
_TINY = 1e-14


class Fixings(NamedTuple):
    """Those after each trade's day."""

    log_forward: Tensor  # the logarithm of their mean forward, over the spot
    convexity: Tensor  # that, less the mean of the forwards' logarithms, were no cash paid
    own: Span  # its variance is the mean of their log spots' variances
    mean: Span  # its variance is that of the mean of their log spots


def _tail_sums(values: Tensor) -> Tensor:
    """(m, ...) -> (m + 1, ...): from each entry to the last, and then 0."""
    sums = values.flip(0).cumsum(0).flip(0)
    return torch.cat([sums, 0 * sums[:1]])


def _fixings(trades: Trades, outlook: Outlook, to_end: Span) -> Fixings:
    """From sums over each tail of the schedule, so that a trade's cost does not grow with the number of fixings."""
    contract, day = life_and_day(trades)
    values = trades.values()
    dates = contract.dates(FIXINGS) or (contract.life,)
    times = day.new_tensor(dates)[:, None]
    number = place_among(dates, day).following.clamp(max=len(dates) - 1)
    count = (len(dates) - number).to(day)[:, None]
    _, growths, variances = outlook.totals(times[:, 0])
    _, growth_now, variance_now = outlook.totals(day)
    carry = values["rate"][:, None] - values["dividend"]

    def forwards(first: Tensor) -> Tensor:
        """The sum of their growth from the day, for those from the numbers `first` (n or 1, k) on.

        The flat part of the carry enters by the mean and the variance of their times.
        """
        total, mean, square = (_tail_sums(growths.exp() * times**power)[first, 0] for power in range(3))
        mean = mean / (total + _TINY)
        spread = square / (total + _TINY) - mean * mean
        return total * (carry * (mean - day[:, None]) + carry * carry * spread / 2 - growth_now).exp()

    plain = forwards(number[:, None])
    wait = _tail_sums(times)[number] / count - day[:, None]
    convexity = (plain / count).log() - (_tail_sums(growths)[number] / count - growth_now + carry * wait)
    total = plain * trades.spot
    if outlook.dividends:
        firsts = [sum(date < ex_date for date in dates) for ex_date in outlook.dividends]
        worth = outlook.escrow(trades).worth[:, 0]
        total = total - (worth * forwards(number.new_tensor([firsts]))).sum(1, keepdim=True)
    log_forward = (total / count / trades.spot).clamp(min=1e-3).log()

    # The covariance of two fixings is the variance of the earlier, and so of 2 k - 1 pairs for the kth from the end.
    pairs = 2 * torch.arange(len(dates), 0, -1).to(day) - 1
    scale = count[..., None, None]
    own = _tail_sums(variances)[number] / scale
    mean = _tail_sums(pairs[:, None, None, None] * variances)[number] / (scale * scale)
    years = wait.clamp(min=TODAY)
    added = (outlook.variances(trades, total - variance_now, years) for total in (own, mean))
    spans = (replace(to_end, years=years, variances=variances) for variances in added)
    return Fixings(log_forward, convexity, *spans)


def asian_parts(trades: Trades, outlook: Outlook) -> LegParts:
    """The option exchanges two amounts. Its base is a soft maximum of their forwards, as soft as their ratio is unsure."""
    contract, day = life_and_day(trades)
    payoff: Any = trades.payoff
    next_fixing, count = next_dates(contract.dates(FIXINGS), day, contract.life)
    to_next, to_end = outlook.spans(trades, next_fixing, 0 * day + contract.life)
    fixed, _, share = (part[:, None] for part in average_of(trades))
    fixings = _fixings(trades, outlook, to_end)
    level = trades.level()[:, None]
    spot = trades.spot / level
    x = (outlook.spots(trades) / outlook.unit).log()
    own = fixings.own.variance(x)
    mean = fixings.mean.variance(x)

    if payoff.average == "geometric":
        log_mean = spot.log() + fixings.log_forward - fixings.convexity - own / 2
        average = (fixed + share * log_mean + share * share * mean / 2).exp()
        exposure = share
    else:
        to_come = share * spot * fixings.log_forward.exp()
        average = fixed + to_come
        exposure = to_come / average
    if not hasattr(payoff, "strike"):
        received = outlook.spots(trades) / level * to_end.growth.exp()
        given = average
        variance = to_end.variance(x) - 2 * exposure * own + exposure * exposure * mean
    elif payoff.average == "geometric":
        received = average
        given = torch.ones_like(average)
        variance = share * share * mean
    else:
        received = to_come
        given = 1 - fixed
        variance = mean * (count > 0)

    width = (variance.relu() + _TINY).sqrt()
    log_received, log_given = (amount.clamp(min=_TINY).log() for amount in (received, given))
    temperature = _SOFTNESS * width
    gap = log_received - log_given
    larger = (log_given + temperature * softplus(gap / temperature)).exp()
    base = to_end.discount * (larger - (given if payoff.sign == 1 else received))
    z = gap / width
    smaller = 2 * received * (-gap).sigmoid()
    years = fixings.own.years if hasattr(payoff, "strike") else to_end.years
    gates = option_gates(payoff.sign * z, width * smaller, received, years)

    # Where the price scales with the spots, their level must not matter.
    place = x * (not trades.market.scales_with_spot)
    shift, spot_change = outlook.shifts(trades)
    features = [
        squashed(z),
        squashed(z / 3),
        squashed(z) ** 2,
        cdf(z),
        squashed(2 * gap),
        squashed(3 * place),
        squashed(place),
        width,
        exposure,
        share,
        mean / own,
        to_end.vol(x),
        to_end.vol(x - gap.clamp(-1, 1)),
        fixings.own.vol(x),
        to_end.growth / to_end.years,
        -to_end.discount.log() / to_end.years,
        shift,
        spot_change,
        to_end.years.sqrt(),
        (to_next.years / to_end.years).sqrt(),
        (day[:, None] + 0.003).sqrt(),
        1 / (1 + count),
        *outlook.local_features(trades, x),
    ]
    return LegParts(base, torch.stack(gates, 2), features_of(features, []))
