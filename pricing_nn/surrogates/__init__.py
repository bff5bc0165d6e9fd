"""Features, a network and the smoothed payoff: what is trained and saved."""

from pricing_nn.problem import Problem
from pricing_nn.surrogates.american import AmericanSurrogate
from pricing_nn.surrogates.barrier import BarrierSurrogate
from pricing_nn.surrogates.basket_smile import BasketSmileSurrogate
from pricing_nn.surrogates.diffusion import DiffusionSurrogate
from pricing_nn.surrogates.diffusion_regression import DiffusionRegressionSurrogate
from pricing_nn.surrogates.diffusion_stopping import DiffusionStoppingSurrogate
from pricing_nn.surrogates.free_boundary import FreeBoundarySurrogate
from pricing_nn.surrogates.gated import Gated
from pricing_nn.surrogates.jump import JumpSurrogate
from pricing_nn.surrogates.kink import KinkSurrogate
from pricing_nn.surrogates.live import LiveSurrogate
from pricing_nn.surrogates.plain import PlainSurrogate
from pricing_nn.surrogates.rainbow import RainbowSurrogate
from pricing_nn.surrogates.regression import RegressionSurrogate
from pricing_nn.surrogates.rough_smile import RoughSmileSurrogate
from pricing_nn.surrogates.smile import SmileSurrogate
from pricing_nn.surrogates.stopping import StoppingSurrogate
from pricing_nn.surrogates.surrogate import Surrogate, check_path_size

_SMOOTHED: tuple[type[Gated], ...] = (
    KinkSurrogate,
    JumpSurrogate,
    RainbowSurrogate,
    FreeBoundarySurrogate,
    AmericanSurrogate,
    BarrierSurrogate,
    SmileSurrogate,
    BasketSmileSurrogate,
    RoughSmileSurrogate,
    DiffusionSurrogate,
)  # best first
_OTHERS: tuple[type[Surrogate], ...] = (
    PlainSurrogate,
    RegressionSurrogate,
    StoppingSurrogate,
    DiffusionRegressionSurrogate,
    DiffusionStoppingSurrogate,
    LiveSurrogate,
)
FORMS: dict[str, type[Surrogate]] = {surrogate.form: surrogate for surrogate in _SMOOTHED + _OTHERS}


def smoothed_forms(problem: Problem, model: str = "pinn") -> list[type[Gated]]:
    """The surrogates that have this problem's payoff built in and that `model` can train, best first."""
    return [
        form
        for form in _SMOOTHED
        if model in form.models and isinstance(problem.market, form.markets) and form.fits(problem)
    ]


__all__ = [
    "FORMS",
    "AmericanSurrogate",
    "DiffusionRegressionSurrogate",
    "DiffusionStoppingSurrogate",
    "Gated",
    "KinkSurrogate",
    "LiveSurrogate",
    "PlainSurrogate",
    "RainbowSurrogate",
    "RegressionSurrogate",
    "StoppingSurrogate",
    "Surrogate",
    "check_path_size",
    "smoothed_forms",
]
