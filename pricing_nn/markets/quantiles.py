"""The smiles of X = exp(g(Z)), with Z standard normal, g rising, and E[X] = 1. docs/surfaces.md derives them.

The slope g' is the `width` at a normal score: a lognormal X has one width, vol x sqrt(maturity). It is linear
between the KNOTS, and flat beyond. With q = exp(g) pdf, Mills' ratio M, and z the score of the strike,

    call = integral above z of  q g' M        its change as g moves by h = integral above z of  q (h - E_q[h])

A put is the same with the scores mirrored, so each table here has two sides: 0 for calls, and 1 for puts. A tail is
held as the log of its mass under q, and as means under q, so that nothing underflows or cancels in the wings.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn import black
from pricing_nn.normal import unit_quadrature

# 0.22 apart at the money, and out to 31.6. Stored smiles depend on them.
KNOTS = tuple(0.22 * i / (1 - (i / 26.3) ** 2) for i in range(-24, 25))
N_NODES = (
    12  # of Gauss-Legendre in a cell: 1e-8 of the integral at worst, and exact to rounding near the money
)
N_DECAYS = 24.0  # a cell's integral stops once q has fallen by exp(-this)
MAX_WIDTH = 25.0  # q peaks near the width, and must stay within the knots
LOG_ROOT_TWO_PI = math.log(black.ROOT_TWO_PI)


class Reading(NamedTuple):
    """A smile at n strikes, and how it moves in each of r directions."""

    width: Tensor  # (n,): implied vol x sqrt(maturity)
    skew: Tensor  # (n,): its slope in the log strike
    density: Tensor  # (n,): over that of a flat smile of the same width; the denominator of Dupire's formula
    moves: Tensor  # (n, r): of the width


class _Quadratics(NamedTuple):
    """A function that is level + slope v + bend v^2 / 2 at a distance v into a cell."""

    level: Tensor
    slope: Tensor
    bend: Tensor

    @classmethod
    def from_slopes(cls, slopes: Tensor, gaps: Tensor) -> "_Quadratics":
        """(slices, knots, r) -> (sides, slices, cells, r). It is 0 at the middle knot."""
        slope = torch.stack([slopes, slopes.flip(1)])
        following = torch.cat([slope[:, :, 1:], slope[:, :, -1:]], 2)
        rises = (slope + following)[:, :, :-1] / 2 * gaps[:-1, None]
        level = torch.cat([torch.zeros_like(rises[:, :, :1]), rises.cumsum(2)], 2)
        return cls(level - level[:, :, len(KNOTS) // 2, None], slope, (following - slope) / gaps[:, None])

    def at(self, index: tuple[Tensor, ...]) -> "_Quadratics":
        return _Quadratics(self.level[index], self.slope[index], self.bend[index])

    def mean(self, first: Tensor, second: Tensor) -> Tensor:
        """From the means of v and v^2."""
        return self.level + self.slope * first[..., None] + self.bend * (second[..., None] / 2)


class _Integrals(NamedTuple):
    """Under q, from a score to the end of its cell, with v the distance from that score."""

    log_mass: Tensor  # over q at the score
    first: Tensor  # the mean of v
    second: Tensor  # of v^2
    price: Tensor  # of g' M


def _integrate(score: Tensor, room: Tensor, slope: Tensor, bend: Tensor, sign: Tensor) -> _Integrals:
    decay = (score - sign * slope - (sign * bend * room).relu()).detach()
    reach = torch.minimum(room, (decay.square() + 2 * N_DECAYS).sqrt() - decay)
    nodes, weights = unit_quadrature(N_NODES, score)
    v = reach[..., None] * nodes
    exponent = v * ((sign * slope - score)[..., None] + ((sign * bend - 1) / 2)[..., None] * v)
    peak = exponent.detach().amax(-1)
    masses = (exponent - peak[..., None]).exp() * weights
    total = masses.sum(-1)
    prices = (slope[..., None] + bend[..., None] * v) * black.mills(score[..., None] + v)
    return _Integrals(
        log_mass=peak + (total * reach).log(),
        first=reach * (masses @ nodes) / total,
        second=reach.square() * (masses @ nodes.square()) / total,
        price=(masses * prices).sum(-1) / total,
    )


def _tail_means(cell_means: Tensor, shares: Tensor) -> Tensor:
    """The means from each knot upwards, given each cell's mean and its share of the mass from there upwards."""
    cells = list(zip(cell_means.unbind(2), shares[..., None].unbind(2)))
    means = [cells[-1][0]]
    for mean, share in reversed(cells[:-1]):
        means.append(torch.lerp(means[-1], mean, share))
    return torch.stack(means[::-1], 2)


class Slices:
    """The laws of X at several times, from `widths` (slices, knots) and their `moves` (slices, knots, r)."""

    def __init__(self, widths: Tensor, moves: Tensor) -> None:
        moves = moves * (widths < MAX_WIDTH)[..., None]
        widths = widths.clamp(max=MAX_WIDTH)
        self.knots = widths.new_tensor(KNOTS)
        self.gaps = torch.cat([self.knots.diff(), widths.new_tensor([100.0])])  # the last cell has no end
        sign = widths.new_tensor([1.0, -1.0])[:, None, None]
        level, slope, bend = (part[..., 0] for part in _Quadratics.from_slopes(widths[..., None], self.gaps))
        cells = _integrate(self.knots, self.gaps, slope, bend, sign)
        log_masses = cells.log_mass + sign * level - self.knots.square() / 2 - LOG_ROOT_TWO_PI
        log_tails = log_masses.flip(2).logcumsumexp(2).flip(2)
        log_mean = log_tails[0, :, :1]
        self.log_strike = _Quadratics(level - sign * log_mean, slope, bend)
        self.log_tails = log_tails - log_mean

        move = _Quadratics.from_slopes(moves, self.gaps)
        cell_means = torch.cat([cells.price[..., None], move.mean(cells.first, cells.second)], -1)
        means = _tail_means(cell_means, (log_masses - log_tails).exp())
        mean_move = sign[..., None] * means[0, :, :1, 1:]  # taken off, so that E[X] stays 1
        self.move = move._replace(level=move.level - mean_move)
        self.tail_prices = means[..., 0]
        self.tail_moves = means[..., 1:] - mean_move

    def read(self, k: Tensor, slices: Tensor) -> Reading:
        """At the log strikes `k` (n,), each on the slice that `slices` (n,) numbers."""
        sign = black.wing(-k)
        side = (k < 0).long()
        distance = sign * k
        cell = (self.log_strike.level.detach()[side, slices, 1:] <= distance[:, None]).sum(1)
        level, start_slope, bend = self.log_strike.at((side, slices, cell))
        slope = (start_slope.square() + 2 * bend * (distance - level)).sqrt()
        offset = 2 * (distance - level) / (start_slope + slope)
        score = self.knots[cell] + offset

        # The tail is the rest of the strike's own cell, and then whole cells.
        last = cell == len(KNOTS) - 1
        room = torch.where(last, self.gaps[-1], self.gaps[cell] - offset).clamp(min=1e-14)
        near = _integrate(score, room, slope, bend, sign)
        beyond = (side, slices, torch.where(last, cell, cell + 1))
        log_pdf = -score.square() / 2 - LOG_ROOT_TWO_PI
        log_beyond = torch.where(last, near.log_mass - 700, self.log_tails[beyond] - k - log_pdf)
        log_mass = torch.logaddexp(near.log_mass, log_beyond)
        share = (near.log_mass - log_mass).exp()
        price = torch.lerp(self.tail_prices[beyond], near.price, share)
        near_move = self.move.at((side, slices, cell)).mean(
            offset + near.first, offset * (offset + 2 * near.first) + near.second
        )
        move = torch.lerp(self.tail_moves[beyond], near_move, share[:, None])
        move = move.clamp(min=0)  # no price falls as widths grow, but for rounding

        log_share = torch.where(k < 0, 0.0, k) + log_pdf + log_mass + price.log()
        width = black.implied_width_of_log(-k, log_share)
        mass_over_vega = black.price_over_vega(-k, width) / price
        pdf_ratio = mass_over_vega / log_mass.exp()  # pdf(score) / pdf(Black's d2)
        skew = sign * (black.mills(distance / width + sign * width / 2) - pdf_ratio * black.mills(score))
        return Reading(width, skew, pdf_ratio * width / slope, mass_over_vega[:, None] * move)
