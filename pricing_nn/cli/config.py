"""From a composed config to a recipe."""

from typing import Any

from pricing_nn.contracts import PAYOFFS, Contract
from pricing_nn.errors import InvalidInput, choose
from pricing_nn.markets import MARKETS
from pricing_nn.parameters import MAX_ASSETS
from pricing_nn.problem import Problem
from pricing_nn.problem.problem import moneyness_unit
from pricing_nn.problem.spec import from_plain
from pricing_nn.settings import check_count, check_number, settings
from pricing_nn.training import Recipe, TrainerOptions
from pricing_nn.values import Range


def build_problem(asset: dict[str, Any], market: dict[str, Any]) -> Problem:
    terms = {key: from_plain(value) for key, value in asset.items()}
    dynamics = {key: from_plain(value) for key, value in market.items()}
    payoff, n_assets = choose("product", terms.pop("product"), PAYOFFS), terms.pop("n_assets")
    check_count("asset.n_assets", n_assets, high=MAX_ASSETS)

    moneyness, shortest, longest = (terms.pop(key) for key in ("moneyness", "min_maturity", "maturity"))
    if not isinstance(moneyness, tuple) or len(moneyness) != 2:
        raise InvalidInput(f"asset.moneyness is {moneyness}. Give its two ends, as in [0.5,1.5].")
    check_number("asset.maturity", longest)
    maturity = float(longest) if shortest == longest else Range(shortest, longest)

    weights = dynamics.pop("relative_weights", None)
    if weights and terms.get("weights", 0) is None:
        terms["weights"] = _times(weights, 1 / n_assets)
    contract = Contract.named(payoff, terms.pop("exercise"), terms)
    spot = _times(Range(*moneyness), moneyness_unit(contract))
    kind = choose("market.dynamics", dynamics.pop("dynamics", "gbm"), MARKETS)
    return Problem(contract, settings(kind, "market", dynamics), spot, maturity, n_assets)


def _times(span: Any, factor: float) -> Any:
    return Range(span.low * factor, span.high * factor) if isinstance(span, Range) else span


def build_recipe(config: dict[str, Any]) -> Recipe:
    problem = build_problem(config["asset"], config["market"])
    trainer = settings(TrainerOptions, "trainer", config["trainer"])
    return Recipe(problem, config["model"], config["network"], config["optimizer"], trainer, config["seed"])
