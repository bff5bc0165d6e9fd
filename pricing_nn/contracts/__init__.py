"""What is paid, and when."""

from pricing_nn.contracts import asian, barrier, european, lookback, worst_of
from pricing_nn.contracts.contract import PATH_DEPENDENT, Contract
from pricing_nn.contracts.dates import Dates, Grid
from pricing_nn.contracts.path import Path, PathPayoff, Running
from pricing_nn.contracts.payoff import Payoff
from pricing_nn.contracts.shapes import Extreme, Linear

# Every payoff class that these modules define, by product name.
PAYOFFS: dict[str, type[Payoff]] = {
    member.product(): member
    for module in (european, asian, barrier, lookback, worst_of)
    for name, member in vars(module).items()
    if isinstance(member, type)
    and issubclass(member, Payoff)
    and member.__module__ == module.__name__
    and not name.startswith("_")
}

__all__ = [
    "PATH_DEPENDENT",
    "PAYOFFS",
    "Contract",
    "Dates",
    "Extreme",
    "Grid",
    "Linear",
    "Path",
    "PathPayoff",
    "Payoff",
    "Running",
]
