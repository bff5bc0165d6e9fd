"""The surrogate for digitals."""

import torch
from torch import Tensor

from pricing_nn.contracts import Jump
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates.kink import KinkSurrogate, Legs


class JumpSurrogate(KinkSurrogate):
    """The same step as a kink's, of a height that does not shrink towards expiry."""

    form = "jump"

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return not problem.contract.traits and isinstance(problem.contract.payoff.shape(), Jump)

    def _amounts(self, trades: Trades, legs: Legs, width: Tensor) -> tuple[Tensor, Tensor]:
        shape = trades.payoff.shape()
        assert isinstance(shape, Jump)
        if shape.cash is None:
            return legs.long, (legs.long * legs.short).sqrt()
        return trades.rows(shape.cash), trades.rows(shape.cash)

    def error_scale(self, trades: Trades) -> Tensor:
        return self._amounts(trades, self._legs(trades), torch.ones(()))[1].clamp(min=1e-30)
