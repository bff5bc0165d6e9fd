"""One trade's Greeks, by `monte_carlo.differences`, with all its bumps on one set of paths and in bounded time."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pricing_nn.calculus import greek_aim
from pricing_nn.engines.common_paths.layout import Layout
from pricing_nn.engines.common_paths.noise import REPLICATES
from pricing_nn.engines.common_paths.prices import (
    FIRST_PATHS,
    PRECISION,
    next_count,
    patience,
    settled_layout,
)
from pricing_nn.engines.common_paths.tally import SIGMAS, Tally, estimate_of
from pricing_nn.engines.engine import Effort
from pricing_nn.engines.monte_carlo.differences import Bumps, differences, first_bumps
from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator
from pricing_nn.engines.monte_carlo.greeks import BIAS_SHARE, narrowed, size_over_bumps
from pricing_nn.engines.sampled import greek_goal, rare_payment
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate

_MOST_STEPS = 2**29  # paths x assets x steps x bumps: a few seconds
_STEPS_BP = 4.0  # the error of a price that the steps must suit, at the usual tolerance
_MOST_NARROWINGS = 4
_VOL_BUMP = 0.1  # of the volatility. A jump in the payoff makes narrower ones noisy.


class _Stencil(Estimator):
    """Notes which trades `differences` asks for, and so finds each Greek as a weighted sum of their prices."""

    def __init__(self, trade: Trades, layout: Layout, names: Sequence[str], bumps: Bumps | None) -> None:
        super().__init__(layout.grid)
        if bumps is None:
            bumps = first_bumps(self, trade, names)
            bumps["vega"] = bumps["vega"].maximum(_VOL_BUMP * trade.typical_vol()[0])
        self.bumps = bumps
        self.batches: list[Trades] = []
        self._prices: list[Tensor] = []
        with torch.enable_grad():
            found = differences(self, trade, Draw(trade.spot, self.grid), names, bumps)
            # Each is (2, ..., prices): with the bump, and with twice the bump.
            self.weights = {name: self._slopes(found[name]) for name in names}

    def follows_one_asset(self, trades: Trades) -> bool:
        return False

    def means(self, trades: Trades, draw: Draw) -> Tensor:
        self.batches.append(trades)
        self._prices.append(trades.spot.new_zeros(len(trades), requires_grad=True))
        return self._prices[-1]

    def _slopes(self, greek: Tensor) -> Tensor:
        if not greek.requires_grad:  # the correlations of one asset
            return greek.new_zeros(*greek.shape, sum(map(len, self._prices)))
        slopes = (
            torch.autograd.grad(entry, self._prices, retain_graph=True, materialize_grads=True)
            for entry in greek.flatten()
        )
        return torch.stack([torch.cat(parts) for parts in slopes]).unflatten(0, greek.shape)


@torch.inference_mode(False)
def greeks_of(trade: Trades, effort: Effort) -> dict[str, Estimate]:
    trade = trade.map(lambda value: value.detach().clone())
    layout = settled_layout(trade, effort, _STEPS_BP * effort.greek_tolerance)
    rare = rare_payment(trade, trade.payoff.is_continuous())
    unseen = {name: greek_goal(name, trade, effort, rare, REPLICATES - 1).unseen for name in effort.greeks}
    bumps = None
    narrowings = 0
    while True:
        stencil = _Stencil(trade, layout, effort.greeks, bumps)
        tally = Tally(
            [(batch, layout) for batch in stencil.batches], effort.seed, 0, gaps=not layout.is_exact
        )
        affordable = patience(effort) * _MOST_STEPS / (tally.steps_a_path * len(tally.walks))
        most = min(effort.max_paths, max(FIRST_PATHS, affordable))
        count: float = min(FIRST_PATHS, most)
        wanted = list(effort.greeks)
        greeks: dict[str, Estimate] = {}
        while True:
            weights = torch.cat([stencil.weights[name].flatten(0, -2) for name in wanted])
            tally.extend(count, (weights != 0).any(0).nonzero()[:, 0].tolist())
            gaps = {}
            for name in wanted:
                greeks[name], gaps[name] = _greek(name, trade, stencil, tally, unseen[name])
            aims = {
                name: effort.greek_tolerance * greek_aim(name, greeks[name].value, trade) for name in wanted
            }
            misses = {name: (greeks[name].error / aims[name]).nan_to_num().max().item() for name in wanted}
            wanted = [name for name in wanted if misses[name] > 1]
            if not wanted or tally.n_paths >= most:
                return greeks
            may_narrow = narrowings < _MOST_NARROWINGS and tally.n_paths <= FIRST_PATHS
            if may_narrow and (bumps := narrowed(stencil.bumps, gaps, aims)):
                break
            count = next_count(tally.n_paths, min(max(misses.values()), 10), most)
        narrowings += 1


def _greek(
    name: str, trade: Trades, stencil: _Stencil, tally: Tally, unseen: Tensor | float
) -> tuple[Estimate, Estimate]:
    """With the bias of its bumps and of its steps in its error; and the gap between its two bumps."""
    narrow, wide = stencil.weights[name][:, None]
    weights = narrow + (narrow - wide) / 3
    greek = estimate_of(weights @ tally.means())
    gap = estimate_of((narrow - wide) @ tally.means())
    bias = BIAS_SHARE * gap.value.abs() + (weights @ tally.gaps()).mean(-1).abs()
    bias += PRECISION * size_over_bumps(name, trade, stencil.bumps)
    stderr = greek.stderr.maximum(torch.as_tensor(unseen / tally.n_paths))
    return Estimate(greek.value, stderr + bias / SIGMAS, greek.dof, tally.n_paths), gap
