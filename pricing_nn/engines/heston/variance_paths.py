"""Paths of several assets' variances, given which their log spots are jointly normal.

The variances' noises Z have the correlation R = rho rho' corr + diag(1 - rho^2). Given Z, the spots' noises are
W = A Z + V, where A = corr diag(rho) R^-1, and V is independent of Z with the covariance corr - A diag(rho) corr.
So only Z is stepped. Shapes: n trades, d assets, p paths. The paths run fastest in memory, and are float32.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from pricing_nn.markets import Heston
from pricing_nn.normal import unit_quadrature
from pricing_nn.problem import Trades

_SWITCH = (
    1.0,
    1.25,
)  # the variance over the squared mean, across which one of Andersen's laws fades into the other
# The share of the squared surprise in volatility that is a Levy area. It is 1/4 away from v = 0. Near 0 no expansion
# holds, and this is the share at which prices move least as the steps are halved.
_AREA_NEAR_ZERO = 0.215
_TINY = 1e-12


class Noises(NamedTuple):
    """How the spots' noises split. Each is (n, d, d)."""

    factor: Tensor  # of R
    leak: Tensor  # A - diag(rho): what an asset's spot takes from the other assets' variances
    free: Tensor  # the covariance of V

    @classmethod
    def of(cls, trades: Trades) -> Self:
        market, d = trades.market, trades.n_assets
        assert isinstance(market, Heston)
        rho = trades.rows(market.spot_vol_corr, d)
        shared = market.corr * rho[:, None]
        of_variances = rho[:, :, None] * shared + (1 - rho.square()).diag_embed()
        taken = torch.linalg.solve_ex(of_variances, shared, left=False).result
        factor = replace(market, corr=of_variances).factor()
        return cls(factor, taken - rho.diag_embed(), market.corr - taken @ shared.mT)


class Step(NamedTuple):
    """What one step needs. Each is (n, d, 1), but for the matrices. Variances are in units of a step's length."""

    variance: Tensor  # today's
    rho: Tensor
    decay: Tensor  # the next variance's mean is pull + decay v
    pull: Tensor
    spread_slope: Tensor  # its variance is spread + spread_slope v
    spread: Tensor
    memory: Tensor  # the mean of its integral is integral + memory v
    integral: Tensor
    joint_slope: Tensor  # the covariance of the two is joint + joint_slope v
    joint: Tensor
    factor: Tensor
    leak: Tensor
    free: Tensor

    @classmethod
    def of(cls, trades: Trades, n_steps: int) -> Self:
        market, d = trades.market, trades.n_assets
        assert isinstance(market, Heston)
        years = trades.rows(trades.maturity) / n_steps
        memory = market.memory(years) / years[:, None]
        reverted = market.reversion * memory * years[:, None]
        level = market.mean_variance * years[:, None]
        unrest = (market.vol_of_vol * years[:, None]).square() * memory
        # The covariance is the integral over the step of the variance of v, as far as that lasts to the end.
        nodes, weights = unit_quadrature(6, memory)
        speed = (market.reversion * years[:, None])[:, :, None] + _TINY
        gone = -torch.expm1(-speed * nodes)
        lasting = (
            (market.vol_of_vol * years[:, None]).square()[:, :, None]
            * gone
            / speed
            * (speed * (nodes - 1)).exp()
        )
        numbers = (
            market.variance * years[:, None],
            market.spot_vol_corr,
            1 - reverted,
            level * reverted + 1e-18,
            unrest * (1 - reverted),
            unrest * level * reverted / 2,
            memory,
            level * (1 - memory).relu(),
            (lasting * (1 - gone)) @ weights,
            level * ((lasting * gone) @ weights) / 2,
        )
        columns = (trades.rows(number, d)[:, :, None] for number in numbers)
        return cls(*(part.float() for part in (*columns, *Noises.of(trades))))

    def take(self, rows: Tensor) -> "Step":
        return Step(*(part[rows] for part in self))


def _surprise(ratio: Tensor, z: Tensor, near_zero: Tensor) -> Tensor:
    """The next variance over its mean, less 1, by Andersen's (2008) scheme. `ratio` is the variance of that.

    His two laws are blended where he switches, so that a path is continuous in the market's numbers.
    """
    half = ratio.clamp(max=_SWITCH[1]).mul_(0.5)
    kept = (1 - half).sqrt_()
    moved = half.div_(1 + kept)  # 1 - kept, without its rounding
    quadratic = kept.mul_(moved).sqrt_().mul_(2).addcmul_(moved, z).mul_(z).sub_(moved)

    size = (ratio + 1).mul_(0.5)  # 1 over the chance that it is not 0
    tail = (z * 0.5**0.5).erfc_().mul_(0.5)
    exponential = tail.mul_(size).clamp_(1e-30, 1).log_().mul_(size).neg_().sub_(1)
    return quadratic.lerp_(exponential, near_zero)


def conditional_law(step: Step, normals: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (n, d, p) and covariance (n, d, d, p) of log(S / forward), from normals (steps, d, p).

    Over a step, the integral of sqrt(v) dZ is the variance's surprise, scaled to its exact variance. The rest of the
    spot's noise is weighted by the step's mean volatility, which is what the assets share. What that leaves of the
    integrated variance is a Levy area, independent between assets. So the bias is of second order away from v = 0.
    """
    n, d, _ = step.variance.shape
    variance = step.variance.expand(n, d, normals.shape[2]).contiguous()
    own, leaked, total = (torch.zeros_like(variance) for _ in range(3))
    products = variance.new_zeros(n, d, d, normals.shape[2])
    loadings = torch.cat([step.factor, step.leak @ step.factor], 0).flatten(0, 1)
    for draw in normals:
        z, leak = (loadings @ draw).view(2, n, d, -1)
        mean = (variance * step.decay).add_(step.pull)
        spread = (variance * step.spread_slope).add_(step.spread).div_(mean).clamp_(min=_TINY * mean)
        ratio = (spread / mean).clamp_(max=1 / _TINY)
        expected = (variance * step.memory).add_(step.integral)
        joint = (variance * step.joint_slope).add_(step.joint).div_(spread)
        near_zero = (ratio - _SWITCH[0]).mul_(1 / (_SWITCH[1] - _SWITCH[0])).clamp_(0, 1)
        surprise = _surprise(ratio, z, near_zero)
        own.addcmul_(surprise, ratio.reciprocal_().mul_(expected).sqrt_())

        variance = (surprise + 1).relu_().mul_(mean)
        integrated = expected.addcmul_(surprise, joint).relu_()
        total += integrated
        rise = variance.sqrt().sub_(mean.sqrt_()).square_()
        vol = integrated.addcmul_(rise, near_zero.mul_(0.25 - _AREA_NEAR_ZERO).sub_(0.25)).relu_().sqrt_()
        leaked.addcmul_(vol, leak)
        products.addcmul_(vol[:, :, None], vol[:, None])
    areas = (total - products.diagonal(0, 1, 2).mT).relu_()
    covariance = products.mul_(step.free[..., None])
    covariance.diagonal(0, 1, 2).mT.addcmul_(areas, 1 - step.rho.square())
    return leaked.addcmul_(step.rho, own).sub_(total, alpha=0.5), covariance
