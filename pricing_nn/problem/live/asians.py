"""The one leg of an option on the average of some fixings."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Payoff
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.live import LiveContract, place_among
from pricing_nn.contracts.replay import TODAY
from pricing_nn.problem.live.legs import Legs, Weights, life_and_day
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range

FIXINGS = "fixings"

# Fixings between two of n stops are interpolated, which leaves out about 1 / (4 n^2) of the average's variance.
_STOPS = 32
_VOLS = (0.1, 0.7)  # rulers, for the spread of running averages
_MIX = (0.4, 0.4, 0.14, 0.06)  # of those: near the spot, near the money, far from the spot, and anywhere


class Average(NamedTuple):
    """Of n trades, once the day's own fixing is in. It is `fixed` + `weight` x the sum of the fixings to come.

    Fixings count over `Trades.level`, and by their logarithms if it is geometric. Each is (n,).
    """

    fixed: Tensor
    weight: Tensor
    share: Tensor  # of all the fixings, that are to come


def average_of(trades: Trades) -> Average:
    contract, day = life_and_day(trades)
    payoff: Any = trades.payoff
    dates = contract.dates(FIXINGS)
    place = place_among(dates, day)
    today = place.is_today.to(day)
    passed = place.following.to(day)
    past = payoff.running_average / trades.level()
    spot = trades.spot[:, 0] / trades.level()
    if payoff.average == "geometric":
        past = past.log()
        spot = spot.log()
    weight = trades.rows(1 / (payoff.past_count + len(dates)))
    fixed = weight * ((payoff.past_count + passed - today) * past + today * spot)
    return Average(fixed, weight, weight * (len(dates) - passed))


def exercised(payoff: Any, mean: Tensor, last: Tensor) -> Tensor:
    """What it pays, from the mean of its fixings as `Average` counts them, and the last spot over the level."""
    average = mean.exp() if payoff.average == "geometric" else mean
    return (payoff.sign * (average - 1 if hasattr(payoff, "strike") else last - average)).relu()  # type: ignore[no-any-return]


class AsianLegs(Legs):
    """The leg is the option over its strike, or over the spot if the strike floats.

    `past_count` stays the first day's, and `running_average` is that of all the fixings before a trade's own day.
    """

    payoffs = ASIANS
    names = ("option",)

    @classmethod
    def serves(cls, payoff: Payoff) -> bool:
        terms = vars(payoff)
        return (
            super().serves(payoff)
            and terms["monitoring"] == "discrete"
            and not isinstance(terms["past_count"], Range)
        )

    def with_memory(self, payoff: Payoff, unit: float) -> Payoff:
        own: Any = payoff
        return payoff if own.past_count is not None else replace(own, running_average=unit, past_count=0.0)

    def spans(self, contract: LiveContract, spots: Range) -> dict[str, Range]:
        own = vars(contract.payoff)["running_average"]
        ends = (own.low, own.high) if isinstance(own, Range) else (own,)
        return {
            "running_average": Range(min(spots.low, *filter(None, ends), math.inf), max(spots.high, *ends))
        }

    def weights(self, trades: Trades) -> Weights:
        level = trades.level()
        matures = (trades.maturity <= TODAY).to(level)
        paid = exercised(trades.payoff, average_of(trades).fixed, trades.spot[:, 0] / level)
        return Weights(matures * level * paid, ((1 - matures) * level)[:, None])

    def levels(self, trades: Trades) -> Tensor:
        """About the spot at which it would end at the money, were that to stay still."""
        payoff: Any = trades.payoff
        if not hasattr(payoff, "strike"):
            return trades.rows(payoff.running_average)[:, None]
        share = average_of(trades).share
        gap = (1 - share) / share.clamp(min=1e-9) * (payoff.strike / payoff.running_average).log()
        return (payoff.strike * gap.clamp(-1, 1).exp())[:, None]  # type: ignore[no-any-return]

    def events(self, contract: LiveContract) -> tuple[float, ...]:
        """Only at its last fixing does the price grow a kink."""
        return (
            *(date for date in contract.dates(FIXINGS)[-1:] if date < contract.life - TODAY),
            contract.life,
        )

    def stops(self, contract: LiveContract, day: float, jumps: list[float], fineness: int) -> list[float]:
        """Every fixing if they are few, or else some that are evenly spaced in both their count and their time."""
        dates = np.array([date for date in contract.dates(FIXINGS) if date > day + TODAY])
        if len(dates) > _STOPS * fineness:
            progress = np.linspace(0, 1, len(dates)) + (dates - dates[0]) / (dates[-1] - dates[0])
            places = np.interp(np.linspace(0, 2, _STOPS * fineness), progress, np.arange(len(dates)))
            dates = dates[places.round().astype(int)]
        return sorted({*dates[dates < contract.life - TODAY].tolist(), *jumps, contract.life})

    def draw_memory(
        self, ranges: dict[str, Range], markets: Trades, spot: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        n = len(spot)
        span = ranges["running_average"]
        payoff: Any = markets.payoff
        spots = spot[:, 0].numpy()
        share = average_of(markets).share[0].item()
        fixed = max(1 - share, 1e-3)
        noise = np.exp(rng.uniform(math.log(_VOLS[0]), math.log(_VOLS[1]), n)) * rng.standard_normal(n)
        move = noise * math.sqrt(markets.maturity[0].item())
        if hasattr(payoff, "strike"):
            target = payoff.strike.item() * np.exp(0.8 * max(share, 0.02) * move)
        else:
            target = spots * np.exp(move)
        if payoff.average == "geometric":
            near_the_money = spots * np.exp((np.log(target / spots) / fixed).clip(-9, 9))
        else:
            near_the_money = spots + (target - spots) / fixed
        near_the_spot = spots * np.exp(0.5 * noise)
        options = [
            near_the_spot,
            np.where(
                (span.low < near_the_money) & (near_the_money < span.high), near_the_money, near_the_spot
            ),
            spots * np.exp(rng.uniform(-1, 1, n)),
            np.exp(rng.uniform(math.log(span.low), math.log(span.high), n)),
        ]
        drawn = np.choose(rng.choice(len(_MIX), n, p=_MIX), options)
        return {"running_average": torch.from_numpy(drawn.clip(span.low, span.high))}
