"""How far a basket under Heston is from lognormal, in numbers that are symmetric in its assets.

The log forward x of the basket has the variance p' K p, where p are the assets' shares and
K_ij = corr_ij sqrt(v_i v_j). Let V be the variance that it still expects. To second order in the noise, the smile
follows from V and the covariances of dx and dV (Bergomi and Guyon, 2012). Here

    dV = sum_i a_i sqrt(v_i) dZ_i + b_i sqrt(v_i) dW_i

where a comes from the variances' moves, and b from the shares'. The moments are integrals over the life of products
of p, a and b, with K at its mean. Tensors are (dates, assets, trades). Time is in units of the life, and variance in
units of today's V.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.markets import Heston
from pricing_nn.problem import Trades
from pricing_nn.surrogates.mean_covariance import by_asset, mean_covariance
from pricing_nn.surrogates.smoothing import lasting

_N_DATES = 5
_LEAST_YEARS = 1e-20  # added, since a clamp would lose theta at expiry


class Moments(NamedTuple):
    width: Tensor  # (n,): the root of V today
    unrest: Tensor  # (n,): the variance of the basket's total variance, over its squared mean
    skew: Tensor  # (n,): the covariance of x with that variance, over width^3
    features: Tensor  # (n, k). Stored weights depend on their order


@cache
def _quadrature() -> np.ndarray:
    """(2 + dates, dates): the dates as shares of the life, their weights, and those of the mean from each date on.

    It is Gauss's rule in the root of the time, since a volatility that starts from 0 grows as that.
    """
    legendre = np.polynomial.legendre
    nodes, weights = legendre.leggauss(_N_DATES)
    roots = (nodes + 1) / 2
    antiderivatives = legendre.legint(np.linalg.inv(legendre.legvander(nodes, _N_DATES - 1)), lbnd=1)
    to_the_end = -legendre.legval(nodes, antiderivatives).T * roots
    return np.vstack([roots**2, weights * roots, to_the_end / to_the_end.sum(1, keepdims=True)])


def _times(matrix: Tensor, x: Tensor) -> Tensor:
    """Matrices (dates, assets, assets, trades), or one for all dates, times vectors (dates or 1, assets, trades)."""
    return (matrix * x[:, None]).sum(2)


def _saturated(own: dict[str, Tensor]) -> Tensor:
    """(k, n), from each asset's `own` moments (assets, n): sums that level off as one asset grows restless.

    Powers of the vol of vol cannot tell one wild asset from several mild ones. These follow the shape of one asset's
    cumulant function at the frequency k: it is damped by its unrest, and turned by its skew.
    """
    size = (own["variance"].square() + (0.2 * own["diagonal"]).square() + 1e-12).sqrt()
    unrest = own["own unrest"] / size
    skew = own["skew"] / size

    def at(frequency: float) -> tuple[Tensor, Tensor, Tensor]:
        damping = 1 / (1 + frequency**2 * unrest).sqrt()
        turn = frequency * skew * damping
        return 1 - damping, damping / (1 + turn.square()), turn

    terms = []
    for lost, kept, turn in map(at, (1.0, 4.0)):
        terms += [own["variance"] * part for part in (lost, kept * turn, kept * turn * turn)]
    lost, kept, turn = at(2.0)
    terms += [own[name] * lost for name in ("diagonal", "rough variance", "late variance")]
    terms += [own[name] * kept for name in ("own leverage", "shared unrest", "cross unrest")]
    turned = ("diagonal", "rough variance", "late variance", "own leverage", "variance by beta")
    terms += [own[name] * kept * turn for name in turned]
    return torch.stack(terms).sum(1)


def basket_moments(trades: Trades, shares: Tensor) -> Moments:
    """`shares` (n, d) are the assets' in the basket's forward."""
    market = trades.market
    assert isinstance(market, Heston)
    rule = torch.as_tensor(_quadrature(), dtype=shares.dtype, device=shares.device)
    dates = rule[0, :, None, None]
    life = trades.maturity + _LEAST_YEARS
    p = by_asset(shares)[None]
    rho = by_asset(market.spot_vol_corr)
    law = mean_covariance(market, life, dates)

    def over_life(x: Tensor) -> Tensor:
        return (rule[1:2] @ x.flatten(1)).view_as(x[0])

    def from_then_on(x: Tensor) -> Tensor:
        return (rule[2:] @ x.flatten(1)).view_as(x)

    unscaled_beta = _times(law.pairs, p) + law.mean * p
    # Assets that hedge each other exactly would leave none.
    variance = over_life(p * unscaled_beta + 1e-9 * law.mean).sum(0)
    mean = law.mean / variance
    beta = unscaled_beta / variance  # the covariance of each asset with the basket
    held = p * beta  # each asset's part of the basket's variance
    vol_of_vol = by_asset(market.vol_of_vol) * (life / variance).sqrt()

    left = 1 - dates
    lasts = lasting(law.reversions * left)
    reach = vol_of_vol * left * lasts
    slope = held / mean  # of the basket's variance in each asset's
    a = reach * (slope + lasts * (from_then_on(slope) - slope))
    linear_a = reach * p * p  # its part that has no root in it
    b = 2 * p * left * from_then_on(beta - held.sum(1, keepdim=True))
    lever = rho * a  # what of `a` moves with the spots' own noises

    shared_lever = _times(law.pairs, lever) / variance
    moved = _times(law.pairs, b) / variance + mean * b
    squared_pairs = _times(law.pairs.square(), p) / variance.square()
    together = _times(law.together, p) / variance
    lift = rho * vol_of_vol * law.memory * beta / mean  # of a variance, as a share of it, as the basket moves
    own_unrest = a * a * mean
    skew = lever * beta
    naive = p * mean.sqrt()
    scatter = p * p * mean * law.rough

    by_order_in_vol_of_vol = [
        {
            "diagonal": p * p * mean,
            "variance at the means": naive * (_times(law.corr, naive) + naive) - held,
            "together": p * together,
            "rough together": p * together * law.rough,
            "rough variance": held * law.rough,
            "rougher variance": held * law.rough * law.rough,
            "late variance": held * dates,
            "today's variance": held * law.todays_share,
            "squared covariance": p * (squared_pairs + p * mean * mean),
            "variance by beta": held * beta,
            "shares' skew": b * beta,
            "shares' unrest": b * moved,
            "shares' skew by beta": b * beta * beta,
            "shares' leverage": b * mean,
        },
        {
            "skew": skew,
            "late skew": skew * dates,
            "rough skew": skew * law.rough,
            "linear skew": rho * linear_a * beta,
            "skew by beta": skew * beta,
            "own leverage": lever * mean,
            "own leverage by share": lever * mean * p,
            "others' leverage": lever * squared_pairs / (beta.square() + 0.01 * mean * mean).sqrt(),
            "cross unrest": lever * moved,
        },
        {
            "shared unrest": lever * shared_lever,
            "levered unrest": lever * lever * mean,
            "lifted skew": skew * lift,
            "rough unrest": own_unrest * law.rough,
            "late unrest": own_unrest * dates,
            "linear unrest": a * linear_a * mean,
            "unrest by beta": own_unrest * beta,
            "unrest of pairs": scatter * _times(law.corr.square(), scatter * left * lasts),
        },
        {"lifted unrest": own_unrest * lift, "unrest by leverage": own_unrest * lever * mean},
        {"third moment": own_unrest * a * vol_of_vol * law.memory},
    ]
    others = {"variance": held, "own unrest": own_unrest, "assets' variance": p * mean}
    own = {name: over_life(x) for group in (*by_order_in_vol_of_vol, others) for name, x in group.items()}
    total = dict(zip(own, torch.stack(list(own.values())).sum(1).unbind()))

    # A restless variance blunts each moment by its order.
    unrest = total["own unrest"] + total["shared unrest"]
    blunted = [
        torch.stack([total[name] for name in group]) / (1 + unrest) ** (order / 2)
        for order, group in enumerate(by_order_in_vol_of_vol)
    ]
    sums = 3 * torch.cat([*blunted, _saturated(own), (total["assets' variance"] + 1e-9).log()[None]])
    return Moments(
        width=(variance * life).sqrt(),
        unrest=unrest + 2 * total["cross unrest"] + total["shares' unrest"],
        skew=total["skew"] + total["shares' skew"],
        features=(sums + (1 + sums * sums).sqrt()).log().T,  # asinh tames the heavy tails
    )
