"""Prices along lines of spots that cross the strike, the barrier and the call level, where errors gather."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from pricing_nn.contracts import Linear
from pricing_nn.engines import assign, reference_price
from pricing_nn.evaluation.metrics import in_chunks
from pricing_nn.evaluation.plotting import error_band, error_bars
from pricing_nn.evaluation.points import central_trades, effort_for
from pricing_nn.pricer import Pricer
from pricing_nn.problem import Problem, Trades, stream
from pricing_nn.values import Estimate

N_SPOTS = 201
ONE_WEEK = 7 / 365
_PAID = ("rebate", "cash")  # amounts of money that are no level of the spot
_WORDS = {"autocall_level": "call level"}


@dataclass(frozen=True)
class Level:
    """A spot at which the payoff bends or jumps."""

    name: str  # in words
    spot: float
    terms: dict[str, float]  # the payoff's numbers that put it there, where those are ranges


@dataclass(frozen=True)
class Slice:
    name: str  # of what it crosses
    title: str
    x_label: str
    marks: list[float]  # the levels, as spots
    trades: Trades
    spots: Tensor  # (n,), of the assets that move
    prices: Tensor  # (n,), NaN outside the domain
    stated: Tensor | None  # (n,), the error that the pricer gives, if it has one
    rows: Tensor  # (m,), those that have a reference
    reference: Estimate  # (m,)


def _trade(problem: Problem, terms: dict[str, float], maturity: float) -> Trades:
    spot = torch.full((1, problem.n_assets), problem.spot.middle, dtype=torch.float64)
    trade = central_trades(problem, spot, spot.new_tensor([maturity]))
    return trade.with_values(**{name: spot.new_tensor([value]) for name, value in terms.items()})


def _moving(trade: Trades) -> Tensor:
    """(d,): the assets that a slice moves, which is all but a short leg."""
    shape = trade.payoff.shape()
    weights = trade.rows(shape.weights if isinstance(shape, Linear) else 1, trade.n_assets)[0]
    return weights > 0 if (weights > 0).any() else weights <= 0


def levels(problem: Problem) -> list[Level]:
    """Every level, whether the spots reach it or not. One that is a range is put among the spots, if it can be."""
    trade = _trade(problem, {}, problem.longest)
    shape = trade.payoff.shape()
    if isinstance(shape, Linear):
        weights = trade.rows(shape.weights, trade.n_assets)[0]
        moving = _moving(trade)
        owed = trade.rows(shape.strike)[0] - problem.spot.middle * weights[~moving].sum()
        name = "strike" if "strike" in problem.parameters else "money"
        return [Level(name, (owed / weights[moving].sum()).item(), {})]
    found: dict[float, Level] = {}
    for name in problem.parameters:
        kind = problem.kinds[name]
        if not kind.money or kind.asset_axes or name in _PAID:
            continue
        low, high = problem.ends(name)
        middle = (max(low, problem.spot.low) + min(high, problem.spot.high)) / 2
        spot = min(max(middle, low), high)
        level = Level(_WORDS.get(name, name), spot, {name: spot} if name in problem.ranges else {})
        if same := found.get(spot):
            level = Level(f"{same.name} and {level.name}", spot, same.terms | level.terms)
        found[spot] = level
    return list(found.values())


def is_reached(level: Level, problem: Problem) -> bool:
    return level.spot > 0 and problem.spot.low * (1 - 1e-9) <= level.spot <= problem.spot.high * (1 + 1e-9)


def _maturities(problem: Problem) -> list[float]:
    """A short one, at which a kink is still sharp, and the longest."""
    shortest, longest = problem.ends("maturity")
    return sorted({max(shortest, min(ONE_WEEK, longest / 4)), longest})


def _spots(level: Level, trade: Trades, problem: Problem) -> Tensor:
    """(n,): to three standard deviations either side, and densest at the level. A barrier is seen closer up."""
    deviation = trade.typical_vol().mean().item() * trade.maturity.sqrt().item()
    reach = min(max(3 * deviation, 0.01), 0.1 if level.name == "barrier" else 0.5)
    low = max(problem.spot.low, level.spot * math.exp(-reach))
    high = min(problem.spot.high, level.spot * math.exp(reach))
    width = level.spot * reach / 5
    ends = (math.asinh((end - level.spot) / width) for end in (low, high))
    steps = torch.linspace(next(ends), next(ends), N_SPOTS, dtype=torch.float64)
    return (level.spot + width * steps.sinh()).clamp(low, high)


def _reference_count(trades: Trades, n_tested: int) -> int:
    """How many references cost a small share of the `n_tested` that judged the run."""
    engine = max((engine for engine, _ in assign(trades)), key=lambda engine: engine.cost)
    if engine.cost == 0 and not trades.market.steps_a_year:
        return len(trades)
    shares_work = engine.shared_batch_size > 0 and trades.market.scales_with_spot
    if engine.cost <= 1:
        return min(41, n_tested // 4)
    return min(21 if shares_work else 7, n_tested // 4)


def _slice(pricer: Pricer, level: Level, maturity: float, n_tested: int) -> Slice:
    problem = pricer.problem
    trade = _trade(problem, level.terms, maturity)
    spots = _spots(level, trade, problem)
    spot = torch.where(_moving(trade), spots[:, None], trade.spot)
    trades = trade.with_values(spot=spot, maturity=trade.maturity.expand(len(spot)))
    covered = pricer.domain.covers(trades)
    prices = in_chunks(pricer.value, trades, pricer.surrogate.row_size).where(covered, torch.nan)
    stated = pricer.measured_error(trades).where(covered, torch.nan) if n_tested else None

    several = "every spot" if _moving(trade).all() else "each spot of the long leg"
    title = f"{level.name} reached at {level.spot:.4g}, maturity {maturity:.3g}"
    words = (level.name, title, "spot" if problem.n_assets == 1 else several)

    rows = covered.nonzero()[:, 0]
    has_engine = len(rows) > 0 and n_tested > 0 and pricer.follows_its_market
    count = min(len(rows), _reference_count(trades[rows], n_tested)) if has_engine else 0
    if count < 3:
        return Slice(
            *words, [level.spot], trades, spots, prices, stated, rows[:0], Estimate(spots[:0], spots[:0])
        )
    rows = rows[torch.linspace(0, len(rows) - 1, count).round().long()]
    seed = int(stream(pricer.origin.get("seed", 0), "slices").integers(2**62))
    reference = reference_price(trades[rows], effort_for(problem, seed, n_tested))
    return Slice(*words, [level.spot], trades, spots, prices, stated, rows, reference)


def slices(pricer: Pricer, n_tested: int) -> list[list[Slice]]:
    """For each level that the domain reaches, one at each maturity. `n_tested` is 0 if no errors were measured."""
    problem = pricer.problem
    found = []
    for level in levels(problem):
        if is_reached(level, problem):
            own = (_slice(pricer, level, maturity, n_tested) for maturity in _maturities(problem))
            found.append([each for each in own if each.prices.isfinite().any()])
    return [own for own in found if own]


def _draw_prices(axes: Axes, line: Slice) -> None:
    trades = line.trades
    axes.plot(line.spots, line.prices, label="network")
    if not trades.payoff.path_dependent:
        payoff = trades.payoff(trades.spot).where(line.prices.isfinite(), torch.nan)
        axes.plot(line.spots, payoff, ":", color="grey", label="payoff")
    if len(line.rows):
        shown = slice(None, None, math.ceil(len(line.rows) / 41))
        reference = line.reference.map(lambda value: value[shown])
        error_bars(axes, line.spots[line.rows][shown], reference.value, reference.error, "reference")
    axes.set_ylabel("price")
    axes.set_title(line.title, fontsize=11)


def _draw_errors(axes: Axes, line: Slice, stated: Tensor) -> None:
    basis_point = line.trades.basis_point()
    band = stated / basis_point
    axes.axhline(0, color="grey", linewidth=0.6)
    axes.set(ylabel="error, bp")
    if len(line.rows):
        errors = (line.prices[line.rows] - line.reference.value) / basis_point[line.rows]
        noise = line.reference.error / basis_point[line.rows]
        error_bars(axes, line.spots[line.rows], errors, noise, "reference")
    else:
        axes.update_datalim([(line.marks[0], side * band.nan_to_num().max().item()) for side in (-1, 1)])
        axes.autoscale_view()
        axes.text(0.5, 0.55, "no reference on this slice", ha="center", transform=axes.transAxes)
    error_band(axes, line.spots, torch.zeros_like(band), band)


def slice_figure(lines: list[Slice]) -> Figure:
    """A column for each slice, with the price above and its error beneath."""
    figure = Figure(figsize=(5.6 * len(lines), 5.3))
    figure.subplots_adjust(0.17 / len(lines), 0.16, 1 - 0.03 / len(lines), 0.93, wspace=0.24, hspace=0.12)
    heights = [3] if lines[0].stated is None else [3, 2]
    grid = figure.subplots(len(heights), len(lines), sharex="col", squeeze=False, height_ratios=heights)
    for line, column in zip(lines, grid.T):
        _draw_prices(column[0], line)
        if line.stated is not None:
            _draw_errors(column[1], line, line.stated)
        for axes, mark in product(column, line.marks):
            axes.axvline(mark, color="tab:red", linestyle="--", linewidth=0.8)
        column[-1].set(xlabel=line.x_label)
    marks = {label: mark for axes in grid.flat for mark, label in zip(*axes.get_legend_handles_labels())}
    figure.legend(
        marks.values(), marks.keys(), loc="lower center", ncols=len(marks), frameon=False, fontsize=9
    )
    return figure
