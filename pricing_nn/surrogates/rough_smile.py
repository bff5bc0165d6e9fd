"""The surrogate for a European call or put under rough Bergomi."""

from pricing_nn.markets import Heston
from pricing_nn.problem import Problem
from pricing_nn.surrogates.implied import ImpliedSurrogate


class RoughSmileSurrogate(ImpliedSurrogate):
    form = "rough_smile"
    markets = (Heston,)
    models = ("mlp",)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return False
