"""What Dupire's formula needs of some smiles: exactly, or far sooner from a table that is made once."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.markets.smiles import Smiles
from pricing_nn.parameters import KINDS

LEAST_VOL = 1e-8  # so that it may divide
_N_PLACES = 385
_REACH = 0.99  # of the places, whose ends at 1 would be infinite strikes
_EVEN_WIDTHS = 3.0  # nodes are about even within so many standard deviations of the forward
_TIME_STEP = 0.06  # in log time, up to the last expiry
_LEAST_TIMES = 6  # between two expiries
_JUST_BEFORE = 1e-7  # an expiry, as a share of it


class Reading(NamedTuple):
    """At k = log(strike / forward) and the time t. The local variance is `growth` / `density`."""

    vol: Tensor
    skew: Tensor  # its slope in k
    growth: Tensor  # the slope of vol^2 t in t
    density: Tensor  # over Black's at that volatility


def exact_reading(smiles: Smiles, k: Tensor, t: Tensor) -> Reading:
    """`k` and `t` broadcast, and t is above 0."""
    w, w_k, w_kk, w_t = smiles.derivatives(k, t)
    vol = (w / t).clamp(min=LEAST_VOL**2).sqrt()
    skew = w_k / (2 * vol * t)
    density = straight_density(k, t, vol, skew) + w_kk / 2 - t * skew.square()
    return Reading(vol, skew, w_t, density.clamp(min=1e-12))


def straight_density(k: Tensor, t: Tensor, vol: Tensor, skew: Tensor) -> Tensor:
    """Dupire's denominator, but for the term t x vol x the curvature of the vol."""
    return (1 - k * skew / vol).square() - (t * vol * skew / 2).square()


def stored_reading(smiles: Smiles, k: Tensor, t: Tensor) -> Reading:
    """As `exact_reading`, linear between the table's nodes."""
    if smiles.flat:
        return exact_reading(smiles, k, t)
    times, table = _table(smiles, k.device)
    row = (torch.bucketize(t.detach().contiguous(), times) - 1).clamp(0, len(times) - 2)
    later = ((t - times[row]) / times.diff()[row]).clamp(0, 1)
    down = (row + later) * (2 / (len(times) - 1)) - 1
    across = place_of(k, even_reach(smiles, t)) / _REACH
    points = torch.stack(torch.broadcast_tensors(across, down), -1)
    found = torch.nn.functional.grid_sample(
        table, points.view(1, 1, -1, 2), padding_mode="border", align_corners=True
    )
    vol, scaled_skew, growth, density = found.view(4, *points.shape[:-1])
    return Reading(vol, scaled_skew / t.sqrt(), growth, density)


def place_of(k: Tensor, reach: Tensor) -> Tensor:
    """Maps every k into (-1, 1), and the ones within `reach` of 0 into its middle half."""
    return k / (k.abs() + reach)


def k_at(place: Tensor, reach: Tensor) -> Tensor:
    """The inverse of `place_of`."""
    return reach * place / (1 - place.abs())


def even_reach(smiles: Smiles, t: Tensor) -> Tensor:
    return _EVEN_WIDTHS * _middle_vol(smiles) * t.sqrt()


@lru_cache(1024)
def _middle_vol(smiles: Smiles) -> float:
    expiry = smiles.times[len(smiles.times) // 2]
    return max(math.sqrt(smiles.variance(0.0, expiry).item() / expiry), 1e-3)


@lru_cache(256)
@torch.inference_mode(False)  # or a later derivative could not use them
def _table(smiles: Smiles, device: torch.device) -> tuple[Tensor, Tensor]:
    """The times (j,), and the readings (1, 4, j, places). Before the first expiry a smile keeps its shape in places."""
    first, last = smiles.times[0], smiles.times[-1]
    pieces = [np.linspace(first / 256, first, 12)]
    for start, end in pairwise(smiles.times):
        count = max(_LEAST_TIMES, math.ceil(math.log(end / start) / _TIME_STEP))
        pieces.append(np.geomspace(start, end, count + 1)[1:])
    beyond = math.log(2 * KINDS["maturity"].high / last)
    pieces.append(last * np.exp(beyond * np.linspace(0, 1, 25)[1:] ** 1.5))
    # The growth may jump at an expiry, so there is a time on each side of it.
    pieces.append(np.array(smiles.times) * (1 - _JUST_BEFORE))
    times = torch.from_numpy(np.unique(np.concatenate(pieces))).to(device)
    t = times[:, None]
    places = torch.linspace(-_REACH, _REACH, _N_PLACES, dtype=torch.float64, device=device)
    vol, skew, growth, density = exact_reading(smiles, k_at(places, even_reach(smiles, t)), t)
    return times, torch.stack([vol, skew * t.sqrt(), growth, density])[None]
