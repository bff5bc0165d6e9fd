"""Which model serves which problem. A refusal advises only what passes the same test."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pricing_nn.contracts import PAYOFFS, Contract
from pricing_nn.contracts.european import BasketCall, BasketPut, Exchange, Put
from pricing_nn.contracts.hedges import Stock
from pricing_nn.contracts.knock import Knockable
from pricing_nn.errors import PricingError, Unsupported
from pricing_nn.evaluation.points import has_reference
from pricing_nn.markets import GBM, Carry, Heston, RoughBergomi
from pricing_nn.markets.curve_smiles import CurveRoughBergomi
from pricing_nn.models.hybrid import Hybrid
from pricing_nn.models.least_squares import LeastSquares
from pricing_nn.models.live import takes_live_form
from pricing_nn.models.model import Model
from pricing_nn.models.physics import dependence_on_date
from pricing_nn.models.pinn import PINN
from pricing_nn.models.regression import Regression
from pricing_nn.models.stopping import Stopping
from pricing_nn.models.supervised import Supervised
from pricing_nn.parameters import parameters_of
from pricing_nn.problem import Problem, sample, stream
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.surrogates import (
    DiffusionRegressionSurrogate,
    DiffusionStoppingSurrogate,
    PlainSurrogate,
    RegressionSurrogate,
    StoppingSurrogate,
    Surrogate,
    smoothed_forms,
)
from pricing_nn.values import Range

METHODS: tuple[type[Model], ...] = (Supervised, PINN, Hybrid, Regression, Stopping)


def _is_continuous(problem: Problem) -> bool:
    return getattr(problem.contract.payoff, "monitoring", None) == "continuous"


def _has_bridge(problem: Problem) -> bool:
    """Whether a simulated path tells what happened between its dates: only of a barrier, and under flat GBM."""
    payoff = problem.contract.payoff
    is_own = type(payoff) not in PAYOFFS.values()
    return type(problem.market) is GBM and (isinstance(payoff, Knockable) or is_own)


def _path_form(method: type[Model], problem: Problem) -> type[Surrogate] | None:
    forms: tuple[type[Surrogate], ...] = (RegressionSurrogate, DiffusionRegressionSurrogate)
    if method is Stopping:
        forms = (StoppingSurrogate, DiffusionStoppingSurrogate) if problem.contract.is_early else ()
    return next((form for form in forms if isinstance(problem.market, form.markets)), None)


def _form(method: type[Model], problem: Problem) -> type[Surrogate] | None:
    """What the method trains by default, other than a live pricer."""
    traits = problem.contract.traits
    if not traits <= method.handles:
        return None
    can_simulate = not _is_continuous(problem) or _has_bridge(problem)
    if not issubclass(method, LeastSquares):
        return _path_form(method, problem) if can_simulate else None
    if isinstance(problem.market, Carry):  # their forms know the time left, and not the date
        return None
    if smoothed := smoothed_forms(problem, method.name):
        return smoothed[0]
    can_learn = not traits or (method is Supervised and can_simulate)
    return PlainSurrogate if can_learn and type(problem.market) is GBM else None


def trains(method: type[Model], problem: Problem) -> bool:
    """Whether a run with the default settings would start, and could be judged."""
    if method is Supervised and takes_live_form(problem, {}, {}, {}):
        return True
    form = _form(method, problem)
    if form is None or problem.n_assets > form.max_assets:
        return False
    if issubclass(method, PINN) and dependence_on_date(problem):
        return False
    return method is Stopping or has_reference(problem)


def _able(problem: Problem) -> list[type[Model]]:
    return [method for method in METHODS if trains(method, problem)]


def _in_words(methods: list[type[Model]]) -> str:
    *others, last = (f"model={method.name}" for method in methods)
    return f"{', '.join(others)} or {last}" if others else last


def _watched_otherwise(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """The same problem with the other kind of monitoring, if it has one."""
    payoff = problem.contract.payoff
    if isinstance(problem, LiveProblem) or type(payoff) not in PAYOFFS.values():
        return
    if not hasattr(payoff, "monitoring"):
        return
    other = "discrete" if _is_continuous(problem) else "continuous"
    terms: dict[str, Any] = {"monitoring": other}
    try:
        contract = replace(problem.contract, payoff=replace(payoff, **terms))
        changed = replace(problem, contract=contract)
    except PricingError:  # its other terms suit only its own monitoring
        return
    yield other, changed


def _needs_one_maturity(method: type[Model], problem: Problem) -> bool:
    """As a live pricer does, which follows one trade."""
    return isinstance(problem.maturity, Range) and trains(method, replace(problem, maturity=problem.longest))


def _equivalent_flat(problem: Problem) -> Problem | None:
    """One whose pricer takes this problem's curves or quanto as keywords."""
    if isinstance(problem, LiveProblem):
        return None
    trades = sample(problem, 8, stream(0, "trial"), edges=True)
    if not trades.has_flat().all():
        return None
    market = trades[:1].flattened().market
    numbers = {name: value[0].tolist() for name, value in parameters_of(market).items()}
    return replace(problem, market=replace(market, **numbers))


def _cause(method: type[Model], problem: Problem) -> str:
    """Worded to follow the asset's name."""
    contract = problem.contract
    if method is Stopping and not contract.is_early:
        return ", which has no early exercise"
    if beyond := contract.traits - method.handles:
        return f", which {' and '.join(sorted(beyond))}"
    under_market = f" under {problem.market.in_words()}"
    if _is_continuous(problem):
        return f", when it is watched continuously,{under_market}"
    if _needs_one_maturity(method, problem):
        return f"{under_market} over a range of maturities"
    if any(trains(method, changed) for _, changed in _watched_otherwise(problem)):
        return ", whose barrier is watched on dates"
    if type(problem.market) is GBM:
        return f", which {' and '.join(sorted(contract.traits))}"
    is_basket = type(contract.payoff) in (BasketCall, BasketPut)
    if method is PINN and is_basket and isinstance(problem.market, Heston):
        return f"{under_market}, unless it is European, with no negative weight and a positive strike"
    return under_market


def _advice(method: type[Model], problem: Problem) -> Iterator[str]:
    """Sentences, each of which is one way on."""
    able = _able(problem)
    has_too_many = problem.n_assets > 1 and isinstance(problem.market, RoughBergomi | CurveRoughBergomi)
    if able:
        yield f"Use {_in_words(able)}."
    else:
        reason = ", which has one asset" if has_too_many else ""
        yield f"No model can under {problem.market.in_words()}{reason}."
    if _needs_one_maturity(method, problem):
        yield f"With one maturity, as asset.min_maturity={problem.longest:g} gives, {_in_words([method])} covers its whole life."
    for monitoring, changed in _watched_otherwise(problem):
        others = _able(changed)
        if able:  # then the change is worth naming only if it lets this method serve
            others = [other for other in others if other is method]
        if others:
            yield f"With asset.monitoring={monitoring}, use {_in_words(others)}."
    flat = _equivalent_flat(problem)
    if flat and trains(method, flat):
        yield "A pricer that you train over ranges of flat numbers takes curves and quantos as keywords."
    elif not able and (others := _able(replace(problem, market=GBM(vol=0.2)))):
        yield f"Under flat GBM, which is market=gbm, use {_in_words(others)}."
    # The default asset, which those who name only a market have not chosen.
    if type(problem.contract.payoff) is Exchange and _trains_a_put(method, problem):
        yield "Or give another asset, such as asset=put."
    if not (able or has_too_many) and has_reference(problem):
        yield "pn.classical_price and books price it without training."


def _trains_a_put(method: type[Model], problem: Problem) -> bool:
    try:
        return trains(method, Problem(Contract(Put()), problem.market))
    except PricingError:  # the market lists a number for each of two assets
        return False


def check_served(method: type[Model], problem: Problem) -> None:
    """Refuses a contract or a market that the method's ordinary forms cannot handle."""
    contract = problem.contract
    refusal = f"model={method.name} cannot price asset={contract.product}"
    if type(contract.payoff) is Stock:
        raise Unsupported(f"{refusal}, whose price is its spot. A book needs no pricer for it.")
    is_live = isinstance(problem, LiveProblem)
    if isinstance(contract.payoff, Knockable) and problem.ends("knocked_in")[1] > 0 and not is_live:
        raise Unsupported(
            f"knocked_in is not 0, and a {contract.product} that was hit is a vanilla, or is over. "
            "Train what it has become."
        )
    if _form(method, problem):
        return
    if trains(method, problem):
        raise Unsupported(
            f"{refusal} under {problem.market.in_words()} in its plain form. For a live pricer, give `train` or "
            "pn.fit no labels, no network of your own and no Levenberg-Marquardt, and leave model.form out."
        )
    raise Unsupported(f"{refusal}{_cause(method, problem)}. {' '.join(_advice(method, problem))}")
