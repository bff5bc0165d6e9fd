"""The engines that evaluate a formula."""

import torch
from torch import Tensor

from pricing_nn.calculus import PriceFunction, autograd_greeks, complete_european
from pricing_nn.contracts import Extreme, Payoff, digital, european
from pricing_nn.engines import formulas
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.parameters import eigenvalue_below
from pricing_nn.problem import Trades
from pricing_nn.state import Estimate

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


def rounding(trades: Trades) -> Tensor:
    return 1e-15 * (trades.spot.sum(1) + trades.level())


class ClosedForm(Engine):
    name = "closed_form"

    def covers(self, trades: Trades) -> Tensor:
        return self.everywhere(trades, type(trades.payoff) in CLOSED_FORMS and trades.n_assets <= 2)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return Estimate(CLOSED_FORMS[type(trades.payoff)](trades).clamp(min=0), rounding(trades))

    def _greeks(self, trades: Trades, effort: Effort) -> dict[str, Tensor]:
        return complete_european(trades, autograd_greeks(CLOSED_FORMS[type(trades.payoff)], trades))


class Johnson(ClosedForm):
    """Rainbows on three assets, away from singular markets. The error is that of half the nodes."""

    name = "quadrature"

    def covers(self, trades: Trades) -> Tensor:
        if trades.n_assets != 3 or not isinstance(trades.payoff.shape(), Extreme):
            return self.everywhere(trades, False)
        market = trades.market
        regular = ~eigenvalue_below(market.corr, 1e-3) & (market.vol.amin(1) > 0.02 * market.vol.amax(1))
        return regular & self.everywhere(trades, type(trades.payoff) in CLOSED_FORMS)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        fine, coarse = (torch.cat([formulas.rainbow(t, n) for t in trades.chunks(1024)]) for n in (24, 12))
        return Estimate(fine.clamp(min=0), (fine - coarse).abs() + rounding(trades))
