"""From a composed config to a recipe."""

from typing import Any

from pricing_nn.cli.imports import imported, imported_class, is_import_path
from pricing_nn.contracts import PAYOFFS, Contract, Payoff
from pricing_nn.errors import InvalidInput, choose
from pricing_nn.markets import MARKETS, Market
from pricing_nn.parameters import MAX_ASSETS
from pricing_nn.problem import Problem
from pricing_nn.problem.problem import moneyness_unit
from pricing_nn.problem.spec import from_plain
from pricing_nn.settings import check_count, check_number, settings
from pricing_nn.training import Recipe, TrainerOptions
from pricing_nn.values import Range


def _class(kind: str, name: str, built_in: dict[str, Any], base: type) -> Any:
    return imported_class(name, base) if is_import_path(name) else choose(kind, name, built_in)


def _with_imports(group: Any) -> Any:
    """A network or a stage, with what an import path names in place of that path."""
    if not isinstance(group, dict):
        return imported(group) if is_import_path(group) else group
    return group | {key: _with_imports(group[key]) for key in ("name", "then") if key in group}


def build_problem(asset: dict[str, Any], market: dict[str, Any]) -> Problem:
    terms = {key: from_plain(value) for key, value in asset.items()}
    dynamics = {key: from_plain(value) for key, value in market.items()}
    payoff = _class("product", terms.pop("product"), PAYOFFS, Payoff)
    n_assets = terms.pop("n_assets")
    check_count("asset.n_assets", n_assets, high=MAX_ASSETS)

    moneyness, shortest, longest = (terms.pop(key) for key in ("moneyness", "min_maturity", "maturity"))
    if not isinstance(moneyness, tuple) or len(moneyness) != 2:
        raise InvalidInput(f"asset.moneyness is {moneyness}. Give its two ends, as in [0.5,1.5].")
    check_number("asset.maturity", longest)
    maturity = float(longest) if shortest == longest else Range(shortest, longest)

    if "strike_moneyness" in terms:  # a forward start's own, whose name the range of spots has taken
        terms["moneyness"] = terms.pop("strike_moneyness")

    weights = dynamics.pop("relative_weights", None)
    if weights and terms.get("weights", 0) is None:
        terms["weights"] = _times(weights, 1 / n_assets)
    contract = Contract.named(payoff, terms.pop("exercise"), terms)
    spot = _times(Range(*moneyness), moneyness_unit(contract))
    kind = _class("market.dynamics", dynamics.pop("dynamics", "gbm"), MARKETS, Market)
    return Problem(contract, settings(kind, "market", dynamics), spot, maturity, n_assets)


def _times(span: Any, factor: float) -> Any:
    return Range(span.low * factor, span.high * factor) if isinstance(span, Range) else span


def build_recipe(config: dict[str, Any]) -> Recipe:
    problem = build_problem(config["asset"], config["market"])
    trainer = settings(TrainerOptions, "trainer", config["trainer"])
    network = _with_imports(config["network"])
    optimizer = _with_imports(config["optimizer"])
    paths = config["losses"] or []
    losses = [imported(str(path)) for path in (paths if isinstance(paths, list) else [paths])]
    return Recipe(problem, config["model"], network, optimizer, trainer, config["seed"], losses)
