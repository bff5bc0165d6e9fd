"""Where a trade's spot nodes lie."""

import numpy as np

from pricing_nn.engines.one_factor.mesh import Flags, Floats, as_array, crowded
from pricing_nn.engines.one_factor.terms import barriers_of, bend_of
from pricing_nn.engines.one_factor.timeline import Timeline
from pricing_nn.problem import Trades

SPOTS = 16  # intervals that each level adds

_SCALE = 0.6  # of the log spot's typical move: nodes are about even within this of where they crowd
_SHARP_SCALE = 2.0  # likewise, of its move until a date
_REACH = 10.0  # typical moves to the edges: a smile's tails are heavy, and far nodes are few
_LEAST_SHARE = 0.05  # of a spot: the nodes follow its dividends down no further than this


def lowest_after_drops(low: Floats, line: Timeline) -> Floats:
    """(n,): the log spot `low`, less every dividend."""
    spot = np.exp(low)
    return np.log(np.maximum(spot - line.drops.sum(1), _LEAST_SHARE * spot))


def nodes_of(trades: Trades, line: Timeline, wait: Floats, level: int) -> tuple[Floats, Flags]:
    """(n, i) each: the nodes, and whether each is a barrier that is watched continuously.

    They crowd at today's spot, the strike and the barriers. `wait` (n,) is the years until the first kink or jump.
    """
    maturity = line.times[:, -1]
    spot = np.log(as_array(trades.spot[:, 0]))
    vol = as_array(trades.rows(trades.typical_vol()[:, 0]))
    drift = np.log(as_array(trades.forward() / trades.spot)[:, 0].clip(_LEAST_SHARE))
    width = np.hypot(vol * np.sqrt(maturity), drift / 2).clip(1e-4, 2)
    reach = _REACH * width

    def scale_for(years: Floats) -> Floats:
        return width * (_SHARP_SCALE * np.sqrt(years / maturity)).clip(0.01, _SCALE)

    def place_of(level: Floats) -> tuple[Floats, Flags]:
        """An edge may be where the spot seldom goes, but a kink or a jump is left out only if it never does."""
        place = np.log(level.clip(1e-300))
        matters = np.abs(place - spot) < 3 * reach
        return np.where(matters, place, spot), matters

    centres = [spot]
    scales = [scale_for(wait)]
    if (bend := bend_of(trades)) is not None:
        centres.append(place_of(as_array(bend))[0])
        scales.append(scale_for(maturity))
    walls = {}
    for barrier in barriers_of(trades):
        place, matters = place_of(as_array(barrier.level))
        centres.append(place)
        scales.append(scale_for(maturity / line.is_date.sum(1).clip(1)))
        if barrier.dates is None:
            walls[barrier.side] = (place, matters)

    low = lowest_after_drops(np.minimum(spot - reach, np.min(centres, 0) - reach / 2), line)
    high = np.maximum(spot + reach, np.max(centres, 0) + reach / 2)
    never = (spot, np.zeros(len(spot), bool))
    (lower, has_lower), (upper, has_upper) = walls.get(1, never), walls.get(-1, never)
    low = np.where(has_lower, lower, low)
    high = np.where(has_upper, upper, high)
    spots = np.exp(crowded(low, high, np.clip(centres, low, high), np.array(scales), SPOTS * level + 1))

    # A dividend can take the spot to 0, which is past any lower barrier.
    reaches_zero = line.drops.any(1) & ~has_lower
    spots[reaches_zero, 0] = 0
    absorbing = np.zeros(spots.shape, bool)
    absorbing[:, 0] = has_lower | (reaches_zero & (1 in walls))
    absorbing[:, -1] = has_upper
    return spots, absorbing
