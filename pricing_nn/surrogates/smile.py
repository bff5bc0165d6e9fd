"""The surrogate for a European call or put under Heston."""

from pricing_nn.markets import Heston
from pricing_nn.problem import Problem
from pricing_nn.surrogates.implied import ImpliedSurrogate


class SmileSurrogate(ImpliedSurrogate):
    form = "smile"
    markets = (Heston,)
    models = ("mlp", "pinn", "hybrid")

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return False
