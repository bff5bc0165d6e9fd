"""What a market expects between a live trade's day and a later date: the discount, the growth and the volatility.

They are read from tables by date, which serve flat numbers, curves and local volatility alike, and can be exported.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from pricing_nn.contracts.live import place_among
from pricing_nn.contracts.replay import TODAY
from pricing_nn.markets import GBM, Carry, CurveGBM, LocalVol
from pricing_nn.markets.anchored import anchors
from pricing_nn.problem import Trades
from pricing_nn.problem.live.legs import life_and_day
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.surrogates.live.escrow import Escrow

_LEVELS = np.linspace(-1.0, 0.5, 16)  # log spots over the strike, at which a local volatility is kept
_BLUR = 0.065  # in log spot: the width of the smooth weights on those levels
_LOCAL_DATES = 48
_LOCAL_VOLS = (0.03, 1.5)  # a far wing may have any local volatility, and would spoil the fit in the shifts
_SOONEST = 1e-7  # years


@dataclass(frozen=True)
class Span:
    """From each of n trades' day to a later date."""

    years: Tensor  # (n, 1)
    discount: Tensor  # (n, 1)
    growth: Tensor  # (n, d): the log of the forward over `Outlook.spots`
    variances: Tensor  # (n, d, levels): of the log spot, were it to stay at each level
    escrow: Escrow | None = None  # if there are cash dividends

    def variance(self, x: Tensor) -> Tensor:
        """(n, d), at the log spots over the strike x (n, d)."""
        if self.variances.shape[2] == 1:
            return self.variances[..., 0]
        gaps = (x[..., None] - x.new_tensor(_LEVELS.tolist())) / _BLUR
        return ((-gaps * gaps / 2).softmax(2) * self.variances).sum(2)

    def deviations(self, x: Tensor, level: Tensor) -> Tensor:
        """(n, d): by how many standard deviations x is expected to end above the log `level` (n or 1, 1)."""
        variance = self.variance((x + level) / 2)
        return (x - level + self.growth - variance / 2) / variance.sqrt()

    def vol(self, x: Tensor) -> Tensor:
        return (self.variance(x) / self.years).sqrt()

    def nearer(self, gap: Tensor, barrier: Tensor, last: "Span", side: int) -> Tensor:
        """`Escrow.nearer`, for a log `barrier` that is watched from this span's end to that of `last`."""
        if not self.escrow:
            return gap
        level = self.escrow.unit * barrier.exp()
        return self.escrow.nearer(gap, level, last.vol(barrier + 0 * gap), self.years, last.years, side)


class Outlook(nn.Module):
    """Totals from the first day to each of its `dates`. The variance is quadratic in `vol` and `spot_change`."""

    accrued: Tensor  # (dates,), without the number `rate`
    growth: Tensor  # (dates, d), likewise and without `dividend`
    variance: Tensor  # (dates, d, levels, powers)
    centre: Tensor  # (d,): of `vol`

    def __init__(self, problem: LiveProblem) -> None:
        super().__init__()
        self.is_local = isinstance(problem.market, LocalVol)
        self.unit = problem.money_unit
        self.ranged = set(problem.ranges)
        self.dividends = problem.dividends
        dates = {0.0, problem.life}
        if isinstance(problem.market, Carry):
            dates |= {date for date in _middle(problem).market.breakpoints() if date < problem.life}  # type: ignore[attr-defined]
        if self.is_local:
            dates |= set((problem.life * np.linspace(0, 1, _LOCAL_DATES + 1)[1:-1] ** 2).tolist())
        self.dates = tuple(sorted({round(date, 6) for date in dates}))

        middle = _middle(problem)
        bare = middle.with_values(
            rate=middle.spot.new_zeros(1), dividend=torch.zeros_like(middle.spot)
        ).market
        times = middle.spot.new_tensor(self.dates)[None]
        growth = bare.log_mean_growth(times)[0].T if isinstance(bare, Carry) else 0 * times.T * middle.spot
        self.register_buffer("accrued", bare.accrued(times)[0])
        self.register_buffer("growth", growth.contiguous())
        self.register_buffer("centre", middle.values()["vol"][0].clone())
        self.register_buffer("variance", self._fitted_variance(problem, middle, times))

    def _fitted_variance(self, problem: LiveProblem, middle: Trades, times: Tensor) -> Tensor:
        halves = [_half_width(problem, name) for name in ("vol", "spot_change")]
        design = times.new_tensor(
            list(itertools.product(*([-half, 0, half] if half else [0] for half in halves)))
        )
        moved = {
            "vol": self.centre + design[:, :1],
            "spot_change": design[:, 1:].expand(-1, problem.n_assets),
        }
        trades = middle.with_values(**moved)
        market = trades.market
        if isinstance(market, LocalVol):
            moments = ((times[:, 1:] + times[:, :-1]) / 2).expand(len(design), -1)
            shape = (len(design), problem.n_assets, moments.shape[1], len(_LEVELS))
            levels = (problem.money_unit * times.new_tensor(_LEVELS).exp()).expand(shape)
            vols = market.local_vols(anchors(market), moments, levels).clamp(*_LOCAL_VOLS)
            totals = nn.functional.pad((vols.square() * times.diff().T).cumsum(2), (0, 0, 1, 0))
        else:
            assert isinstance(market, GBM | CurveGBM)
            totals = market.variances(times)[..., None]
        fit = torch.linalg.pinv(self._powers(design[:, 0], design[:, 1]))
        return torch.einsum("pr,rdkl->kdlp", fit, totals).contiguous()

    def _powers(self, shift: Tensor, change: Tensor) -> Tensor:
        powers = [torch.ones_like(shift), shift, shift * shift]
        if self.is_local:
            powers += [change, change * change, change * shift]
        return torch.stack(powers, -1)

    def shifts(self, trades: Trades) -> tuple[Tensor, Tensor]:
        """(n, d) each: `vol` less its centre, and `spot_change`."""
        values = trades.values()
        zero = torch.zeros_like(trades.spot)
        return values["vol"] - self.centre + zero, values.get("spot_change", zero) + zero

    def spans(self, trades: Trades, *dates: Tensor) -> list[Span]:
        """To each of the `dates` (n,), which are years from the first day."""
        day = life_and_day(trades)[1]
        values = trades.values()
        accrued_now, growth_now, variance_now = self.totals(day)
        spans = []
        for date in dates:
            years = (date - day).clamp(min=_SOONEST)
            accrued, growth, variance = self.totals(day + years)
            years = years[:, None]
            interest = values["rate"][:, None] * years
            spans.append(
                Span(
                    years,
                    ((accrued_now - accrued)[:, None] - interest).exp(),
                    growth - growth_now + interest - values["dividend"] * years,
                    self.variances(trades, variance - variance_now, years),
                )
            )
        if not self.dividends:
            return spans
        escrow = self.escrow(trades)
        spots = escrow.left(trades.maturity[:, None])
        return [
            replace(
                span,
                growth=span.growth + (escrow.left(span.years) / spots).log(),
                variances=span.variances * escrow.gearing(span.years).square()[..., None],
                escrow=escrow,
            )
            for span in spans
        ]

    def variances(self, trades: Trades, added: Tensor, years: Tensor) -> Tensor:
        """(n, d, levels), from what the table of variances has `added` over `years` (n, 1)."""
        powers = self._powers(*self.shifts(trades))[:, :, None]
        least = 0.01 * added[..., 0].relu() + 1e-8 * years[..., None]
        return (added * powers).sum(3).maximum(least)

    def spots(self, trades: Trades) -> Tensor:
        """(n, d): less the worth of the cash dividends up to the maturity."""
        return self.escrow(trades).left(trades.maturity[:, None]) if self.dividends else trades.spot

    def escrow(self, trades: Trades) -> Escrow:
        day = life_and_day(trades)[1]
        values = trades.values()
        ex_dates = day.new_tensor(list(self.dividends))
        amounts = day.new_tensor(list(self.dividends.values())).T
        waits = (ex_dates - day[:, None])[:, None]
        carry = values["rate"][:, None] - values["dividend"]
        growth = self.totals(ex_dates)[1].T - self.totals(day)[1][..., None] + carry[..., None] * waits
        worth = amounts * (-growth).exp() * (waits > TODAY)
        paid = (amounts * (waits <= TODAY)).sum(2)
        return Escrow(trades.spot, worth, paid, waits.clamp(min=_SOONEST), self.unit)

    def local_features(self, trades: Trades, x: Tensor) -> list[Tensor]:
        """(n, d) each, at the log spots over the strike x. Only a local volatility has any.

        In its first weeks it is least near the spots that it was taken from, and rises steeply on either side.
        """
        if not isinstance(trades.market, LocalVol):
            return []
        day = life_and_day(trades)[1]
        soon, later = self.spans(trades, day + 0.04, day + 0.25)
        youth = (0.02 / (day[:, None] + 0.02)).sqrt()
        spots = trades.spot + soon.escrow.paid if soon.escrow else trades.spot
        away = 5 * youth * (spots / anchors(trades.market)).log()
        bounded = away / (1 + away.square()).sqrt()
        skew = later.vol(x + 0.1) - later.vol(x - 0.1)
        return [
            soon.vol(x),
            later.vol(x),
            skew,
            youth + 0 * x,
            bounded,
            youth * bounded,
            youth * bounded.square(),
        ]

    def annuity(self, trades: Trades, dates: tuple[float, ...]) -> Tensor:
        """(n, 1): the present value of 1 on each of the dates after the day."""
        day = life_and_day(trades)[1]
        times = day.new_tensor(dates)
        accrued = self.totals(times)[0] - self.totals(day)[0][:, None]
        waits = times - day[:, None]
        discounts = (-accrued - trades.values()["rate"][:, None] * waits).exp()
        return (discounts * (waits > TODAY)).sum(1, keepdim=True)

    def totals(self, time: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The three tables, with a row for each `time` (n,)."""
        piece = place_among(self.dates[1:-1], time).following
        dates = time.new_tensor(self.dates)
        share = (time - dates[piece]) / (dates[piece + 1] - dates[piece])

        def read(table: Tensor) -> Tensor:
            rises = table[1:] - table[:-1]
            return table[piece] + share.reshape(-1, *[1] * (table.ndim - 1)) * rises[piece]

        return read(self.accrued), read(self.growth), read(self.variance)

    def likeness(self) -> Tensor:
        """(d, d): each asset marks the first that has the same tables as itself."""
        own = torch.cat([self.growth.T, self.variance.transpose(0, 1).flatten(1)], 1)
        own = torch.cat([own, own.new_tensor(list(self.dividends.values())).view(-1, len(own)).T], 1)
        is_same = torch.isclose(own[:, None], own[None], rtol=1e-7, atol=1e-10).all(2)
        return torch.eye(len(own)).to(own)[is_same.int().argmax(1)]


def _half_width(problem: LiveProblem, name: str) -> float:
    return (problem.ranges[name].high - problem.ranges[name].low) / 2 if name in problem.ranges else 0.0


def _middle(problem: LiveProblem) -> Trades:
    """One trade in the middle of every range."""
    values = {}
    for name, span in problem.ranges.items():
        middle = torch.tensor(0.0 if name == "spot_change" else span.middle, dtype=torch.float64)
        values[name] = problem.kinds.with_asset_axes(name, middle, problem.n_assets)[None]
    return problem.bind(values)
