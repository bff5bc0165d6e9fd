"""The surrogate for a basket under Heston."""

from pricing_nn.markets import Heston
from pricing_nn.problem import Problem
from pricing_nn.surrogates.implied import ImpliedSurrogate


class BasketSmileSurrogate(ImpliedSurrogate):
    form = "basket_smile"
    markets = (Heston,)
    models = ("pinn",)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return False
