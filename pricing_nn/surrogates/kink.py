"""The surrogate for payoffs with one kink: calls, puts, exchanges, baskets and spreads."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import Jump, Linear
from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.problem import Problem, Trades, sample, stream
from pricing_nn.surrogates.gated import Gated, Parts
from pricing_nn.surrogates.size import Size, exact, fitted, has_ranged_covariance
from pricing_nn.surrogates.smoothing import (
    LEAST_VARIANCE,
    ageing_points,
    bump,
    floored,
    kink_distance,
    sharpened,
)


class Legs(NamedTuple):
    """The payoff is (sign (long - short))+ of two positive forwards."""

    sign: int
    long: Tensor  # (n,)
    short: Tensor  # (n,)
    shares: Tensor  # (n, d): the slope of log(long / short) in each log spot
    covariance_with_ratio: Tensor  # (n, d): of each log spot with log(long / short), a year
    variance: Tensor  # (n,): that of log(long / short), a year


class KinkSurrogate(Gated):
    """The features are the distance to the kink, its width, and moments that are symmetric in the assets.

    So the network's size does not depend on their number, and prices are homogeneous by construction.
    """

    form = "kink"

    def __init__(
        self, problem: Problem, network: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        self.has_short_assets, self.lognormal = structure(problem)
        self.can_cancel = not self.lognormal and (self.has_short_assets or problem.ends("corr")[0] < 0)
        super().__init__(problem, network, most_weights)

    @classmethod
    def fits(cls, problem: Problem) -> bool:
        return not problem.contract.traits and isinstance(problem.contract.payoff.shape(), Linear)

    @classmethod
    def default_size(cls, problem: Problem, model: str) -> Size:
        d = problem.n_assets
        if structure(problem).lognormal:
            return exact(16, 2, 1200, 320)
        resample_every = 2 + d // 8  # a batch costs more with every asset
        if not has_ranged_covariance(problem):
            return fitted(16, 2, 3000, 80, resample_every)
        # A few assets are further from one lognormal than many are.
        if 2 < d <= 30:
            return fitted(30 if d <= 10 else 28, 3, 7000, 280, resample_every)
        return fitted(26, 3, 6000, 240, resample_every)

    def _legs(self, trades: Trades) -> Legs:
        market = trades.gbm
        sign, weights, strike = kink_terms(trades)
        forward = floored(trades.forward())
        held = weights.relu() * forward
        owed = (-weights).relu() * forward
        long = held.sum(1) + (strike.relu() - strike) + 1e-30
        short = owed.sum(1) + strike.relu() + 1e-30
        shares = held / long[:, None] - owed / short[:, None]
        covariance_with_ratio = market.vol * _times(market.corr, market.vol * shares)
        variance = (shares * covariance_with_ratio).sum(1).relu()
        if self.can_cancel:
            # Hedged assets can cancel at one spot and not at the next.
            variance = variance + 0.01 * (shares * market.vol).square().sum(1)
        return Legs(sign, long, short, shares, covariance_with_ratio, variance + LEAST_VARIANCE)

    def raw_parts(self, trades: Trades) -> Parts:
        legs = self._legs(trades)
        discount = trades.discount()
        width = (legs.variance * trades.maturity + LEAST_VARIANCE).sqrt()
        distance = kink_distance((legs.long / legs.short).log(), width)
        logit = sharpened(distance, width)
        paid, size = self._amounts(trades, legs, width)
        base = paid * torch.sigmoid(legs.sign * logit)
        gate = bump(size, logit)
        features = torch.stack([(distance / 4).tanh(), width], 1)
        if not self.lognormal:
            features = torch.cat([features, self._moments(trades, legs)], 1)
        return Parts(discount * base, (discount * gate)[:, None], features[:, None])

    def _amounts(self, trades: Trades, legs: Legs, width: Tensor) -> tuple[Tensor, Tensor]:
        """What is paid past the kink, and the size of the price on it."""
        return legs.sign * (legs.long - legs.short), width * (legs.long * legs.short).sqrt()

    def _moments(self, trades: Trades, legs: Legs) -> Tensor:
        """(n, k): how far the ratio of the legs is from lognormal.

        The moments of a sum of lognormals expand in graphs, with a share on each vertex and a covariance
        on each edge. These are the smallest trees, some of whose edges are repeated, in units of the ratio's
        variance. Each is summed over its root. Stored weights depend on their order.
        """
        share = legs.shares
        unit = 1 / legs.variance[:, None]
        covariance = trades.gbm.covariance()
        squared = covariance * covariance

        # What can hang from a root, each (n, d).
        edge = legs.covariance_with_ratio * unit
        root_with_edge = share * edge
        root_with_two_edges = root_with_edge * edge
        chain = _times(covariance, root_with_edge) * unit  # two edges, end to end
        double = _times(squared, share) * (unit * unit)
        triple = _times(squared * covariance, share) * (unit * unit * unit)

        graphs = {
            "two edges": root_with_two_edges,
            "double": share * double,
            "three edges": root_with_two_edges * edge,
            "edge and chain": root_with_edge * chain,
            "edge and double": root_with_edge * double,
            "triple": share * triple,
            "four edges": root_with_two_edges * edge * edge,
            "two edges and chain": root_with_two_edges * chain,
            "two chains": share * chain * chain,
            "two edges and double": root_with_two_edges * double,
            "two doubles": share * double * double,
            "double and chain": share * double * chain,
            "edge and triple": root_with_edge * triple,
            "double between edges": root_with_edge * _times(squared, root_with_edge) * (unit * unit),
            "quadruple": share * _times(squared * squared, share) * (unit * unit * unit * unit),
        }
        if self.has_short_assets:
            graphs |= {
                "edge": root_with_edge,
                "long root": share.relu(),
                "long root's edge": share.relu() * edge,
                "short root": (-share).relu(),
                "short root's edge": (-share).relu() * edge,
            }
        sums = torch.stack([graph.sum(1) for graph in graphs.values()], 1) * 3
        return (sums + (1 + sums * sums).sqrt()).log()  # asinh tames the heavy tails

    def training_points(self, n: int, rng: np.random.Generator) -> Trades:
        trades = ageing_points(self.problem, n, rng, self.device)
        target = torch.from_numpy(2.2 * rng.standard_normal(n)).to(self.device)
        legs = self._legs(trades)
        # Most trades that are near the kink already stay there: a wide kink matters only where spots go.
        distance = (legs.long / legs.short).log() / (legs.variance * trades.maturity).sqrt()
        may_stay = torch.from_numpy(rng.random(n) < 0.8).to(self.device)
        target = torch.where((distance.abs() < 3) & may_stay, distance, target)
        for _ in range(3):  # Newton steps that move the two legs apart, or together
            legs = self._legs(trades)
            miss = target * (legs.variance * trades.maturity).sqrt() - (legs.long / legs.short).log()
            move = (miss / (legs.shares.abs().sum(1) + 1e-30)).clamp(-3, 3)
            trades = trades.with_values(spot=trades.spot * (move[:, None] * legs.shares.sign()).exp())
        return trades

    def error_scale(self, trades: Trades) -> Tensor:
        legs = self._legs(trades)
        level = (legs.long * legs.short).sqrt() + 1e-3 * (legs.long + legs.short)
        return level * (trades.maturity / self.problem.longest).clamp(min=1e-6).sqrt()


def kink_terms(trades: Trades) -> tuple[int, Tensor, Tensor]:
    """The sign, the weights (n, d) and the strike (n,)."""
    shape = trades.payoff.shape()
    assert isinstance(shape, Linear | Jump)
    weights = shape.weights if isinstance(shape, Linear) else 1.0
    return shape.sign, trades.rows(weights, trades.n_assets), trades.rows(shape.strike)


def bends_at_a_positive_spot(problem: Problem) -> bool:
    """Whether the payoff is a European one on one asset, with one kink or jump, and that at a positive spot."""
    if problem.n_assets > 1 or problem.contract.traits:
        return False
    if not isinstance(problem.contract.payoff.shape(), Linear | Jump):
        return False
    _, weights, strike = kink_terms(sample(problem, 256, stream(0, "structure"), edges=True))
    return bool((weights > 0).all() and (strike > 0).all())


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    """Symmetric matrices (n or 1, d, d) times vectors (n, d)."""
    return vector @ matrix[0] if matrix.shape[0] == 1 else (vector[:, None] @ matrix)[:, 0]


class Structure(NamedTuple):
    has_short_assets: bool
    lognormal: bool  # each leg is always a single term


def structure(problem: Problem) -> Structure:
    trades = sample(problem, 64, stream(0, "structure"), edges=True)
    _, weights, strike = kink_terms(trades)
    terms = torch.cat([weights, -strike[:, None]], 1)
    single = max((terms > 0).sum(1).max(), (terms < 0).sum(1).max()) <= 1
    return Structure(bool((terms[:, :-1] < 0).any()), bool(single))
