"""What is paid, and when."""

from pricing_nn.contracts import (
    asian,
    barrier,
    corridor,
    digital,
    european,
    forward_start,
    hedges,
    lookback,
    periodic,
    worst_of,
)
from pricing_nn.contracts.contract import PATH_DEPENDENT, Contract
from pricing_nn.contracts.dates import Dates, Grid
from pricing_nn.contracts.exercise import American, Bermudan, European
from pricing_nn.contracts.path import Path, PathPayoff, Running
from pricing_nn.contracts.payoff import Payoff
from pricing_nn.contracts.shapes import Extreme, Jump, Linear
from pricing_nn.contracts.stepwise import Stepwise

# Every payoff class that these modules define, by product name.
PAYOFFS: dict[str, type[Payoff]] = {
    member.product(): member
    for module in (
        european,
        digital,
        hedges,
        asian,
        barrier,
        corridor,
        forward_start,
        lookback,
        periodic,
        worst_of,
    )
    for name, member in vars(module).items()
    if isinstance(member, type)
    and issubclass(member, Payoff)
    and member.__module__ == module.__name__
    and not name.startswith("_")
}

# The payoffs that one smile prices. Test by exact type: a subclass may pay something else.
VANILLAS = (
    european.Call,
    european.Put,
    digital.CashOrNothingCall,
    digital.CashOrNothingPut,
    digital.AssetOrNothingCall,
    digital.AssetOrNothingPut,
)


def products(own: tuple[type[Payoff], ...] = ()) -> dict[str, tuple[type[Payoff], str]]:
    """Every name that a book may use, with its payoff and its style of exercise."""
    payoffs = PAYOFFS | {payoff.product(): payoff for payoff in own}
    early = {
        f"{style}_{name}": (payoff, style)
        for style in ("bermudan", "american")
        for name, payoff in payoffs.items()
    }
    return {name: (payoff, "european") for name, payoff in payoffs.items()} | early


__all__ = [
    "PATH_DEPENDENT",
    "PAYOFFS",
    "VANILLAS",
    "American",
    "Bermudan",
    "Contract",
    "Dates",
    "European",
    "Extreme",
    "Grid",
    "Jump",
    "Linear",
    "Path",
    "PathPayoff",
    "Payoff",
    "Running",
    "Stepwise",
    "products",
]
