"""Early exercise on many assets: a fitted rule, followed on fresh paths.

No rule beats the best one, so on its own dates this is a lower bound. Two poorer rules on the same paths measure
how far it falls short. One has every other date, which shows what the missing dates are worth. The other also
has a smaller basis and fewer paths, which shows how much the result still owes to the fit.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pricing_nn.calculus.tolerances import greek_aim
from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.early_exercise.pathwise import Payouts, check_slopes, claim_and_exposure, regular
from pricing_nn.engines.early_exercise.refinement import Solution, aim, bounded
from pricing_nn.engines.early_exercise.rule import fit_rule
from pricing_nn.engines.early_exercise.schedule import Schedule
from pricing_nn.engines.early_exercise.structure import (
    is_convex,
    kink_vol,
    pool_like_assets,
    unbounded_in,
    within_bounds,
)
from pricing_nn.engines.early_exercise.today import boundary_doubts, exercised_today, payoff_greeks
from pricing_nn.engines.early_exercise.walk import Rule, Stops, Walk, walk
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.normal import cdf
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import joined, power_of_two
from pricing_nn.values import Estimate, sigmas

MOST_DATES = 64
GROUPS = 32  # of paths, whose spread gives the statistical error
_PREMIUM_SHARE = 0.01  # of the early-exercise premium: what all three rules may lose alike
_BIAS_SHARE = 0.5  # of a Greek's aim, likewise
_SKEW = (
    1.3  # on a Greek's error: the few paths whose decision is close carry it, so its misses are not normal
)


def _path_counts(trade: Trades, n_dates: int, effort: Effort) -> tuple[int, int, int]:
    """The paths that fit the rule, those followed together, and the most that are followed."""
    d = trade.n_assets
    work = n_dates * (1 + d / 30 + d * d / 10_000)  # of one path, in steps of a few assets
    together = min(2**14, power_of_two(2**19 // d))
    fitted = min(2**16, 8 * together, max(2**11, int(0.6 * effort.max_paths / work)))
    most = max(2**11, int(2.5 * effort.max_paths / max(work, 8)))
    return fitted, min(together, power_of_two(most)), most


def _grouped(value: Tensor) -> Tensor:
    """(paths, ...) -> (paths a group, GROUPS, ...). A path and its mirror image fall in one group."""
    return value.unflatten(0, (-1, GROUPS))


class _Simulation:
    """Three rules for one trade, and the means that they give on a batch of paths."""

    def __init__(self, trade: Trades, names: Sequence[str], effort: Effort) -> None:
        self.trade = trade
        self.names = names
        self.factor = trade.gbm.factor()
        self.schedule = Schedule.of(trade, MOST_DATES if effort.max_paths > 2**18 else MOST_DATES // 2)
        fine, coarse = self.schedule.fine, self.schedule.coarse
        n_paths, self.batch, self.most = _path_counts(trade, len(fine), effort)

        def fit(name: str, years: list[float], n_paths: int, rich: bool) -> Rule:
            return dict(zip([0.0, *years], fit_rule(trade, years, n_paths, stream(effort.seed, name), rich)))

        self.best = fit("rule", fine, n_paths, True)
        self.sparse = fit("sparse rule", coarse, n_paths, True) if self.schedule.weight else None
        self.crude = fit("crude rule", coarse, n_paths // 2, False)

    def _bump(self) -> Tensor:
        """(1, d): a move of every spot at once that is small against the noise until the rule matters."""
        trade, years = self.trade, self.schedule.fine
        blur = 0.3 * math.sqrt(years[(len(years) - 1) // 2])
        if not self.schedule.weight:
            blur = min(blur, 0.4 * math.sqrt(years[0]))
        together = 1 if trade.payoff.leader() else math.sqrt(trade.n_assets)
        return trade.spot * (kink_vol(trade) * blur / together).clamp(1e-8, 0.15)

    def _discount(self, stops: Stops) -> Tensor:
        return _grouped(self.trade.market.discount(stops.years)) * GROUPS / len(stops.years)

    def _means(self, stops: Stops, paths: Walk) -> dict[str, Tensor]:
        """(GROUPS, ...): the price and first-order Greeks of holding on today."""
        trade, market = self.trade, self.trade.gbm
        spot, years, discount = _grouped(stops.spot), _grouped(stops.years), self._discount(stops)
        price = (discount * trade.payoff(spot)).sum(0) - _grouped(stops.hedge).mean(0)
        if "price" in self.names:
            return {"price": price}
        payouts = Payouts.of(trade, spot, _grouped(stops.motion), years, discount)
        greeks = payouts.greeks(trade, self.factor)
        if trade.contract.has_listed_dates:  # they all come nearer, so only the first step shrinks
            shocks = _grouped(paths.first_motion @ self.factor[0].T) / (2 * self.schedule.fine[0])
            speed = market.growth() + market.vol * (shocks - market.vol / 2)
            exposure = discount[..., None] * claim_and_exposure(trade, spot)[1]
            greeks["theta"] = market.rate * price - (exposure * speed).sum((0, 2))
        return {"price": price} | {name: greeks[name] for name in self.names if name in greeks}

    def _gammas(self, bumped: list[Stops], start: Tensor, move: Tensor) -> dict[str, Tensor]:
        """Each path moves every spot at once, with random signs (Spall, 1992), so two walks give all of gamma."""

        def delta(stops: Stops, start: Tensor) -> Tensor:
            exposure = claim_and_exposure(self.trade, _grouped(stops.spot))[1]
            return self._discount(stops)[..., None] * exposure / _grouped(start)

        up, down = bumped
        change = (delta(up, start + move) - delta(down, start - move)) / 2
        gammas = {"gamma_diagonal": (change / _grouped(move)).sum(0)}
        if "gamma" in self.names:
            gamma = torch.einsum("kni,knj->nij", change, 1 / _grouped(move))
            gammas["gamma"] = (gamma + gamma.mT) / 2
        return {name: gamma for name, gamma in gammas.items() if name in self.names}

    def sample(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """(3, GROUPS, ...) for each quantity: its means under the best, the sparse and the crude rule."""
        trade = self.trade
        start = trade.spot.expand(self.batch, -1)
        starts = [(rule, start) for rule in (self.best, self.sparse, self.crude) if rule]
        n_rules = len(starts)
        curved = any(name.startswith("gamma") for name in self.names)
        move = self._bump() * torch.from_numpy(rng.choice([-1.0, 1.0], start.shape)).to(start)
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
        european = trade.discount() * trade.payoff(_grouped(start * paths.last_growth)).mean(0)
        samples = {name: torch.stack([best[name], sparse[name], crude[name]]) for name in best}
        return samples | {"premium": samples["price"] - european}

    def doubts(self, rng: np.random.Generator) -> dict[str, Tensor]:
        """Those of a spot beside the boundary, which the rule places no better than a few dates' noise."""
        trade = self.trade
        if not self.schedule.weight:
            return {}
        wait = self.schedule.fine[min(3, len(self.schedule.fine) - 2)]
        normals = torch.from_numpy(rng.standard_normal((self.batch, trade.n_assets))).to(trade.spot)
        spot = trade.spot * torch.exp(math.sqrt(wait) * normals @ trade.gbm.loadings()[0].T)
        stopping = self.best[wait](trade, spot)[0]
        return boundary_doubts(trade, trade.rows(wait), stopping.to(normals).mean()[None])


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


def _holding_on(simulation: _Simulation, effort: Effort) -> Solution:
    """Takes batches of paths until the noise meets each aim, or is lost in the bias."""
    trade, names = simulation.trade, simulation.names
    rng = stream(effort.seed, "paths")
    doubts = simulation.doubts(rng)
    totals: dict[str, Tensor] = {}
    solution = {}
    for count in range(1, simulation.most // simulation.batch + 1):
        totals = {name: totals.get(name, 0) + sample for name, sample in simulation.sample(rng).items()}
        means = {name: (total / count).flatten(0, 1) for name, total in totals.items()}
        means = pool_like_assets(trade, means)
        settled = {}
        for name in dict.fromkeys(["price", *names]):
            value, noise, bias = _judged(name, means, trade, simulation.schedule.weight)
            bias = bias + doubts.get(name, 0) + _unseen(name, value, trade, count * simulation.batch)
            solution[name] = bounded(value, noise + bias)
            settled[name] = ((noise + bias <= aim(name, value, trade, effort)) | (noise < bias / 2)).all()
        if all(settled[name] for name in names):
            break
    return solution


def _solve(trade: Trades, names: Sequence[str], effort: Effort) -> Solution:
    if "price" not in names:
        check_slopes(trade)
    simulation = _Simulation(trade, names, effort)
    solution = _holding_on(simulation, effort)
    if "price" not in names and trade.contract.can_be_claimed_today:
        holding, wait = solution["price"], trade.rows(simulation.schedule.fine[0])
        exercised = exercised_today(trade, holding.value, wait)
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

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return joined([_solve(trade, ["price"], effort)["price"] for trade in trades.chunks(1)])

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        parts = [_solve(regular(trade), effort.greeks, effort) for trade in trades.chunks(1)]
        return {name: joined([part[name] for part in parts]) for name in effort.greeks}
