"""An exercise rule and a hedge, fitted backwards by least squares (Longstaff and Schwartz, 2001).

On each date, what a path goes on to collect is regressed on functions of its state and on the next step's gains
of a few portfolios (Potters, Bouchaud and Sestovic, 2001). The gains have mean zero, so taking them out leaves
the same value with far less noise.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.engines.early_exercise.features import Features, features
from pricing_nn.engines.early_exercise.structure import unbounded_in, worth_stopping
from pricing_nn.problem import Trades

_KNOTS = (0.02, 0.1, 0.25, 0.42, 0.58, 0.75, 0.9, 0.98)  # quantiles of the moneyness
_HEAD_START = 0.16  # of the middle date's time: the paths begin as dispersed as if they were that old
_NEAR = 0.2  # the share of paths that count as near the boundary


@dataclass(frozen=True)
class Basis:
    """Smooth hinges in the moneyness, and low powers of the other features, scaled to one date's paths."""

    knots: Tensor
    softness: Tensor
    centre: Tensor
    spread: Tensor
    rich: bool

    @classmethod
    def of(cls, sample: Features, rich: bool) -> "Basis":
        knots = sample.moneyness[:4096].quantile(sample.moneyness.new_tensor(_KNOTS))
        softness = (torch.gradient(knots)[0] / 3).maximum(0.01 * (knots[-1] - knots[0])).clamp(min=1e-12)
        centre = sample.others.mean(0)
        # A feature that only rounding moves is left out.
        spread = sample.others.std(0)
        return cls(knots, softness, centre, spread.where(spread > 1e-9 * centre.abs(), torch.inf), rich)

    def __call__(self, state: Features) -> tuple[Tensor, Tensor]:
        """The columns (k, .) for the value, and those for the size of each portfolio."""
        beyond = (state.moneyness[:, None] - self.knots) / self.softness
        hinges = torch.nn.functional.softplus(beyond) * self.softness
        steps = beyond.sigmoid()
        others = ((state.others - self.centre) / self.spread).clamp(-6, 6)
        one = torch.ones_like(beyond[:, :1])
        columns = [one, state.moneyness[:, None], hinges, others, others * hinges[:, 1:2]]
        if self.rich:
            columns += [others * hinges[:, 4:5], others * steps[:, 3:4], others.square()]
        return torch.cat(columns, 1), torch.cat([one, steps[:, 1:-1], others], 1)


@dataclass(frozen=True)
class Wait:
    """From one date to the next."""

    trade: Trades  # in a flat market that has the rates of that time
    years: float
    years_left: float  # from its start to maturity
    drops: Tensor | float = 0.0  # (1, d): what cash dividends take off the forwards

    def features(self, spot: Tensor) -> Features:
        return features(self.trade, spot, (self.years, self.years_left))

    def claim(self, spot: Tensor) -> tuple[Tensor, Tensor]:
        """(k,): the payoff over the level at spots (k, d), and where it may be worth taking before the wait."""
        trade = self.trade
        claim = trade.payoff(spot[:, None])
        open_ = worth_stopping(trade, spot[:, None], claim, trade.rows(self.years), self.drops)
        return claim[:, 0] / trade.level(), open_[:, 0]


@dataclass(frozen=True)
class Decision:
    """What to do on one date. Its coefficients are in units of the trade's level."""

    wait: Wait
    basis: Basis
    holding: Tensor  # of the value of holding on, which is right only near the boundary
    hedge: Tensor  # (columns, portfolios)

    def __call__(self, spot: Tensor) -> tuple[Tensor, Tensor]:
        """At spots (k, d): whether to stop, and if not the money (k, d) to hold in each asset."""
        state = self.wait.features(spot)
        values, sizes = self.basis(state)
        claim, open_ = self.wait.claim(spot)
        position = ((sizes @ self.hedge)[:, :, None] * state.portfolios).sum(1)
        return open_ & (claim >= values @ self.holding), position * self.wait.trade.level()


def _regress(columns: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    weighted = columns * weight[:, None]
    gram = weighted.T @ columns
    ridge = 1e-9 * gram.diagonal() + 1e-100  # some columns repeat others
    return torch.linalg.solve(gram + ridge.diag_embed(), weighted.T @ target)


def _near_the_boundary(values: Tensor, target: Tensor, claim: Tensor, holding: Tensor) -> Tensor:
    """Refits the value of holding on twice, favouring the paths whose decision the last fit left close."""
    for _ in range(2):
        margin = (claim - values @ holding).abs()
        near = margin[:4096].quantile(_NEAR) + 1e-12
        holding = _regress(values, target, 1 / (1 + (margin / near).square()))
    return holding


def head_start_for(years: list[float]) -> float:
    return _HEAD_START * years[(len(years) - 1) // 2]


def fit_decision(
    wait: Wait, spot: Tensor, returns: Tensor, cash: Tensor, rich: bool
) -> tuple[Decision, Tensor]:
    """The decision before `wait`, and what each path then collects (k,), less its hedge's gains.

    `spot` (k, d) is on that date, and `returns` (k, d) over the wait have mean zero. `cash` (k,) is what each path
    collects from the next date on, over the level.
    """
    trade = wait.trade
    cash = cash * trade.market.discount(trade.rows(wait.years))
    state = wait.features(spot)
    basis = Basis.of(state, rich)
    values, sizes = basis(state)
    gains = (state.portfolios * returns[:, None]).sum(2)
    columns = torch.cat([values, (sizes[:, :, None] * gains[:, None]).flatten(1)], 1)
    # Without the weights, a few paths that have soared would decide the fit.
    growing = unbounded_in(trade)[0].to(trade.spot) / (trade.n_assets * trade.level())
    coefficients = _regress(columns, cash, (1 + spot @ growing) ** -2)
    holding, hedge = coefficients.tensor_split([values.shape[1]])
    cash = cash - columns[:, values.shape[1] :] @ hedge

    claim, open_ = wait.claim(spot)
    if open_.sum() > 8 * len(holding):
        holding = _near_the_boundary(values[open_], cash[open_], claim[open_], holding)
    progress.tick()
    decision = Decision(wait, basis, holding, hedge.view(sizes.shape[1], -1))
    return decision, torch.where(open_ & (claim >= values @ holding), claim, cash)


def fit_rule(
    trade: Trades, years: list[float], n_paths: int, rng: np.random.Generator, rich: bool
) -> list[Decision]:
    """A decision for today and for each of `years` but the last, which is the maturity. Today's only hedges.

    The paths are drawn backwards along a Brownian bridge, so only one date's are ever held. They begin
    dispersed, so that the first dates' rule is right on all sides of today's spot.
    """
    market, d = trade.gbm, trade.n_assets
    loadings = market.loadings()[0]
    drift = market.growth() - market.vol.square() / 2
    head_start = head_start_for(years)

    def shocks() -> Tensor:
        return torch.from_numpy(rng.standard_normal((n_paths, d))).to(trade.spot) @ loadings.T

    noise = math.sqrt(head_start + years[-1]) * shocks()
    cash = trade.payoff((trade.spot * torch.exp(drift * years[-1] + noise))[:, None])[:, 0] / trade.level()
    rule = []
    for time, later in reversed(list(zip([0.0, *years], years))):
        step = later - time
        share = (head_start + time) / (head_start + later)
        move = (1 - share) * noise - math.sqrt(share * step) * shocks()
        noise = noise - move
        spot = trade.spot * torch.exp(drift * time + noise)
        returns = torch.expm1(move - market.vol.square() / 2 * step)  # over the forwards
        decision, cash = fit_decision(Wait(trade, step, years[-1] - time), spot, returns, cash, rich)
        rule.append(decision)
    return rule[::-1]
