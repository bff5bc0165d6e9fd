"""One Lightning module a training method."""

from collections.abc import Mapping
from typing import Any

from pricing_nn.contracts.barrier import BARRIERS, is_continuous_barrier
from pricing_nn.contracts.european import BasketCall, BasketPut
from pricing_nn.contracts.hedges import Stock
from pricing_nn.contracts.knock import Knockable
from pricing_nn.errors import Unsupported, choose
from pricing_nn.markets import GBM, MARKETS, Carry, Heston
from pricing_nn.markets.trial import try_market
from pricing_nn.models.hybrid import Hybrid
from pricing_nn.models.least_squares import LeastSquares
from pricing_nn.models.live import Live, takes_live_form
from pricing_nn.models.loss_terms import Losses
from pricing_nn.models.model import Model
from pricing_nn.models.pinn import PINN
from pricing_nn.models.regression import Regression
from pricing_nn.models.sizes import check_default_labels
from pricing_nn.models.stopping import Stopping
from pricing_nn.models.supervised import Supervised
from pricing_nn.problem import Problem, sample, stream
from pricing_nn.surrogates import DiffusionRegressionSurrogate, DiffusionStoppingSurrogate, smoothed_forms
from pricing_nn.surrogates.barrier import BarrierSurrogate
from pricing_nn.surrogates.rough_smile import RoughSmileSurrogate
from pricing_nn.surrogates.smile import SmileSurrogate

MODELS: dict[str, Any] = {model.name: model for model in (Supervised, PINN, Hybrid, Regression, Stopping)}


def _serves(method: type[Model], problem: Problem) -> bool:
    market, contract = problem.market, problem.contract
    if not contract.traits <= method.handles:
        return False
    if issubclass(method, LeastSquares):
        if isinstance(market, Carry):  # their forms know the time left, and not the date
            return False
        takes_plain_form = type(market) is GBM and (method is Supervised or not contract.traits)
        return takes_plain_form or bool(smoothed_forms(problem, method.name))
    if type(market) is GBM:
        return True
    # Between its steps such a market's path is no Brownian bridge.
    if getattr(contract.payoff, "monitoring", None) == "continuous":
        return False
    form = DiffusionRegressionSurrogate if method is Regression else DiffusionStoppingSurrogate
    return isinstance(market, form.markets)


def _has_flat(problem: Problem) -> bool:
    return bool(sample(problem, 8, stream(0, "trial"), edges=True).has_flat().all())


def _prices_a_put(method: type[Model], problem: Problem) -> bool:
    """Under a market with a smile, for which the default asset has no form."""
    forms = (SmileSurrogate, RoughSmileSurrogate)
    return any(method.name in form.models and isinstance(problem.market, form.markets) for form in forms)


def _check_able(method: type[Model], problem: Problem) -> None:
    """Refuses a contract or a market that the model cannot handle, and names the models that can."""
    contract = problem.contract
    if type(contract.payoff) is Stock:
        raise Unsupported(
            f"model={method.name} cannot price asset=stock, whose price is its spot. A book needs no pricer for it."
        )
    if isinstance(contract.payoff, Knockable) and problem.ends("knocked_in")[1] > 0:
        raise Unsupported(
            f"knocked_in is not 0, and a {contract.product} that was hit is a vanilla, or is over. Train what it has become."
        )
    able = [other for other in MODELS.values() if _serves(other, problem)]
    if method in able:  # `stopping` has its own words for a contract with no early exercise
        return
    able = [other for other in able if contract.is_early or other is not Stopping]
    advice = "Use " + " or ".join(f"model={other.name}" for other in able) if able else "No model can"
    if beyond := contract.traits if type(problem.market) is GBM else contract.traits - method.handles:
        cause = f", which {' and '.join(sorted(beyond))}"
    else:
        cause = f" under {problem.market.in_words()}"
    if not able and type(problem.market) is not GBM:
        advice += f": use {'flat numbers' if isinstance(problem.market, Carry) else 'pn.GBM'}, or pn.classical_price"
    if isinstance(problem.market, Carry) and _has_flat(problem):
        advice += (
            ". A pricer that you train over ranges of flat numbers takes curves: price(rate=pn.Curve(...))"
        )
    if method is PINN and type(contract.payoff) in BARRIERS and not is_continuous_barrier(contract.payoff):
        cause = ", whose barrier is watched on dates"
        if isinstance(problem.market, BarrierSurrogate.markets):
            advice += ", or give asset.monitoring=continuous"
    if (
        method is PINN
        and isinstance(problem.market, Heston)
        and isinstance(contract.payoff, BasketCall | BasketPut)
    ):
        cause += ", unless it is European, with no negative weight and a positive strike"
    elif _prices_a_put(method, problem) and problem.n_assets > 1:
        advice += ", or another asset, such as asset=put"
    raise Unsupported(f"model={method.name} cannot price asset={contract.product}{cause}. {advice}.")


def check_problem(name: str, problem: Problem, options: Mapping[str, Any]) -> None:
    """Refuses a problem that the model of this name cannot handle."""
    method = choose("model", name, MODELS)
    _check_able(method, problem)
    if type(problem.market) not in MARKETS.values():
        trades = sample(problem, 64, stream(0, "trial"), edges=True)
        try_market(trades.market, trades.spot, trades.maturity)
    if method in (Supervised, Hybrid) and "n_labels" not in options:
        check_default_labels(problem, method.name)


def build_model(
    problem: Problem,
    model: Mapping[str, Any],
    network: Mapping[str, Any],
    optimizer: Mapping[str, Any],
    seed: int,
    losses: Losses = None,
) -> Model:
    """Refuses a problem that the model cannot handle before any work."""
    options = {key: value for key, value in model.items() if value is not None}
    name = options.pop("name")
    if name == Live.name and takes_live_form(problem, options, network, optimizer):
        live = Live(problem, network, optimizer, seed, **options)
        live.complete(losses)
        return live
    is_own = isinstance(name, type) and issubclass(name, Model)
    check_problem(name.name if is_own else name, problem, options)
    built = (name if is_own else MODELS[name])(problem, network, optimizer, seed, **options)
    built.complete(losses)
    return built


__all__ = ["MODELS", "Model", "build_model", "check_problem"]
