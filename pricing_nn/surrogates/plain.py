"""The classical surrogate: a network on the raw inputs, which serves any payoff."""

import numpy as np
import torch
from torch import Tensor

from pricing_nn.problem import Trades, sample
from pricing_nn.surrogates.gated import Gated, Parts
from pricing_nn.surrogates.smoothing import shocks


class PlainSurrogate(Gated):
    form = "plain"

    def raw_parts(self, trades: Trades) -> Parts:
        columns = [column[:, None] for _, column in self.problem.range_columns(trades)]
        columns += (
            [] if "maturity" in self.problem.ranges else [trades.maturity[:, None]]
        )  # which the PDE varies
        features = torch.cat([trades.spot, *columns], 1)
        return Parts(trades.rows(0.0), self.error_scale(trades)[:, None], features[:, None])

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        trades = sample(self.problem, n, rng)
        trades = trades.with_values(maturity=torch.from_numpy(self.problem.longest * rng.random(n)))
        if self.problem.spot.low == 0:  # such a domain is its own truncation of the half-line
            return trades
        time = torch.from_numpy(self.problem.longest * rng.random(n))
        return trades.with_values(spot=trades.spot * (1.5 * shocks(trades, time, rng)).exp())

    def error_scale(self, trades: Trades) -> Tensor:
        return trades.rows(self.problem.money_unit if trades.payoff.notional() is None else 1.0)
