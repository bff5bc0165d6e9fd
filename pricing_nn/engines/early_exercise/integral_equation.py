"""American calls, puts and exchanges: the European price, plus what early exercise earns (Kim, 1990).

Each is the right to give one leg for another, and so a put on their ratio. Below the boundary B the put earns
r - q S a year, so with the notation of `boundary`

    price = European + INT r exp(-r s) N(-d-(s, S / B(1 - s))) - q S exp(-q s) N(-d+(s, S / B(1 - s))) ds.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.calculus import autograd_greeks
from pricing_nn.calculus.tolerances import greek_aim
from pricing_nn.contracts import American
from pricing_nn.contracts.european import Call, Exchange, Put
from pricing_nn.engines.early_exercise.boundary import Boundary, UnitPut, solve_boundary
from pricing_nn.engines.early_exercise.refinement import Solution, bounded, last_level, refine
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.formulas import black
from pricing_nn.normal import cdf, unit_quadrature
from pricing_nn.parameters import by_row
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

LEVELS = (6, 9, 13, 18, 26, 38)  # nodes of the boundary
_LEAST_VARIANCE = 1e-18  # over the option's life: it stands for none, and is worth 4e-6 bp
_LEAST_INCOME = 1e-12  # a rate times the maturity below which exercise earns nothing
_FARTHEST = 1e40  # a ratio of the legs that stands for a leg of 0
_INPUTS = ("maturity", "vol", "rate", "dividend", "corr")


class _Legs(NamedTuple):
    """What exercise receives and gives, their yields, and the yearly variance of their ratio. Each is (n,)."""

    received: Tensor
    given: Tensor
    received_yield: Tensor
    given_yield: Tensor
    variance: Tensor


def _legs(trades: Trades) -> _Legs:
    """Cash is a leg whose yield is the rate."""
    market, terms = trades.gbm, trades.values()
    if isinstance(trades.payoff, Exchange):
        amounts = (trades.spot * terms["quantities"]).unbind(1)
        yields = market.dividend.unbind(1)
    elif isinstance(trades.payoff, Call):
        amounts = (trades.spot[:, 0], terms["strike"])
        yields = (market.dividend[:, 0], market.rate)
    else:
        amounts = (terms["strike"], trades.spot[:, 0])
        yields = (market.rate, market.dividend[:, 0])
    return _Legs(*(trades.rows(x) for x in (*amounts, *yields, market.ratio_variances()[:, 0, 1])))


def _never_exercised(legs: _Legs, maturity: Tensor) -> Tensor:
    earned = legs.received_yield * maturity
    return (earned <= _LEAST_INCOME) & (earned - legs.given_yield * maturity <= _LEAST_INCOME)


def _at_least(value: Tensor, floor: Tensor | float) -> Tensor:
    """Unlike a clamp, it keeps the derivative."""
    return value + (floor - value.detach()).relu()


@torch.no_grad()
def _waits(put: UnitPut, boundary: Boundary, distance: Tensor, n_points: int) -> tuple[Tensor, Tensor]:
    """Nodes s and weights (n, k) for the price's integral, `distance` being the log of S / B(1).

    Panels in log s begin before the spot can reach the boundary. They are split around the time when the drift
    alone would take it there, which is sharp at low volatility, and towards expiry, where the boundary bends.
    """
    drift = put.drift().abs()
    first = torch.minimum((distance / (20 * put.vol)).square(), distance / (2 * (drift + put.vol.square())))
    first = first.clamp(1e-30, 1e-2)[:, None]
    arrival = (distance / drift.clamp(min=1e-30)).clamp(max=2)[:, None]
    blur = (put.vol / drift.clamp(min=1e-30))[:, None] * arrival.sqrt()
    edges = [
        first ** torch.linspace(0, 1, 9).to(first).square(),
        arrival + blur * first.new_tensor([-8, -4, -2, 0, 2, 4, 8]),
        1 - boundary.horizon[:, None] * 0.2 ** torch.arange(6).to(first),
    ]
    log_edges = torch.cat(edges, 1).maximum(first).clamp(max=1).sort(1).values.log()
    nodes, weights = unit_quadrature(n_points, first)
    widths = log_edges.diff()[..., None]
    waits = (log_edges[:, :-1, None] + widths * nodes).exp()
    return waits.flatten(1), (waits * widths * weights).flatten(1)


def _unit_price(put: UnitPut, log_spot: Tensor, n_nodes: int) -> tuple[Tensor, Tensor]:
    """The early-exercise premium, and the spot's log distance above the boundary as a share of its depth."""
    boundary = solve_boundary(put, n_nodes)
    above_last = log_spot - boundary.log_last
    depth = boundary.depth(torch.ones_like(log_spot)[:, None])[:, 0].detach()
    distance = above_last.detach() + depth
    waits, weights = _waits(put, boundary, distance.abs(), n_nodes // 2 + 3)
    rate, dividend, vol = (x[:, None] for x in put)
    width = vol * waits.sqrt()
    lower = (above_last[:, None] + boundary.depth(1 - waits) + put.drift()[:, None] * waits) / width
    earned = rate * torch.exp(-rate * waits) * cdf(-lower)
    forgone = dividend * torch.exp(log_spot[:, None] - dividend * waits) * cdf(-lower - width)
    return ((earned - forgone) * weights).sum(1), distance / depth


def _price(trades: Trades, n_nodes: int) -> tuple[Tensor, Tensor]:
    """The price, and the spot's distance from the boundary as `_unit_price` gives it."""
    legs, maturity = _legs(trades), trades.maturity
    received = _at_least(legs.received, (legs.given.detach() + 1e-50) / _FARTHEST)
    given = _at_least(legs.given, received.detach() / _FARTHEST)
    variance = _at_least(legs.variance * maturity, _LEAST_VARIANCE)
    rate = legs.received_yield * maturity
    dividend = legs.given_yield * maturity
    price = black(received * torch.exp(-rate), given * torch.exp(-dividend), variance)
    distance = torch.full_like(price, torch.inf)
    rows = (~_never_exercised(legs, maturity)).nonzero()[:, 0]
    if len(rows):
        put = UnitPut(rate[rows], dividend[rows], variance[rows].sqrt())
        premium, distance[rows] = _unit_price(put, (given[rows] / received[rows]).log(), n_nodes)
        price = price.index_add(0, rows, received[rows] * premium)
    return torch.where(distance > 0, price, legs.received - legs.given), distance


def _solve_price(trades: Trades, n_nodes: int) -> Solution:
    price = _price(trades, n_nodes)[0]
    return {"price": bounded(price, 1e-4 * trades.basis_point() + 1e-12 * price.abs())}


def _solve_greeks(names: Sequence[str], trades: Trades, n_nodes: int) -> Solution:
    """By autograd. Gamma jumps at the boundary, so a spot within the boundary's own error may have either value."""
    distances = []

    def price(trades: Trades) -> Tensor:
        value, distance = _price(trades, n_nodes)
        distances.append(distance)
        return value

    greeks = autograd_greeks(price, trades, _INPUTS)
    doubt = 4 / n_nodes**3  # of the boundary's depth
    near = distances[0].abs() < doubt
    legs = _legs(trades)
    income = legs.received * legs.received_yield - legs.given * legs.given_yield
    spot = trades.spot.clamp(min=1e-100)
    # At the boundary theta is 0, so the PDE gives the jump.
    jump = 2 * income.abs() / legs.variance.clamp(min=_LEAST_VARIANCE)
    jump = torch.where(near, jump, 0)[:, None, None] / (spot[:, :, None] * spot[:, None, :])
    share = torch.where(near, 1e3 * doubt, 1e-3)  # of the aim
    solution = {}
    for name in names:
        value = greeks["gamma"].diagonal(0, 1, 2) if name == "gamma_diagonal" else greeks[name]
        error = by_row(share, value) * greek_aim(name, value, trades)
        if name.startswith("gamma"):
            error = error + (jump if name == "gamma" else jump.diagonal(0, 1, 2))
        solution[name] = bounded(value, error)
    return solution


class IntegralEquation(Engine):
    """Americans with one exercise boundary, or none. Only negative rates can give two."""

    name = "integral_equation"
    handles = frozenset([American.trait])
    cost = 1
    batch_size = 256

    def covers(self, trades: Trades) -> Tensor:
        if type(trades.payoff) not in (Call, Put, Exchange):  # a subclass may pay something else
            return self.everywhere(trades, False)
        legs = _legs(trades)
        one_boundary = (legs.received_yield >= 0) | _never_exercised(legs, trades.maturity)
        # With nothing to earn on the leg received and a vast variance, the boundary falls to almost 0, and its
        # slope in that leg's yield spans more orders than a polynomial can.
        earned = legs.received_yield * trades.maturity
        vanishing = (earned.abs() < 1e-4) & (legs.given_yield < 0) & (legs.variance * trades.maturity > 4)
        return one_boundary & ~vanishing & (legs.received >= 0) & (legs.given >= 0)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        with torch.inference_mode(False):  # Newton's method needs autograd
            trades = trades.map(lambda value: value.detach().clone())
            (found,) = refine(_solve_price, LEVELS, last_level, trades, effort).values()
        return Estimate(found.value.maximum(trades.payoff(trades.spot)), found.stderr)

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        return refine(partial(_solve_greeks, effort.greeks), LEVELS, last_level, trades, effort)
