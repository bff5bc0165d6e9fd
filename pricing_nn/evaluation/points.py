"""Trades with reference prices, drawn apart from anything that training sees."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch

from pricing_nn.contracts import Linear
from pricing_nn.contracts.barrier import BarrierCall, BarrierPut, is_continuous_barrier
from pricing_nn.devices import HOST
from pricing_nn.engines import Effort, Engine, assign, reference_price
from pricing_nn.engines.bergomi import ConditionalBergomi
from pricing_nn.engines.heston import HestonBasket
from pricing_nn.engines.monte_carlo import SteppedMonteCarlo
from pricing_nn.errors import Unsupported
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.simulation.averaging import power_of_two
from pricing_nn.values import Estimate

ONE_DAY = 1 / 365
NOISY_BP = 0.3
# Under a market that must be stepped, by the engine's cost: test points, and those of them whose Greeks are taken.
_STEPPED_COUNTS = {0: (2000, 400), 1: (1000, 200), 2: (64, 8), 3: (136, 96)}
_STEPS_A_TRADE = 2**20  # paths x assets x steps, for a simulated reference under such a market
_CAREFUL_POINTS = 64
# Under rough Bergomi: the same two counts, and the most paths of a trade.
_ROUGH_COUNTS = (300, 64)
_ROUGH_PATHS = 2**18
_SHARED_STEPS = 2**23  # likewise where all the trades take the same paths
# For a basket under Heston: the same two counts, and the most paths of a price.
_BASKET_COUNTS = (160, 10)
_BASKET_PATHS = 2**15
_BARRIER_COUNTS = (1000, 60)  # a continuous barrier's mesh has no dates and no exercise, and is quick


@dataclass(frozen=True)
class Scored:
    trades: Trades
    reference: Estimate

    def on_host(self) -> "Scored":
        return Scored(self.trades.to(HOST), self.reference.map(torch.Tensor.cpu))

    def first(self, count: int) -> "Scored":
        return Scored(self.trades[:count], self.reference.map(lambda value: value[:count]))


def _main_engine(problem: Problem) -> Engine:
    """The one that prices most of the domain."""
    shares = assign(sample(problem, 16, stream(0, "engine")))
    return max(shares, key=lambda share: len(share[1]))[0]


def has_reference(problem: Problem) -> bool:
    """Whether the classical engines price the whole domain."""
    try:
        list(assign(sample(problem, 64, stream(0, "engine"), edges=True)))
    except Unsupported:
        return False
    return True


def is_stepped(problem: Problem) -> bool:
    return problem.market.steps_a_year > 0


def has_stepped_paths(problem: Problem) -> bool:
    """Whether the reference simulates the market step by step, which is the slowest way to a price."""
    return isinstance(_main_engine(problem), SteppedMonteCarlo)


def has_closed_form(problem: Problem) -> bool:
    return _main_engine(problem).name == "closed_form"


def has_costly_greeks(problem: Problem) -> bool:
    """Whether the reference takes hundredths of a second or more for the Greeks of one trade."""
    engine = _main_engine(problem)
    return engine.cost >= 2 or engine.name == "sobol"


def _stepped_counts(problem: Problem) -> tuple[int, int]:
    if is_continuous_barrier(problem.contract.payoff):
        return _BARRIER_COUNTS
    engine = _main_engine(problem)
    if isinstance(engine, HestonBasket):
        return _BASKET_COUNTS
    return _ROUGH_COUNTS if isinstance(engine, ConditionalBergomi) else _STEPPED_COUNTS[engine.cost]


def default_count(problem: Problem) -> int:
    """How many test points the reference engine can afford."""
    if is_stepped(problem):
        return _stepped_counts(problem)[0]
    if problem.contract.is_early:
        cost = _main_engine(problem).cost
        if problem.n_assets == 1:
            return 2000 if cost <= 1 else 1000
        return 32 if cost <= 2 else 8
    if problem.contract.traits:
        return 2000 if has_closed_form(problem) else 128
    if has_closed_form(problem):
        return 60_000
    return 2000 if problem.n_assets <= 20 else 500


def greek_count(problem: Problem, n: int, row_size: int) -> int:
    """On how many of `n` test points it can afford the Greeks, each of which costs many prices. It may be 0."""
    if has_stepped_paths(problem) and (problem.contract.traits or problem.n_assets > 1):
        return 0  # each trade would take many seconds
    if is_stepped(problem):
        points, greeks = _stepped_counts(problem)
        return min(n, greeks * n // points if has_costly_greeks(problem) else greeks)
    d = problem.n_assets
    if not has_costly_greeks(problem):
        if problem.contract.traits:
            return min(n, 1000)
        return min(n, 20_000 if has_closed_form(problem) and row_size < 64 else max(16, min(400, 1000 // d)))
    if problem.contract.is_early and d == 1:
        by_default = 100
    elif problem.contract.traits:
        by_default = 16 if _main_engine(problem).cost <= 2 else 4
    else:
        by_default = min(64, 1600 // d**2)
    return min(n, max(4, by_default * n // default_count(problem)))


def _is_linear(problem: Problem) -> bool:
    return not problem.contract.traits and isinstance(problem.contract.payoff.shape(), Linear)


def _stepped_effort(problem: Problem, seed: int, n: int) -> Effort:
    """About the same time a trade, whatever its length. A few points are only a glance, and take less."""
    trades = sample(problem, 16, stream(0, "engine"))
    n_steps = math.ceil(problem.market.steps_a_year * problem.longest)
    if trades.payoff.path_dependent:
        n_steps = max(n_steps, 2 * trades.grid().n_steps)
    shared = problem.market.scales_with_spot and trades.with_shared_market().share_paths()
    paths = (_SHARED_STEPS if shared else _STEPS_A_TRADE) // (n_steps * problem.n_assets)
    care = min(1, n / _CAREFUL_POINTS)
    if isinstance(_main_engine(problem), HestonBasket):
        return Effort(0.6 / care, max(2**9, power_of_two(int(care * _BASKET_PATHS))), seed)
    if isinstance(_main_engine(problem), ConditionalBergomi):
        return Effort(0.5, max(2**9, power_of_two(int(care**3 * _ROUGH_PATHS))), seed)
    tolerance = (1.0 if problem.contract.traits else 0.5) / care
    return Effort(tolerance, max(2**9, power_of_two(int(care * min(paths, 2**14)))), seed)


def effort_for(problem: Problem, seed: int, n: int = _CAREFUL_POINTS) -> Effort:
    """Enough that the reference's own error is small beside the pricer's. Both are reported."""
    if is_stepped(problem):
        return _stepped_effort(problem, seed, n)
    if problem.contract.traits:
        if problem.contract.is_early:
            return Effort(0.5, 2**15, seed)
        return Effort(0.5, 2**14 if _main_engine(problem).cost <= 2 else 2**13, seed)
    if _is_linear(problem):
        return Effort(
            0.04, 2**16 if problem.n_assets <= 5 else 2**15 if problem.n_assets <= 20 else 2**13, seed
        )
    return Effort(0.2, 2**17, seed)


def greek_effort_for(problem: Problem, names: Iterable[str], seed: int) -> Effort:
    """A path's Greeks cost many of its prices, so they take fewer paths. Their errors are counted."""
    effort = replace(effort_for(problem, seed), greeks=tuple(names))
    if has_stepped_paths(problem):
        return replace(effort, max_paths=max(2**9, effort.max_paths // 8))
    if isinstance(_main_engine(problem), HestonBasket):  # which has some forty numbers to move
        return replace(effort, max_paths=effort.max_paths // 16)
    if not has_costly_greeks(problem):
        return replace(effort, max_paths=min(effort.max_paths, 2**15), greek_tolerance=0.25)
    return replace(effort, max_paths=effort.max_paths // (4 if problem.contract.traits else 8))


def scored(
    problem: Problem, n: int, seed: int, purpose: str, hard: bool = False, device: torch.device = HOST
) -> Scored:
    rng = stream(seed, purpose)
    trades = hard_trades(problem, n, rng).to(device) if hard else sample(problem, n, rng, device=device)
    effort = effort_for(problem, int(rng.integers(2**62)), n)
    reference = reference_price(trades, effort)
    # A few baskets of high volatility are far noisier than the rest, and would set the maximum error.
    noisy = reference.stderr > NOISY_BP * trades.basis_point()
    if noisy.any() and _is_linear(problem) and not is_stepped(problem):
        sharper = reference_price(trades[noisy], Effort(NOISY_BP, 16 * effort.max_paths, effort.seed + 1))
        reference.value[noisy], reference.stderr[noisy] = sharper.value, sharper.stderr
    return Scored(trades, reference)


def greek_trades(problem: Problem, n: int, seed: int, purpose: str) -> Trades:
    """`n` uniform trades, then half as many hard ones. Those reach the last hour, in which Greeks are wildest."""
    rng = stream(seed, f"Greeks' {purpose}")
    return joined_trades(sample(problem, n, rng), hard_trades(problem, n // 2 + 1, rng, ONE_DAY / 24))


def joined_trades(first: Trades, second: Trades) -> Trades:
    """Of one problem, whose fixed values they share."""
    others = second.values()
    own = {name: value for name, value in first.values().items() if len(value) == len(first)}
    return first.with_values(**{name: torch.cat([value, others[name]]) for name, value in own.items()})


def hard_trades(problem: Problem, n: int, rng: np.random.Generator, soonest: float = ONE_DAY) -> Trades:
    """What uniform points miss: faces and corners, maturities down to `soonest`, and the kink at those."""
    trades = sample(problem, n, rng, edges=True)
    if problem.limits_deviations:  # its spots already close in on the strike as the maturity falls
        return trades
    if "maturity" in problem.ranges:
        shortest, longest = problem.ends("maturity")
        ends = np.log([min(max(shortest, soonest), longest), longest])
        short = torch.from_numpy(np.exp(rng.uniform(ends[0], ends[1], n))).clamp(shortest, longest)
        trades = trades.with_values(maturity=torch.where(torch.arange(n) % 3 > 0, short, trades.maturity))
    if is_continuous_barrier(trades.payoff):
        return _near_barrier_or_strike(problem, trades, trades.payoff, rng)
    if "strike" in problem.ranges:  # its range may be tied to the spots
        return trades
    width = trades.typical_vol().mean(1) * trades.maturity.sqrt()
    pull = (width * torch.from_numpy(rng.standard_normal(n))).exp() / trades.moneyness()
    pull = torch.where(torch.arange(n) % 2 == 0, pull, 1.0)[:, None]
    shape = trades.payoff.shape()
    if isinstance(shape, Linear):
        pull = torch.where(trades.rows(shape.weights, trades.n_assets) > 0, pull, 1.0)
    return trades.with_values(spot=(trades.spot * pull).clamp(problem.spot.low, problem.spot.high))


def _near_barrier_or_strike(
    problem: Problem, trades: Trades, payoff: BarrierCall | BarrierPut, rng: np.random.Generator
) -> Trades:
    """Half the spots move to just short of the barrier, where a price is steepest, and a quarter to the strike."""
    n = len(trades)
    moves = trades.typical_vol()[:, 0] * trades.maturity.sqrt() * torch.from_numpy(rng.standard_normal(n))
    closeness = torch.from_numpy(rng.uniform(0.1, 1.5, n))
    near_barrier = payoff.barrier * (payoff.side * closeness * moves.abs()).exp()
    turn = torch.arange(n) % 4
    spot = torch.where(
        turn < 2, near_barrier, torch.where(turn == 2, payoff.strike * moves.exp(), trades.spot[:, 0])
    )
    return trades.with_values(spot=spot[:, None].clamp(problem.spot.low, problem.spot.high))


def central_trades(problem: Problem, spot: torch.Tensor, maturity: torch.Tensor) -> Trades:
    """Trades with every other range at its middle."""
    middles = {
        name: problem.kinds.with_asset_axes(
            name, spot.new_tensor(max(span.middle, 0) if name == "corr" else span.middle), problem.n_assets
        )[None]
        for name, span in problem.ranges.items()
    }
    return problem.bind(middles | {"spot": spot, "maturity": maturity})
