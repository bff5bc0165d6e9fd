"""Least squares on the market's own paths, under curves, cash dividends, quantos and local volatility.

The rule is that of GBM, with each wait's own rates. Its hedge is in the Brownian motions that drive the paths, so
its gains have mean zero whatever the market. The best times to exercise are stationary, so first-order Greeks hold
them still, and difference the payoff on bumped paths.

An American also gets a date just before each ex-date, and one on it. Gamma moves one spot at a time.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts import American, Grid
from pricing_nn.engines.early_exercise.pathwise import regular
from pricing_nn.engines.early_exercise.rule import Wait, fit_decision, head_start_for
from pricing_nn.engines.early_exercise.simulation import GROUPS, Simulation, grouped, path_counts
from pricing_nn.engines.early_exercise.walk import Rule
from pricing_nn.engines.engine import Effort
from pricing_nn.markets import GBM, Carried
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import power_of_two
from pricing_nn.values import SIGMAS

MOST_ASSETS = 20  # since whole paths are held, and every bump takes its own

_BUMP = 1e-4  # of a spot or the maturity; or in a volatility, a rate or a correlation
_JUST_BEFORE = 1 - 1e-5  # of an ex-date
_NUMBERS_FITTED = 2**24  # paths x steps x assets, held at once
_NUMBERS_FOLLOWED = 2**21  # likewise
_NUMBERS_A_PATH = 64  # those simulated in all, for each of `max_paths`


def _wait(trade: Trades, time: float, later: float) -> Wait:
    market = trade.market
    assert isinstance(market, Carried)
    ends = trade.spot.new_tensor([[time, later]])
    years = later - time
    rate = market.accrued(ends).diff() / years
    log_growth = market.log_mean_growth(ends)
    variances = [market.typical_vol(trade.spot, end).square() * end for end in ends.T]
    vol = ((variances[1] - variances[0]) / years).relu().sqrt()
    flat = GBM(vol, rate[:, 0], rate - log_growth.diff()[..., 0] / years, market.corr)
    drops = market.dividends_paid(ends).diff()[..., 0] * log_growth[..., 1].exp()
    return Wait(replace(trade, market=flat), years, trade.maturity.item() - time, drops)


def _beside_ex_dates(trade: Trades) -> list[float]:
    """An American call may be exercised just before a drop, and a put just after."""
    assert isinstance(trade.market, Carried)
    if not isinstance(trade.contract.exercise, American):
        return []
    maturity = trade.maturity.item()
    due = [time for time in trade.market.ex_dates()[0][0].tolist() if 0 < time * _JUST_BEFORE < maturity]
    return [time * _JUST_BEFORE for time in due] + [time for time in due if time < maturity]


class SteppedSimulation(Simulation):
    """Shapes: p is paths, k today and the schedule's dates, d assets; normals are (d, p, steps)."""

    def __init__(self, trade: Trades, names: Sequence[str], effort: Effort) -> None:
        if "corr_delta" in names:
            trade = regular(trade, least_eigenvalue=2 * _BUMP)
        maturity = trade.maturity.item()
        super().__init__(trade, _wait(trade, 0.0, maturity).trade, names, effort)
        self._add_dates(_beside_ex_dates(trade))
        self.years = [0.0, *self.schedule.fine]
        dates = Grid(tuple(time / maturity for time in self.years), maturity)
        self.whole_steps = dates.stepped(math.ceil(trade.market.steps_a_year / 2))
        self.grid = self.whole_steps.halved() if trade.market.steps_a_year else dates

        size = trade.n_assets * self.grid.fine.n_steps
        n_fitted, batch, most = path_counts(trade, len(self.schedule.fine), effort)
        n_walks = 2 + len(list(self._bumps())) + 4 * trade.n_assets * self._is_curved()
        self.batch = max(2**10, min(batch, power_of_two(max(1, _NUMBERS_FOLLOWED // size))))
        self.most = max(self.batch, min(most, _NUMBERS_A_PATH * effort.max_paths // (size * n_walks)))
        self._fit(max(2**11, min(n_fitted, _NUMBERS_FITTED // size)), stream(effort.seed, "rule"))

    def _add_dates(self, added: list[float]) -> None:
        """They take the place of dates that rounding cannot tell from them."""
        maturity = self.trade.maturity.item()

        def joined(dates: list[float]) -> list[float]:
            apart = [time for time in dates if all(abs(time - own) > 1e-7 * maturity for own in added)]
            return sorted({*apart, *added, maturity})

        self.schedule = replace(
            self.schedule, fine=joined(self.schedule.fine), coarse=joined(self.schedule.coarse)
        )

    def _is_curved(self) -> bool:
        return any(name.startswith("gamma") for name in self.names)

    def _times(self, trade: Trades) -> Tensor:
        """(1, k): the dates of `trade`, which may have aged. An American's keep their places beside the ex-dates."""
        years = trade.spot.new_tensor([self.years])
        if trade.contract.has_listed_dates:
            speeds = years.sign()
        else:
            speeds = (years / min(_beside_ex_dates(self.trade), default=self.years[-1])).clamp(max=1)
        return years - speeds * (self.trade.maturity - trade.maturity)

    def _spots(self, trade: Trades, normals: Tensor, grid: Grid) -> Tensor:
        """(p, k, d)."""
        progress.tick()
        return trade.market.simulate(
            trade.spot, grid.divided(self._times(trade)), normals, grid.fine_columns
        )[:, 0]

    def _normals(self, n_paths: int, rng: np.random.Generator) -> Tensor:
        shape = (self.trade.n_assets, n_paths, self.grid.fine.n_steps)
        return torch.from_numpy(rng.standard_normal(shape)).to(self.trade.spot)

    def _motion(self, normals: Tensor) -> Tensor:
        """(p, k, d): the correlated Brownian motions."""
        moves = normals * self.grid.divided(self._times(self.trade)).diff().sqrt()
        motion = torch.nn.functional.pad(moves.cumsum(2), (1, 0))[..., self.grid.fine_columns]
        return motion.permute(1, 2, 0) @ self.flat.gbm.factor()[0].T

    def _returns(self, wait: Wait, motion: Tensor, column: int, later: int) -> Tensor:
        """(p, d): lognormal ones of mean zero over `wait`, which is from one column of the dates to a later."""
        vol = wait.trade.gbm.vol
        return torch.expm1(vol * (motion[:, later] - motion[:, column]) - vol.square() / 2 * wait.years)

    def _fit(self, n_paths: int, rng: np.random.Generator) -> None:
        """The first step is exaggerated, so that the first dates' rule is right on all sides of today's spots."""
        trade, schedule = self.trade, self.schedule
        normals = self._normals(n_paths, rng)
        first_step = self.grid.fine.fractions[1] * self.grid.maturity
        normals[..., 0] *= math.sqrt(1 + head_start_for(schedule.fine) / first_step)
        spots = self._spots(trade, normals, self.grid)
        motion = self._motion(normals)

        def fit(dates: list[float], count: int, rich: bool) -> Rule:
            cash = trade.payoff(spots[:count, -1:])[:, 0] / trade.level()
            rule = {}
            for time, later in reversed(list(pairwise([0.0, *dates]))):
                wait = _wait(trade, time, later)
                column = self.years.index(time)
                returns = self._returns(wait, motion[:count], column, self.years.index(later))
                rule[time], cash = fit_decision(wait, spots[:count, column], returns, cash, rich)
            return rule

        self.best = fit(schedule.fine, n_paths, True)
        self.sparse = fit(schedule.coarse, n_paths, True) if schedule.weight else None
        self.crude = fit(schedule.coarse, n_paths // 2, False)

    def _follow(self, rule: Rule, spots: Tensor, motion: Tensor) -> tuple[Tensor, Tensor]:
        """(p,) each: the column on which each path is exercised or ends, and its hedge's discounted gains."""
        last = len(self.years) - 1
        alive = torch.arange(len(spots), device=spots.device)
        stops = torch.full_like(alive, last)
        gains = spots.new_zeros(len(spots))
        discounts = torch.exp(-self.trade.market.accrued(self._times(self.trade)))[0]
        for column, later in pairwise([*sorted(map(self.years.index, rule)), last]):
            decision = rule[self.years[column]]
            stopping, position = decision(spots[alive, column])
            stopping &= column > 0  # today's choice is made on the paths' mean
            stops[alive[stopping]] = column
            alive = alive[~stopping]
            if not len(alive):
                break
            returns = self._returns(decision.wait, motion, column, later)[alive]
            gains[alive] += discounts[column] * (position[~stopping] * returns).sum(1)
        return stops, gains

    def _collected(self, trade: Trades, spots: Tensor, stops: Tensor) -> Tensor:
        """(r, GROUPS): the mean discounted payoffs on the columns `stops` (r, p) of several rules."""
        discounts = torch.exp(-trade.market.accrued(self._times(trade)))[0]
        stopped = spots[torch.arange(len(spots), device=spots.device), stops]
        return (
            grouped((discounts[stops] * trade.payoff(stopped.flatten(0, 1)[:, None]).view(stops.shape)).T)
            .mean(0)
            .T
        )

    def _bumps(self) -> Iterator[tuple[str, tuple[int, ...], Trades, float]]:
        """For each entry of each first-order Greek: its name, its assets, the bumped trade, and the bump."""
        trade, d = self.trade, self.trade.n_assets
        values = trade.values()
        steps = _BUMP * torch.eye(d).to(trade.spot)
        if "theta" in self.names:
            years = min(_BUMP * self.years[-1], self.years[1] / 2)
            yield "theta", (), trade.aged(trade.rows(years)), years
        if "rho" in self.names:
            yield "rho", (), trade.with_values(rate=values["rate"] + _BUMP), _BUMP
        for i, step in enumerate(steps):
            if "delta" in self.names:
                yield (
                    "delta",
                    (i,),
                    trade.with_values(spot=trade.spot * (1 + step)),
                    _BUMP * trade.spot[0, i].item(),
                )
            if "vega" in self.names:
                yield "vega", (i,), trade.with_vol_shifted(step[None]), _BUMP
            if "dividend_rho" in self.names:
                yield "dividend_rho", (i,), trade.with_values(dividend=values["dividend"] + step), _BUMP
        for i, j in combinations(range(d), 2) if "corr_delta" in self.names else ():
            pair = steps[i, :, None] * steps[j] / _BUMP
            yield "corr_delta", (i, j), trade.with_values(corr=values["corr"] + pair + pair.T), _BUMP

    def _gamma(self, rule: Rule, move: Tensor, normals: Tensor, motion: Tensor) -> Tensor:
        """(GROUPS, d, d): the change in delta as each spot moves by its `move` (1, d), and the rule sees that."""
        d = self.trade.n_assets
        gamma = move.new_zeros(GROUPS, d, d)
        steps = torch.eye(d).to(move)
        for i, sign in ((i, sign) for i in range(d) for sign in (1, -1)):
            moved = self.trade.with_values(spot=self.trade.spot + sign * move * steps[i])
            spots = self._spots(moved, normals, self.grid)
            stops = self._follow(rule, spots, motion)[0][None]
            price = self._collected(moved, spots, stops)[0]
            for j in range(d) if "gamma" in self.names else [i]:
                bumped = moved.with_values(spot=moved.spot * (1 + _BUMP * steps[j]))
                change = self._collected(bumped, self._spots(bumped, normals, self.grid), stops)[0] - price
                gamma[:, i, j] += sign * change / (_BUMP * moved.spot[0, j]) / (2 * move[0, i])
        return (gamma + gamma.mT) / 2

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]:
        trade = self.trade
        normals = self._normals(self.batch // 2, rng)
        normals = torch.cat([normals, -normals], 1)
        spots = self._spots(trade, normals, self.grid)
        motion = self._motion(normals)
        walks = [self._follow(rule, spots, motion) for rule in (self.best, self.sparse, self.crude) if rule]
        stops, gains = (torch.stack(part) for part in zip(walks[0], walks[-2], walks[-1]))
        collected = self._collected(trade, spots, stops)
        european = self._collected(trade, spots, torch.full_like(stops, len(self.years) - 1))
        samples = {"price": collected - grouped(gains.T).mean(0).T}
        samples["premium"] = samples["price"] - european
        if self.grid.substeps:
            joined = (normals[..., ::2] + normals[..., 1::2]) / math.sqrt(2)
            samples["gap"] = collected - self._collected(
                trade, self._spots(trade, joined, self.whole_steps), stops
            )

        axes = trade.greek_axes()
        for name in set(self.names) & set(axes):
            samples[name] = collected.new_zeros(3, GROUPS, *[trade.n_assets] * axes[name])
        for name, assets, bumped, bump in self._bumps():
            slope = (
                self._collected(bumped, self._spots(bumped, normals, self.grid), stops) - collected
            ) / bump
            by_assets = samples[name].movedim((0, 1), (-2, -1))
            by_assets[assets] = slope
            by_assets[assets[::-1]] = slope
        if (
            self._is_curved()
        ):  # the crude rule's bump is larger, so that its difference shows the bump's bias too
            best = self._gamma(self.best, self.bump(), normals, motion)
            gamma = torch.stack([best, best, self._gamma(self.crude, 1.5 * self.bump(), normals, motion)])
            samples |= {"gamma": gamma, "gamma_diagonal": gamma.diagonal(0, 2, 3)}
        return samples

    def step_bias(self, name: str, means: dict[str, Tensor]) -> Tensor | float:
        """Of the price, from whole steps against halved ones. A Greek's is within what all rules miss alike."""
        if name != "price" or "gap" not in means:
            return 0.0
        gaps = means["gap"][:GROUPS]
        return gaps.mean().abs() + SIGMAS * gaps.std() / math.sqrt(GROUPS)
