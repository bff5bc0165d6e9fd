"""Where a spot lies against the strike and the barrier, in numbers with no unit of time or money.

All of it runs on a `Jet` as it does on a tensor. Every tensor is (n,).
"""

from typing import NamedTuple

from torch import Tensor

from pricing_nn.contracts.barrier import BARRIERS, BarrierCall, BarrierPut
from pricing_nn.markets import Heston
from pricing_nn.problem import Trades
from pricing_nn.surrogates.heston_features import (
    LEAST_MEAN_VARIANCE,
    LEAST_REVERSION,
    LEAST_YEARS,
    Outline,
    gap_features,
)
from pricing_nn.surrogates.smoothing import floored, lasting, squashed

_TIP = 0.05  # in mean variances: how far the tip of the wedge is rounded off
_OUT_OF_REACH = 1e3  # widths


class Life(NamedTuple):
    """What the market does up to maturity."""

    variance: Tensor  # a year, on average
    width: Tensor  # the root of the expected total variance
    carry: Tensor  # log(forward / spot)
    interest: Tensor  # -log(discount)
    memory: Tensor  # from 0 to 1: the share of the life for which today's variance lasts
    todays_share: Tensor  # from 0 to 1: of the total variance
    wobble: Tensor  # how far the total variance may stray, over its mean
    corr: Tensor  # of the spot and its variance

    @property
    def reach(self) -> Tensor:
        """How far the log spot moves. With little variance, that is by its drift."""
        return (self.width.square() + self.carry.square() / 4).sqrt()

    def in_the_core(self, gap: Tensor) -> Tensor:
        """A log gap in widths of the distribution's core, which a restless variance narrows."""
        widths = (gap / self.width).clamp(-_OUT_OF_REACH, _OUT_OF_REACH)
        return widths * (1 + self.wobble.square() / 4).sqrt()

    @property
    def outline(self) -> Outline:
        """As the smile's guess and features take it, whose wobble allows for shocks that come late."""
        wobble = self.wobble * (1 - self.memory * (4 - self.todays_share) / 6)
        return Outline(self.width, self.memory, self.todays_share, wobble, self.corr)


def barrier_of(trades: Trades) -> BarrierCall | BarrierPut:
    assert isinstance(trades.payoff, BARRIERS)
    return trades.payoff


def life_of(trades: Trades) -> Life:
    market = trades.market
    years = trades.maturity + LEAST_YEARS
    if isinstance(market, Heston):
        memory = lasting(market.reversion[:, 0] * years + LEAST_REVERSION)
        from_today = market.variance[:, 0] * memory
        variance = from_today + market.mean_variance[:, 0] * (1 - memory) + LEAST_MEAN_VARIANCE
        vol_of_vol = market.vol_of_vol[:, 0]
        corr = trades.rows(market.spot_vol_corr[:, 0])
    else:
        market = trades.gbm
        memory = trades.rows(1.0)
        from_today = trades.rows(market.vol[:, 0].square())
        variance = from_today + LEAST_MEAN_VARIANCE
        vol_of_vol = trades.rows(0.0)
        corr = trades.rows(0.0)
    width = (variance * years).sqrt()
    return Life(
        variance=variance,
        width=width,
        carry=market.growth()[:, 0] * years,
        interest=market.rate * years,
        memory=memory,
        todays_share=from_today / variance,
        wobble=vol_of_vol * memory * years / width,
        corr=corr,
    )


def strike_gap(trades: Trades, spot: Tensor, life: Life) -> Tensor:
    """log(forward / strike)."""
    return (floored(spot) / floored(barrier_of(trades).strike)).log() + life.carry


def strike_features(trades: Trades, gap: Tensor, life: Life) -> list[Tensor]:
    """All that a European price depends on."""
    widths = (gap / life.width).clamp(-_OUT_OF_REACH, _OUT_OF_REACH)
    features = [squashed(life.in_the_core(gap), 1.5), squashed(widths, 5), life.width / (1 + life.width)]
    if not isinstance(trades.market, Heston):
        return features
    restless = squashed(life.wobble, 2)
    side_of_the_smile, _, _, height = gap_features(gap, life.outline)
    of_the_variance = [life.memory, life.todays_share, restless, (1 + life.wobble).log()]
    return [*features, side_of_the_smile, height, *of_the_variance, life.corr, life.corr * restless]


def barrier_distance(trades: Trades, life: Life) -> Tensor:
    """The log distance to the barrier, in reaches, and 0 past it: the similarity variable of the corner at expiry."""
    payoff = barrier_of(trades)
    clearance = payoff.side * (floored(trades.spot[:, 0]) / floored(payoff.barrier)).log()
    return (clearance / life.reach).clamp(0, _OUT_OF_REACH)


def n_barrier_features(trades: Trades) -> int:
    return 7 if isinstance(trades.market, Heston) else 3


def barrier_features(trades: Trades, distance: Tensor, life: Life, pays_at_the_hit: bool) -> list[Tensor]:
    """What the barrier adds to the `strike_features` of a spot that is on it."""
    # A payment at maturity is discounted alike on every path, so that only the carry matters.
    interest = life.interest.tanh() if pays_at_the_hit else trades.rows(0.0)
    features = [squashed(distance, 3), life.carry / life.reach, interest]
    if not isinstance(trades.market, Heston):
        return features
    # While the variance sticks at 0 the spot follows its forward, which reaches the barrier or does not.
    forward_clearance = distance * life.reach + barrier_of(trades).side * life.carry
    front = squashed(life.in_the_core(forward_clearance), 1.5)
    across, along, radius = wedge(trades, distance, life)
    return [*features, front, across / radius, along / radius, (radius / (1 + radius / 10)).log()]


def variance_pace(market: Heston) -> Tensor:
    """Near a variance of 0: how far it moves, by its noise or its drift, while the log spot moves by 1."""
    squared = market.vol_of_vol.square() + market.reversion * market.mean_variance
    return (squared[:, 0] + LEAST_MEAN_VARIANCE).sqrt()


def wedge(trades: Trades, distance: Tensor, life: Life) -> tuple[Tensor, Tensor, Tensor]:
    """The clearance and the variance, both in mean variances, and their distance from where both are 0.

    There Heston's equation is the same at every scale, so that a price is a power of the radius times a function
    of the angle. The radius is taken in the coordinates in which the two move independently.
    """
    market = trades.market
    assert isinstance(market, Heston)
    pace = variance_pace(market)
    across = pace * distance * life.reach / life.variance
    along = market.variance[:, 0] / life.variance
    # Softened, since at a correlation of 1 the radius would vanish along a line.
    corr = 0.95 * barrier_of(trades).side * (market.spot_vol_corr * market.vol_of_vol)[:, 0] / pace
    squared = across.square() - 2 * corr * across * along + along.square()
    return across, along, (squared + _TIP**2).sqrt()
