"""The legs of a call or a put whose barrier is watched on dates."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Payoff
from pricing_nn.contracts.barrier import BARRIERS
from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.live import LiveContract, place_among
from pricing_nn.contracts.replay import TODAY
from pricing_nn.problem.live.legs import Legs, Weights, life_and_day
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range

_SPARSE_DATES = 26  # a year: each of so few monitoring dates is an event
_REBATE_STOPS = 10  # they place a hit in time, which its rebate is discounted from
_HIT_SHARE = 0.15  # of a knock-in's trades


class BarrierLegs(Legs):
    """The legs are the present values of:

    vanilla   the option with no barrier, over the strike
    barrier   the knock-out or the knock-in, over the strike, if it has not been hit up to and on the day
    rebate    1 on the date of a knock-out's hit, or at the maturity of a knock-in that is never hit
    """

    payoffs = BARRIERS
    names = ("vanilla", "barrier", "rebate")

    @classmethod
    def serves(cls, payoff: Payoff) -> bool:
        return super().serves(payoff) and vars(payoff)["monitoring"] == "discrete"

    def spans(self, contract: LiveContract, spots: Range) -> dict[str, Range]:
        spans = {"knocked_in": Range(0.0, 1.0)}
        rebate = vars(contract.payoff)["rebate"]
        if not isinstance(rebate, Range) and rebate > 0:
            spans["rebate"] = Range(0.0, 2.0 * rebate)
        return spans

    def weights(self, trades: Trades) -> Weights:
        contract, day = life_and_day(trades)
        payoff: Any = trades.payoff
        spot = trades.spot[:, 0]
        is_hit = place_among(contract.dates(MONITORING), day).is_today & payoff.is_hit(spot)
        clear = (1 - payoff.knocked_in) * (~is_hit).to(spot)
        matures = (trades.maturity <= TODAY).to(spot)
        if payoff.knocks_out:
            vanilla = torch.zeros_like(clear)
            cash = (1 - payoff.knocked_in - clear) * payoff.rebate + matures * clear * payoff.option(spot)
        else:
            vanilla = 1 - clear
            cash = matures * (vanilla * payoff.option(spot) + clear * payoff.rebate)
        legs = torch.stack([vanilla * payoff.strike, clear * payoff.strike, clear * payoff.rebate], 1)
        return Weights(cash, (1 - matures)[:, None] * legs)

    def levels(self, trades: Trades) -> Tensor:
        payoff: Any = trades.payoff
        return torch.stack([trades.rows(own) for own in (payoff.barrier, payoff.barrier, payoff.strike)], 1)

    def events(self, contract: LiveContract) -> tuple[float, ...]:
        """Of a dense schedule, only its ends."""
        dates = contract.dates(MONITORING)
        if len(dates) > _SPARSE_DATES * max(contract.life, 1):
            dates = (dates[0], dates[-1])
        return (*(date for date in dates if date < contract.life - TODAY), contract.life)

    def stops(self, contract: LiveContract, day: float, jumps: list[float], fineness: int) -> list[float]:
        """A spot near the barrier hits it soon, so the stops for a rebate crowd the first dates."""
        stops = super().stops(contract, day, jumps, fineness)
        dates = [date for date in contract.dates(MONITORING) if day + TODAY < date < contract.life - TODAY]
        if not dates or not vars(contract.payoff)["barrier_type"].endswith("out"):
            return stops
        places = (len(dates) * np.linspace(0, 1, _REBATE_STOPS * fineness, endpoint=False) ** 2).astype(int)
        return sorted({*stops, *(dates[place] for place in places)})

    def draw_memory(
        self, ranges: dict[str, Range], markets: Trades, spot: Tensor, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        """A knock-out that was hit is worth 0, which would flatter a pricer's errors."""
        payoff: Any = markets.payoff
        share = 0.0 if payoff.knocks_out else _HIT_SHARE
        return {"knocked_in": torch.from_numpy(1.0 * (rng.random(len(spot)) < share))}
