"""Features, a network and the smoothed payoff: what is trained and saved."""

from pricing_nn.contracts import Extreme, Jump, Linear
from pricing_nn.problem import Problem
from pricing_nn.surrogates.american import AmericanSurrogate
from pricing_nn.surrogates.diffusion import DiffusionSurrogate
from pricing_nn.surrogates.diffusion_regression import DiffusionRegressionSurrogate
from pricing_nn.surrogates.diffusion_stopping import DiffusionStoppingSurrogate
from pricing_nn.surrogates.gated import Gated
from pricing_nn.surrogates.jump import JumpSurrogate
from pricing_nn.surrogates.kink import KinkSurrogate
from pricing_nn.surrogates.plain import PlainSurrogate
from pricing_nn.surrogates.rainbow import RainbowSurrogate
from pricing_nn.surrogates.regression import RegressionSurrogate
from pricing_nn.surrogates.stopping import StoppingSurrogate
from pricing_nn.surrogates.surrogate import Surrogate, check_path_size

FORMS: dict[str, type[Surrogate]] = {
    s.form: s
    for s in (
        KinkSurrogate,
        JumpSurrogate,
        RainbowSurrogate,
        PlainSurrogate,
        RegressionSurrogate,
        AmericanSurrogate,
        DiffusionSurrogate,
        StoppingSurrogate,
        DiffusionRegressionSurrogate,
        DiffusionStoppingSurrogate,
    )
}
_SMOOTHED: dict[type, type[Gated]] = {Linear: KinkSurrogate, Jump: JumpSurrogate, Extreme: RainbowSurrogate}


def smoothed_form(problem: Problem) -> type[Gated] | None:
    """The surrogate that has this problem's payoff built in, if there is one."""
    if problem.contract.is_early:
        return AmericanSurrogate
    return _SMOOTHED.get(type(problem.contract.payoff.shape()))


__all__ = [
    "FORMS",
    "AmericanSurrogate",
    "DiffusionRegressionSurrogate",
    "DiffusionStoppingSurrogate",
    "Gated",
    "KinkSurrogate",
    "PlainSurrogate",
    "RainbowSurrogate",
    "RegressionSurrogate",
    "StoppingSurrogate",
    "Surrogate",
    "check_path_size",
    "smoothed_form",
]
