"""Trades that have ended: an engine for each way to end, so that a book's `method` says which it was."""

import torch

from pricing_nn.contracts import Contract
from pricing_nn.contracts.ended import ENDINGS, Ended
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.markets import Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def _nothing(trades: Trades, asset_axes: int = 0) -> Estimate:
    zeros = trades.spot.new_zeros(len(trades), *[trades.n_assets] * asset_axes)
    return Estimate(zeros, torch.zeros_like(zeros))


class Worthless(Engine):
    def __init__(self, ending: str) -> None:
        self.name = ending  # type: ignore[misc]

    def serves(self, contract: Contract, market: Market) -> bool:
        return isinstance(contract.payoff, Ended) and contract.payoff.ending == self.name

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _nothing(trades)

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        return {name: _nothing(trades, axes) for name, axes in trades.greek_axes().items()}


ENDED_ENGINES = tuple(map(Worthless, ENDINGS))
