"""Longstaff and Schwartz's exercise rule on many assets, followed on fresh paths: a lower bound."""

from functools import partial

import torch
from torch import Tensor

from pricing_nn.calculus import bumped_market_greeks, bumped_spot_greeks
from pricing_nn.contracts import American, Bermudan, Grid, Path
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.problem import Trades, stream
from pricing_nn.simulation import Noise, average, joined, replicates
from pricing_nn.simulation.noise import sobol_if_possible
from pricing_nn.state import Estimate

TRAINING_NUMBERS = 2**24  # paths x dates x assets


def _basis(trade: Trades, spot: Tensor, claim: Tensor) -> Tensor:
    """(paths, k): powers of the payoff and of the leading spots, ranked if the payoff ranks them."""
    level, side, d = trade.level(), trade.payoff.leader(), trade.n_assets
    x, paid = spot / level - 1, (claim / level)[:, None]
    x = x.topk(min(d, 6), largest=side > 0).values if side else x
    top = x[:, :3]
    pairs = (top[:, :, None] * top[:, None, :]).flatten(1)
    columns = [torch.ones_like(paid), paid, paid**2, paid**3, x, x * x, pairs, top**3, paid * x.mean(1, True)]
    if side:  # holding on is worth most when a rival is close, which powers fit badly
        gaps = (top[:, 1:] - top[:, :1]).abs()
        close = torch.cat([torch.exp(-gaps / scale) for scale in (0.1, 0.3)], 1)
        columns += [close, close * paid]
    return torch.cat(columns, 1)


def _discounts(trade: Trades, path: Path) -> Tensor:
    return torch.exp(-trade.market.rate * path.times[0])


def _fit(trade: Trades, grid: Grid, seed: int, most: int) -> dict[int, Tensor]:
    """For each exercise date before maturity, the coefficients of the value of holding on."""
    n_paths = max(4096, min(most, 2**18, TRAINING_NUMBERS // (trade.n_assets * grid.n_steps)))
    path = trade.path(
        grid, Noise(trade.n_assets, grid, trade.spot, stream(seed, "rule"), paired=True).draw(n_paths)
    )
    spots, discounts = path.spot[:, 0], _discounts(trade, path)
    fair = spots * torch.exp(-trade.market.growth() * path.times[0, :, None])  # martingales
    cash, stopped, rule = discounts[-1] * trade.payoff(spots[:, -1]), fair[:, -1].clone(), {}
    for date in reversed(trade.contract.exercise_columns(grid)):
        claim = trade.payoff(spots[:, date])
        rows = (claim != 0).nonzero()[:, 0]
        if len(rows) >= 64:
            spot, claim = spots[rows, date], claim[rows]
            basis = _basis(trade, spot, claim)
            luck = _luck(trade, spot, stopped[rows] / fair[rows, date].clamp(min=1e-300) - 1, claim)
            rule[date] = _regress(basis, luck, cash[rows] / discounts[date], claim)
            stops = claim >= basis @ rule[date]
            cash[rows[stops]], stopped[rows[stops]] = discounts[date] * claim[stops], fair[rows[stops], date]
    return rule


def _luck(trade: Trades, spot: Tensor, returns: Tensor, claim: Tensor) -> Tensor:
    """(paths, k): the leading assets' gains until exercise. They have mean zero, and explain most of the noise."""
    level, side = trade.level(), trade.payoff.leader()
    gains = returns * spot / level
    if side:
        gains = gains.gather(1, spot.topk(min(trade.n_assets, 3), largest=side > 0).indices)
    elif trade.n_assets > 3:
        gains = gains.mean(1, True)
    return torch.cat([gains, gains * (claim / level)[:, None]], 1)


def _regress(basis: Tensor, luck: Tensor, cash: Tensor, claim: Tensor) -> Tensor:
    """The basis's coefficients. A second fit favours the paths whose decision the first left close."""
    columns = torch.cat([basis, luck], 1)

    def solve(weighted: Tensor) -> Tensor:
        gram = weighted.T @ columns
        ridge = 1e-10 * gram.diagonal().mean() * torch.eye(len(gram)).to(gram)  # some columns repeat others
        return torch.linalg.solve(gram + ridge, weighted.T @ cash)[: basis.shape[1]]

    margin = (claim - basis @ solve(columns)).abs()
    near = margin.quantile(0.2) + 1e-9 * claim.abs().mean()
    return solve(columns / (1 + (margin / near).square())[:, None])


def _follow(rule: dict[int, Tensor], grid: Grid, normals: Tensor, trade: Trades) -> Tensor:
    """(paths, 1): what the rule collects."""
    path = trade.path(grid, normals)
    spots, discounts = path.spot[:, 0], _discounts(trade, path)
    cash = discounts[-1] * trade.payoff(spots[:, -1])
    for date, coefficients in rule.items():  # the latest first, so that an earlier exercise overwrites it
        claim = trade.payoff(spots[:, date])
        stops = (claim != 0) & (claim >= _basis(trade, spots[:, date], claim) @ coefficients)
        cash = torch.where(stops, discounts[date] * claim, cash)
    return cash[:, None]


class LeastSquares(Engine):
    name = "least_squares_lower_bound"
    handles = frozenset([American.trait, Bermudan.trait])

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return joined([self._price(trade, effort) for trade in trades.chunks(1)])

    def _price(self, trade: Trades, effort: Effort) -> Estimate:
        grid, d = trade.grid(), trade.n_assets
        follow = partial(_follow, _fit(trade, grid, effort.seed, effort.max_paths), grid)
        noises = replicates(sobol_if_possible(d, grid), d, grid, trade.spot, effort.seed)
        most = min(effort.max_paths, 2**21, 2**26 // (d * grid.n_steps))
        return average(
            lambda _, normals: follow(normals, trade),
            noises,
            effort.tolerance * trade.basis_point(),
            4096,
            most,
            0.25,
        )

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        """With the rule held still: being near the best, it changes the price only to second order."""
        parts = []
        for trade in trades.chunks(1):
            grid, d = trade.grid(), trade.n_assets
            (noise,) = replicates(sobol_if_possible(d, grid), d, grid, trade.spot, effort.seed, 1)
            normals = noise.draw(
                max(1024, min(effort.max_paths, 2**16, 2**24 // (d**3 * grid.n_steps)) // 2 * 2)
            )
            price = partial(_mean, _fit(trade, grid, effort.seed, effort.max_paths), normals)
            parts.append(
                bumped_spot_greeks(partial(price, grid), trade, 0.3)
                | bumped_market_greeks(price, trade, grid, ["maturity", "vol", "rate", "dividend", "corr"])
            )
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def _mean(rule: dict[int, Tensor], normals: Tensor, grid: Grid, trade: Trades) -> Tensor:
    return _follow(rule, grid, normals, trade).mean(0)
