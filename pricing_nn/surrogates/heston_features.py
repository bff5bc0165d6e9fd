"""What the forms for Heston share: a rough smile, features with no unit of time, and where variances wander."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.markets import Heston
from pricing_nn.problem import Trades
from pricing_nn.surrogates.smoothing import lasting, squashed

# These stand in for 0, so that nothing divides by it. They are added, since a clamp would lose a Greek there.
LEAST_YEARS = 1e-20
LEAST_MEAN_VARIANCE = 1e-10
LEAST_REVERSION = 1e-8  # over a life


class Outline(NamedTuple):
    """Each asset's variance over a trade's life. All are (n, d), and together they settle its European prices."""

    width: Tensor  # the root of the expected total variance
    memory: Tensor  # from 0 to 1: the share of the life for which today's variance lasts
    todays_share: Tensor  # from 0 to 1: of the total variance
    wobble: Tensor  # about the standard deviation of the total variance, over its mean
    corr: Tensor  # of the spot and its variance


def outline(trades: Trades) -> Outline:
    market = trades.market
    assert isinstance(market, Heston)
    life = trades.maturity[:, None] + LEAST_YEARS
    memory = lasting(market.reversion * life + LEAST_REVERSION)
    from_today = market.variance * memory
    mean = from_today + market.mean_variance * (1 - memory) + LEAST_MEAN_VARIANCE
    todays_share = from_today / mean
    width = (mean * life).sqrt()
    # For how long a shock to the variance still counts, on average. It is exact for a short life and a long one.
    lag = life * memory * (1 - memory * (4 - todays_share) / 6)
    wobble = market.vol_of_vol * lag / width
    return Outline(width, memory, todays_share, wobble, market.spot_vol_corr.expand_as(width))


def smile_width(gap: Tensor, shape: Outline) -> Tensor:
    """A guess at the implied volatility times the root of the maturity, at gap = log(forward / strike).

    It is the surface SVI of Gatheral and Jacquier (2014), with Heston's skew to first order in the vol of vol.
    Its square grows linearly in the wings, as Lee's (2004) moment formula demands of every smile.
    """
    corr = _softened(shape.corr)
    slope = shape.wobble * shape.width
    lean = 2 - corr * slope
    level = 4 / (lean + (lean.square() + slope.square() * (1 - corr.square())).sqrt())
    svi = _svi(_reach(gap, shape), corr)
    # A variance that mostly sticks near 0 lowers the middle of the smile, and leaves its wings.
    dip = (1 + svi) / (1 + svi + shape.wobble.square() / 2)
    return shape.width * (level * svi * dip.sqrt()).sqrt()


def market_features(shape: Outline) -> list[Tensor]:
    """All that an `Outline` holds, in sizes that suit a network."""
    restless = squashed(shape.wobble, 2)
    return [
        shape.width / (1 + shape.width),
        shape.memory,
        shape.todays_share,
        restless,
        (1 + shape.wobble.square()).log(),
        shape.corr,
        shape.corr * restless,
        (shape.wobble * shape.width).tanh(),
    ]


def gap_features(gap: Tensor, shape: Outline) -> list[Tensor]:
    """Where a log gap lies on the smile. They level off in the wings, so that those keep the growth of the guess."""
    corr = _softened(shape.corr)
    reach = _reach(gap, shape)
    svi = _svi(reach, corr)
    far = 16 + 4 * shape.wobble.square()  # the reach at which the wings turn straight
    return [
        (reach + corr) / ((reach + corr).square() + 1 - corr.square()).sqrt(),
        squashed(reach, 2),
        reach / (far + (1 + reach.square()).sqrt()),
        ((svi + 0.2) / (1 + svi / far)).log(),
    ]


def wandered_variances(trades: Trades, years: Tensor, rng: np.random.Generator) -> Tensor:
    """(n, d): the variances `years` (n,) on, spread wider than they would be. None is quite 0.

    A price today depends on the prices at all of these, so an equation must hold there too.
    """
    market = trades.market
    assert isinstance(market, Heston)
    lot, uniform = years.new_tensor(rng.random((2, *trades.spot.shape)))
    memory = market.memory(years)
    mean = market.variance + market.reversion * memory * (market.mean_variance - market.variance)
    mean = mean + LEAST_MEAN_VARIANCE
    tail = market.vol_of_vol.square() * memory / 2  # the true density falls as exp(-v / this)
    spread = (4 * tail / mean).sqrt().clamp(0.3, 1)
    near = mean * (1 + spread * (2.2 * uniform**1.5 - 1))
    far = near + tail * years.new_tensor(rng.standard_exponential(trades.spot.shape))
    # Where Feller's condition fails, the variance spends most of its time next to 0.
    stuck = 0.1 * mean * uniform**4
    variance = torch.where(lot > 0.76, far, near)
    variance = torch.where(lot < 0.3 * tail / (tail + mean), stuck, variance)
    # Any nearer to 0, and the differences that give a residual would step below it.
    least = 1e-5 * (mean + market.vol_of_vol.square() * market.memory(years + trades.maturity))
    return variance + least


def _reach(gap: Tensor, shape: Outline) -> Tensor:
    """log(strike / forward), in the distance over which the implied variance changes by its own size."""
    return -gap * shape.wobble / shape.width


def _softened(corr: Tensor) -> Tensor:
    """At a correlation of 1 or -1, SVI would have a kink, and a wing of 0."""
    return 0.95 * corr


def _svi(reach: Tensor, corr: Tensor) -> Tensor:
    """The implied variance over its value at the money."""
    return (1 + corr * reach + ((reach + corr).square() + 1 - corr.square()).sqrt()) / 2
