"""The surrogate for a barrier that is watched continuously."""

from pricing_nn.markets import GBM, Heston
from pricing_nn.problem import Problem
from pricing_nn.surrogates.gated import Gated


class BarrierSurrogate(Gated):
    form = "barrier"
    markets = (GBM, Heston)
    models = ("pinn",)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return False
