"""Arithmetic Asians under curves, with the geometric average as a control (Kemna and Vorst, 1990).

A curve of volatility bends the path's principal components away from those that the Sobol points follow.
"""

from dataclasses import replace

from torch import Tensor

from pricing_nn.contracts import Contract
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.engines.formulas import geometric_asian
from pricing_nn.engines.monte_carlo.estimators import Estimator, Paths, Sights
from pricing_nn.markets import CurveGBM
from pricing_nn.problem import Trades


def has_geometric_control(trades: Trades) -> bool:
    return type(trades.payoff) in ASIANS and isinstance(trades.market, CurveGBM)


class ControlledAsian(Estimator):
    def _means_on(self, trades: Trades, kept: Paths | Sights) -> Tensor:
        payoff = replace(trades.payoff, average="geometric")  # type: ignore[call-arg]
        geometric = replace(trades, contract=Contract(payoff))
        gap = super()._means_on(trades, kept) - super()._means_on(geometric, kept)
        return gap + geometric_asian(geometric, self.grid)
