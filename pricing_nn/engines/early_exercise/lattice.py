"""Early exercise on one asset, by explicit finite differences.

The grid in log spot drifts with the forward, so every weight is positive whatever the rates: the scheme
is monotone and keeps a convex payoff convex. Two grids, extrapolated, give the price and its error.
"""

import math

import torch
from torch import Tensor

from pricing_nn.calculus import bumped_market_greeks
from pricing_nn.contracts import American, Bermudan, Grid
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate

STEPS = 600  # of the coarse grid; the fine one has four times as many
REACH = 6.5  # standard deviations on each side
LEAST_WIDTH = 1e-4


def _best_of(holding: Tensor, claim: Tensor) -> Tensor:
    """The larger of the two (nodes, n), less the error that a kink between nodes would add to later sums."""
    gain = claim - holding
    slope = torch.gradient(gain, dim=0)[0].abs().clamp(min=1e-300)
    offset = gain.abs() / slope  # from the kink, in nodes
    # A payoff that is flat at 0 meets a value near 0 without a kink.
    return holding.maximum(claim) + torch.where(
        (offset < 0.5) & (claim != 0), slope * ((0.5 - offset).square() / 2 - 1 / 24), 0
    )


def _solve(trades: Trades, refinement: int, grid: Grid) -> tuple[Tensor, Tensor]:
    """Today's spots and values (3, n) on the trade's own node and its two neighbours."""
    market, american = trades.market, isinstance(trades.contract.exercise, American)
    variance = market.vol[:, 0].square() * trades.maturity
    widest = variance.sqrt().max().item()
    spacing = variance.sqrt().clamp(min=LEAST_WIDTH) * math.sqrt(3 / (STEPS * refinement))
    half = math.ceil((REACH + widest) * math.sqrt(STEPS * refinement / 3))
    shares = grid.times(variance).diff().tolist()
    counts = [refinement * math.ceil(STEPS * share - 1e-9) for share in shares]
    chances = [variance * share / count / (2 * spacing.square()) for share, count in zip(shares, counts)]
    # A step's drift makes the grid's own forward exact.
    drifts = [
        market.growth()[:, 0] * trades.maturity * share / count
        - torch.log1p(2 * chance * (spacing.cosh() - 1))
        for share, count, chance in zip(shares, counts, chances)
    ]
    nodes = (
        trades.spot[:, 0].clamp(min=1e-9 * trades.level())
        * (torch.arange(-half, half + 1).to(spacing)[:, None] * spacing).exp()
    )
    shift = torch.stack([drift * count for drift, count in zip(drifts, counts)]).sum(0)

    def claim(shift: Tensor) -> Tensor:
        return trades.payoff((nodes * shift.exp())[..., None])

    # At maturity, the mean over each cell less its second-order term is right across any kink.
    cell = (torch.arange(32).to(spacing) + 0.5) / 32 - 0.5
    mean = torch.stack([claim(shift + offset * spacing) for offset in cell]).mean(0)
    value = mean.clone()
    value[1:-1] -= mean.diff(2, 0) / 24
    allowed = set() if american else set(trades.contract.exercise_columns(grid))
    for period in reversed(range(len(counts))):
        discount = torch.exp(-market.rate * trades.maturity * shares[period] / counts[period])
        side = discount * chances[period]
        middle = discount - 2 * side
        for _ in range(counts[period]):
            neighbours, shift = value[2:] + value[:-2], shift - drifts[period]
            value *= middle
            value[1:-1].addcmul_(neighbours, side)
            value[:: len(value) - 1] *= discount / middle
            if american:
                torch.maximum(value, claim(shift), out=value)
        if period in allowed:
            value = _best_of(value, claim(shift)) if period else value.maximum(claim(shift))
    return nodes[half - 1 : half + 2], value[half - 1 : half + 2]


class Lattice(Engine):
    name = "finite_differences"
    handles = frozenset([American.trait, Bermudan.trait])

    def covers(self, trades: Trades) -> Tensor:
        return self.everywhere(trades, trades.n_assets == 1)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        coarse, fine = (_solve(trades, refinement, trades.grid(1))[1][1] for refinement in (1, 4))
        value = fine + (fine - coarse) / 3
        if trades.contract.can_be_claimed_today:
            value = value.maximum(trades.payoff(trades.spot))
        value = torch.where(
            trades.maturity > 0, value if trades.payoff.shape() is None else value.relu(), trades.at_expiry()
        )
        # The extrapolation removes most of the fine grid's error, which is a third of the difference.
        return Estimate(value, (fine - coarse).abs() / 9 + 2e-3 * trades.basis_point())

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        grid = trades.grid(1)
        spot, value = _solve(trades, 4, grid)
        expired = trades.maturity == 0
        value = torch.where(expired, trades.payoff(spot[..., None]), value)
        slopes = value.diff(dim=0) / spot.diff(dim=0)
        bend = slopes[1] - slopes[0]
        # What is left at the size of rounding is no curvature.
        bend = torch.where(expired | (bend.abs() < 1e-11 * value[1].abs() / (spot[2] - spot[1])), 0, bend)
        greeks = {
            "price": value[1],
            "delta": slopes.mean(0)[:, None],
            "gamma": (2 * bend / (spot[2] - spot[0]))[:, None, None],
        }
        inputs = [name for name in ["maturity", "vol", "rate", "dividend", "corr"] if name != "corr"]
        return greeks | bumped_market_greeks(
            lambda grid, bumped: _solve(bumped, 2, grid)[1][1], trades, grid, inputs
        )
