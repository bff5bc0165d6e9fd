"""Where a trade's spot nodes lie."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array, crowded
from pricing_nn.engines.one_factor.terms import barriers_of, bend_of
from pricing_nn.engines.one_factor.timeline import Timeline
from pricing_nn.problem import Trades

SPOTS = 16  # intervals that each level adds

_SCALE = 0.6  # of the log spot's typical move: nodes are about even within this of where they crowd
_SHARP_SCALE = 2.0  # likewise, of its move until a date
_REACH = 10.0  # typical moves to the edges: a smile's tails are heavy, and far nodes are few
_LEAST_SHARE = 0.05  # of a spot: the nodes follow its dividends down no further than this


class Crowd(NamedTuple):
    """Nodes are closest, and about even, within `scale` of the log spot `centre`. Each is (n,)."""

    centre: Floats
    scale: Floats


def log_drift(trades: Trades) -> Tensor:
    """(n,): log(forward / spot)."""
    return (trades.forward() / trades.spot)[:, 0].clamp(min=_LEAST_SHARE).log()


def place_of(mark: Floats, centre: Floats, reach: Floats) -> tuple[Floats, Flags]:
    """(n,) each: the log of the spot `mark` if it matters, or else `centre`; and whether it does.

    An edge may be where the spot seldom goes, but a kink or a jump is left out only if it never does.
    """
    place = np.log(mark.clip(1e-300))
    matters = np.abs(place - centre) < 3 * reach
    return np.where(matters, place, centre), matters


def nodes_between(
    trades: Trades, line: Timeline, centre: Floats, reach: Floats, crowds: list[Crowd], size: int
) -> tuple[Floats, Flags]:
    """(n, size) each: the nodes, and whether each is a barrier that is watched continuously.

    They go `reach` (n,) to each side of the log spot `centre` (n,), and past the strike, but stop at such a barrier.
    """
    barriers = barriers_of(trades)
    bend = bend_of(trades)
    levels = [barrier.level for barrier in barriers] + ([] if bend is None else [bend])
    marks = [centre, *(place_of(as_array(level), centre, reach)[0] for level in levels)]
    lowest = np.exp(np.minimum(centre - reach, np.min(marks, 0) - reach / 2))
    low = np.log(np.maximum(lowest - line.drops.sum(1), _LEAST_SHARE * lowest))
    high = np.maximum(centre + reach, np.max(marks, 0) + reach / 2)
    edges = {0: low, -1: high}
    absorbing = np.zeros((len(centre), size), bool)
    reaches_zero = line.drops.any(1)  # as a dividend can take the spot there
    for barrier in barriers:
        if barrier.dates is None:
            edge = 0 if barrier.side == 1 else -1
            place, matters = place_of(as_array(barrier.level), centre, reach)
            edges[edge] = np.where(matters, place, edges[edge])
            absorbing[:, edge] = matters
            if barrier.side == 1:
                absorbing[:, 0] |= reaches_zero
                reaches_zero &= ~matters
    centres, scales = np.array(crowds).swapaxes(0, 1)
    spots = np.exp(crowded(edges[0], edges[-1], centres.clip(edges[0], edges[-1]), scales, size))
    spots[reaches_zero, 0] = 0
    return spots, absorbing


def nodes_of(trades: Trades, line: Timeline, wait: Floats, level: int) -> tuple[Floats, Flags]:
    """They crowd at today's spot, the strike and the barriers. `wait` (n,) is the years until a kink or jump."""
    maturity = line.times[:, -1]
    spot = np.log(as_array(trades.spot[:, 0]))
    vol = as_array(trades.rows(trades.typical_vol()[:, 0]))
    width = np.hypot(vol * np.sqrt(maturity), as_array(log_drift(trades)) / 2).clip(1e-4, 2)
    reach = _REACH * width

    def scale_for(years: Floats) -> Floats:
        return width * (_SHARP_SCALE * np.sqrt(years / maturity)).clip(0.01, _SCALE)

    crowds = [Crowd(spot, scale_for(wait))]
    if (bend := bend_of(trades)) is not None:
        crowds.append(Crowd(place_of(as_array(bend), spot, reach)[0], scale_for(maturity)))
    for barrier in barriers_of(trades):
        between_looks = maturity / line.is_date.sum(1).clip(1)
        crowds.append(Crowd(place_of(as_array(barrier.level), spot, reach)[0], scale_for(between_looks)))
    return nodes_between(trades, line, spot, reach, crowds, SPOTS * level + 1)
