"""The two sweeps over a lattice: backwards for the value and the rule, forwards for where the rule stops."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.engines.early_exercise.mesh import Mesh, along_each_axis, first_step, transition
from pricing_nn.engines.early_exercise.pathwise import Payouts
from pricing_nn.engines.early_exercise.structure import worth_stopping
from pricing_nn.problem import Trades

_LARGEST_LOG = 690.0  # of a spot; float64 ends at 709
_PARTS = 15


def _across_the_kink(holding: Tensor, claim: Tensor) -> tuple[Tensor, Tensor]:
    """On one axis: the larger of the two (n, nodes), and the share of each node's cell that is exercised.

    The value is corrected by the Euler-Maclaurin term that a kink between nodes would add to later sums.
    """
    gain = claim - holding
    slope = torch.gradient(gain, dim=1)[0].abs().clamp(min=1e-300)
    offset = gain / slope  # from the kink, in nodes
    # A payoff that is flat at 0 meets a value near 0 without a kink.
    crossed = (offset.abs() < 0.5) & (claim != 0)
    correction = torch.where(crossed, slope * ((0.5 - offset.abs()).square() / 2 - 1 / 24), 0)
    return holding.maximum(claim) + correction, (0.5 + offset).clamp(0, 1)


@dataclass(frozen=True)
class Sweeps:
    """Trades on one lattice, where log S = log S(0) + drift t + loadings w for a standard Brownian motion w.

    Values on a mesh are (n, nodes^d), and may grow like exp(tilt |w|).
    """

    trades: Trades
    meshes: list[Mesh]  # one for each date of exercise after today, the last at maturity
    factor: Tensor  # (n or 1, d, d), of the correlations
    tilt: float

    @cached_property
    def drift(self) -> Tensor:
        market = self.trades.gbm
        return (market.growth() - market.vol.square() / 2) * self.trades.maturity[:, None]

    @cached_property
    def loadings(self) -> Tensor:
        return (self.trades.gbm.vol * self.trades.maturity.sqrt()[:, None])[:, :, None] * self.factor

    def _centre(self, mesh: Mesh) -> Tensor:
        return self.trades.spot.log() + self.drift * mesh.time

    def _discount(self, share: float) -> Tensor:
        return self.trades.market.discount(share * self.trades.maturity)[:, None]

    def _claim(self, mesh: Mesh) -> Tensor:
        # In memory the assets come first, which makes a payoff's sum or maximum over them fast.
        log_spot = self._centre(mesh).T[:, :, None]
        nodes = mesh.nodes(log_spot)
        for loading in self.loadings.permute(2, 1, 0):
            log_spot = (log_spot[..., None] + loading[:, :, None, None] * nodes).flatten(2)
        return self.trades.payoff(log_spot.clamp_(max=_LARGEST_LOG).exp_().permute(2, 1, 0)).T

    def backward(self, whole_rule: bool) -> tuple[Tensor, list[Tensor]]:
        """The values on the first mesh, discounted to today, and the share of each node that stops.

        That rule is for every date before maturity, or just for the first two.
        """
        d, rule = self.trades.n_assets, []
        value = self._claim(self.meshes[-1])
        for later, mesh in pairwise(reversed(self.meshes)):
            step = later.time - mesh.time
            holding = along_each_axis(transition(mesh, later, self.tilt, value), value, d)
            holding *= self._discount(step)
            claim = self._claim(mesh)
            if d == 1 and step > 6 * mesh.spacing**2:  # then holding on is smooth over a cell
                value, stops = _across_the_kink(holding, claim)
            else:
                stops = claim > holding
                value = holding.clamp_(min=claim)
            if whole_rule or mesh in self.meshes[:2]:
                rule.append(stops)
            progress.tick()
        return value * self._discount(self.meshes[0].time), rule[::-1]

    def today(self, first_values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The value of holding on (n,), and its gradient (n, d) and Hessian (n, d, d) in w."""
        d = self.trades.n_assets
        derivatives = along_each_axis(first_step(self.meshes[0], first_values), first_values, d)
        once = 3 ** torch.arange(d - 1, -1, -1, device=first_values.device)  # each axis's stride
        return derivatives[:, 0], derivatives[:, once], derivatives[:, once[:, None] + once]

    def _chances(self, mesh: Mesh) -> Tensor:
        """(n, nodes^d): of reaching each node if nothing stops on the way."""
        certain = self.trades.spot.new_ones(len(self.trades), 1)
        return along_each_axis(first_step(mesh, certain)[:1].T, certain, self.trades.n_assets)

    def chance_of_exercise(self, rule: list[Tensor], date: int) -> Tensor:
        """(n,): that the spots are where the rule stops on that date."""
        return (self._chances(self.meshes[date]) * rule[date]).sum(1)

    def forward(self, rule: list[Tensor]) -> Payouts:
        """What the rule collects if the option is held today."""
        alive, parts = self._chances(self.meshes[0]), []
        for (mesh, later), stops in zip(pairwise(self.meshes), rule):
            parts.append(self._stop(mesh, alive, stops, later.time - mesh.time))
            alive = along_each_axis(transition(mesh, later, self.tilt, alive).T, alive, self.trades.n_assets)
            progress.tick()
        last = self.meshes[-1]
        if (
            self.trades.n_assets == 1
        ):  # the payoff's slope jumps inside a cell, and no other axis evens that out
            last, alive = last.split(_PARTS), alive.repeat_interleave(_PARTS, 1) / _PARTS
        return reduce(Payouts.plus, parts, self._stop(last, alive, 1.0, None))

    def _stop(self, mesh: Mesh, alive: Tensor, stops: Tensor | float, wait: float | None) -> Payouts:
        """Takes the chances that stop out of `alive`, and returns what they collect."""
        trades, leaving = self.trades, alive * stops
        negligible = 1e-11 * math.exp(-self.tilt * (self.tilt / 2 + 6))
        (cells,) = (leaving.abs() > negligible).any(0).nonzero(as_tuple=True)
        nodes, years = mesh.nodes(alive), mesh.time * trades.maturity
        parts = []
        for block in cells.split(2**16):
            strides = mesh.size ** torch.arange(trades.n_assets - 1, -1, -1, device=block.device)
            motion = nodes[block // strides[:, None] % mesh.size]  # (d, k)
            log_spot = self._centre(mesh)[:, :, None] + self.loadings @ motion
            spot = log_spot.clamp_(max=_LARGEST_LOG).exp_().permute(2, 0, 1)
            chance = leaving[:, block].T
            if wait is not None:  # where nothing is gained, rounding must not decide
                chance = chance * worth_stopping(trades, spot, trades.payoff(spot), wait * trades.maturity)
            alive[:, block] -= chance.T
            motion = motion.T[:, None] * trades.maturity.sqrt()[:, None]
            parts.append(Payouts.of(trades, spot, motion, years, chance * self._discount(mesh.time).T))
        return reduce(Payouts.plus, parts)
