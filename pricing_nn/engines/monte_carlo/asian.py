"""Arithmetic Asians that are live or under curves, with a geometric average as a control (Kemna and Vorst, 1990).

A curve of volatility bends the path's principal components away from those that the Sobol points follow.
"""

from dataclasses import replace
from typing import Any

from torch import Tensor

from pricing_nn.contracts import Contract
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.engines.formulas import geometric_asian
from pricing_nn.engines.monte_carlo.estimators import Estimator, Paths, Sights
from pricing_nn.markets import GBM, CurveGBM
from pricing_nn.problem import Trades


def has_geometric_control(trades: Trades) -> bool:
    payoff: Any = trades.payoff
    market = trades.market
    if type(payoff) not in ASIANS or not market.scales_with_spot:
        return False
    return isinstance(market, CurveGBM) or (type(market) is GBM and payoff.past_count is not None)


class ControlledAsian(Estimator):
    """Against a strike K, a live average (1 - w) P + w A pays w times a new Asian on A with the strike
    (K - (1 - w) P) / w. The control is that Asian's geometric twin, which stays close however far the past average P
    is from the spot.
    """

    def _means_on(self, trades: Trades, kept: Paths | Sights) -> Tensor:
        payoff: Any = trades.payoff
        twin = replace(payoff, average="geometric")
        size: Tensor | float = 1.0
        if payoff.past_count is not None and hasattr(payoff, "strike") and payoff.fixings:
            size = payoff.share_to_come(self.grid.marks(payoff.fixings, trades.spot))
            strike = (payoff.strike - (1 - size) * payoff.running_average) / size
            twin = replace(twin, strike=strike, past_count=0 * payoff.past_count)
        control = replace(trades, contract=Contract(twin))
        noise = super()._means_on(control, kept) - geometric_asian(control, self.grid)
        return super()._means_on(trades, kept) - size * noise
