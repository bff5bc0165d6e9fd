"""Calls, puts and digitals under local volatility, read from its surface."""

import torch
from torch import Tensor

from pricing_nn.calculus import autograd_greeks
from pricing_nn.contracts import VANILLAS, Contract, Jump, Linear
from pricing_nn.engines.engine import Effort, Engine, greek_rounding, rounding
from pricing_nn.engines.formulas import distance, signed_black
from pricing_nn.markets import LocalVol, Market
from pricing_nn.markets.curves import root
from pricing_nn.markets.smile_table import exact_reading
from pricing_nn.markets.smiles import MAX_K
from pricing_nn.normal import cdf, pdf
from pricing_nn.problem import Trades
from pricing_nn.values import GREEKS, Estimate

_CANCELLATION = 1000  # an implied variance is found from a price
_ROWS_AT_ONCE = 4096


def surface_price(trades: Trades) -> Tensor:
    """(n,): Black's formula on S - D, with the strike K - D. A digital is its slope in the strike, skew included."""
    shape = trades.payoff.shape()
    assert isinstance(trades.market, LocalVol) and isinstance(shape, Linear | Jump)
    (asset,) = trades.market.assets(trades.spot)
    t = trades.rows(trades.maturity).double()
    forward, floor = (part[:, 0] for part in asset.parts(t[:, None]))
    strike = trades.rows(shape.strike) - floor
    is_open = (strike > 1e-100) & (forward > 1e-100)
    y = (strike.where(is_open, 1.0) / forward.where(is_open, 1.0)).log().clamp(-MAX_K, MAX_K)
    vol, skew = (part[:, 0] for part in asset.smile(y[:, None], t[:, None], exact_reading))
    variance = vol.square() * t
    vanilla = signed_black(shape.sign, forward, strike, variance)
    if isinstance(shape, Linear):
        return (trades.discount() * vanilla).to(trades.spot)
    d2 = distance(forward, strike, variance, -0.5, -shape.sign)
    chance = (cdf(shape.sign * d2) - shape.sign * pdf(d2) * skew * root(t)).clamp(0, 1)
    paid = shape.sign * vanilla + shape.strike * chance if shape.cash is None else shape.cash * chance
    return (trades.discount() * paid).to(trades.spot)


def _price_as_it_ages(trades: Trades) -> Tensor:
    """As the maturity shortens, the ex-dates come nearer."""
    age = trades.values()["age"] + trades.maturity.detach() - trades.maturity
    return surface_price(trades.with_values(age=age))


class OffSurface(Engine):
    """Not quantos, whose drift depends on the path; nor where the local volatility is held and the smile moves."""

    name = "closed_form"
    markets = (LocalVol,)

    def serves(self, contract: Contract, market: Market) -> bool:
        if not isinstance(market, LocalVol) or market.quantos or market.sticky != "strike":
            return False
        return type(contract.payoff) in VANILLAS and not contract.traits

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        price = surface_price(trades).clamp(min=0)
        return Estimate(price, _CANCELLATION * rounding(trades, price))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        inputs = trades.greek_inputs().values()
        found = [autograd_greeks(_price_as_it_ages, part, inputs) for part in trades.chunks(_ROWS_AT_ONCE)]
        greeks = {name: torch.cat([part[name] for part in found]) for name in GREEKS}
        return {
            name: Estimate(greek, _CANCELLATION * greek_rounding(name, greek, trades))
            for name, greek in greeks.items()
        }
