"""One Lightning module a training method."""

from collections.abc import Mapping
from typing import Any

from pricing_nn.errors import InvalidInput, choose
from pricing_nn.markets import MARKETS
from pricing_nn.markets.trial import try_market
from pricing_nn.models.hybrid import Hybrid
from pricing_nn.models.live import Live, takes_live_form
from pricing_nn.models.loss_terms import Losses
from pricing_nn.models.model import Model
from pricing_nn.models.sizes import check_default_labels
from pricing_nn.models.supervised import Supervised
from pricing_nn.models.support import METHODS, check_served
from pricing_nn.problem import Problem, sample, stream

MODELS: dict[str, Any] = {model.name: model for model in METHODS}


def check_problem(name: str, problem: Problem, options: Mapping[str, Any]) -> None:
    """Refuses a problem that the model of this name cannot handle."""
    method = choose("model", name, MODELS)
    check_served(method, problem)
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
    if name == Live.name and (unused := sorted(options.keys() & {"n_paths", "start_from"})):
        raise InvalidInput(
            f"model.{unused[0]} is for a live pricer, and this run trains none. One needs a product of "
            "docs/live_pricers.md, one maturity (set asset.min_maturity to asset.maturity) and no setting of the labels."
        )
    is_own = isinstance(name, type) and issubclass(name, Model)
    check_problem(name.name if is_own else name, problem, options)
    built = (name if is_own else MODELS[name])(problem, network, optimizer, seed, **options)
    built.complete(losses)
    return built


__all__ = ["MODELS", "Model", "build_model", "check_problem"]
