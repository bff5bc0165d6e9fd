"""European baskets under Heston: how many steps and paths they take, their errors, and their Greeks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.contracts import Grid, Linear
from pricing_nn.engines.engine import Effort, Engine, gathered
from pricing_nn.engines.heston.basket_puts import Puts, holdings
from pricing_nn.engines.heston.variance_paths import Noises
from pricing_nn.engines.sampled import Goal, greek_goal, named_means, price_goal, rare_payment
from pricing_nn.markets import Heston
from pricing_nn.problem import Trades
from pricing_nn.simulation.bridge import brownian_bridge, ranked_scrambles
from pricing_nn.simulation.noise import SCRAMBLES
from pricing_nn.values import Estimate, sigmas

MOST_ASSETS = 12  # a step costs as their square
_LEAST_EIGENVALUE = 0.02  # of the covariance of the spots' free noise
_WIDTHS = (
    1e-4,
    2.5,
)  # of each asset: float32 resolves the least, and the controls reach the tail of the largest
_MOST_REVERSIONS = 128  # over a trade's life. Each takes two steps
_MOST_HALVINGS = 2
_MOST_WORK = 2**28  # paths x steps x assets for one number: some seconds
_FIRST_PATHS = 2**12
_NOISE_PART = 0.75  # of the tolerance; the rest is for the bias
_BIAS_SHARE = 0.7  # of a halving's gap
_ROUNDING = 3e-7  # of the strike, in float32
_BUMP = 0.05  # of a number's size
_FROM_SLOPES = ("delta", "gamma", "gamma_diagonal", "rho", "dividend_rho")

# From rows (m,), the steps' normals and the spots': each number (3, m, ...), on three kinds of step, finest first.
Levels = Callable[[Tensor, Tensor, Tensor], dict[str, Tensor]]


def _shape(trades: Trades) -> Linear:
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear)
    return shape


def _cash(trades: Trades) -> Tensor:
    """(n,): the discounted strike."""
    return trades.rows(_shape(trades).strike * trades.discount())


def _parity(trades: Trades) -> Tensor:
    """(n,): the option less the put, over the discounted strike."""
    return (holdings(trades).sum(1) - 1) * (_shape(trades).sign > 0)


def _step_groups(trades: Trades, tolerance_bp: float) -> Iterator[tuple[int, Tensor]]:
    """Counts of steps, each with its rows. A step is short beside the times in which a variance reverts or dies."""
    market = trades.market
    assert isinstance(market, Heston)
    reverting = 2 * market.reversion.amax(1) * trades.maturity
    dying = (market.vol_of_vol / trades.typical_vol()).square().amax(1) * trades.maturity
    needed = reverting.maximum(dying.clamp(max=32)) * (2 if tolerance_bp < 0.2 else 1)
    counts = trades.rows(16 * (needed / 16).ceil().clamp(min=1)).long()
    return ((count, (counts == count).nonzero()[:, 0]) for count in counts.unique().tolist())


def _extrapolated(
    levels: Levels, goals: dict[str, Goal], trades: Trades, n_steps: int, effort: Effort
) -> dict[str, tuple[Estimate, Tensor]]:
    """Each number with its noise, and a bound on the bias of its steps.

    The bias falls as the square of the step while the variances stay clear of 0, and more slowly otherwise. So half
    of the last halving's gap is added. The two kinds may cancel in that gap, which the one before it then shows.
    """
    grid = Grid.of({"steps": n_steps}, 1.0)

    def means(rows: Tensor, normals: Tensor) -> dict[str, Tensor]:
        # The second best of Sobol's coordinates go to the spots.
        motion = brownian_bridge(torch.cat([normals[..., :1], normals[..., 2:]], 2), grid).permute(2, 0, 1)
        increments = motion.diff(dim=0, prepend=torch.zeros_like(motion[:1])) * n_steps**0.5
        on_levels = levels(rows, increments.contiguous(), normals[..., 1].contiguous())
        found = {}
        for name in goals:
            fine, middle, coarse = on_levels[name]
            found[name] = fine + (fine - middle) / 2
            found[f"gap of {name}"] = fine - middle
            found[f"earlier gap of {name}"] = middle - coarse
        return found

    watched = {name: replace(goal, floor=_NOISE_PART * goal.floor) for name, goal in goals.items()}
    for name, goal in goals.items():
        watched[f"gap of {name}"] = watched[f"earlier gap of {name}"] = Goal(goal.floor + torch.inf)
    d = trades.n_assets
    noises = ranked_scrambles(d, Grid.of({"steps": n_steps + 1}, 1.0), trades.spot.float(), effort.seed)
    most = min(effort.max_paths, _MOST_WORK // (n_steps * d))
    found = named_means(means, watched, noises, min(_FIRST_PATHS, most), most, cost=1 / 8)

    def bias(name: str) -> Tensor:
        gap, earlier = found[f"gap of {name}"], found[f"earlier gap of {name}"]
        return _BIAS_SHARE * gap.value.abs().maximum(earlier.value.abs() / 3)

    return {name: (found[name], bias(name)) for name in goals}


def _rare_payment(trades: Trades) -> Tensor:
    """The exact direction smooths an event that no path met."""
    return 0.1 * rare_payment(trades, continuous=True)


def _price(trades: Trades, n_steps: int, effort: Effort, halvings: int) -> Estimate:
    puts, cash = Puts(trades, n_steps), _cash(trades)

    def levels(rows: Tensor, increments: Tensor, normals: Tensor) -> dict[str, Tensor]:
        return {"price": cash[rows] * puts.means(rows, increments, normals)["price"]}

    goal = price_goal(trades, effort, _rare_payment(trades))
    put, bias = _extrapolated(levels, {"price": goal}, trades, n_steps, effort)["price"]
    least = cash * (1 - holdings(trades).sum(1)).relu()
    price = replace(put, value=put.value.maximum(least) + cash * _parity(trades))
    price = price.widened((bias + _ROUNDING * cash) / sigmas(put.dof))
    finer = (price.stderr > goal.floor) & (bias > put.error)
    if not halvings or not finer.any():
        return price
    rows = torch.arange(len(trades), device=finer.device)
    again = _price(trades[rows[finer]], 2 * n_steps, effort, halvings - 1)
    return gathered([(rows[~finer], price.map(lambda value: value[~finer])), (rows[finer], again)])


def _spot_levels(trades: Trades, n_steps: int) -> Levels:
    """The Greeks that follow from the slopes in the holdings, which each path gives exactly."""
    puts, cash, parity = Puts(trades, n_steps, slopes=True), _cash(trades), _parity(trades)
    per_spot = holdings(trades.with_values(spot=torch.ones_like(trades.spot)))
    years = trades.rows(trades.maturity)

    def levels(rows: Tensor, increments: Tensor, normals: Tensor) -> dict[str, Tensor]:
        put = puts.means(rows, increments, normals)
        units = cash[rows, None] * per_spot[rows]
        price = cash[rows] * (put["price"] + parity[rows])
        delta = units * (put["slopes"] + (_shape(trades).sign > 0))
        gamma = units[:, :, None] * put["bends"] * per_spot[rows, None]
        exposure = trades.spot[rows] * delta
        return {
            "delta": delta,
            "gamma": gamma,
            "gamma_diagonal": gamma.diagonal(0, 2, 3),
            "rho": years[rows] * (exposure.sum(2) - price),
            "dividend_rho": -years[rows, None] * exposure,
        }

    return levels


def _bumps(name: str, trades: Trades) -> Iterator[tuple[Trades, Trades, Tensor]]:
    """For each entry of a Greek, the trades moved down and up, and the distance (n,) between them."""
    values, d = trades.values(), trades.n_assets
    eye = torch.eye(d).to(trades.spot)
    if name == "theta":
        years = _BUMP * trades.rows(trades.maturity)
        yield trades.aged(-years), trades.aged(years), 2 * years
    elif name == "vega":
        room = values["variance"].minimum(values["mean_variance"]).sqrt().clamp(min=0.003)
        size = trades.rows((_BUMP * trades.typical_vol()).minimum(room), d)
        for i, unit in enumerate(eye):
            yield trades.with_vol_shifted(-size * unit), trades.with_vol_shifted(size * unit), 2 * size[:, i]
    elif name == "corr_delta":
        size = trades.rows((torch.linalg.eigvalsh(values["corr"])[:, 0] / 3).clamp(max=0.03))
        for i, j in torch.triu_indices(d, d, 1).T.tolist():
            move = size[:, None, None] * (eye[i].outer(eye[j]) + eye[j].outer(eye[i]))
            down, up = (trades.with_values(corr=values["corr"] + side * move) for side in (-1, 1))
            yield down, up, 2 * size
    else:
        field = trades.greek_inputs()[name]
        kind, value = trades.kinds[field], trades.rows(values[field], d)
        size = (1 - value.abs()).clamp(max=0.09) / 3 if kind.low < 0 else _BUMP * value.clamp(min=0.02)
        for i, unit in enumerate(eye):
            down, up = ((value + side * size * unit).clamp(kind.low, kind.high) for side in (-1, 1))
            yield trades.with_values(**{field: down}), trades.with_values(**{field: up}), (up - down)[:, i]


def _difference_levels(name: str, trades: Trades, n_steps: int) -> Levels:
    """One Greek by central differences on common paths."""

    downs, ups, spans = zip(*_bumps(name, trades))
    n, d = trades.spot.shape
    ends = [end.values() for end in (*downs, *ups)]
    moved = trades.with_values(
        **{key: torch.cat([end[key].expand(n, *end[key].shape[1:]) for end in ends]) for key in ends[0]}
    )
    puts, cash, parity = Puts(moved, n_steps), _cash(moved), _parity(moved)
    span = torch.stack(spans, 1)

    def levels(rows: Tensor, increments: Tensor, normals: Tensor) -> dict[str, Tensor]:
        every = (rows[:, None] + n * torch.arange(len(ends), device=rows.device)).flatten()
        prices = cash[every] * (puts.means(every, increments, normals)["price"] + parity[every])
        down, up = prices.unflatten(1, (len(rows), 2, -1)).unbind(2)
        slopes = (up - down) / span[rows]
        if name != "corr_delta":
            return {name: slopes[:, :, 0] if name == "theta" else slopes}
        upper = slopes.new_zeros(*slopes.shape[:2], d, d)
        first, second = torch.triu_indices(d, d, 1)
        upper[:, :, first, second] = slopes
        return {name: upper + upper.mT}

    return levels


def _greeks(trades: Trades, n_steps: int, effort: Effort) -> dict[str, Estimate]:
    rare = _rare_payment(trades)
    goals = {name: greek_goal(name, trades, effort, rare, SCRAMBLES - 1) for name in effort.greeks}
    found = {}
    if from_slopes := {name: goal for name, goal in goals.items() if name in _FROM_SLOPES}:
        found = _extrapolated(_spot_levels(trades, n_steps), from_slopes, trades, n_steps, effort)
    for name in goals.keys() - from_slopes.keys():
        # Each entry takes two prices.
        fewer = replace(
            effort, max_paths=min(effort.max_paths, _MOST_WORK // (16 * n_steps * trades.n_assets**2))
        )
        found |= _extrapolated(
            _difference_levels(name, trades, n_steps), {name: goals[name]}, trades, n_steps, fewer
        )
    # A tenth of the aim stands for the width of a bump, and the last of Newton's steps.
    return {
        name: greek.widened((bias + 0.1 * greek_aim(name, greek.value, trades)) / sigmas(greek.dof))
        for name, (greek, bias) in found.items()
    }


class HestonBasket(Engine):
    name = "conditional_heston"
    markets = (Heston,)
    cost = 2
    batch_size = 8

    def covers(self, trades: Trades) -> Tensor:
        shape, market = trades.payoff.shape(), trades.market
        assert isinstance(market, Heston)
        if not isinstance(shape, Linear) or not 1 < trades.n_assets <= MOST_ASSETS:
            return self.everywhere(trades, False)
        held = holdings(trades)
        is_long = (trades.rows(shape.strike) > 0) & (trades.rows(shape.weights, trades.n_assets) >= 0).all(1)
        widths = trades.typical_vol() * trades.maturity.sqrt()[:, None]
        is_resolved = ((widths > _WIDTHS[0]) & (widths < _WIDTHS[1])).all(1) & (held.sum(1).log().abs() < 10)
        has_free_noise = (
            torch.linalg.eigvalsh(Noises.of(trades).free.nan_to_num(0, 0, 0))[:, 0] > _LEAST_EIGENVALUE
        )
        return (
            is_long
            & is_resolved
            & has_free_noise
            & (market.reversion.amax(1) * trades.maturity < _MOST_REVERSIONS)
        )

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        groups = _step_groups(trades, effort.tolerance)
        return gathered(
            [(rows, _price(trades[rows], count, effort, _MOST_HALVINGS)) for count, rows in groups]
        )

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        parts = [(rows, _greeks(trades[rows], count, effort)) for count, rows in _step_groups(trades, 1.0)]
        return {name: gathered([(rows, greeks[name]) for rows, greeks in parts]) for name in effort.greeks}
