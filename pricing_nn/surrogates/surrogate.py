"""What is trained and saved."""

from typing import Any, ClassVar

import torch
from torch import nn

from pricing_nn.contracts import Grid
from pricing_nn.devices import HOST
from pricing_nn.errors import Unsupported
from pricing_nn.markets import GBM, Market
from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.parameters import MAX_ASSETS
from pricing_nn.problem import Problem
from pricing_nn.user_code import name_of

MAX_PATH_SIZE = 150_000  # numbers: 500 assets on 300 dates, or 50 on 3,000


class Surrogate(nn.Module):
    """Maps trades, in the problem's own money, to present values (n,). `settings` rebuilds it.

    Settings that ask for more than `most_weights` numbers are refused before they take any memory.
    `forward` takes no Python number from a tensor, not even the problem's: such a graph cannot be exported.
    """

    form: ClassVar[str]
    tolerance: ClassVar[float] = 1.0  # scales the errors at which its validation counts as poor
    markets: ClassVar[tuple[type[Market], ...]] = (GBM,)  # those that its features can tell apart
    max_assets: ClassVar[int] = MAX_ASSETS
    network: Any
    grid: Grid  # of a surrogate that reads paths

    def __init__(
        self, problem: Problem, settings: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        super().__init__()
        if not isinstance(problem.market, self.markets):
            able = " or ".join(market.__name__ for market in self.markets)
            raise Unsupported(
                f"The {self.form} form cannot learn {problem.contract.product} under "
                f"{type(problem.market).__name__}: it serves {able}. See docs/markets.md for a model that can."
            )
        self.problem = problem
        # These go into files, which hold only the name of a user's network.
        self.settings = dict(settings)
        if "own" in settings:
            self.settings["own"] = name_of(settings["own"])

    @property
    def device(self) -> torch.device:
        """Where its weights are. Its training points are drawn there, and its errors measured."""
        return next((weight.device for weight in self.parameters()), HOST)

    @property
    def row_size(self) -> int:
        """About how many numbers one trade takes in the widest step, which sizes the chunks."""
        raise NotImplementedError


def payment_size(problem: Problem) -> float:
    """What a network's output of 1 stands for: a unit of notional, or else the strike."""
    return problem.money_unit if problem.contract.payoff.notional() is None else 1.0


def check_path_size(n_dates: int, per_date: int) -> None:
    """`per_date` counts the assets, and the ranges too if a network sees them on every date."""
    if n_dates * per_date > MAX_PATH_SIZE:
        raise Unsupported(
            f"A path of {n_dates:,} dates with {per_date:,} inputs on each is too large for a network: the "
            f"product may be {MAX_PATH_SIZE:,}. Give fewer dates, assets or ranges, or use a classical engine."
        )
