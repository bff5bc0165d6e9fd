"""The legs of notes on the worst asset."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.live import LiveContract, place_among
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote
from pricing_nn.contracts.replay import TODAY
from pricing_nn.contracts.worst_of import Autocallable, Phoenix, ReverseConvertible, WorstOfBarrierPut
from pricing_nn.parameters import KINDS
from pricing_nn.problem.live.legs import Legs, Weights, life_and_day
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range

_PROTECTION = 0.4  # about the most that it pays: the fall to the barrier
_MISSED = 2.5  # the leg is at most 1, but it jumps by all of that at the coupon barrier
_USUAL_COUPON = 0.2  # a year: few are higher


def call_levels(payoff: Any, numbers: Tensor) -> Tensor:
    """(n,): on the observation dates `numbers` (n,), from 0. Past the last date it is the last level."""
    steps = payoff.autocall_level.new_tensor(payoff.call_steps or [1.0])
    return payoff.autocall_level * steps[numbers.clamp(0, len(steps) - 1)]


class NoteLegs(Legs):
    """With w the worst spot over the strike, the legs are the present values of:

    principal    1 at a call, or else min(1, w) at maturity
    protection   max(1 - w, 0) at maturity, if it is neither called nor knocked in after today
    coupons      what a coupon of 1 brings, with none missed so far; for the put, 1 at maturity
    missed       1 on the first date that pays a coupon
    """

    payoffs = (Autocallable, Phoenix, ReverseConvertible, WorstOfBarrierPut)
    names = ("principal", "protection", "coupons", "missed")

    def spans(self, contract: LiveContract, spots: Range) -> dict[str, Range]:
        payoff = contract.payoff
        spans = {"knocked_in": Range(0.0, 1.0)}
        n_dates = len(contract.dates(OBSERVATIONS))
        if isinstance(payoff, Autocallable):
            spans["coupon"] = Range(0.0, KINDS["coupon"].high)
        if isinstance(payoff, Phoenix | ReverseConvertible):
            period = (payoff.elapsed + contract.life if n_dates < 2 else contract.life) / max(n_dates, 1)
            spans["period_coupon"] = _coupons(payoff.period_coupon, _USUAL_COUPON * period)
        if isinstance(payoff, Phoenix):
            spans["missed_coupons"] = Range(0.0, _highest(payoff.missed_coupons) + max(n_dates, 1))
        return spans

    def weights(self, trades: Trades) -> Weights:
        contract, day = life_and_day(trades)
        payoff: Any = trades.payoff
        worst = trades.spot.amin(1)
        observation = place_among(contract.dates(OBSERVATIONS), day)
        is_hit = place_among(contract.dates(MONITORING), day).is_today & (worst <= payoff.barrier)
        clear = (1 - payoff.knocked_in) * (~is_hit).to(worst)
        is_observed = observation.is_today.to(worst)
        matures = (trades.maturity <= TODAY).to(worst)
        loss = (1 - clear) * (1 - worst / payoff.strike).relu()
        zero = torch.zeros_like(worst)
        one = zero + 1

        if isinstance(payoff, WorstOfBarrierPut):
            legs = torch.stack([-one, -clear, one, zero], 1)
            return Weights(matures * payoff.strike * loss, ((1 - matures) * payoff.strike)[:, None] * legs)

        is_called = zero
        if isinstance(payoff, CallableNote):
            is_called = is_observed * (worst >= call_levels(payoff, observation.following - 1)).to(worst)
        cash = is_called + (1 - is_called) * matures * (1 - loss)
        missed = zero
        if isinstance(payoff, Autocallable):
            coupon = payoff.coupon
            cash = cash + is_called * coupon * (payoff.elapsed + day)
        elif isinstance(payoff, Phoenix):
            coupon = payoff.period_coupon
            is_paid = is_observed * (worst >= payoff.coupon_barrier).to(worst)
            cash = cash + is_paid * coupon * (1 + payoff.missed_coupons * float(payoff.memory))
            missed = (1 - is_paid) * (payoff.missed_coupons + is_observed) * float(payoff.memory)
        else:
            coupon = payoff.period_coupon
            cash = cash + is_observed * coupon
        legs = torch.stack([one, clear, coupon + zero, coupon * missed], 1)
        return Weights(cash, ((1 - is_called) * (1 - matures))[:, None] * legs)

    def levels(self, trades: Trades) -> Tensor:
        contract, day = life_and_day(trades)
        payoff: Any = trades.payoff
        levels = [payoff.barrier, payoff.barrier, payoff.strike]
        if isinstance(payoff, CallableNote):
            levels += 2 * [call_levels(payoff, place_among(contract.dates(OBSERVATIONS), day).following)]
        if isinstance(payoff, Phoenix):
            levels.append(payoff.coupon_barrier)
        return torch.stack([trades.rows(level) for level in levels], 1)

    def events(self, contract: LiveContract) -> tuple[float, ...]:
        earlier = (date for date in contract.dates(OBSERVATIONS) if date < contract.life - TODAY)
        return (*earlier, contract.life)

    def sizes(self, contract: LiveContract) -> list[float]:
        payoff = contract.payoff
        coupons = len(contract.dates(OBSERVATIONS)) if isinstance(payoff, Phoenix) else 1.0
        if isinstance(payoff, Autocallable):
            coupons = payoff.elapsed + contract.life
        return [1, _PROTECTION, max(1, coupons), _MISSED]

    def draw_memory(
        self, ranges: dict[str, Range], markets: Trades, spot: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        memory = {"knocked_in": 1.0 * (rng.random(len(spot)) < 0.25)}
        if "coupon" in ranges:
            highest = np.where(rng.random(len(spot)) < 0.95, _USUAL_COUPON, ranges["coupon"].high)
            memory["coupon"] = rng.uniform(0, highest)
        if "missed_coupons" in ranges:
            memory["missed_coupons"] = np.floor(
                (ranges["missed_coupons"].high + 1) * rng.random(len(spot)) ** 3
            )
        return {name: torch.from_numpy(value) for name, value in memory.items()}


def _highest(value: float | Range) -> float:
    return value.high if isinstance(value, Range) else float(value)


def _coupons(own: float | Range, usual_most: float) -> Range:
    return Range(0.0, min(0.9, max(usual_most, own.high if isinstance(own, Range) else 2 * float(own))))
