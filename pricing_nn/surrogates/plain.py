"""The classical surrogate: a network on the raw inputs, which serves any payoff."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.surrogates.gated import Gated, Parts
from pricing_nn.surrogates.smoothing import shocks
from pricing_nn.surrogates.surrogate import payment_size


class PlainSurrogate(Gated):
    form = "plain"

    def __init__(
        self, problem: Problem, network: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        self.payment = payment_size(problem)
        super().__init__(problem, network, most_weights)

    def raw_parts(self, trades: Trades) -> Parts:
        columns = [column[:, None] for _, column in self.problem.range_columns(trades)]
        if "maturity" not in self.problem.ranges:  # the PDE varies it all the same
            columns.append(trades.maturity[:, None])
        features = torch.cat([trades.spot, *columns], 1)
        return Parts(trades.rows(0.0), self.error_scale(trades)[:, None], features[:, None])

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        trades = sample(self.problem, n, rng, device=self.device)
        trades = trades.with_values(maturity=trades.spot.new_tensor(self.problem.longest * rng.random(n)))
        if self.problem.spot.low == 0:  # such a domain is its own truncation of the half-line
            return trades
        time = trades.spot.new_tensor(self.problem.longest * rng.random(n))
        return trades.with_values(spot=trades.spot * (1.5 * shocks(trades, time, rng)).exp())

    def lifetime(self, trades: Trades) -> Tensor:
        return trades.rows(self.problem.longest)

    def error_scale(self, trades: Trades) -> Tensor:
        return trades.rows(self.payment)
