"""A market as its rates and variances over some steps of time, and the pricer's market that is nearest a row's.

Shapes: n is trades (or 1), d assets, k steps, and m levels of a spot.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.live.markets import spot_changes
from pricing_nn.contracts import Grid
from pricing_nn.contracts.events import MONITORING
from pricing_nn.markets import Carry, LocalVol, Market
from pricing_nn.markets.anchored import anchors
from pricing_nn.problem import Trades
from pricing_nn.problem.live.problem import LiveProblem

_MOST_MONITORED = 32  # dates that are kept of a barrier's
_LEAST_STEPS = 12
_FIRST_DAYS = (1, 3, 7, 14)  # further steps, since a smile is steepest near today
# In standard deviations of a log spot.
FINE_LEVELS = torch.linspace(-4, 4, 33, dtype=torch.float64)
_FITTED_LEVELS = torch.linspace(-2, 1, 4, dtype=torch.float64)  # a note's risk lies mostly below
_NUDGE = 1e-4
_ROUNDS = 4
_RIDGE = 1e-9  # keeps a number that has no effect where it is


class Profile(NamedTuple):
    """Each but `corr` is an integral over every step."""

    interest: Tensor  # (n, k)
    growth: Tensor  # (n, d, k): of an asset's own rate less its yield
    quanto: Tensor  # (n, d, k): of fx_corr x fx_vol
    variance: Tensor  # (n, d, k, m or 1)
    corr: Tensor  # (n, d, d)

    def black_vols(self, times: Tensor) -> Tensor:
        """(n, d, k, m or 1): the root of the mean variance up to each step's end, along each level."""
        return (self.variance.cumsum(2) / times[1:, None]).sqrt()


@dataclass(frozen=True)
class Steps:
    """From today to the maturity, which `trades` share. Their contract keeps only a few of its monitoring dates."""

    trades: Trades
    grid: Grid
    times: Tensor  # (k + 1,), in years from today; they hold the grid's dates

    @classmethod
    def of(cls, trades: Trades) -> "Steps":
        maturity = trades.maturity[0].item()
        dates = trades.contract.schedules(maturity).get(MONITORING, ())
        if isinstance(dates, int) and dates > _MOST_MONITORED:
            dates = tuple(np.linspace(0, maturity, dates + 1)[1:])
        if not isinstance(dates, int) and len(dates) > _MOST_MONITORED:
            kept = np.unique(np.linspace(-1, len(dates) - 1, _MOST_MONITORED + 1).round()[1:].astype(int))
            terms: dict[str, Any] = {
                MONITORING: (0.0,) * bool(dates[0] == 0) + tuple(dates[k] for k in kept if k)
            }
            trades = replace(
                trades, contract=replace(trades.contract, payoff=replace(trades.payoff, **terms))
            )
        grid = Grid.of(trades.contract.schedules(maturity), maturity)
        own = maturity * np.array(grid.fractions)
        further = np.append(np.array(_FIRST_DAYS) / 365, np.linspace(0, maturity, _LEAST_STEPS + 1))
        is_apart = abs(further[:, None] - own).min(1) > further.clip(max=maturity / _LEAST_STEPS) / 3
        return cls(trades, grid, torch.from_numpy(np.union1d(own, further[is_apart & (further < maturity)])))

    def __getitem__(self, rows: Tensor) -> "Steps":
        return replace(self, trades=self.trades[rows])

    @property
    def date_columns(self) -> Tensor:
        """Where today and the grid's dates lie in `times`."""
        return torch.searchsorted(self.times, self.grid.maturity * self.grid.times(self.times) - 1e-12)

    @cached_property
    def widths(self) -> Tensor:
        """(n, d, k): about the standard deviation of a log spot at each step's start, which spaces its levels."""
        years = self.times[:-1].clamp(min=self.times[1].item() / 2)
        vols = self.trades.typical_vol().clamp(min=0.01).expand_as(self.trades.spot)
        return vols[:, :, None] * years.sqrt()

    def profile(self, market: Market, day: float, spot: Tensor, levels: Tensor | None) -> Profile:
        """Of a bound market from its `day` on. `spot` anchors a local volatility, which is left out without `levels`."""
        own: Any = market
        times = (day + self.times)[None]
        growth = (own.log_growth(times) if isinstance(market, Carry) else own.log_mean_growth(times)).diff()
        quanto = market.quanto_totals(times).diff() if isinstance(market, Carry) else 0 * growth[:1]
        if not isinstance(market, LocalVol):
            variance = own.variances(times).diff().relu()[..., None]
        elif levels is None:
            variance = (self.trades.typical_vol()[:, :, None].square() * times.diff())[..., None]
        else:
            variance = self._local_variances(market, day, spot, levels)
        return Profile(market.accrued(times).diff(), growth, quanto, variance, own.corr)

    def _local_variances(self, market: LocalVol, day: float, spot: Tensor, levels: Tensor) -> Tensor:
        """By the midpoint rule, on pieces that end wherever the local volatility jumps."""
        jumps = self.times.new_tensor(market.breakpoints()) - day
        knots = torch.cat([self.times, jumps[(jumps > 0) & (jumps < self.times[-1])]]).unique()
        middles = (knots[1:] + knots[:-1]) / 2
        step = (torch.searchsorted(self.times, middles, right=True) - 1).clamp(max=len(self.times) - 2)
        spots = self.trades.spot[:, :, None, None] * (self.widths[:, :, step, None] * levels).exp()
        pieces = market.local_vols(spot, (day + middles)[None], spots).square() * knots.diff()[:, None]
        return pieces.new_zeros(*self.widths.shape, len(levels)).index_add_(2, step, pieces)


@dataclass(frozen=True)
class Projection:
    """Rows against the pricer's market on their `day`. `live` are the pricer's trades, whatever their market's numbers."""

    problem: LiveProblem
    steps: Steps
    day: float
    live: Trades

    def __getitem__(self, rows: Tensor) -> "Projection":
        return replace(self, steps=self.steps[rows], live=self.live[rows])

    def of_rows(self, levels: Tensor | None) -> Profile:
        trades = self.steps.trades
        return self.steps.profile(trades.market, 0.0, trades.spot, levels)

    def of_pricer(self, levels: Tensor | None, **numbers: Tensor) -> Profile:
        market = self.live.with_values(**numbers).market
        spot = anchors(market) if isinstance(market, LocalVol) else self.live.spot
        return self.steps.profile(market, self.day, spot, levels)

    def with_numbers(self, **numbers: Tensor) -> "Projection":
        """Those of them that the pricer covers over a range."""
        ranged = {name: value for name, value in numbers.items() if name in self.problem.ranges}
        return replace(self, live=self.live.with_values(**ranged))

    def has_the_same_surfaces(self) -> bool:
        """Then their local volatilities agree wherever their forwards do, with no need to tabulate them."""
        own = self.steps.trades.market
        held = self.live.market
        if not (isinstance(own, LocalVol) and isinstance(held, LocalVol)):
            return False
        return (
            self.day == 0
            and own.for_assets(own.surface) == held.for_assets(held.surface)
            and own.sticky == held.sticky
            and {"vol", "spot_change"} <= self.problem.ranges.keys()
        )

    def fitted(self) -> "Projection":
        """With the pricer's numbers that come nearest the rows' market, by least squares over the steps."""
        times = self.steps.times
        weights = times.diff() * times[1:] / (times.diff() * times[1:].square()).sum()

        def slope(excess: Tensor) -> Tensor:
            return excess.cumsum(-1) @ weights

        own = self.of_rows(None)
        values = self.live.values()
        fit = self.with_numbers(corr=own.corr)
        fit = fit.with_numbers(rate=values["rate"] + slope(own.interest - fit.of_pricer(None).interest))
        fit = fit.with_numbers(dividend=values["dividend"] - slope(own.growth - fit.of_pricer(None).growth))
        trades = self.steps.trades
        if isinstance(trades.market, LocalVol):
            changes = spot_changes(replace(self.live, spot=trades.spot))
            fit = fit.with_numbers(vol=trades.market.vol, spot_change=changes.clamp(-0.9, 9))
        return fit if fit.has_the_same_surfaces() else fit._with_vols_fitted()

    def _with_vols_fitted(self) -> "Projection":
        """Gauss-Newton with the first slopes. Each asset has its own numbers, so one nudge serves them all."""
        names = [name for name in ("vol", "spot_change") if name in self.problem.ranges]
        if not names:
            return self
        times = self.steps.times
        weights = (times.diff() * times[1:] / times[-1] ** 2).sqrt()[:, None]

        def features(profile: Profile) -> Tensor:
            return (weights * profile.black_vols(times)).flatten(2)

        def at(numbers: Tensor) -> Tensor:
            return features(self.of_pricer(_FITTED_LEVELS, **dict(zip(names, numbers.unbind(2)))))

        target = features(self.of_rows(_FITTED_LEVELS))
        values = self.live.values()
        numbers = torch.stack([values[name].expand_as(self.live.spot) for name in names], 2)
        eye = torch.eye(len(names), dtype=torch.float64)
        found = at(numbers)
        slopes = torch.stack([(at(numbers + _NUDGE * unit) - found) / _NUDGE for unit in eye], 3)
        inverse = torch.linalg.solve(slopes.mT @ slopes + _RIDGE * eye, slopes.mT)
        for done in range(_ROUNDS):
            found = at(numbers) if done else found
            numbers = (numbers + (inverse @ (target - found)[..., None])[..., 0]).clamp(-0.9, 5)
        return self.with_numbers(**dict(zip(names, numbers.unbind(2))))
