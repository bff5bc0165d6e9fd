"""What the legs of a barrier option pay on each path."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.replay import TODAY
from pricing_nn.engines.live.payments import Sight, Stops, log_column, worst_of
from pricing_nn.problem import Trades
from pricing_nn.problem.live.legs import life_and_day


def _hit_discounts(trades: Trades, stops: Stops) -> list[float]:
    """For each stop, the mean discount of the monitoring dates since the one before."""
    contract, day = life_and_day(trades)
    dates = day.new_tensor(contract.dates(MONITORING))
    dates = dates[dates > day[0] + TODAY]
    accrued = trades.market.accrued(torch.cat([day[:1], dates])[None])[0]
    places = torch.bucketize(dates - TODAY, day.new_tensor(stops.dates[:-1]))
    means = day.new_zeros(len(stops.dates))
    return means.scatter_reduce(
        0, places, (accrued[0] - accrued[1:]).exp(), "mean", include_self=False
    ).tolist()


def barrier_payments(trades: Trades, choice: Tensor, stops: Stops, sights: Iterator[Sight]) -> list[Tensor]:
    payoff: Any = trades.payoff
    discount = stops.discounts[-1]
    if payoff.knocks_out:
        # Summed by parts: each stop that is passed clear puts the rebate off, and the last one cancels it.
        discounts = [*_hit_discounts(trades, stops), 0.0]
        rebate = torch.tensor(discounts[0], dtype=torch.float32)
        for seen, earlier, later in zip(sights, discounts, discounts[1:]):
            clear = seen.clear()
            rebate = clear.mul(later - earlier).add_(rebate)
    else:
        *_, seen = sights
        clear = seen.clear()
        rebate = discount * clear
    gain = (worst_of(seen.close, choice) - log_column(payoff.strike)).exp_().sub_(1)
    vanilla = gain.mul_(payoff.sign * discount).relu_()
    return [vanilla, vanilla * (clear if payoff.knocks_out else 1 - clear), rebate]
