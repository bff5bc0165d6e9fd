"""What an Asian option pays on each path."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts.replay import TODAY
from pricing_nn.engines.live.payments import Sight, Stops, log_column, worst_of
from pricing_nn.problem import Trades
from pricing_nn.problem.live.asians import FIXINGS, average_of, exercised
from pricing_nn.problem.live.legs import life_and_day


def _counts(trades: Trades, stops: Stops) -> list[float]:
    """How many fixings each stop stands for. One between two stops is shared by its nearness to each."""
    contract, day = life_and_day(trades)
    dates = np.array(contract.dates(FIXINGS))
    numbers = np.arange(len(stops.dates))
    places = np.interp(dates[dates > day[0].item() + TODAY], stops.dates, numbers)
    return (1 - abs(places - numbers[:, None])).clip(0).sum(1).tolist()  # type: ignore[no-any-return]


def asian_payments(trades: Trades, choice: Tensor, stops: Stops, sights: Iterator[Sight]) -> list[Tensor]:
    payoff: Any = trades.payoff
    is_geometric = payoff.average == "geometric"
    for number, (count, seen) in enumerate(zip(_counts(trades, stops), sights)):
        if not number:
            total = torch.zeros_like(seen.close)
        total.add_(seen.close if is_geometric else seen.close.exp(), alpha=count)

    fixed, weight, share = (part.float()[:, None] for part in average_of(trades))
    level = log_column(trades.level())
    to_come = weight * worst_of(total, choice)
    mean = fixed + (to_come - share * level if is_geometric else to_come / level.exp())
    last = (worst_of(seen.close, choice) - level).exp_()
    return [stops.discounts[-1] * exercised(payoff, mean, last)]
