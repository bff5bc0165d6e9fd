"""References for a live pricer's Greeks.

The error of a Greek is a derivative of the error of the price. So the pricer's misses are differenced, on paths that
a trade shares with its bumps. The payoff's curvature cancels in a miss, so the bumps can be wide and the noise small.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.evaluation.greek_errors import pricer_greeks
from pricing_nn.evaluation.live.references import LEAST_PATHS, drawn_blocks, joined, noise_seed, path_cost
from pricing_nn.pricer.live.cells import LEAST_WATCH
from pricing_nn.pricer.live.monte_carlo import mean_of, simulated_prices
from pricing_nn.pricer.live.pricer import LivePricer
from pricing_nn.problem import Trades, stream
from pricing_nn.problem.live.blocks import Block, Kind
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.problem.live.sharing import block_of
from pricing_nn.simulation.averaging import power_of_two
from pricing_nn.values import Estimate

_TRADES_A_DAY = 16
_WORK_A_POINT = {
    "uniform": 10_000,
    "hard": 6000,
}  # for each of the price's test points, as in `references.py`
_SPOT_BUMP = 0.4  # standard deviations, to the date that is next felt
_DAY_BUMP = 0.5  # of the wait to the next event
_OTHER_BUMP = 0.4  # of a number's range, from one end of a difference to the other
_SHARED_PATHS = 4  # a Greek that needs paths of its own takes the others' over this


@dataclass(frozen=True)
class Slopes:
    """Of gamma they hold the diagonal and each asset with the next, and of corr_delta the first pair."""

    trades: Trades
    greeks: dict[str, Tensor]  # the pricer's
    reference: dict[str, Estimate]
    n_uniform: int  # these come first, and the rest are hard


def live_slopes(pricer: LivePricer, n_tested: int, seed: int, purpose: str, effort: float = 1.0) -> Slopes:
    """On fewer trades than the `n_tested` of the price."""
    problem = pricer.problem
    n_days = max(1, round(math.sqrt(n_tested / 8)))
    paths_seed = noise_seed(seed, f"Greeks' {purpose}")
    parts: list[Trades] = []
    misses = []
    kinds: tuple[Kind, ...] = ("uniform", "hard")
    for kind in kinds:
        blocks = drawn_blocks(problem, kind, n_days, _TRADES_A_DAY, seed, f"Greeks' {purpose}")
        work = effort * n_tested * _WORK_A_POINT[kind]
        n_paths = math.sqrt(2) * work / sum(path_cost(problem, block) for block in blocks)
        for block in blocks:
            trades = _with_few_starts(problem, block, seed, len(parts))
            day = _Day(pricer, trades, max(LEAST_PATHS, power_of_two(int(n_paths))), paths_seed, len(parts))
            parts.append(trades)
            misses.append(day.misses())
            progress.tick()
    trades = joined(problem, parts)
    greeks = {
        name: _entries(name, greek)
        for name, greek in pricer_greeks(pricer, trades).items()
        if name in misses[0]
    }
    reference = {
        name: mean_of(greek - torch.cat([own[name] for own in misses], 1)) for name, greek in greeks.items()
    }
    return Slopes(trades, greeks, reference, n_days * _TRADES_A_DAY)


def _with_few_starts(problem: LiveProblem, block: Block, seed: int, key: int) -> Trades:
    """Each start is walked again for each of its bumps, so the trades mix a few."""
    rng = stream(seed, "starts", key)
    count = max(3, _TRADES_A_DAY // problem.n_assets**2)
    starts = torch.from_numpy(rng.permutation(block.spots.shape[:2].numel())[:count])
    trades = replace(block, choice=starts[block.choice % count]).trades()
    return trades.with_values(**problem.legs.draw_memory(problem.ranges, block.markets, trades.spot, rng))


def _entries(name: str, greek: Tensor) -> Tensor:
    if name == "gamma":
        return torch.cat([greek.diagonal(0, 1, 2), greek.diagonal(1, 1, 2)], 1)
    return greek[:, 0, 1] if name == "corr_delta" else greek


@dataclass(frozen=True)
class _Day:
    """Trades that share their paths."""

    pricer: LivePricer
    trades: Trades
    n_paths: int
    seed: int
    key: int

    @torch.no_grad()
    def misses(self) -> dict[str, Tensor]:
        """The pricer's Greeks less the true ones, each (replicates, n, ...)."""
        problem, trades = self.pricer.problem, self.trades
        inputs = {"delta": "spot"} | trades.greek_inputs()
        ranged = {greek: name for greek, name in inputs.items() if name in problem.ranges}
        by_asset = {greek: name for greek, name in ranged.items() if trades.kinds[name].asset_axes == 1}
        found = self._by_asset(by_asset)
        n_paths = max(LEAST_PATHS, self.n_paths // _SHARED_PATHS)
        unmoved = self._miss(trades, n_paths)
        for greek in ranged.keys() - by_asset.keys():
            name = ranged[greek]
            step, direction = self._shared_step(name)
            moved = trades.with_values(**{name: trades.values()[name] + step * direction})
            found[greek] = (self._miss(moved, n_paths) - unmoved) / step
        return found

    def _miss(self, trades: Trades, n_paths: int) -> Tensor:
        return self.pricer.value(trades) - simulated_prices(block_of(trades), n_paths, self.seed, self.key)

    def _by_asset(self, inputs: dict[str, str]) -> dict[str, Tensor]:
        """By central differences. One simulation serves them all, and gamma."""
        trades = self.trades
        values = trades.values()
        each = torch.eye(trades.n_assets, dtype=torch.bool)
        pairs = each[:-1] | each[1:]
        ends = {name: self._ends(name) for name in inputs.values()}
        # Each bump is of one number, for the assets that it marks.
        bumps = [(name, marks) for name in ends for marks in each] + [("spot", marks) for marks in pairs]
        moved = [
            trades.with_values(**{name: torch.where(marks, ends[name][side], values[name])})
            for side in (0, 1)
            for name, marks in bumps
        ]
        misses = self._miss(joined(self.pricer.problem, [trades, *moved]), self.n_paths)
        middle, down, up = misses.unflatten(1, (-1, len(trades))).mT.split([1, len(bumps), len(bumps)], 2)
        spans = {name: high - low for name, (low, high) in ends.items()}
        rises = (up - down).split(trades.n_assets, 2)
        found = {greek: rise / spans[name] for (greek, name), rise in zip(inputs.items(), rises)}

        bends = up + down - 2 * middle
        own = bends[..., : trades.n_assets]
        mixed = (bends[..., len(bumps) - len(pairs) :] - own[..., :-1] - own[..., 1:]) / 2
        step = spans["spot"] / 2
        return found | {"gamma": torch.cat([own / step.square(), mixed / (step[:, :-1] * step[:, 1:])], 2)}

    def _ends(self, name: str) -> tuple[Tensor, Tensor]:
        """(n, d) each: a number moved down, and up."""
        value = self.trades.values()[name]
        if name != "spot":
            low, high = self.pricer.problem.ends(name)
            reach = _OTHER_BUMP * (high - low) / 2
            return (value - reach).clamp(min=low), (value + reach).clamp(max=high)
        position = self.pricer.cells.position(self.trades)
        years = position.horizon.clamp(min=LEAST_WATCH).minimum(position.wait)
        step = value * (_SPOT_BUMP * position.vol * years.sqrt()[:, None]).clamp(max=0.2)
        return value - step, value + step

    def _shared_step(self, name: str) -> tuple[float, Tensor | float]:
        """A step towards the middle of the range, or towards the next event, and the entries that take it."""
        problem, trades = self.pricer.problem, self.trades
        if name == "maturity":
            return _DAY_BUMP * self.pricer.cells.position(trades).wait[0].item(), -1.0
        span = problem.ranges[name]
        size = _OTHER_BUMP * (span.high - span.low)
        if name != "corr":
            return math.copysign(size, span.middle - trades.values()[name][0].item()), 1.0
        corr = trades.values()["corr"][0]
        pair = torch.zeros_like(corr)
        pair[0, 1] = 1
        size = min(size, torch.linalg.eigvalsh(corr)[0].item() / 2)
        return math.copysign(size, span.middle - corr[0, 1].item()), pair + pair.T
