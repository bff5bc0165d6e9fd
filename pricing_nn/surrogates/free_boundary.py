"""The surrogate for an American call or put."""

from pricing_nn.markets import GBM, Heston
from pricing_nn.problem import Problem
from pricing_nn.surrogates.gated import Gated


class FreeBoundarySurrogate(Gated):
    form = "free_boundary"
    markets = (GBM, Heston)
    models = ("pinn",)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return False
