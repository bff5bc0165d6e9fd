"""What is left of a trade under lognormal dynamics, by its formula in the forward market."""

from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.contracts import Contract, Stepwise
from pricing_nn.contracts.events import Memory
from pricing_nn.engines import Effort, Engine
from pricing_nn.engines.closed_form import ClosedForm, Johnson, PathFormula
from pricing_nn.engines.conditional import Conditional, prices_on_points
from pricing_nn.engines.flat import ThroughFlat, flattened
from pricing_nn.engines.hedges import Hedges
from pricing_nn.engines.returns import DatedFormula
from pricing_nn.engines.selection import engines_for
from pricing_nn.exposures.positions import Worth
from pricing_nn.markets import GBM, Curve, CurveGBM, Market
from pricing_nn.problem import Trades

_FORMULAS = (ClosedForm, Johnson, Hedges, DatedFormula, PathFormula, Conditional)
_NUMBERS_AT_ONCE = 2**18  # paths x dates, or paths x assets x points
_POINTS = 32  # of a basket's integral, at least
_CHECKED_PATHS = 64  # on which that is compared with one on
_FINE_POINTS = 1024


def _rolled(curve: Curve, years: float, power: int = 1) -> Curve:
    """The forward rates, or with a `power` of 2 the forward volatilities, from `years` on."""
    ends = [time for time in curve.times if time > years + 1e-9] or [years + 1]
    times = torch.tensor([years, *ends], dtype=torch.float64)
    totals = curve.total(times, power)
    means = (totals[1:] - totals[0]) / (times[1:] - years)
    return Curve(
        tuple((times[1:] - years).tolist()), tuple((means if power == 1 else means.relu().sqrt()).tolist())
    )


def forward_market(market: Market, years: float) -> Market:
    """A lognormal market of a book, `years` on: its curves and ex-dates keep to their dates."""
    if not isinstance(market, CurveGBM):
        return market
    quantos = [
        own and replace(own, foreign_rate=_rolled(own.rates, years), fx_vol=_rolled(own.fx_vols, years, 2))
        for own in market.quantos
    ]
    return replace(
        market,
        age=market.age + years,
        rate_curve=market.rate_curve and _rolled(market.rate_curve, years),
        dividend_curves=tuple(curve and _rolled(curve, years) for curve in market.dividend_curves),
        vol_curves=tuple(curve and _rolled(curve, years, 2) for curve in market.vol_curves),
        quantos=tuple(quantos),
    )


class ByFormula:
    def __init__(self, trade: Trades, engine: Engine) -> None:
        self.method = engine.name
        self._trade = trade
        self._engine = engine
        self._n_dates = trade.grid().n_steps if trade.payoff.path_dependent else 1

    def _later(self, years: float, spot: Tensor, memory: Memory) -> Trades:
        """With one maturity and one market for all the paths."""
        trade = self._trade
        payoff = trade.payoff
        if isinstance(payoff, Stepwise) and years > 0:
            payoff = replace(payoff, **payoff.later_terms(trade.maturity.item(), years), **memory)
        return Trades(Contract(payoff), forward_market(trade.market, years), spot, trade.maturity - years)

    def __call__(self, years: float, spot: Tensor, memory: Memory) -> Worth:
        later = self._later(years, spot, memory)
        engine = self._engine
        if isinstance(engine, ThroughFlat):
            later, engine = flattened(later), engine.inner
        later = later.with_values(maturity=later.rows(later.maturity))
        if isinstance(engine, Conditional):
            return _basket(later)
        parts = [engine.price(part, Effort()) for part in later.chunks(_NUMBERS_AT_ONCE // self._n_dates)]
        return Worth(torch.cat([part.value for part in parts]), torch.cat([part.error for part in parts]))


def _basket(trades: Trades) -> Worth:
    """On few points. Its error is twice the largest miss on the first paths, against many."""
    count = max(_POINTS, 4 * trades.n_assets)
    size = _NUMBERS_AT_ONCE // (count * trades.n_assets)
    value = prices_on_points(trades, count, size)
    fine = prices_on_points(trades[:_CHECKED_PATHS], max(_FINE_POINTS, 4 * count), _CHECKED_PATHS)
    return Worth(value, 2 * (value[:_CHECKED_PATHS] - fine).abs().max().expand_as(value))


def formula_of(trade: Trades) -> ByFormula | None:
    """If the best engine for one trade is a formula, which holds on later days too."""
    payoff = trade.payoff
    is_stepped = not payoff.path_dependent or (isinstance(payoff, Stepwise) and payoff.can_replay())
    if not (is_stepped and type(trade.market) in (GBM, CurveGBM)):
        return None
    for engine in engines_for(trade):
        inner = engine.inner if isinstance(engine, ThroughFlat) else engine
        if isinstance(inner, _FORMULAS) and engine.covers(trade).all():
            return ByFormula(trade, engine)
    return None
