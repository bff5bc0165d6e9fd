"""Options with early exercise on their last day."""

from torch import Tensor

from pricing_nn.calculus import autograd_greeks
from pricing_nn.contracts import American, Bermudan
from pricing_nn.engines.early_exercise.refinement import Solution, bounded
from pricing_nn.engines.engine import Effort, Engine
from pricing_nn.markets import GBM, LocalVol
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def _rounded(value: Tensor) -> Estimate:
    return bounded(value, 1e-14 * value.abs())


class Expired(Engine):
    """The payoff and its derivatives."""

    name = "closed_form"
    handles = frozenset([American.trait, Bermudan.trait])
    markets = (GBM, LocalVol)

    def covers(self, trades: Trades) -> Tensor:
        return trades.maturity == 0

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        return _rounded(trades.payoff(trades.spot))

    def _greeks(self, trades: Trades, effort: Effort) -> Solution:
        greeks = autograd_greeks(Trades.at_expiry, trades, ("maturity", "vol", "rate", "dividend", "corr"))
        if trades.contract.can_be_claimed_today:  # then more time cannot hurt
            greeks["theta"] = greeks["theta"].clamp(max=0)
        return {name: _rounded(value) for name, value in greeks.items()}
