"""The closed form for forward starts (Rubinstein, 1991)."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction
from pricing_nn.contracts import Contract, Grid
from pricing_nn.contracts.forward_start import FORWARD_STARTS
from pricing_nn.engines.formulas import signed_black
from pricing_nn.engines.returns import DatedFormula
from pricing_nn.markets import Market
from pricing_nn.problem import Trades


def forward_start(trades: Trades, grid: Grid) -> Tensor:
    """Present values (n,): Black's formula on the variance after the start, struck on the forward to the start."""
    payoff: Any = trades.payoff
    (column,) = grid.columns(payoff.start) or [0]
    has_started = payoff.start_spot > 0
    start = trades.rows(torch.where(has_started, 0.0, trades.times(grid)[:, column]))
    times = torch.stack([start, trades.rows(trades.maturity)], 1)
    variance = trades.lognormal.variances(times)[:, 0].diff()[:, 0]
    start_spot = torch.where(has_started, payoff.start_spot, trades.market.forward(trades.spot, start)[:, 0])
    strike = payoff.moneyness * start_spot
    return trades.discount() * signed_black(payoff.sign, trades.forward()[:, 0], strike, variance).relu()


class ForwardStartFormula(DatedFormula):
    def serves(self, contract: Contract, market: Market) -> bool:
        """By exact type, since a subclass may pay something else."""
        return type(contract.payoff) in FORWARD_STARTS and super().serves(contract, market)

    def formula(self, trades: Trades) -> PriceFunction:
        return partial(forward_start, grid=trades.grid())
