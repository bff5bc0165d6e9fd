"""Discrete Asians with past fixings, under lognormal markets."""

from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from pricing_nn.calculus import PriceFunction
from pricing_nn.contracts import Contract, Grid
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.path import log
from pricing_nn.engines.engine import Effort
from pricing_nn.engines.formulas import signed_black
from pricing_nn.engines.monte_carlo.engines import MonteCarlo
from pricing_nn.engines.monte_carlo.estimators import Estimator, Paths, Sights
from pricing_nn.engines.returns import DatedFormula
from pricing_nn.markets import Market
from pricing_nn.problem import Trades
from pricing_nn.values import Estimate


def _is_live(contract: Contract) -> bool:
    """By exact type, since a subclass may pay something else."""
    payoff: Any = contract.payoff
    return type(payoff) in ASIANS and payoff.monitoring == "discrete" and payoff.past_count is not None


def live_geometric_asian(trades: Trades, grid: Grid) -> Tensor:
    """The average is a known factor times a power of the future fixings' product, and so is lognormal."""
    payoff: Any = trades.payoff
    spot, market, times = trades.spot[:, 0], trades.lognormal, trades.times(grid)
    marks = grid.marks(payoff.fixings, spot)
    share = payoff.share_to_come(marks)
    # (n or 1, steps): the share of the average that each step moves.
    still_open = share[:, None] * (marks.sum() - marks.cumsum(0))[:-1] / marks.sum().clamp(min=1)
    variances = market.variances(times)[:, 0].diff()
    variance = (variances * still_open.square()).sum(1)
    drift = (market.log_drift(times)[:, 0].diff() * still_open).sum(1)
    average = ((1 - share) * log(payoff.running_average) + share * log(spot) + drift + variance / 2).exp()
    if hasattr(payoff, "strike"):
        return trades.discount() * signed_black(payoff.sign, average, payoff.strike, variance)
    ratio_variance = (variances * (1 - still_open).square()).sum(1)
    return trades.discount() * signed_black(payoff.sign, trades.forward()[:, 0], average, ratio_variance)


class LiveGeometricAsian(DatedFormula):
    def serves(self, contract: Contract, market: Market) -> bool:
        payoff: Any = contract.payoff
        return _is_live(contract) and payoff.average == "geometric" and super().serves(contract, market)

    def formula(self, trades: Trades) -> PriceFunction:
        return partial(live_geometric_asian, grid=trades.grid())


class _Controlled(Estimator):
    """With a geometric Asian as a control (Kemna and Vorst, 1990).

    Against a strike K, an average (1 - w) P + w A pays w times a new Asian on A with the strike (K - (1 - w) P) / w.
    The control is that Asian's geometric twin, which stays close however far the past average P is from the spot.
    """

    def _means_on(self, trades: Trades, kept: Paths | Sights) -> Tensor:
        payoff: Any = trades.payoff
        twin = replace(payoff, average="geometric")
        size: Tensor | float = 1.0
        if hasattr(payoff, "strike") and payoff.fixings:
            size = payoff.share_to_come(self.grid.marks(payoff.fixings, trades.spot))
            strike = (payoff.strike - (1 - size) * payoff.running_average) / size
            twin = replace(twin, strike=strike, past_count=0 * payoff.past_count)
        control = replace(trades, contract=Contract(twin))
        noise = super()._means_on(control, kept) - live_geometric_asian(control, self.grid)
        return super()._means_on(trades, kept) - size * noise


class LiveAsianMonteCarlo(MonteCarlo):
    def serves(self, contract: Contract, market: Market) -> bool:
        return _is_live(contract) and market.scales_with_spot and super().serves(contract, market)

    def estimator(self, trades: Trades, effort: Effort, for_greeks: bool = False) -> Estimator:
        plain = super().estimator(trades, effort, for_greeks)
        return plain if for_greeks else _Controlled(plain.grid, plain.tilting)

    def price(self, trades: Trades, effort: Effort) -> Estimate:
        price = super().price(trades, effort)
        return replace(price, value=price.value.relu())  # a control's noise can take a tiny price below 0
