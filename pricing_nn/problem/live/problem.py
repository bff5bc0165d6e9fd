"""The domain of a pricer that follows one trade through its life."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from pricing_nn.contracts import Contract
from pricing_nn.contracts.live import LiveContract
from pricing_nn.markets import GBM, CurveGBM, LocalVol
from pricing_nn.markets.anchored import AnchoredLocalVol
from pricing_nn.parameters import Kinds, kinds_of
from pricing_nn.problem.live.booking import Booking
from pricing_nn.problem.live.dividends import cash_dividends
from pricing_nn.problem.live.families import legs_of
from pricing_nn.problem.live.legs import Legs
from pricing_nn.problem.problem import Problem
from pricing_nn.problem.sampling import sample, stream
from pricing_nn.values import Parameter, Range

MARKETS = (GBM, CurveGBM, LocalVol, AnchoredLocalVol)
_CORE = (0.4, 1.5)  # of the strike
_PAST_THE_BARRIER = 1.1
_DEVIATIONS = 4.5  # of the log spot over the whole life: a simulated path seldom goes further


@dataclass(frozen=True)
class LiveProblem(Problem):
    """The contract and the market are as on the first day, when `maturity` years are left.

    In its trades `maturity` is the time left, and says which day it is. The market on a later day is the first day's
    forward market: curves and local volatilities keep to their dates. Its own `spans` are numbers that have one
    value in the contract or the market, and are covered over a range too.
    """

    contract: LiveContract
    spans: dict[str, Range] = field(default_factory=dict)
    core_spots: Range = None  # type: ignore[assignment]  # where most training points and the uniform test points lie
    booking: Booking | None = None  # of a trade from a book

    @property
    def life(self) -> float:
        return self.contract.life

    @property
    def legs(self) -> Legs:
        legs = legs_of(self.contract.payoff)
        assert legs
        return legs

    @property
    def has_many_markets(self) -> bool:
        """Whether several assets' volatilities or correlations are ranges, and not shifts of one market."""
        return type(self.market) is GBM and self.n_assets > 1 and bool(self.ranges.keys() & {"vol", "corr"})

    @property
    def first_day(self) -> dict[str, Parameter]:
        """Each number as the contract and the market have it."""
        return super().parameters

    @property
    def parameters(self) -> dict[str, Parameter]:
        return self.first_day | self.spans | {"maturity": Range(0.0, self.life)}

    @property
    def kinds(self) -> Kinds:
        """A `vol` that is added to every asset's curve may be negative."""
        curves = getattr(self.market, "vol_curves", ())
        is_shift = bool(curves) and all(curves)
        return Kinds(super().kinds | ({"vol": kinds_of(LocalVol)["vol"]} if is_shift else {}))

    @property
    def money_unit(self) -> float:
        """Without a strike it goes by the core, since the spots reach far past the usual ones."""
        return super().money_unit if self.has_strike else self.core_spots.high / _CORE[1]

    @cached_property
    def dividends(self) -> dict[float, list[float]]:
        return cash_dividends(self.contract, self.market, self.n_assets)

    @cached_property
    def rough_vol(self) -> float:
        """A ruler, for the spread of training points."""
        trades = sample(self, 16, stream(0, "trial"))
        at_strike = trades.with_values(
            spot=0 * trades.spot + self.money_unit, maturity=trades.rows(self.life)
        )
        return max(at_strike.typical_vol().mean().item(), 0.02)

    def _settle_market(self) -> None:
        if not isinstance(self.market, AnchoredLocalVol):
            super()._settle_market()


def can_live(problem: Problem) -> bool:
    """Whether `over_its_life` serves it."""
    return (
        type(problem.market) in MARKETS
        and not problem.contract.is_early
        and legs_of(problem.contract.payoff) is not None
        and not problem.ranges.keys() & {"maturity", "elapsed", "strike", "age"}
        and not (problem.has_strike and problem.ends("strike")[0] <= 0)
    )


def over_its_life(problem: Problem, spans: dict[str, Range] | None = None) -> LiveProblem:
    """The same trade on every day to its maturity, in every state of its memory, and over wide spots."""
    if isinstance(problem, LiveProblem):
        return problem
    contract: Contract = problem.contract
    legs = legs_of(contract.payoff)
    assert legs
    unit = problem.money_unit
    live = LiveContract(legs.with_memory(contract.payoff, unit), life=problem.longest)
    barrier = problem.ends("barrier")[1] if "barrier" in problem.parameters else 0.0
    highest = max(problem.spot.high, _CORE[1] * unit, _PAST_THE_BARRIER * barrier)
    core = Range(min(problem.spot.low, _CORE[0] * unit), highest)
    vol = sample(problem, 64, stream(0, "trial"), edges=True).typical_vol().max().item()
    reach = math.exp(min(_DEVIATIONS * vol * math.sqrt(live.life), 5))
    spot = Range(_rounded(min(core.low, unit / reach) / 1.5), _rounded(1.5 * max(core.high, unit * reach)))
    market = problem.market
    if isinstance(market, AnchoredLocalVol):
        market = replace(market, sticky="strike")
    all_spans = legs.spans(live, spot) | (spans or {})
    return LiveProblem(live, market, spot, live.life, problem.n_assets, all_spans, core)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
