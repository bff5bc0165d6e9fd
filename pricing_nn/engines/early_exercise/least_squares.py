"""Early exercise on many assets: a fitted rule, followed on fresh paths.

No rule beats the best one, so on its own dates this is a lower bound. Two poorer rules on the same paths measure
how far it falls short. One has every other date, which shows what the missing dates are worth. The other also
has a smaller basis and fewer paths, which shows how much the result still owes to the fit.

The error is the sum of three standard errors, half of the extrapolation over the dates, the change under the cruder
rule, what all rules miss alike, and what no path saw. The middle three are doubled unless the payoff is known to be
convex, and a Greek's first four are 1.3 times as large.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pricing_nn.calculus.tolerances import greek_aim
from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.early_exercise.pathwise import Payouts, claim_and_exposure, regular
from pricing_nn.engines.early_exercise.refinement import Solution, aim, bounded
from pricing_nn.engines.early_exercise.rule import fit_rule
from pricing_nn.engines.early_exercise.simulation import GROUPS, Simulation, grouped, path_counts
from pricing_nn.engines.early_exercise.stepped import MOST_ASSETS, SteppedSimulation
from pricing_nn.engines.early_exercise.structure import (
    is_convex,
    pool_like_assets,
    unbounded_in,
    within_bounds,
)
from pricing_nn.engines.early_exercise.today import exercised_today, payoff_greeks
from pricing_nn.engines.early_exercise.walk import Rule, Stops, Walk, walk
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.markets import CurveGBM, LocalVol
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import joined
from pricing_nn.values import Estimate, sigmas

_PREMIUM_SHARE = 0.01  # of the early-exercise premium: what all three rules may lose alike
_BIAS_SHARE = 0.5  # of a Greek's aim, likewise
_SKEW = (
    1.3  # on a Greek's error: the few paths whose decision is close carry it, so its misses are not normal
)


class _ExactSimulation(Simulation):
    """Under GBM, whose paths are drawn one date at a time."""

    def __init__(self, trade: Trades, names: Sequence[str], effort: Effort) -> None:
        super().__init__(trade, trade, names, effort)
        self.factor = trade.gbm.factor()
        fine, coarse = self.schedule.fine, self.schedule.coarse
        n_paths, self.batch, self.most = path_counts(trade, len(fine), effort)

        def fit(name: str, years: list[float], n_paths: int, rich: bool) -> Rule:
            return dict(zip([0.0, *years], fit_rule(trade, years, n_paths, stream(effort.seed, name), rich)))

        self.best = fit("rule", fine, n_paths, True)
        self.sparse = fit("sparse rule", coarse, n_paths, True) if self.schedule.weight else None
        self.crude = fit("crude rule", coarse, n_paths // 2, False)

    def pooled(self, means: dict[str, Tensor]) -> dict[str, Tensor]:
        return pool_like_assets(self.trade, means)

    def _discount(self, stops: Stops) -> Tensor:
        return grouped(self.trade.market.discount(stops.years)) * GROUPS / len(stops.years)

    def _means(self, stops: Stops, paths: Walk) -> dict[str, Tensor]:
        """(GROUPS, ...): the price and first-order Greeks of holding on today."""
        trade, market = self.trade, self.trade.gbm
        spot, years, discount = grouped(stops.spot), grouped(stops.years), self._discount(stops)
        price = (discount * trade.payoff(spot)).sum(0) - grouped(stops.hedge).mean(0)
        if "price" in self.names:
            return {"price": price}
        payouts = Payouts.of(trade, spot, grouped(stops.motion), years, discount)
        greeks = payouts.greeks(trade, self.factor)
        if trade.contract.has_listed_dates:  # they all come nearer, so only the first step shrinks
            shocks = grouped(paths.first_motion @ self.factor[0].T) / (2 * self.schedule.fine[0])
            speed = market.growth() + market.vol * (shocks - market.vol / 2)
            exposure = discount[..., None] * claim_and_exposure(trade, spot)[1]
            greeks["theta"] = market.rate * price - (exposure * speed).sum((0, 2))
        return {"price": price} | {name: greeks[name] for name in self.names if name in greeks}

    def _gammas(self, bumped: list[Stops], start: Tensor, move: Tensor) -> dict[str, Tensor]:
        """Each path moves every spot at once, with random signs (Spall, 1992), so two walks give all of gamma."""

        def delta(stops: Stops, start: Tensor) -> Tensor:
            exposure = claim_and_exposure(self.trade, grouped(stops.spot))[1]
            return self._discount(stops)[..., None] * exposure / grouped(start)

        up, down = bumped
        change = (delta(up, start + move) - delta(down, start - move)) / 2
        gammas = {"gamma_diagonal": (change / grouped(move)).sum(0)}
        if "gamma" in self.names:
            gamma = torch.einsum("kni,knj->nij", change, 1 / grouped(move))
            gammas["gamma"] = (gamma + gamma.mT) / 2
        return {name: gamma for name, gamma in gammas.items() if name in self.names}

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]:
        trade = self.trade
        start = trade.spot.expand(self.batch, -1)
        starts = [(rule, start) for rule in (self.best, self.sparse, self.crude) if rule]
        n_rules = len(starts)
        curved = any(name.startswith("gamma") for name in self.names)
        move = self.bump() * torch.from_numpy(rng.choice([-1.0, 1.0], start.shape)).to(start)
        if curved:  # the crude rule's bump is larger, so that its difference shows the bump's bias too
            starts += [(self.best, start + move), (self.best, start - move)]
            starts += [(self.crude, start + 1.5 * move), (self.crude, start - 1.5 * move)]
        paths = walk(trade, self.schedule.fine, starts, rng)
        means = [self._means(stops, paths) for stops in paths.stops[:n_rules]]
        best, sparse, crude = means[0], means[-2], means[-1]
        if curved:
            gammas = self._gammas(paths.stops[-4:-2], start, move)
            best, sparse = best | gammas, sparse | gammas
            crude = crude | self._gammas(paths.stops[-2:], start, 1.5 * move)
        european = trade.discount() * trade.payoff(grouped(start * paths.last_growth)).mean(0)
        samples = {name: torch.stack([best[name], sparse[name], crude[name]]) for name in best}
        return samples | {"premium": samples["price"] - european}


def _unseen(name: str, value: Tensor, trade: Trades, n_paths: int) -> Tensor:
    """What the paths may have missed altogether: a rare exercise, or the soaring that carries a vast variance.

    An asset's mean comes from as many standard deviations out as its width, and paths reach about 3.5.
    """
    width = trade.gbm.vol * trade.maturity.sqrt()
    soaring = cdf(2 * (width - 3.5)) * unbounded_in(trade)
    sizes = (trade.spot * getattr(trade.payoff.shape(), "weights", 1.0)).abs() / trade.level()
    share = (soaring * sizes).sum() + 3 / n_paths * sizes.amax().clamp(min=1)
    if name == "price":
        unit = trade.level() * width.amax().clamp(max=1)
    else:  # the level, for a unit move of the input
        unit = 1e3 * greek_aim(name, torch.zeros_like(value), trade) * trade.maturity.clamp(min=1)
    return share * unit + soaring.amax() * value.abs()


def _judged(
    name: str, means: dict[str, Tensor], trade: Trades, weight: float
) -> tuple[Tensor, Tensor, Tensor]:
    """A quantity's value (1, ...), its statistical error, and its bias. `weight` is the schedule's."""
    best, sparse, crude = means[name].unflatten(0, (3, GROUPS))
    extrapolated = best + weight * (best - sparse)
    value = extrapolated.mean(0, True)
    noise = sigmas(GROUPS - 1) * extrapolated.std(0, keepdim=True) / math.sqrt(GROUPS)
    missing_dates = 0.5 * weight * (best - sparse).mean(0).abs()
    misfit = (sparse - crude).mean(0).abs()
    if name == "price":
        shared = _PREMIUM_SHARE * means["premium"].mean().abs()
    else:
        shared = _BIAS_SHARE * greek_aim(name, value, trade)
    # The exercise region of a payoff that is not convex may be thin, and then the basis fits it less well.
    bias = (missing_dates + misfit + shared) * (1 if is_convex(trade) else 2)
    safety = 1 if name == "price" else _SKEW
    return value, safety * noise, safety * bias


def _holding_on(simulation: Simulation, effort: Effort) -> Solution:
    """Takes batches of paths until the noise meets each aim, or is lost in the bias."""
    trade, names = simulation.trade, simulation.names
    rng = stream(effort.seed, "paths")
    doubts = simulation.doubts(rng)
    totals: dict[str, Tensor] = {}
    solution = {}
    for count in range(1, simulation.most // simulation.batch + 1):
        totals = {name: totals.get(name, 0) + sample for name, sample in simulation.sample(rng).items()}
        means = {name: (total / count).flatten(0, 1) for name, total in totals.items()}
        means = simulation.pooled(means)
        settled = {}
        for name in dict.fromkeys(["price", *names]):
            value, noise, bias = _judged(name, means, trade, simulation.schedule.weight)
            bias = (
                bias + doubts.get(name, 0) + _unseen(name, value, simulation.flat, count * simulation.batch)
            )
            bias = bias + simulation.step_bias(name, means)
            solution[name] = bounded(value, noise + bias)
            settled[name] = ((noise + bias <= aim(name, value, trade, effort)) | (noise < bias / 2)).all()
        if all(settled[name] for name in names):
            break
    return solution


def _solve(simulation: Simulation, effort: Effort) -> Solution:
    trade, names = simulation.trade, simulation.names
    solution = _holding_on(simulation, effort)
    if "price" not in names and trade.contract.can_be_claimed_today:
        holding, wait = solution["price"], simulation.best[0.0].wait
        exercised = exercised_today(wait.trade, holding.value, trade.rows(wait.years), wait.drops)
        # Either choice may be the right one. With dates close together, `doubts` has counted that already.
        close = (trade.payoff(trade.spot) - holding.value).abs() < holding.error
        open_ = close & (exercised | (simulation.schedule.weight == 0))
        for name, claimed in payoff_greeks(trade, {name: solution[name].value for name in names}).items():
            held = solution[name]
            error = held.error + open_ * (claimed - held.value).abs()
            solution[name] = bounded(claimed if exercised else held.value, error)
    return within_bounds(trade, {name: solution[name] for name in names})


class LeastSquares(Engine):
    name = "least_squares_lower_bound"
    handles = frozenset([American.trait, Bermudan.trait])
    cost = 3
    batch_size = 1

    def _simulated(self, trade: Trades, names: Sequence[str], effort: Effort) -> Simulation:
        return _ExactSimulation(trade, names, effort)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return joined(
            [_solve(self._simulated(one, ["price"], effort), effort)["price"] for one in trades.chunks(1)]
        )

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        parts = [
            _solve(self._simulated(regular(one), effort.greeks, effort), effort) for one in trades.chunks(1)
        ]
        return {name: joined([part[name] for part in parts]) for name in effort.greeks}


class SteppedLeastSquares(LeastSquares):
    markets = (CurveGBM, LocalVol)

    def covers(self, trades: Trades) -> Tensor:
        return (trades.maturity > 0) & (trades.n_assets <= MOST_ASSETS)

    def _simulated(self, trade: Trades, names: Sequence[str], effort: Effort) -> Simulation:
        return SteppedSimulation(trade, names, effort)
