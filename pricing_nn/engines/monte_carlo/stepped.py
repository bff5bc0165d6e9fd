"""Any payoff under a market that must be stepped, with the steps' bias measured and counted.

The same noise drives paths of whole steps and of half steps. For a scheme of order p, the bias that is left in
the finer ones is the gap between their means over 2^p - 1.
"""

import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from pricing_nn import progress
from pricing_nn.contracts import PATH_DEPENDENT, Contract, Grid
from pricing_nn.engines.engine import Effort, Engine, gathered, rounding
from pricing_nn.engines.monte_carlo.estimators import Draw, Estimator
from pricing_nn.engines.monte_carlo.greeks import simulated_greeks
from pricing_nn.engines.monte_carlo.tilting import LARGE_VARIANCE
from pricing_nn.engines.sampled import Goal, named_means, price_goal, rare_payment
from pricing_nn.markets import Market
from pricing_nn.problem import Trades
from pricing_nn.simulation import Noise, joined
from pricing_nn.simulation.averaging import path_cost
from pricing_nn.simulation.noise import scrambles
from pricing_nn.values import Estimate, sigmas

MOST_NORMALS = 2**30  # for a price
MOST_HALVINGS = 5
PILOT_PATHS = 2**15
_NOISE_PART = 0.7  # of the tolerance; the rest is for the bias
_MARGIN = 1.4
_NUMBERS_AT_ONCE = 2**22


class Stepped(Estimator):
    """The discounted payoff on the grid's substeps."""

    def is_continuous(self, trades: Trades) -> bool:
        """A scheme need not be: Andersen's changes its branch."""
        return False

    def follows_one_asset(self, trades: Trades) -> bool:
        return False

    def payments(self, trades: Trades, normals: Tensor) -> tuple[Tensor, Tensor]:
        """(n,) each: the mean discounted payoff, and the largest miss of a forward, in present value."""
        unit, found = None, []
        if trades.market.scales_with_spot and trades.share_paths():
            unit = trades.with_values(spot=torch.ones_like(trades.spot[:1])).path(self.grid, normals)
        for part in trades.chunks(_NUMBERS_AT_ONCE // normals.numel()):
            path = part.path(self.grid, normals) if unit is None else part.scale_path(unit)
            missed = (path.spot[:, :, -1].mean(0) - part.forward()).sum(1)
            found.append((part.discounted_payoff(path).mean(0), part.discount() * missed))
            progress.tick()
        means, misses = zip(*found)
        return torch.cat(means), torch.cat(misses)

    def means(self, trades: Trades, draw: Draw) -> Tensor:
        return self.payments(trades, draw.normals)[0]


class HalvingGap(Stepped):
    """What halving the steps of `coarse` adds."""

    def __init__(self, coarse: Grid) -> None:
        super().__init__(coarse.halved())
        self.coarse = Stepped(coarse)

    def coarse_means(self, trades: Trades, normals: Tensor) -> Tensor:
        return self.coarse.payments(trades, (normals[..., ::2] + normals[..., 1::2]) / math.sqrt(2))[0]

    def means(self, trades: Trades, draw: Draw) -> Tensor:
        return super().means(trades, draw) - self.coarse_means(trades, draw.normals)


def _noises(trades: Trades, grid: Grid, seed: int) -> list[Noise]:
    return scrambles(trades.n_drivers, grid, trades.spot, seed)


def _first_grid(trades: Trades) -> Grid:
    """The coarser of the first two."""
    dates = trades.grid() if trades.payoff.path_dependent else Grid(maturity=trades.maturity.max().item())
    return dates.stepped(math.ceil(trades.market.steps_a_year / 2))


def step_bias(trades: Trades, gap: Estimate) -> Tensor:
    """With a margin, since the order is reached only as the steps get small."""
    return _MARGIN * gap.value.abs() / (2**trades.market.weak_order - 1) + gap.stderr


def _run(trades: Trades, coarse: Grid, effort: Effort, most: int) -> tuple[Estimate, Estimate]:
    """The price on halved steps with its bias counted, and the gap."""
    estimator, sharing = HalvingGap(coarse), trades.with_shared_market()
    goal = price_goal(trades, effort, rare_payment(trades, trades.payoff.is_continuous()))
    unwatched = Goal(torch.full_like(goal.floor, torch.inf))
    goals = {"price": replace(goal, floor=_NOISE_PART * goal.floor), "gap": unwatched, "missed": unwatched}

    def means(rows: Tensor, normals: Tensor) -> dict[str, Tensor]:
        price, missed = estimator.payments(sharing[rows], normals)
        return {
            "price": price,
            "gap": price - estimator.coarse_means(sharing[rows], normals),
            "missed": missed,
        }

    noises = _noises(trades, estimator.grid, effort.seed)
    most = min(
        most, effort.max_paths, max(64, MOST_NORMALS // (trades.n_drivers * estimator.grid.fine.n_steps))
    )
    found = named_means(means, goals, noises, min(most, PILOT_PATHS // 4), most, path_cost(trades.market))
    price, gap = found["price"], found["gap"]
    bias = step_bias(trades, gap)
    if trades.market.scales_with_spot and trades.payoff.notional() is None:
        # At a large variance the paths miss the tail that holds much of the mean. The forwards show how much.
        large = trades.typical_vol().amax(1).square() * trades.maturity > LARGE_VARIANCE
        bias = bias + large * found["missed"].value.abs()
    return price.widened(bias / sigmas(price.dof) + rounding(trades, price.value)), gap


def _too_biased(trades: Trades, gap: Estimate, effort: Effort) -> Tensor:
    allowed = (1 - _NOISE_PART) * sigmas(gap.dof) * effort.tolerance * trades.basis_point()
    return gap.value.abs() > (allowed / _MARGIN).maximum(gap.error)


def _price(trades: Trades, coarse: Grid, effort: Effort, halvings: int) -> Estimate:
    """A short run, and then a long one, may each find that some rows need finer steps."""
    rows, parts = torch.arange(len(trades), device=trades.spot.device), []
    for most in (PILOT_PATHS, effort.max_paths):
        price, gap = _run(trades[rows], coarse, effort, most)
        finer = _too_biased(trades[rows], gap, effort) & (halvings > 0)
        met = price.stderr <= effort.tolerance * trades[rows].basis_point()
        done = ~finer & (met | (most >= effort.max_paths))
        if finer.any():
            left = halvings - 1 if most == PILOT_PATHS else min(1, halvings - 1)  # long runs are dear
            parts.append((rows[finer], _price(trades[rows[finer]], coarse.halved(), effort, left)))
        parts.append((rows[done], price.map(partial(torch.masked_select, mask=done))))
        rows = rows[~finer & ~done]
        if not len(rows):
            break
    return gathered(parts)


class SteppedMonteCarlo(Engine):
    name = "monte_carlo"
    handles = frozenset([PATH_DEPENDENT])
    markets = (Market,)
    cost = 3
    batch_size = 8
    shared_batch_size = 256

    def serves(self, contract: Contract, market: Market) -> bool:
        """Europeans too. Not what is watched continuously: between steps the path is no Brownian bridge."""
        continuous = getattr(contract.payoff, "monitoring", None) == "continuous"
        return bool(market.steps_a_year) and not contract.is_early and not continuous

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _price(trades, _first_grid(trades), effort, MOST_HALVINGS)

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        found = [_greeks_of(trade, effort) for trade in trades.chunks(1)]
        return {name: joined([greeks[name] for greeks in found]) for name in effort.greeks}


def _greeks_of(trade: Trades, effort: Effort) -> dict[str, Estimate]:
    """On steps that suit the price to about 2 bp. The Greeks of the halving's gap are their bias."""
    coarse, pilot = _first_grid(trade), replace(effort, tolerance=2 * effort.greek_tolerance)
    for _ in range(MOST_HALVINGS):
        if not _too_biased(trade, _run(trade, coarse, pilot, PILOT_PATHS)[1], pilot):
            break
        coarse = coarse.halved()
    noises = partial(_noises, trade, coarse.halved(), effort.seed)
    sharper = replace(effort, greek_tolerance=_NOISE_PART * effort.greek_tolerance)
    greeks = simulated_greeks(Stepped(coarse.halved()), trade, sharper, noises)
    fewer = max(greek.n_paths or 0 for greek in greeks.values()) // 2
    gaps = simulated_greeks(HalvingGap(coarse), trade, replace(effort, max_paths=fewer), noises)
    return {
        name: greek.widened(step_bias(trade, gaps[name]) / sigmas(greek.dof))
        for name, greek in greeks.items()
    }
