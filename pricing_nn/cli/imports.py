"""Users' classes and functions, named by import path. Only a command names them: a pricer file never does."""

import pkgutil
import re
import sys
from argparse import Namespace
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any

from pricing_nn.contracts import Payoff
from pricing_nn.errors import BadPricerFile, InvalidInput
from pricing_nn.markets import Market
from pricing_nn.networks import NetworkFactory
from pricing_nn.pricer import Pricer
from pricing_nn.user_code import blaming


def is_import_path(name: object) -> bool:
    return isinstance(name, str) and re.search(r"[.:]", name) is not None


def imported(path: str) -> Any:
    """What `module.Name` or `module:Name` stands for. The module may lie in the current folder."""
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)  # last, so that no file there stands in for a library
    fix = (
        "Write MODULE.NAME, as in parts.Net for Net in parts.py, which is installed or in the current folder."
    )
    with blaming(f"Cannot import {path}", fix):
        found = pkgutil.resolve_name(path)
    if not callable(found):
        raise InvalidInput(f"{path} is a {type(found).__name__}, and not a class or a function. {fix}")
    return found


def imported_class(path: str, base: type) -> Any:
    found = imported(path)
    if not (isinstance(found, type) and issubclass(found, base) and is_dataclass(found)):
        raise InvalidInput(
            f"{path} is not a {base.__name__.lower()}. Name a frozen dataclass that extends pn.{base.__name__}."
        )
    return found


@dataclass(frozen=True)
class OwnParts:
    """What `--payoff`, `--market-class` and `--network` name."""

    payoffs: list[type[Payoff]]
    markets: list[type[Market]]
    networks: list[NetworkFactory]

    @classmethod
    def of(cls, options: Namespace) -> "OwnParts":
        return cls(
            [imported_class(path, Payoff) for path in options.payoff],
            [imported_class(path, Market) for path in options.market_class],
            [imported(path) for path in options.network],
        )

    def load(self, path: Path) -> Pricer:
        """With the first of the networks that gives the file's own prices."""
        refusals = []
        for network in self.networks or [None]:  # type: ignore[list-item]
            try:
                return Pricer.load(path, self.payoffs, self.markets, network=network)
            except BadPricerFile as refusal:
                refusals.append(str(refusal))
        raise BadPricerFile(" ".join(dict.fromkeys(refusals)))
