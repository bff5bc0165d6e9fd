"""The pricer of one trade on every day of its life."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import as_tensor
from pricing_nn.pricer.curves import Curve, curves, moving_input
from pricing_nn.pricer.live import monte_carlo
from pricing_nn.pricer.live.batch import LiveBatch, check_days, check_keywords
from pricing_nn.pricer.live.cells import LiveCells
from pricing_nn.pricer.monte_carlo import Simulation
from pricing_nn.pricer.pricer import Pricer
from pricing_nn.problem import Trades
from pricing_nn.problem.live.domain import LiveDomain
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.values import Estimate, Greeks, Parameter, Range


class LivePricer(Pricer):
    """What `Pricer` is for a live problem. See docs/live_pricers.md.

    The day is `elapsed`, the years since the issue, or `maturity`, the years left. It and the trade's memory, coupon
    and moves of the market are by default the first day's. Theta is the slope in the day, along the forward market.
    """

    problem: LiveProblem
    domain: LiveDomain
    cells: LiveCells

    def _cells(self) -> LiveCells:
        return LiveCells(LiveDomain(self.problem))

    @property
    def is_instant(self) -> bool:
        return True

    def value(self, trades: Trades) -> Tensor:
        """The form is exact at maturity."""
        price = self.unbounded_value(trades)
        return price.clamp(min=0) if self.domain.never_negative else price

    def sensitivities(self, trades: Trades, names: Collection[str] | None = None) -> Greeks:
        greeks = super().sensitivities(trades, names)
        if "theta" in greeks.known:  # a trade that ends today accrues no further
            goes_on = self.problem.legs.weights(trades).legs.any(1)
            greeks.known["theta"] = greeks.theta.where(goes_on, 0.0)
        return greeks

    def simulate(self, trades: Trades, how: Simulation) -> Estimate:
        values, factor = self.domain.rescale(trades.values())
        return monte_carlo.simulate(trades.with_values(**values), how).map(factor.detach().mul)

    def _batch(self, trade: dict[str, Any]) -> LiveBatch:
        return LiveBatch(self.domain, {name: value for name, value in trade.items() if value is not None})

    def _curves(self, what: str, along: str | None, asset: int | str, trade: dict[str, Any]) -> list[Curve]:
        """They are found under the problem's names, and drawn under the user's."""
        domain = self.domain
        given = {word: value for word, value in trade.items() if value is not None}
        along = along or moving_input(domain, what, given)
        check_keywords(domain, [along, *given])
        if "elapsed" in given:
            if "maturity" in given:
                raise InvalidInput("elapsed and maturity both say which day it is. Give a plot one of them.")
            given["maturity"] = self._years_left(given.pop("elapsed"))
        names = {word: name for name, word in domain.keywords.items()} | {"elapsed": "maturity"}
        given = {names.get(word, word): value for word, value in given.items()}
        found = curves(self, what, names.get(along, along), asset, given)
        if along == "elapsed":
            found = [replace(curve, points=domain.elapsed.high - curve.points) for curve in found]
        return [replace(curve, along=along) for curve in found]

    def _years_left(self, elapsed: Parameter) -> Parameter:
        if isinstance(elapsed, Range):
            return Range(*self._years_left([elapsed.high, elapsed.low]).tolist())
        years = as_tensor("elapsed", elapsed).detach().cpu()
        maturity = self.domain.years_left("elapsed", years.flatten())
        check_days(self.domain, {"elapsed": years.flatten()}, maturity)
        return maturity.view(years.shape)
