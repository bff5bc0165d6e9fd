"""The classical surrogate: a network on the raw inputs, which serves any payoff."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.problem import Problem, Trades, sample
from pricing_nn.surrogates.smoothing import shocks
from pricing_nn.surrogates.surrogate import Parts, Surrogate


class PlainSurrogate(Surrogate):
    form = "plain"

    def __init__(self, problem: Problem, network: dict[str, Any]) -> None:
        # The strike, or else a spot well inside the domain, so that the network works in numbers near 1.
        strike = problem.ends("strike")[0] if "strike" in problem.parameters else 0.0
        self.unit = strike if strike > 0 else max(2 * problem.spot.low, problem.spot.high / 5)
        super().__init__(problem, network)

    def raw_parts(self, trades: Trades) -> Parts:
        values, d = trades.values(), trades.n_assets
        columns = [trades.spot, trades.maturity[:, None]]
        for name in sorted(set(self.problem.ranges) - {"spot", "maturity"}):
            value = values[name]
            if name == "corr":
                upper = torch.triu_indices(d, d, 1)
                value = value[:, upper[0], upper[1]]
            columns.append((value if value.ndim == 2 else value[:, None]).expand(trades.spot.shape[0], -1))
        return Parts(
            trades.rows(0.0),
            self.error_scale(trades)[:, None],
            torch.cat(columns, 1)[:, None],
        )

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        trades = sample(self.problem, n, rng)
        trades = trades.with_values(maturity=torch.from_numpy(self.problem.longest * rng.random(n)))
        if self.problem.spot.low == 0:  # such a domain is its own truncation of the half-line
            return trades
        time = torch.from_numpy(self.problem.longest * rng.random(n))
        return trades.with_values(spot=trades.spot * (1.5 * shocks(trades, time, rng)).exp())

    def error_scale(self, trades: Trades) -> Tensor:
        return trades.rows(self.unit)
