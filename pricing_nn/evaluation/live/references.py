"""Test trades of a live problem, with simulated prices that no label shares a path with.

The trades of one day share their paths. Each day gets paths in proportion to its noise over the root of its cost,
which gives the least rms error for the work (Neyman's allocation).
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts.replay import TODAY
from pricing_nn.evaluation.metrics import rms
from pricing_nn.evaluation.points import Scored
from pricing_nn.evaluation.refinement import aim_for, is_fine
from pricing_nn.pricer.live.monte_carlo import mean_of, simulated_prices
from pricing_nn.problem import Trades, stream
from pricing_nn.problem.live.blocks import Block, Kind, draw_block
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.simulation.averaging import power_of_two

HARD_POINTS = 3072  # by default: 48 days of 64 trades
LEAST_PATHS = 1024
_MOST_WORK = 6.5e8  # for so many points, in paths x `path_cost`: about a minute under GBM
_MOST_GROWTH = 8  # of the work in a round, since an error that is lost in the noise can only be closed in on
_CANDIDATES = 4  # days are drawn for each that is kept

# From the references so far, the rms standard error in bp that will do.
Aim = Callable[[Scored], float]


def default_count(problem: LiveProblem) -> int:
    """Of uniform points: 36 days of 48 trades. A pricer of one asset needs finer references, so it has 24 of 32."""
    return 1728 if problem.n_assets > 1 else 768


def day_count(n: int) -> int:
    return max(2, round(math.sqrt(0.75 * n)))


def drawn_blocks(
    problem: LiveProblem, kind: Kind, n_days: int, size: int, seed: int, purpose: str
) -> list[Block]:
    """Every few of more days in their order, so that no part of the life is missed by chance."""
    rng = stream(seed, f"{kind} {purpose}")
    blocks = [draw_block(problem, rng, kind, size) for _ in range(_CANDIDATES * n_days)]
    blocks.sort(key=lambda block: -block.markets.maturity[0].item())
    return [_trimmed(block) for block in blocks[rng.integers(_CANDIDATES) :: _CANDIDATES]]


def _trimmed(block: Block) -> Block:
    """Without the markets after the last that a trade takes."""
    count = max(2, int(block.choice.max()) // block.spots.shape[1] + 1)
    return replace(block, markets=block.markets[:count], spots=block.spots[:count])


def path_cost(problem: LiveProblem, block: Block) -> float:
    """About the steps of a path of three assets, with as many again to begin it."""
    contract, days = life_and_day(block.markets)
    day = days[0].item()
    n_events = sum(date > day + TODAY for date in problem.legs.events(contract))
    return (4 + n_events + 10 * (contract.life - day)) * max(1, problem.n_assets / 3)


def noise_seed(seed: int, purpose: str) -> int:
    return int(stream(seed, f"paths of the {purpose}").integers(2**62))


def joined(problem: LiveProblem, parts: Sequence[Trades]) -> Trades:
    values = [part.values() for part in parts]
    return problem.bind({name: torch.cat([own[name] for own in values]) for name in problem.ranges})


@dataclass
class _Day:
    block: Block
    cost: float
    n_paths: int = 0
    prices: Tensor | float = 0.0  # (replicates, n)

    def add(self, n_paths: int, seed: int, key: int) -> None:
        self.n_paths += n_paths
        more = simulated_prices(self.block, n_paths, seed, key)
        self.prices = self.prices + (more - self.prices) * n_paths / self.n_paths
        progress.tick()

    def spread(self) -> float:
        """Of one path, in bp, were the paths independent."""
        assert isinstance(self.prices, Tensor)
        return rms(mean_of(self.prices).stderr / self.block.trades().basis_point()) * math.sqrt(self.n_paths)


def live_points(
    problem: LiveProblem, kind: Kind, n: int, seed: int, purpose: str, aim: Aim, effort: float = 1.0
) -> Scored:
    """About `n` trades, whose references are refined until they meet the `aim`.

    The work is limited in proportion to `n` and to `effort`.
    """
    n_days = day_count(n)
    blocks = drawn_blocks(problem, kind, n_days, math.ceil(n / n_days), seed, purpose)
    days = [_Day(block, path_cost(problem, block)) for block in blocks]
    trades = joined(problem, [block.trades() for block in blocks])
    most = effort * _MOST_WORK * n / HARD_POINTS
    paths_seed = noise_seed(seed, f"{kind} {purpose}")
    more = [LEAST_PATHS] * n_days
    key = 0
    while True:
        for day, n_paths in zip(days, more):
            if n_paths:
                day.add(n_paths, paths_seed, key)
            key += 1
        points = Scored(trades, mean_of(torch.cat([torch.as_tensor(day.prices) for day in days], 1)))
        noise = rms(points.reference.stderr / trades.basis_point())
        work = sum(day.n_paths * day.cost for day in days)
        wanted = aim(points)
        if not noise > wanted or work > 0.8 * most:
            return points
        growth = min(_MOST_GROWTH, 1.1 * (noise / max(wanted, 1e-9)) ** 2, most / work)
        more = _allocated(days, growth * work)
        if not any(more):
            return points


def _allocated(days: list[_Day], work: float) -> list[int]:
    """The further paths of each day: the nearest power of 2 to what it lacks."""
    shares = [day.spread() / math.sqrt(day.cost) for day in days]
    scale = work / sum(share * day.cost for share, day in zip(shares, days))
    lacks = (scale * share - day.n_paths for share, day in zip(shares, days))
    return [power_of_two(int(math.sqrt(2) * lack)) if lack >= LEAST_PATHS else 0 for lack in lacks]


def certifying(price: Callable[[Trades], Tensor]) -> Aim:
    """References that are three times finer than the error of `price`."""

    def aim(points: Scored) -> float:
        basis_point = points.trades.basis_point()
        miss = rms((price(points.trades) - points.reference.value) / basis_point)
        noise = rms(points.reference.stderr / basis_point)
        return noise if is_fine(miss, noise) else aim_for(miss, noise)

    return aim


def live_validation(problem: LiveProblem, n_tested: int | None, seed: int) -> Scored:
    """A few seconds' worth, for the progress bar and for ranking a sweep."""
    n = max(8, min(n_tested or HARD_POINTS, HARD_POINTS) // 16)
    return live_points(problem, "uniform", n, seed, "validation", lambda _: 0.5)
