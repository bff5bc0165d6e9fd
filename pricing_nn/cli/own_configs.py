"""A config for each import path that stands in a group's place, as in `market=parts.CEV`.

Hydra then treats it as it does a file, in sweeps too. Its keys are the class's own, and null keeps their defaults.
"""

import inspect
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

from hydra.core.config_store import ConfigStore

from pricing_nn.cli.imports import imported, imported_class, is_import_path
from pricing_nn.contracts import Payoff
from pricing_nn.markets import Market


def _asset(path: str) -> dict[str, Any]:
    payoff = imported_class(path, Payoff)
    domain = {"moneyness": [0.5, 1.5], "min_maturity": 0.0, "maturity": 1.0}
    if payoff.path_dependent:
        domain |= {"moneyness": [0.8, 1.2], "min_maturity": "${asset.maturity}"}
    terms = dict.fromkeys(field.name for field in fields(payoff))
    return {"product": path, "n_assets": payoff.n_assets or 1} | domain | terms


def _market(path: str) -> dict[str, Any]:
    return {"dynamics": path} | dict.fromkeys(field.name for field in fields(imported_class(path, Market)))


def _with_keywords(path: str, n_given: int) -> dict[str, Any]:
    """Its first `n_given` arguments come from the run."""
    parameters = list(inspect.signature(imported(path)).parameters.values())[n_given:]
    keywords = [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return dict.fromkeys(keywords) | {"defaults": ["default", "_self_"], "name": path}


_GROUPS: dict[str, Callable[[str], dict[str, Any]]] = {
    "asset": _asset,
    "market": _market,
    "network": lambda path: _with_keywords(path, 2),
    "optimizer": lambda path: _with_keywords(path, 1),
}


def register(overrides: list[str]) -> None:
    for override in overrides:
        group, _, choices = override.partition("=")
        if group in _GROUPS:
            for path in filter(is_import_path, re.split(r"[\s,()'\"]", choices)):
                if not path.endswith(".yaml"):
                    ConfigStore.instance().store(f"{path}.yaml", _GROUPS[group](path), group)
