"""Europeans, Americans, Bermudans and barriers on one asset, which are read off the solution of their PDE."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.one_factor.settled import is_settled
from pricing_nn.engines.one_factor.terms import Barrier, barriers_of, dates_of, knock_in_whole, was_hit
from pricing_nn.exposures.assets import drops_of, with_curves
from pricing_nn.exposures.positions import Position, Worth
from pricing_nn.exposures.solutions import solved
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.problem import Trades


class OnMesh(Position):
    """The holder exercises when that is best: an American is looked at once a day, and just before each dividend.

    Between two steps a continuous barrier is hit with the chance that a Brownian bridge gives.
    """

    method = "finite_differences"

    def __init__(self, trade: Trades) -> None:
        self._market = with_curves(trade.market)
        super().__init__(replace(trade, market=self._market))
        self._barriers = barriers_of(trade)
        self._whole = knock_in_whole(trade)
        self._is_american = isinstance(trade.contract.exercise, American)
        self._is_continuous = any(barrier.dates is None for barrier in self._barriers)

    def _listed(self) -> np.ndarray:
        """The dates of exercise, or those on which its barriers are watched."""
        grid = self.trade.grid()
        return grid.maturity * np.array(grid.fractions)[grid.columns(dates_of(self.trade) or ())]

    def dates(self) -> np.ndarray:
        maturity = self.trade.maturity.item()
        days = np.arange(365 * maturity) if self._is_american or self._is_continuous else np.empty(0)
        return np.concatenate([self._listed(), days / 365, [maturity]])

    def lay_on(self, timeline: Timeline) -> None:
        super().lay_on(timeline)
        trade = self.trade
        self._drops = drops_of(self._market, timeline).tolist()
        is_always_watched = self._is_american or self._is_continuous
        self._looks = range(self.last_step + 1) if is_always_watched else set(timeline.steps(self._listed()))
        self.steps = {*self._looks, self.last_step}

        before_the_end = range(min(self.last_step, len(timeline.walked)))
        read = {step for step in before_the_end if step in timeline.exposures}
        if isinstance(trade.contract.exercise, Bermudan):
            read |= {step for step in before_the_end if step in self._looks}
        if self._is_american:
            read |= {step for step in before_the_end if self._drops[step]}
        # A knock-in is a European less a knock-out, which is the `_part`. For any other trade the part is all.
        self._part = None
        if self.last_step and not is_settled(trade):
            self._part = solved(trade, timeline, read, before_the_end if self._is_american else ())
        if self.last_step and self._whole:
            self._european = solved(replace(trade, contract=self._whole), timeline, read, ())
        if self.last_step and self._is_continuous:
            times = trade.spot.new_tensor(timeline.times[: self.last_step + 1])
            self._variances = [self._variances_at(barrier, times) for barrier in self._barriers]

    def _variances_at(self, barrier: Barrier, times: Tensor) -> list[float]:
        """Of the log spot over each step, at the barrier."""
        middle = (times[1:] + times[:-1]) / 2
        each = self.trade[torch.zeros_like(middle, dtype=torch.long)]
        market: Any = each.market
        yearly = market.spot_variance(each.spot, middle, barrier.level.expand(len(middle))[:, None])
        return (yearly[:, 0] * times.diff()).clamp(min=1e-30).tolist()

    def start(self, n_paths: int, seed: int) -> None:
        self._is_open = (~was_hit(self.trade)).expand(n_paths)  # neither hit nor exercised
        self._previous = self.trade.spot[0].expand(n_paths)
        self._generator = torch.Generator(self.trade.spot.device).manual_seed(seed)

    def _is_hit(self, step: int, spot: Tensor) -> Tensor:
        """Trades on one underlying draw the same luck, so the same barrier is hit for all of them."""
        payoff: Any = self.trade.payoff
        is_hit = payoff.is_hit(spot[:, None])[:, 0]
        if self._is_continuous and step:
            luck = torch.rand(len(spot), generator=self._generator, device=spot.device)
            before_the_drop = spot + self._drops[step]
            for barrier, variances in zip(self._barriers, self._variances):
                clearances = (self._previous / barrier.level).log() * (before_the_drop / barrier.level).log()
                chance = (-2 * clearances / variances[step - 1]).exp()
                is_hit = is_hit | ((luck if barrier.side == 1 else 1 - luck) < chance)
        self._previous = spot
        return is_hit

    def _claim(self, spot: Tensor) -> Tensor:
        return self.trade.payoff(spot[:, None, None])[:, 0]

    def _exercise(self, step: int, spot: Tensor) -> tuple[Tensor, Tensor]:
        """Where it is exercised, and for what."""
        claim = self._claim(spot)
        is_last = step == self.last_step
        if self._is_american and self._drops[step]:
            claim = claim.maximum(self._claim(spot + self._drops[step]))
        if is_last:
            return torch.ones_like(self._is_open), claim
        assert self._part
        if self._is_american and not self._drops[step]:
            return self._part.is_exercised(step, spot), claim
        return (claim >= self._part.at(step, spot)[0]) & (claim != 0), claim

    def pay(self, step: int, spot: Tensor) -> Tensor:
        payoff: Any = self.trade.payoff
        cash = torch.zeros_like(spot[:, 0])
        if step in self._looks or (step == self.last_step and not payoff.path_dependent):
            if payoff.path_dependent:
                ends, amount = self._is_hit(step, spot[:, 0]), payoff.at_hit()
            else:
                ends, amount = self._exercise(step, spot[:, 0])
            cash = (self._is_open & ends) * amount
            self._is_open = self._is_open & ~ends
        if step == self.last_step and payoff.path_dependent:
            if_hit = payoff.option(spot) if self._whole else 0.0
            cash = cash + torch.where(self._is_open[:, None], payoff.if_never_hit(spot), if_hit)[:, 0]
        return cash

    def worth(self, step: int, spot: Tensor, cash: Tensor) -> Worth:
        part = self._part.at(step, spot[:, 0]) * self._is_open if self._part else spot.new_zeros(2, len(spot))
        if not self._whole:
            return Worth(cash + part[0], part[1])
        european = self._european.at(step, spot[:, 0])
        return Worth((european[0] - part[0]).relu(), european[1] + part[1])
