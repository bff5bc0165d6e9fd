"""A price, a Greek or a smile along a slice, with the band of its measured error."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.errors import InvalidInput, Unsupported, choose
from pricing_nn.parameters import KINDS, as_tensor
from pricing_nn.pricer.implied_vol import width_of_price
from pricing_nn.pricer.slices import Slice, movable, slices
from pricing_nn.problem import Domain, Trades
from pricing_nn.values import Parameter, Range

if TYPE_CHECKING:
    from pricing_nn.pricer.pricer import Pricer

SMILE_REACH = 4.0  # standard deviations each side of the forward
RESOLVED = 2.0  # a time value of fewer errors than this says next to nothing of the volatility


@dataclass(frozen=True)
class Curve:
    """Each tensor is (n,), with NaN where the pricer has no answer."""

    line: Slice
    along: str  # as the user named it
    points: Tensor
    values: Tensor
    band: tuple[Tensor, Tensor] | None  # None if the error was never measured


def curves(
    pricer: "Pricer", what: str, along: str | None, asset: int | str, trade: dict[str, Parameter]
) -> list[Curve]:
    """See `Pricer.plot`."""
    given = {name: value for name, value in trade.items() if value is not None}
    along = along or moving_input(pricer.domain, what, given)
    choose("input", along, pricer.problem.ranges | pricer.problem.fixed)
    extent = given.pop(along) if _is_extent(pricer, along, given.get(along)) else None
    lines = list(slices(pricer.domain, along, asset, given))
    if along in given:  # it sets the scale of money or the other assets, so it must be a trade of this pricer
        for line in lines:
            _check(pricer, line.held)
    elif extent is not None and pricer.problem.kinds[along].money:
        points = _points(what, lines[0], extent)
        if not lines[0].covers(points).any():  # it is in other money, and what was left out follows it
            amount = lines[0].amount_for(points[0].item(), points[-1].item())
            lines = list(slices(pricer.domain, along, asset, given | {along: amount}))
    return [_curve(pricer, what, line, extent) for line in lines]


def moving_input(domain: Domain, what: str, given: dict[str, Parameter]) -> str:
    """What a plot runs along by default."""
    spans = [name for name, value in given.items() if isinstance(value, Range)]
    usual = "strike" if what == "smile" and "strike" in movable(domain) else "spot"
    return spans[0] if spans else usual


def _check(pricer: "Pricer", values: dict[str, Tensor]) -> None:
    """Raises as `price` does for a trade outside the domain."""
    pricer.price(**_keywords(pricer, values))


def _keywords(pricer: "Pricer", values: dict[str, Tensor]) -> dict[str, Tensor]:
    """As users give them, with no asset axis for one asset."""
    named = pricer.domain.as_keywords(values)
    return {name: value.flatten() if pricer.problem.n_assets == 1 else value for name, value in named.items()}


def _is_extent(pricer: "Pricer", along: str, value: Parameter) -> bool:
    """Whether `value` says where to plot. Otherwise it belongs to the trade, as a list of its spots does."""
    if value is None or isinstance(value, Range):
        return value is not None
    problem = pricer.problem
    shape = as_tensor(along, value).shape
    is_per_asset = problem.kinds[along].asset_axes == 1 and shape == (problem.n_assets,)
    if len(shape) != 1 or is_per_asset:
        return False
    if shape[0] < 2:
        raise InvalidInput(f"{along} has too few points to plot along. Give two or more, or a pn.Range.")
    return True


def _curve(pricer: "Pricer", what: str, line: Slice, extent: Parameter) -> Curve:
    centre = line.centre()
    choose("plot", what, dict.fromkeys(["price", "smile", *centre.greek_axes()]))
    if what == "smile":
        _check_smile(centre)
    points = _points(what, line, extent)
    shown = line.covers(points)
    if extent is not None:  # a user's own ends are refused, not cut short
        _check(pricer, line.values(points[:1]))
        _check(pricer, line.values(points[-1:]))
    elif not shown.any():
        _check(pricer, line.held)
    values, band = _evaluate(pricer, what, line, points[shown], trim=extent is None)

    def spread(found: Tensor) -> Tensor:
        return torch.full_like(points, math.nan).masked_scatter(shown, found.detach())

    return Curve(line, line.along, points, spread(values), band and (spread(band[0]), spread(band[1])))


def _points(what: str, line: Slice, extent: Parameter) -> Tensor:
    if isinstance(extent, Range):
        return line.points(extent.low, extent.high)
    if extent is not None:
        return as_tensor(line.along, extent).detach().cpu().sort().values
    low, high = line.span()
    if what == "smile" and line.along == "strike":  # a short smile is narrow, and needs its points there
        centre = line.centre()
        forward = _forward(centre).item()
        reach = math.exp(SMILE_REACH * (centre.typical_vol().max() * centre.maturity.sqrt()).item())
        if max(low, forward / reach) < min(high, forward * reach):
            low, high = max(low, forward / reach), min(high, forward * reach)
    points = line.points(low, high)
    covered = line.covers(points).nonzero()[:, 0]
    if 0 < len(covered) < len(points) / 2:  # as where a domain reaches only so many standard deviations
        around = points[max(int(covered[0]) - 1, 0) : int(covered[-1]) + 2]
        points = line.points(around[0].item(), around[-1].item())
    # At expiry a Greek is the payoff's, and no limit of those before.
    return points[points > 0] if line.along == "maturity" and what != "price" else points


def _evaluate(
    pricer: "Pricer", what: str, line: Slice, points: Tensor, trim: bool
) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
    inputs = line.values(points)
    trade = _keywords(pricer, inputs)
    error = None
    if what in ("price", "smile"):
        values = pricer.price(**trade)
        with suppress(Unsupported):
            error = pricer.error(**trade)
    else:
        greeks = pricer.greeks(**trade)
        values = _entry(what, getattr(greeks, what), line.moved)
        if what in greeks.errors:
            error = _entry(what, greeks.errors[what], line.moved)
    if what == "smile":
        return _smile(pricer.domain.complete(inputs), values, error, trim)
    return values, None if error is None else (values - error, values + error)


def _entry(name: str, greek: Tensor, moved: Tensor) -> Tensor:
    """(n, ...) -> (n,): the Greek for a common move of the `moved` assets, or of all correlations."""
    if greek.ndim == 3 and name != "gamma":
        return greek.triu(1).sum((1, 2))
    while greek.ndim > 1:
        greek = greek[..., moved].sum(-1)
    return greek


def _check_smile(trade: Trades) -> None:
    shape = trade.payoff.shape()
    is_long = isinstance(shape, Linear) and (trade.rows(shape.weights, trade.n_assets) >= 0).all()
    if trade.contract.traits or not is_long:
        raise Unsupported(
            f"{trade.contract.product} has no smile, which needs a European call or put on an asset or a "
            "basket. Plot its price or a Greek."
        )


def _forward(trades: Trades) -> Tensor:
    """(n,): of the asset or the basket."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    return (trades.rows(shape.weights, trades.n_assets) * trades.forward()).sum(1)


def _smile(
    trades: Trades, prices: Tensor, error: Tensor | None, trim: bool
) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
    """The volatilities of the prices and of the ends of their band. `trim` leaves out the unresolved wings."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    strike = trades.rows(shape.strike)
    gap = (_forward(trades) / strike).log()

    def vol_of(price: Tensor) -> Tensor:
        width = width_of_price(price, gap, trades.discount() * strike, trades.rows(shape.sign))
        return width / trades.maturity.sqrt()

    vols = vol_of(prices)
    shown = vols.isfinite() & (vols > 0)
    if not shown.any():
        raise Unsupported(
            "No price here has time value, so there is no smile. Give a later maturity, or plot nearer the money."
        )
    if error is None:
        return vols.where(shown, math.nan), None
    resolved = (vol_of(prices - RESOLVED * error) > 0).nonzero()[:, 0]
    if trim and len(resolved) > len(prices) / 10:  # a poorer pricer is better seen with all of its band
        shown[: resolved[0]] = False
        shown[resolved[-1] + 1 :] = False
    # A band that passes a bound on the price is open at that end.
    low = vol_of(prices - error).nan_to_num(0.0)
    high = vol_of(prices + error).nan_to_num(math.inf, math.inf).clamp(max=KINDS["vol"].high)
    return vols.where(shown, math.nan), (low.where(shown, math.nan), high.where(shown, math.nan))
