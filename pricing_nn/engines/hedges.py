"""Stock and forwards, whose prices need no model."""

import torch
from torch import Tensor

from pricing_nn.calculus import autograd_greeks
from pricing_nn.contracts import Contract
from pricing_nn.contracts.hedges import Forward, Stock
from pricing_nn.engines.engine import Effort, Engine, greek_rounding, rounding
from pricing_nn.markets import MARKETS, Carry, CurveGBM, Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def _value(trades: Trades) -> Tensor:
    if type(trades.payoff) is Stock:
        return trades.spot[:, 0].clone()
    if isinstance(trades.market, Carry):  # for theta: as the maturity shortens, the ex-dates come nearer
        trades = trades.with_values(age=trades.market.age + (trades.maturity.detach() - trades.maturity))
    return trades.discount() * trades.payoff(trades.forward())


def _knows_its_forward(market: Market) -> bool:
    """A user's market has only a rough one, and a quanto's is known only if the volatility is not random."""
    if isinstance(market, Carry):
        return not market.quantos or isinstance(market, CurveGBM)
    return type(market) in MARKETS.values()


class Hedges(Engine):
    name = "closed_form"

    def serves(self, contract: Contract, market: Market) -> bool:
        kind = type(contract.payoff)
        return not contract.is_early and (kind is Stock or (kind is Forward and _knows_its_forward(market)))

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        price = _value(trades)
        is_exact = type(trades.payoff) is Stock
        return Estimate(price, torch.zeros_like(price) if is_exact else rounding(trades, price))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        found = autograd_greeks(_value, trades, trades.greek_inputs().values())
        found.setdefault("vega", torch.zeros_like(trades.spot))
        del found["price"]
        return {name: Estimate(greek, greek_rounding(name, greek, trades)) for name, greek in found.items()}
