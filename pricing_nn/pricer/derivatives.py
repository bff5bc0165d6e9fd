"""Which Greeks a network knows, and their values."""

from collections.abc import Collection

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction, autograd_greeks, autograd_vega, complete_european
from pricing_nn.contracts import American
from pricing_nn.contracts.live import LIVE
from pricing_nn.contracts.notes import Note
from pricing_nn.markets import GBM, Carry
from pricing_nn.problem import Problem, Trades
from pricing_nn.surrogates import Surrogate

_FROM_GAMMA = ("vega", "theta", "corr_delta")
_NO_CURVATURE = "a network with kinks, such as ReLU's, has no true curvature. Train with a smooth activation"


def _inputs(trades: Trades) -> dict[str, list[str]]:
    """The numbers that each Greek other than delta and gamma moves."""
    inputs = {greek: [name] for greek, name in trades.greek_inputs().items()}
    if LIVE in trades.contract.traits:  # whose maturity says which day it is
        return inputs
    if isinstance(trades.payoff, Note):  # passing time adds to a note's age
        inputs["theta"].append("elapsed")
    if isinstance(trades.market, Carry) and trades.market.cash_dividends:  # and brings ex-dates nearer
        inputs["theta"].append("age")
    if "vega" not in inputs and trades.market.has_vol():
        shifted = trades.with_vol_shifted(torch.zeros_like(trades.spot)).values()
        inputs["vega"] = [name for name, value in trades.values().items() if shifted[name] is not value]
    return inputs


def _has_identities(problem: Problem, follows_its_market: bool) -> bool:
    """Whether the other Greeks follow from delta and gamma, as they do for a European under GBM alone."""
    return follows_its_market and type(problem.market) is GBM and not problem.contract.traits


def unknown_greeks(
    surrogate: Surrogate, trades: Trades, follows_its_market: bool, unvaried: Collection[str]
) -> dict[str, str]:
    """Each Greek that a surrogate cannot know, with the reason. `unvaried` are ranges that its labels do not fill."""
    problem = surrogate.problem
    market = type(problem.market).__name__
    has_curvature = surrogate.network.is_smooth
    unknown = {} if has_curvature else {"gamma": _NO_CURVATURE}
    for greek, inputs in _inputs(trades).items():
        fixed = " and ".join(name for name in inputs if name not in problem.ranges or name in unvaried)
        if not fixed:
            continue
        if not follows_its_market:
            unknown[greek] = (
                f"its labels are not {market}'s prices, and have few values of {fixed}, or one. "
                "Train on a range of it"
            )
        elif not _has_identities(problem, follows_its_market):
            unknown[greek] = (
                f"training held {fixed} fixed. Train on a range of it, or use pn.classical_greeks"
            )
        elif greek in _FROM_GAMMA and not has_curvature:
            unknown[greek] = _NO_CURVATURE
    return unknown


def network_greeks(
    price: PriceFunction, problem: Problem, trades: Trades, names: Collection[str], follows_its_market: bool
) -> dict[str, Tensor]:
    """The price, delta, gamma and those of `names`, all of which the surrogate must know."""
    slope_in = trades.greek_inputs()
    ranged = [name for greek, name in slope_in.items() if greek in names and name in problem.ranges]
    greeks = autograd_greeks(price, trades, ranged)
    if "vega" in names and "vega" not in slope_in:
        greeks["vega"] = autograd_vega(price, trades)
    if "maturity" in ranged and isinstance(trades.payoff, Note) and "elapsed" in problem.ranges:
        greeks["theta"] = greeks["theta"] + _slope_in_elapsed(price, trades)
    if "maturity" in ranged and isinstance(problem.contract.exercise, American):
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
