"""A live pricer's Greeks and changes of price, in a book's conventions."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.live.markets import has_smile
from pricing_nn.books.live.matching import Match
from pricing_nn.books.moves import Moves
from pricing_nn.markets import LocalVol
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.values import Greeks

_ANCHOR_SLOPE = "spot_change_slope"
# How the rest of a market may bend a Greek: by a share of it for each standard deviation of `Rest.size`, and by the
# whole of the price's bound over a move of this size in a spot, a volatility or a rate.
_SHARE = 2.0
_MOVE = 0.05


def book_greeks(pricer: Pricer, found: Match, names: Collection[str]) -> Greeks:
    """Those of `names` that the pricer knows as an engine means them, on the device of `found.trades`.

    Theta is never one: the pricer's days follow the forward market, while an engine's keep the curves fixed in tenor.
    Under a smile a spot moves against its surface, so delta has the slope in `spot_change` too. The error of that
    gamma was not measured.
    """
    live = found.trades
    is_local = isinstance(live.market, LocalVol)
    asked = {"delta", "vega", "rho", *([] if is_local else ["gamma_diagonal"])}.intersection(names)
    anchored = [_ANCHOR_SLOPE] if is_local and "delta" in asked else []
    greeks = pricer.sensitivities(live, [*asked, *anchored])
    values = dict(greeks.known)
    errors = dict(greeks.errors)
    if anchored and errors.keys() >= {"delta", _ANCHOR_SLOPE}:
        assert isinstance(live.market, LocalVol)
        gearing = (1 + live.values()["spot_change"]) / live.spot * has_smile(live.market).to(live.spot)
        values["delta"] = values["delta"] + gearing * values[_ANCHOR_SLOPE]
        errors["delta"] = errors["delta"] + gearing * errors[_ANCHOR_SLOPE]
    elif anchored:
        asked.remove("delta")

    known = {}
    doubts = {}
    for name in asked & errors.keys():
        power = {"delta": 1, "gamma_diagonal": 2}.get(name, 0)
        factor = (found.scale / found.unit**power)[:, None]
        value = factor * values[name].cpu().reshape(len(live), -1)
        error = factor * errors[name].cpu().reshape(len(live), -1)
        move = _MOVE ** max(power, 1) * (found.unit[:, None] * live.spot.cpu()) ** power
        error = (
            error
            + _SHARE * found.rest[:, None] * value.abs()
            + found.bound[:, None] / move[:, : value.shape[1]]
        )
        known[name] = value[:, 0] if name == "rho" else found.in_row_order(value)
        doubts[name] = error[:, 0] if name == "rho" else found.in_row_order(error)
    return Greeks(known, {}, doubts)


def follows(problem: LiveProblem, moves: Moves) -> np.ndarray:
    """(n,): the moves that the pricer's own numbers make. The others would be all error."""
    fixed = [
        getattr(moves, name) for name in ("vol", "rate", "dividend", "corr") if name not in problem.ranges
    ]
    if isinstance(problem.market, LocalVol) and "spot_change" not in problem.ranges:
        fixed.append(moves.spot)
    others = (moves.bucket_vol, moves.fx_vol, moves.fx_corr, *fixed)
    return ~np.any([move.reshape(len(move), -1).any(1) for move in others], 0)


def change_error(pricer: Pricer, before: Trades, after: Trades) -> Tensor:
    """(n,): of the pricer's change between two of its own trades.

    It is the sum of the two prices' errors or, if that is less, each Greek's error times its number's move.
    The second needs the same day and the same legs, so that the price is smooth on the way.
    """
    problem = pricer.problem
    assert isinstance(problem, LiveProblem)
    bars = pricer.evidence.get("greek_bars", {})
    greeks = {name: greek for greek, name in before.greek_inputs().items() if name != "maturity"}
    greeks["spot"] = "delta"
    is_smooth = (problem.legs.weights(before).legs == problem.legs.weights(after).legs).all(1)
    by_slopes = torch.zeros_like(before.maturity)
    for name in problem.ranges:
        move = (after.values()[name] - before.values()[name]).abs().reshape(len(before), -1).sum(1)
        if (greek := greeks.get(name, "")) in bars:
            ends = [pricer.cells.error(greek, bars[greek], trades) for trades in (before, after)]
            by_slopes += move * torch.maximum(*ends)
        else:
            is_smooth &= move < 1e-12
    by_prices = pricer.measured_error(before) + pricer.measured_error(after)
    return torch.where(is_smooth, by_slopes.minimum(by_prices), by_prices)
