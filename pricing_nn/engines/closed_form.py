"""The engines that evaluate a formula."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction, autograd_greeks, complete_european
from pricing_nn.contracts import PATH_DEPENDENT, Contract, Extreme, Payoff, digital, european
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.barrier import BARRIERS
from pricing_nn.contracts.corridor import CORRIDORS
from pricing_nn.contracts.lookback import LOOKBACKS
from pricing_nn.engines import first_passage, formulas
from pricing_nn.engines.corridor import continuous_corridor
from pricing_nn.engines.engine import Effort, Engine, greek_rounding, rounding
from pricing_nn.markets import CurveGBM, Market
from pricing_nn.parameters import eigenvalue_below
from pricing_nn.problem import Trades
from pricing_nn.values import GREEKS, Estimate

_NODES = (24, 12)  # of Johnson's quadrature
_CANCELLATION = 100  # the path formulas subtract terms that are larger than their result

# By exact type: a subclass may pay something else.
CLOSED_FORMS: dict[type[Payoff], PriceFunction] = {
    european.Call: formulas.black_scholes,
    european.Put: formulas.black_scholes,
    digital.CashOrNothingCall: formulas.digital,
    digital.CashOrNothingPut: formulas.digital,
    digital.AssetOrNothingCall: formulas.digital,
    digital.AssetOrNothingPut: formulas.digital,
    european.Exchange: formulas.margrabe,
    european.MaxCall: formulas.rainbow,
    european.MaxPut: formulas.rainbow,
    european.MinCall: formulas.rainbow,
    european.MinPut: formulas.rainbow,
}


def _with_rounding(greeks: dict[str, Tensor], trades: Trades) -> dict[str, Estimate]:
    return {name: Estimate(greeks[name], greek_rounding(name, greeks[name], trades)) for name in GREEKS}


class ClosedForm(Engine):
    name = "closed_form"

    def covers(self, trades: Trades) -> Tensor:
        return self.everywhere(trades, type(trades.payoff) in CLOSED_FORMS and trades.n_assets <= 2)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        price = CLOSED_FORMS[type(trades.payoff)](trades).clamp(min=0)
        return Estimate(price, rounding(trades, price))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        greeks = autograd_greeks(CLOSED_FORMS[type(trades.payoff)], trades)
        return _with_rounding(complete_european(trades, greeks), trades)


class Johnson(Engine):
    """Rainbows on three assets, away from singular markets. The error is that of half the nodes."""

    name = "quadrature"
    batch_size = 1024

    def covers(self, trades: Trades) -> Tensor:
        if trades.n_assets != 3 or not isinstance(trades.payoff.shape(), Extreme):
            return self.everywhere(trades, False)
        market = trades.gbm
        regular = ~eigenvalue_below(market.corr, 1e-3) & (market.vol.amin(1) > 0.02 * market.vol.amax(1))
        return regular & self.everywhere(trades, type(trades.payoff) in CLOSED_FORMS)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        fine, coarse = (torch.cat([formulas.rainbow(t, n) for t in trades.chunks(1024)]) for n in _NODES)
        return Estimate(fine.clamp(min=0), (fine - coarse).abs() + rounding(trades, fine))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        fine, coarse = (
            complete_european(trades, autograd_greeks(partial(formulas.rainbow, n_nodes=n), trades))
            for n in _NODES
        )
        greeks = _with_rounding(fine, trades)
        return {name: greek.widened((greek.value - coarse[name]).abs()) for name, greek in greeks.items()}


class PathFormula(Engine):
    """Geometric Asians, and barriers, touches and lookbacks that are watched continuously."""

    name = "closed_form"
    handles = frozenset([PATH_DEPENDENT])

    def serves(self, contract: Contract, market: Market) -> bool:
        if isinstance(market, CurveGBM):
            return type(contract.payoff) in ASIANS and not market.cash_dividends
        return super().serves(contract, market)

    def covers(self, trades: Trades) -> Tensor:
        payoff: Any = trades.payoff
        if type(payoff) in (*BARRIERS, *CORRIDORS) and payoff.monitoring == "continuous":
            return first_passage.barrier_is_regular(trades)
        if type(payoff) in LOOKBACKS:
            return self.everywhere(trades, payoff.monitoring == "continuous")
        is_discrete_asian = type(payoff) in ASIANS and payoff.monitoring == "discrete"
        return self.everywhere(trades, is_discrete_asian and payoff.average == "geometric")

    def _formula(self, trades: Trades) -> PriceFunction:
        if type(trades.payoff) in ASIANS:
            return partial(formulas.geometric_asian, grid=trades.grid())
        if type(trades.payoff) in BARRIERS:
            return first_passage.continuous_barrier
        if type(trades.payoff) in CORRIDORS:
            return continuous_corridor
        return first_passage.continuous_lookback

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        price = self._formula(trades)(trades).clamp(min=0)
        return Estimate(price, _CANCELLATION * rounding(trades, price))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Estimate]:
        greeks = _with_rounding(
            autograd_greeks(self._formula(trades), trades, trades.greek_inputs().values()), trades
        )
        return {name: Estimate(greek.value, _CANCELLATION * greek.stderr) for name, greek in greeks.items()}
