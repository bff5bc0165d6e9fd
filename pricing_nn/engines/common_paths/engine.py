"""The engine that simulates under local volatility, and stepwise payoffs under curves."""

import torch
from torch import Tensor

from pricing_nn.contracts import PATH_DEPENDENT, Contract, Stepwise
from pricing_nn.engines.common_paths.greeks import greeks_of
from pricing_nn.engines.common_paths.prices import price_of
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.engines.monte_carlo.tilting import LARGE_VARIANCE
from pricing_nn.markets import GBM, CurveGBM, LocalVol, Market
from pricing_nn.problem import Trades
from pricing_nn.simulation import joined
from pricing_nn.values import Estimate

_LEAST_WIDTH = 0.005  # of a log spot at maturity: float32 would blur the bumps of a narrower one
_SPOTS = (1e-9, 1e12)  # whose squares float32 holds


def can_walk(contract: Contract, market: Market) -> bool:
    """By the market's exact type, since a subclass may move otherwise."""
    is_known = type(market) is LocalVol or (type(market) in (GBM, CurveGBM) and market.scales_with_spot)
    is_continuous = getattr(contract.payoff, "monitoring", None) == "continuous"
    return is_known and not contract.is_early and not is_continuous


def has_tame_tails(trades: Trades) -> Tensor:
    """(n,). At a large variance, paths that are never drawn hold much of the mean of an unbounded payoff."""
    variance = trades.typical_vol().amax(1).square() * trades.maturity
    return (variance <= LARGE_VARIANCE).expand(len(trades)) | (trades.payoff.notional() is not None)


def suits_walks(trades: Trades) -> Tensor:
    """(n,): the trades whose numbers float32 can follow, and whose tails are tame."""
    variance = trades.typical_vol().square() * trades.maturity[:, None]
    fits = (variance > _LEAST_WIDTH**2) & (trades.spot > _SPOTS[0]) & (trades.spot < _SPOTS[1])
    return fits.all(1) & has_tame_tails(trades)


class CommonPaths(Engine):
    name = "monte_carlo"
    handles = frozenset([PATH_DEPENDENT])
    markets = (CurveGBM, LocalVol)
    cost = 2
    batch_size = 1

    def serves(self, contract: Contract, market: Market) -> bool:
        is_folded = isinstance(contract.payoff, Stepwise) and contract.payoff.is_folded()
        is_ours = isinstance(market, LocalVol) or (isinstance(market, CurveGBM) and is_folded)
        return is_ours and can_walk(contract, market)

    def covers(self, trades: Trades) -> Tensor:
        return suits_walks(trades)

    @torch.no_grad()
    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return joined([price_of(trade, effort) for trade in trades.chunks(1)])

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        found = [greeks_of(trade, effort) for trade in trades.chunks(1)]
        return {name: joined([greeks[name] for greeks in found]) for name in effort.greeks}
