"""What a pricer's numbers leave unexplained of a row's market, and how far that can move its price.

Both markets drive the same few paths. The small gap between each pair is magnified until it is a fair part of a
standard deviation, so that the change in the payments stands clear of their jumps, and that change is scaled back.
Shapes are those of `profiles.py`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pricing_nn.books.live.profiles import FINE_LEVELS, Profile, Projection, Steps
from pricing_nn.contracts import Path, PathPayoff
from pricing_nn.markets import Carry, LocalVol
from pricing_nn.markets.correlated import common_factor
from pricing_nn.values import SIGMAS

MOST_BP = 2.0  # of the bound, for a row that a pricer serves

_PATHS = (256, 4096)  # the second is for rows that the first leaves in doubt
_MARGIN = 1.5  # for the coarse steps, and the monitoring dates that are left out
_MAGNIFIED = 0.3  # standard deviations
_ROUNDING = 1e-9  # of an integral: a smaller gap is none
_ENTRIES = 2**21  # of the paths that are held at a time
_TABULATED = 64  # rows


class Rest(NamedTuple):
    """Each is (n,)."""

    bound: Tensor  # on its effect on the price, in the rows' money
    size: Tensor  # the gap between the paths, in standard deviations, on the date when that is largest


def rest_of(projection: Projection) -> Rest:
    trades = projection.steps.trades
    rest = Rest(*torch.zeros(2, len(trades), dtype=torch.float64))
    differs = torch.ones(len(trades), dtype=torch.bool)
    if not isinstance(trades.market, LocalVol) or projection.has_the_same_surfaces():
        differs = _differ(projection.of_rows(None), projection.of_pricer(None)).expand(len(trades))
    most = MOST_BP * trades.basis_point()
    for rows in differs.nonzero()[:, 0].split(_TABULATED) if differs.any() else ():
        part = projection[rows]
        profiles = [
            _with_rows(own, len(rows)) for own in (part.of_rows(FINE_LEVELS), part.of_pricer(FINE_LEVELS))
        ]
        in_doubt = torch.ones(len(rows), dtype=torch.bool)
        for n_paths in _PATHS:
            size = max(1, _ENTRIES // (n_paths * trades.n_assets * len(part.steps.times)))
            for at in in_doubt.nonzero()[:, 0].split(size) if in_doubt.any() else ():
                own, held = (Profile(*(entry[at] for entry in profile)) for profile in profiles)
                effect, noise, rest.size[rows[at]] = _effect(part.steps[at], own, held, n_paths)
                rest.bound[rows[at]] = bound = _MARGIN * effect + noise
                in_doubt[at] = (bound > most[rows[at]] / 2) & (_MARGIN * (effect - noise) < most[rows[at]])
    return rest


def _with_rows(profile: Profile, n: int) -> Profile:
    return Profile(*(entry.expand(n, *entry.shape[1:]) for entry in profile))


def _differ(own: Profile, held: Profile) -> Tensor:
    """(n or 1,)."""
    gaps = ((first - second).abs().flatten(1).amax(1) for first, second in zip(own, held))
    return ~(torch.stack(torch.broadcast_tensors(*gaps)) <= _ROUNDING).all(0)


def _effect(steps: Steps, own: Profile, held: Profile, n_paths: int) -> tuple[Tensor, Tensor, Tensor]:
    """(n,) each: the size of the difference between the two prices, its error, and `Rest.size`."""
    trades = steps.trades
    shape = (len(steps.times) - 1, trades.n_assets, n_paths)
    normals = torch.randn(shape, generator=torch.Generator().manual_seed(n_paths), dtype=torch.float64)
    columns = steps.date_columns
    ours, theirs = (_log_paths(steps, profile, normals)[..., columns] for profile in (own, held))
    accrued = [torch.nn.functional.pad(each.interest.cumsum(1), (1, 0))[:, columns] for each in (own, held)]

    gap = ours - theirs
    deviations = ours[..., 1:].std(2).clamp(min=1e-12)
    size = (gap[..., 1:].square().mean(2).sqrt() / deviations).flatten(1).amax(1)
    size = size.maximum((accrued[0] - accrued[1]).abs().amax(1) / _MAGNIFIED)
    zoom = (_MAGNIFIED / size.clamp(min=1e-12)).clamp(min=1)
    times = steps.times[columns][None]
    start = trades.spot[:, :, None]
    if isinstance(trades.market, Carry) and trades.market.cash_dividends:  # which both markets pay alike
        start = (start - trades.market.dividends_paid(times)).clamp(min=1e-6 * start)

    def payments(side: int) -> Tensor:
        """(paths, n). At a zoom of 1 they are those of one market or the other."""
        weight = (1 + side * zoom[:, None]) / 2
        spot = start[:, :, None] * theirs.addcmul(gap, weight[:, :, None, None]).exp()
        interest = torch.lerp(accrued[1], accrued[0], weight)
        path = Path(spot.permute(2, 0, 3, 1), times, steps.grid, trades.typical_vol(), interest)
        assert isinstance(trades.payoff, PathPayoff)
        return trades.payoff(path) * torch.exp(-interest[:, -1])

    change = (payments(1) - payments(-1)) / zoom
    unseen = 1e4 * trades.basis_point() / (zoom * n_paths)  # were one more path to lose everything
    noise = SIGMAS * change.std(0) / n_paths**0.5 + unseen
    return change.mean(0).abs(), noise, size


def _log_paths(steps: Steps, profile: Profile, normals: Tensor) -> Tensor:
    """(n, d, paths, k + 1), from 0, by Euler's scheme. `normals` are (k, d, paths)."""
    factor = common_factor(profile.corr)
    lengths = steps.times.diff()
    log_spots = [normals.new_zeros(len(factor), *normals.shape[1:])]
    for step, normal in enumerate(normals):
        variance = _read(profile.variance[:, :, step], log_spots[-1] / steps.widths[:, :, step, None])
        width = variance.sqrt()
        quanto = profile.quanto[:, :, step, None] / lengths[step].sqrt()
        drift = profile.growth[:, :, step, None] - variance / 2
        log_spots.append((log_spots[-1] + drift).addcmul_(width, factor @ normal - quanto))
    return torch.stack(log_spots, 3)


def _read(table: Tensor, levels: Tensor) -> Tensor:
    """`table` (n, d, m or 1), which is on `FINE_LEVELS`, at `levels` (n, d, paths)."""
    if table.shape[2] == 1:
        return table
    place = ((levels - FINE_LEVELS[0]) / (FINE_LEVELS[1] - FINE_LEVELS[0])).nan_to_num()
    place = place.clamp(0, len(FINE_LEVELS) - 1.000001)
    below = place.long()
    return torch.lerp(table.gather(2, below), table.gather(2, below + 1), place - below)


def largest_difference(projection: Projection) -> str:
    """Of one row, in words, with an asset's place in braces. Each is weighed by a note's usual slope in it."""
    times = projection.steps.times
    years = times[1:]
    levels = times.new_tensor([0.0, -2.0, -1.0, 1.0])
    own = projection.of_rows(levels)
    held = projection.of_pricer(levels)
    vols = (own.black_vols(times) - held.black_vols(times))[0]
    rate = ((own.interest - held.interest).cumsum(1) / years)[0]
    dividend = rate - ((own.growth - held.growth).cumsum(2) / years)[0]
    quanto = ((own.quanto - held.quanto).cumsum(2) / years)[0]
    vega = 0.3 * years / years[-1].sqrt()
    smile = (vols - vols[..., :1]).abs().amax(2)
    gaps = {
        "its rate": (rate[None], years),
        "the yield of asset {}": (dividend, 0.3 * years),
        "fx_corr x fx_vol of asset {}": (quanto, 0.1 * years),
        "the volatility of asset {}": (vols[..., 0], vega),
        "the smile of asset {}": (smile, vega),
    }
    found = []
    for words, (gap, slope) in gaps.items():
        weighed = gap.abs() * slope
        asset, step = divmod(int(weighed.argmax()), len(years))
        subject = words.replace("{}", f"{{{asset}}}")
        sentence = f"{subject} at {years[step]:.2g} years is {gap[asset, step].abs():.2g} off the pricer's"
        found.append((weighed.max().item(), f"{sentence}, after the best parallel shift"))
    corr = (own.corr - held.corr)[0].abs().triu()
    first, second = divmod(int(corr.argmax()), len(corr))
    sentence = (
        f"the correlation of asset {{{first}}} and asset {{{second}}} is {own.corr[0, first, second]:.4g}, "
        f"and the pricer's {held.corr[0, first, second]:.4g}"
    )
    return max([*found, (0.05 * corr.max().item(), sentence)])[1]
