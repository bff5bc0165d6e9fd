"""What the legs of a note pay on each path."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.live import place_among
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote
from pricing_nn.contracts.worst_of import Autocallable, Phoenix, ReverseConvertible
from pricing_nn.engines.live.payments import Sight, Stops, log_column, worst_of
from pricing_nn.problem import Trades
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.problem.live.notes import call_levels


def note_payments(trades: Trades, choice: Tensor, stops: Stops, sights: Iterator[Sight]) -> list[Tensor]:
    contract, day = life_and_day(trades)
    payoff: Any = trades.payoff
    observations = contract.dates(OBSERVATIONS)
    first = place_among(observations, day[:1]).following
    for passed, (discount, seen) in enumerate(zip(stops.discounts, sights)):
        worst = worst_of(seen.close, choice)
        if not passed:
            principal, coupons, missed, owed, is_above = (torch.zeros_like(worst) for _ in range(5))
            alive = torch.ones_like(worst)
            waiting = torch.ones_like(worst)  # for the first coupon
        number = int(first) + passed
        if number >= len(observations):  # the maturity, which is not observed
            break
        if isinstance(payoff, ReverseConvertible):
            coupons += discount
        if isinstance(payoff, Phoenix):
            is_paid = torch.ge(worst, log_column(payoff.coupon_barrier), out=is_above).mul_(alive)
            coupons.add_(is_paid, alpha=discount)
            if payoff.memory:
                coupons.addcmul_(is_paid, owed, value=discount)
                missed.addcmul_(is_paid, waiting, value=discount)
                owed.add_(1).addcmul_(is_paid, owed, value=-1)
                waiting.addcmul_(is_paid, waiting, value=-1)
        if isinstance(payoff, CallableNote):
            level = log_column(call_levels(payoff, first + passed))
            is_called = torch.ge(worst, level, out=is_above).mul_(alive)
            principal.add_(is_called, alpha=discount)
            alive -= is_called
            if isinstance(payoff, Autocallable):
                coupons.add_(is_called, alpha=discount * (payoff.elapsed.item() + observations[number]))

    repayment = (worst - log_column(payoff.strike)).clamp_(max=0).exp_()
    principal.addcmul_(alive, repayment, value=discount)
    protection = (1 - repayment).mul_(seen.clear()).mul_(alive).mul_(discount)
    if not isinstance(payoff, CallableNote | ReverseConvertible):
        coupons += discount
    return [principal, protection, coupons, missed]
