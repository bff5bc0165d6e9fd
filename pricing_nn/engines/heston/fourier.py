"""European options on one asset, from the characteristic function phi.

With x = log(forward / K), and I[g] = 1 / pi times the integral over u > 0 of Re(exp(i u x) phi(u - i/2) g(u)),
Lewis (2001) gives

    E min(S, K)  = sqrt(forward K) I[1 / (u^2 + 1/4)]
    E [S; S < K] = sqrt(forward K) I[1 / (1/2 - i u)]
    P (S > K)    = sqrt(forward / K) I[1 / (1/2 + i u)]

The path is bent off the real axis, to the side on which the integrand decays and no longer oscillates (Andersen
and Lake, 2018). It is a hyperbola, on which the trapezoid rule converges geometrically (Boyarchenko and
Levendorskii, 2019).
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import VANILLAS, Jump, Linear
from pricing_nn.engines import formulas
from pricing_nn.engines.early_exercise.refinement import Solution, bounded
from pricing_nn.engines.engine import Effort, Engine, gathered
from pricing_nn.engines.heston.batches import formula_greeks
from pricing_nn.engines.heston.characteristic import Law, log_characteristic
from pricing_nn.engines.one_factor.batches import distinct
from pricing_nn.markets import Heston
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades
from pricing_nn.simulation import joined
from pricing_nn.values import Estimate

Attempt = Callable[[Trades, Tensor, int], Solution]  # from each row's side of the axis, and a count of nodes

_NODES = (100, 320, 1024, 4096)  # tried in turn
_ANGLE = math.pi / 8  # halfway to where a normal law's phi stops decaying
_AIM_BP = 5e-5  # for the price's error
_FLOOR_BP = 1e-6  # of that error, for rounding
_GREEK_AIM = 1e-3  # of `greek_aim`
_GREEK_FLOOR = 1e-4  # of `greek_aim`: derivatives lose digits as reversion and vol of vol both vanish
_LEAST_VARIANCE = 1e-24  # over the trade's life, under which the spot's path is known
_NODES_TOGETHER = 2**19  # rows times nodes
_NODES_IN_CACHE = 2**14


def _shape(trades: Trades) -> Linear | Jump:
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear | Jump)
    return shape


def _is_certain(trades: Trades) -> Tensor:
    """(n,): whether it is known today on which side of the strike the spot will end."""
    law, forward, strike = Law.of(trades), trades.forward()[:, 0], _shape(trades).strike
    still = law.total_variance().minimum(law.tail_variance() * law.maturity) < _LEAST_VARIANCE
    # With a vol of vol, the least variance may grow: away from the strike the integral gives that slope.
    still &= (law.vol_of_vol * law.maturity < 1e-9) | ((forward - strike).abs() < 1e-9 * strike)
    return still | (forward < 1e-100) | (strike < 1e-100)


def _certain_price(trades: Trades) -> Tensor:
    shape, forward = _shape(trades), trades.forward()[:, 0]
    no_variance = torch.zeros_like(forward)
    if isinstance(shape, Linear):
        return trades.discount() * formulas.signed_black(shape.sign, forward, shape.strike, no_variance)
    paid = cdf(shape.sign * formulas.distance(forward, shape.strike, no_variance, 0, -shape.sign))
    return trades.discount() * paid * (forward if shape.cash is None else shape.cash)


def _turns(trades: Trades) -> Tensor:
    """(3, n): the sides of the real axis to try, as -1, 0 or 1.

    The integrand decays on the side of x while u is small, and on that of the tail's phase once it is large.
    """
    law = Law.of(trades)
    x = (trades.forward()[:, 0] / _shape(trades).strike).log()
    near = x.sign()
    far = (law.vol_of_vol * x - law.spot_vol_corr * law.tail_variance()).sign()
    harmless = (near == far) | (x.square() < 2 * law.total_variance())
    return torch.stack([far * harmless, far * ~harmless, near]).detach()


def _path(law: Law, turn: Tensor, n_nodes: int) -> tuple[Tensor, Tensor]:
    """(n, nodes) each: u = sinh(y + i angle) - i sin(angle) at even steps of y, and the step of u."""
    with torch.no_grad():
        decay = law.tail_variance() * (1 - law.spot_vol_corr.square()).clamp(min=1e-3).sqrt()
        deviation = law.total_variance().clamp(min=_LEAST_VARIANCE).sqrt()
        reach = 12 / deviation + 40 * law.vol_of_vol / decay.clamp(min=1e-12)
        # The finer rules also reach further, for the tails that decay more slowly than that.
        step = ((reach + 10).asinh()[:, None] + 2 * math.log(n_nodes / _NODES[0])) / n_nodes
        y = step * torch.arange(n_nodes, device=step.device)
        sinh, cosh = y.sinh(), y.cosh()
        along, across = (_ANGLE * turn[:, None]).cos(), (_ANGLE * turn[:, None]).sin()
        u = torch.complex(sinh * along, (cosh - 1) * across)
        return u, step * torch.complex(cosh * along, sinh * across)


def _rules(n_nodes: int, like: Tensor) -> Tensor:
    """(nodes, 2): the trapezoid rule, and one with every other node that also stops sooner."""
    weights = like.new_zeros(n_nodes, 2)
    weights[:, 0] = 1
    weights[: n_nodes - n_nodes // 20 : 2, 1] = 2
    weights[0] /= 2
    return weights / math.pi


def _integrals(trades: Trades, x: Tensor, turn: Tensor, n_nodes: int) -> Tensor:
    """(n, 2): I[g] by each rule. Rows of one law share phi, unless each needs its own derivatives."""
    shape, law = _shape(trades), Law.of(trades)
    if torch.is_grad_enabled() and any(number.requires_grad for number in law):
        group = torch.arange(len(x), device=x.device)
    else:
        leaders, group = distinct([turn, *law])
        law, turn = law.take(leaders), turn[leaders]
    u, du = _path(law, turn, n_nodes)
    if isinstance(shape, Linear):
        weight = du / (u * u + 0.25)
    else:
        weight = du / (0.5 - 1j * u if shape.cash is None else 0.5 + 1j * u)
    log_phi = log_characteristic(law, u)
    log_size = log_phi.real + (weight.real.square() + weight.imag.square()).log() / 2
    phase = log_phi.imag + torch.atan2(weight.imag, weight.real)

    # Sizes are powers of 2, which torch takes three times as fast as those of e.
    log_size = log_size / math.log(2)
    decay = u.imag / -math.log(2)
    frequency = u.real.contiguous()
    rules = _rules(n_nodes, x)

    def at_strikes(group: Tensor, x: Tensor) -> Tensor:
        # On the wrong side the terms grow. Capped, they give a large error and no NaN in any derivative.
        size = log_size.index_select(0, group).addcmul_(decay.index_select(0, group), x).clamp_(-100, 50)
        angle = phase.index_select(0, group).addcmul_(frequency.index_select(0, group), x)
        return (size.exp2_() * angle.cos_()) @ rules

    together = _NODES_IN_CACHE // n_nodes if x.is_cpu else len(x)
    return torch.cat(list(map(at_strikes, group.split(together), x[:, None].split(together))))


def _two_prices(trades: Trades, turn: Tensor, n_nodes: int) -> Tensor:
    """(n, 2): by each rule."""
    shape = _shape(trades)
    forward, strike = trades.forward(), shape.strike[:, None]
    moneyness = forward / strike
    integrals = moneyness.sqrt() * _integrals(trades, moneyness[:, 0].log(), turn, n_nodes)
    if isinstance(shape, Linear):
        paid = (forward if shape.sign == 1 else strike) - strike * integrals
    elif shape.cash is None:
        paid = forward - strike * integrals if shape.sign == 1 else strike * integrals
    else:
        paid = shape.cash[:, None] * (integrals if shape.sign == 1 else 1 - integrals)
    return trades.discount()[:, None] * paid


def _try_price(trades: Trades, turn: Tensor, n_nodes: int) -> Solution:
    fine, coarse = _two_prices(trades, turn, n_nodes).unbind(1)
    return {"price": bounded(fine, (fine - coarse).detach().abs())}


def _try_greeks(names: tuple[str, ...], trades: Trades, turn: Tensor, n_nodes: int) -> Solution:
    fine = formula_greeks(lambda trades: _two_prices(trades, turn, n_nodes)[:, 0], trades)
    coarse = formula_greeks(lambda trades: _two_prices(trades, turn, n_nodes)[:, 1], trades)
    return {name: bounded(fine[name], (fine[name] - coarse[name]).abs()) for name in names}


def _excess(trades: Trades, solution: Solution) -> Tensor:
    """(n,): the largest error, over its aim."""
    ratios = []
    for name, part in solution.items():
        if name == "price":
            aim = _AIM_BP * trades.basis_point()
        else:  # a value that has blown up must not excuse its own error
            aim = _GREEK_AIM * greek_aim(name, (part.value.abs() - 100 * part.error).relu(), trades)
        ratios.append((part.error / aim.detach()).flatten())
    return torch.stack(ratios).amax(0).nan_to_num(torch.inf)


def _in_blocks(attempt: Attempt, trades: Trades, turn: Tensor, n_nodes: int) -> Solution:
    size = _NODES_TOGETHER // n_nodes
    if len(trades) <= size:
        return attempt(trades, turn, n_nodes)
    blocks = [attempt(block, part, n_nodes) for block, part in zip(trades.chunks(size), turn.split(size))]
    return {name: joined([block[name] for block in blocks]) for name in blocks[0]}


def _best(attempt: Attempt, trades: Trades) -> Solution:
    """Tries each side of the axis, with more and more nodes, until a row's errors meet their aims."""
    turns = _turns(trades)
    found = _in_blocks(attempt, trades, turns[0], _NODES[0])
    excess = _excess(trades, found)
    for n_nodes, choice in list(product(_NODES, range(len(turns))))[1:]:
        if excess.max() <= 1:
            break
        is_new = (turns[:choice] != turns[choice]).all(0)
        rows = ((excess > 1) & is_new).nonzero()[:, 0]
        if not len(rows):
            continue
        solution = _in_blocks(attempt, trades[rows], turns[choice, rows], n_nodes)
        now = _excess(trades[rows], solution)
        better = now < excess[rows]
        rows = rows[better]
        excess[rows] = now[better]
        for name, part in solution.items():
            value = found[name].value.index_put((rows,), part.value[better])
            found[name] = Estimate(value, found[name].stderr.index_put((rows,), part.stderr[better]))
        progress.tick()
    return found


def _solution(attempt: Attempt, exact: Callable[[Trades], dict[str, Tensor]], trades: Trades) -> Solution:
    """`exact` serves the rows whose outcome is certain."""
    certain = _is_certain(trades)
    if not certain.any():
        return _best(attempt, trades)
    known = {name: Estimate(value, torch.zeros_like(value)) for name, value in exact(trades[certain]).items()}
    if certain.all():
        return known
    known_rows, open_rows = certain.nonzero()[:, 0], (~certain).nonzero()[:, 0]
    found = _best(attempt, trades[open_rows])
    return {name: gathered([(known_rows, known[name]), (open_rows, found[name])]) for name in found}


def fourier_price(trades: Trades) -> Estimate:
    """The value is differentiable in each of the trades' numbers."""
    price = _solution(_try_price, lambda trades: {"price": _certain_price(trades)}, trades)["price"]
    value = price.value - price.value.detach().clamp(max=0)  # not below 0 by rounding, and with its slopes
    last_digits = _FLOOR_BP * trades.basis_point() * (1 + trades.spot[:, 0] / trades.level()) + 1e-13 * value
    return bounded(value, price.error + last_digits.detach())


class Fourier(Engine):
    name = "fourier"
    markets = (Heston,)
    batch_size = 4096

    def covers(self, trades: Trades) -> Tensor:
        return self.everywhere(trades, type(trades.payoff) in VANILLAS and trades.n_assets == 1)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        with torch.inference_mode():  # most of a small batch's time is the cost of each call
            price = fourier_price(trades)
        return price.map(Tensor.clone)

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        greeks = _solution(
            partial(_try_greeks, effort.greeks), partial(formula_greeks, _certain_price), trades
        )
        return {
            name: bounded(greek.value, greek.error + _GREEK_FLOOR * greek_aim(name, greek.value, trades))
            for name, greek in greeks.items()
        }
