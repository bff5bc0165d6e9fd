"""From a composed config to a recipe."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pricing_nn.books.live.problem import Spans, live_problem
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

_OF_A_BOOK = ("trade", "market_data", "date", "dynamics", "repair_corr", "keep")
_SETTINGS = {"date": "date=", "market": "market_data=", "repair-corr": "repair_corr=true", "keep": "keep="}
_FLAG = re.compile(rf"--({'|'.join(_SETTINGS)})(?![\w-])")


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


def _problem(config: dict[str, Any]) -> Problem:
    spans = {f"spans.{key}": value for key, value in config["spans"].items()}
    given = {
        key: value for key, value in (spans | {k: config[k] for k in _OF_A_BOOK}).items() if value is not None
    }
    if config["book"] is None:
        for key in given:
            raise InvalidInput(f"{key} is for a trade from a book. Add book=FILE, or leave it out.")
        return build_problem(config["asset"], config["market"])
    return _booked(config)


def _booked(config: dict[str, Any]) -> Problem:
    def text(key: str) -> str | None:
        return None if config[key] is None else str(config[key])

    if config["repair_corr"] not in (None, True, False):
        raise InvalidInput(f"repair_corr is {config['repair_corr']!r}. Write true or false.")
    if config["repair_corr"] and config["market_data"] is None:
        raise InvalidInput("repair_corr repairs a market's correlations. Add market_data=, or leave it out.")
    spans = settings(Spans, "spans", config["spans"])
    keep = config["keep"] or []
    market = text("market_data")
    try:
        return live_problem(
            Path(str(config["book"])).expanduser(),
            text("trade"),
            market=None if market is None else Path(market).expanduser(),
            date=text("date"),
            dynamics=text("dynamics"),
            repair_corr=bool(config["repair_corr"]),
            keep=list(map(str, keep if isinstance(keep, list) else [keep])),
            **asdict(spans),
        )
    except InvalidInput as error:  # whose advice is in the flags of `price`
        raise InvalidInput(_FLAG.sub(lambda flag: _SETTINGS[flag[1]], str(error))) from None


def _model(config: dict[str, Any]) -> dict[str, Any]:
    model = config["model"]
    if config["start_from"] is None:
        return model
    if "start_from" not in model:
        raise InvalidInput(
            f"start_from is for live pricers, and model={model['name']} has none. Use model=mlp."
        )
    if model["start_from"] not in (None, config["start_from"]):
        raise InvalidInput("start_from and model.start_from disagree. Give one of them.")
    return model | {"start_from": str(config["start_from"])}


def build_recipe(config: dict[str, Any]) -> Recipe:
    problem = _problem(config)
    trainer = settings(TrainerOptions, "trainer", config["trainer"])
    network = _with_imports(config["network"])
    optimizer = _with_imports(config["optimizer"])
    paths = config["losses"] or []
    losses = [imported(str(path)) for path in (paths if isinstance(paths, list) else [paths])]
    return Recipe(problem, _model(config), network, optimizer, trainer, config["seed"], losses)
