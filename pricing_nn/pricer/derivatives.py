"""Which Greeks a network knows, and their values."""

from collections.abc import Collection

from torch import Tensor

from pricing_nn.calculus import GREEK_OF, PriceFunction, autograd_greeks, complete_european
from pricing_nn.contracts import American
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates import Surrogate

_FROM_GAMMA = ("vega", "theta", "corr_delta")


def _inputs(problem: Problem) -> dict[str, list[str]]:
    """What each Greek other than delta and gamma moves. Passing time also adds to the age of a note."""
    inputs = {greek: [name] for name, greek in GREEK_OF.items()}
    if problem.contract.payoff.path_dependent and "elapsed" in problem.parameters:
        inputs["theta"].append("elapsed")
    return inputs


def _has_identities(problem: Problem, follows_its_market: bool) -> bool:
    """Whether the other Greeks follow from delta and gamma, as they do for a European under GBM alone."""
    return follows_its_market and not problem.contract.traits


def unknown_greeks(
    surrogate: Surrogate, follows_its_market: bool, unvaried: Collection[str]
) -> dict[str, str]:
    """Each Greek that a surrogate cannot know, with the reason. `unvaried` are ranges that its labels do not fill."""
    problem = surrogate.problem
    has_curvature = surrogate.network.activation.derivatives is not None
    no_curvature = "a ReLU network has no curvature. Train with a smooth activation"
    unknown = {} if has_curvature else {"gamma": no_curvature}
    for greek, inputs in _inputs(problem).items():
        fixed = " and ".join(name for name in inputs if name not in problem.ranges or name in unvaried)
        if not fixed:
            continue
        if not follows_its_market:
            unknown[greek] = (
                f"its labels are not GBM's prices, and have few values of {fixed}, or one. Train on a range of it"
            )
        elif not _has_identities(problem, follows_its_market):
            unknown[greek] = (
                f"training held {fixed} fixed. Train on a range of it, or use pn.classical_greeks"
            )
        elif greek in _FROM_GAMMA and not has_curvature:
            unknown[greek] = no_curvature
    return unknown


def network_greeks(
    price: PriceFunction, problem: Problem, trades: Trades, names: Collection[str], follows_its_market: bool
) -> dict[str, Tensor]:
    """The price, delta, gamma and those of `names`, all of which the surrogate must know."""
    inputs = [
        name
        for greek, moved in _inputs(problem).items()
        if greek in names
        for name in moved
        if name in problem.ranges
    ]
    greeks = autograd_greeks(price, trades, [name for name in inputs if name in GREEK_OF])
    if "elapsed" in inputs:
        greeks["theta"] = greeks["theta"] + _slope_in_elapsed(price, trades)
    if "maturity" in inputs and isinstance(problem.contract.exercise, American):
        # At expiry the price is the European's. Where more time would cost that, an American is exercised.
        greeks["theta"] = greeks["theta"].where(trades.maturity > 0, greeks["theta"].clamp(max=0))
    if _has_identities(problem, follows_its_market) and not greeks.keys() >= set(names):
        greeks = complete_european(trades, greeks)
    return greeks


def _slope_in_elapsed(price: PriceFunction, trades: Trades) -> Tensor:
    """(n,), by a central difference, which is exact to rounding for a smooth network."""
    step = 1e-5
    elapsed = trades.values()["elapsed"]
    later, earlier = (price(trades.with_values(elapsed=elapsed + move)) for move in (step, -step))
    return (later - earlier) / (2 * step)
