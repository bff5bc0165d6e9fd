"""What it costs to hold assets, date by date: curves of rates and yields, cash dividends and quantos.

Shapes: n is trades (or 1), d assets, k times. `times` (n or 1, k) and `t` (n or 1,) are years from today.

For books and pricers: `trades.has_flat()` (n,) marks the rows that have an equivalent flat market, and
`trades.flattened()` puts them in it. `calculus.flat.greeks_through_flat` brings their Greeks back, and
`engines.selection.engines_for` lists their engines.
"""

from collections.abc import Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.markets.correlated import common_factor
from pricing_nn.markets.curves import (
    Curve,
    Dividends,
    Quanto,
    each_asset,
    has_curve,
    one_an_asset,
    split_curves,
)
from pricing_nn.markets.market import Diffusion, Market
from pricing_nn.parameters import Kind, number, parameters_of
from pricing_nn.values import Parameter

T = TypeVar("T")

SOONEST = 1e-9  # years: a mean over no time is that over so long
SAME_DATE = 1e-6  # relative, so that an ex-date stays on a date that float32 has rounded


@dataclass(frozen=True, kw_only=True)
class Carry(Market):
    """A market with terms that like trades share, beside numbers that have a row a trade.

    `rate` and `dividend` are added to the zero rates of their curves. Given a Curve, each moves it to
    `rate_curve` or `dividend_curves` and becomes 0. A tuple of terms is empty, or has one entry for all the
    assets, or one for each. `age` is the years by which the ex-dates have come nearer; curves stay fixed in tenor.
    """

    rate: Parameter = 0.0
    dividend: Parameter = 0.0
    age: Parameter = number(Kind(low=0, high=100, advice="It is in years, from 0 to 100."), 0.0)
    rate_curve: Curve | None = None
    dividend_curves: tuple[Curve | None, ...] = ()
    cash_dividends: tuple[Dividends | None, ...] = ()
    quantos: tuple[Quanto | None, ...] = ()
    quanto: InitVar[Any] = None

    def __post_init__(self, quanto: Any) -> None:
        if isinstance(self.rate, Curve):
            self.rate.check("rate", "rate")
            self._set(rate_curve=self.rate, rate=0.0)
        elif has_curve(self.rate):
            raise InvalidInput("rate is a list with a curve. A trade has one rate: give one pn.Curve.")
        if has_curve(self.dividend):
            dividend, curves = split_curves("dividend", self.dividend)
            self._set(dividend=dividend, dividend_curves=curves)
        self._set(
            cash_dividends=each_asset("cash_dividends", self.cash_dividends, Dividends),
            quantos=each_asset("quanto", self.quantos if quanto is None else quanto, Quanto),
        )

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    @property
    def scales_with_spot(self) -> bool:  # type: ignore[override]
        return not self.cash_dividends

    def asset_terms(self) -> dict[str, tuple[object, ...]]:
        return {
            "dividend": self.dividend_curves,
            "cash_dividends": self.cash_dividends,
            "quanto": self.quantos,
        }

    def terms(self) -> dict[str, object]:
        """The fields that are no numbers."""
        numbers = parameters_of(self)
        return {name: value for name, value in vars(self).items() if name not in numbers}

    def has_terms_of(self, other: Market) -> bool:
        return isinstance(other, Carry) and self.terms() == other.terms()

    def in_words(self) -> str:
        """For messages: "GBM with curves and a quanto"."""
        has_curves = self.rate_curve or self.dividend_curves or self.asset_terms().get("vol")
        parts = {"curves": has_curves, "cash dividends": self.cash_dividends, "a quanto": self.quantos}
        held = " and ".join(name for name, terms in parts.items() if terms)
        return type(self).__name__.removeprefix("Curve") + (f" with {held}" if held else "")

    def for_assets(self, terms: tuple[T | None, ...]) -> tuple[T | None, ...]:
        """With one entry for each asset of a bound market."""
        return one_an_asset(terms, self.dividend.shape[1])

    def curves(self) -> Iterator[Curve]:
        fx = (term for quanto in self.quantos if quanto for term in (quanto.foreign_rate, quanto.fx_vol))
        return (term for term in (self.rate_curve, *self.dividend_curves, *fx) if isinstance(term, Curve))

    def breakpoints(self) -> tuple[float, ...]:
        """The times, in rising order, at which a forward rate or volatility jumps."""
        return tuple(sorted({time for curve in self.curves() for time in curve.breakpoints}))

    def rescaled(self, fixings: Sequence[float]) -> Self:
        """The market of the spots divided by `fixings`, one an asset."""
        if not self.cash_dividends:
            return self
        schedules = self.cash_dividends * (len(fixings) // len(self.cash_dividends))
        scaled = (own and own.divided(float(fixing)) for own, fixing in zip(schedules, fixings, strict=True))
        return replace(self, cash_dividends=tuple(scaled))

    def accrued(self, times: Tensor) -> Tensor:
        flat = self.rate[:, None] * times
        return flat if self.rate_curve is None else flat + self.rate_curve.total(times)

    def discount(self, time: Tensor) -> Tensor:
        return torch.exp(-self.accrued(time[:, None])[:, 0])

    def short_rate(self, t: Tensor) -> Tensor:
        return self.rate if self.rate_curve is None else self.rate + self.rate_curve.slope(t)

    def log_growth(self, times: Tensor) -> Tensor:
        """(n or 1, d, k): the integral of each asset's own rate less its yield, before any quanto drift."""
        accrued = self.accrued(times)
        growths = []
        for quanto, curve in zip(self.for_assets(self.quantos), self.for_assets(self.dividend_curves)):
            interest = quanto.rates.total(times).expand_as(accrued) if quanto else accrued
            growths.append(interest - curve.total(times) if curve else interest)
        return torch.stack(growths, 1) - self.dividend[:, :, None] * times[:, None]

    def growth_rate(self, t: Tensor) -> Tensor:
        """(n or 1, d): the slope of `log_growth` just after t."""
        rate, t = torch.broadcast_tensors(self.short_rate(t), t)
        growths = []
        for quanto, curve in zip(self.for_assets(self.quantos), self.for_assets(self.dividend_curves)):
            interest = quanto.rates.slope(t) if quanto else rate
            growths.append(interest - curve.slope(t) if curve else interest)
        return torch.stack(growths, 1) - self.dividend

    def quanto_covariance(self, t: Tensor) -> Tensor:
        """(n or 1, d): fx_corr x fx_vol just after t, or 0. Times the spot's volatility, it comes off its drift."""
        own = (
            quanto.fx_corr * quanto.fx_vols.slope(t, 2).relu().sqrt() if quanto else torch.zeros_like(t)
            for quanto in self.for_assets(self.quantos)
        )
        return torch.stack(list(own), 1)

    def quanto_totals(self, times: Tensor) -> Tensor:
        """(n or 1, d, k): the integral of `quanto_covariance`."""
        own = (
            quanto.fx_corr * quanto.fx_vols.total_vol(times) if quanto else torch.zeros_like(times)
            for quanto in self.for_assets(self.quantos)
        )
        return torch.stack(list(own), 1)

    def log_mean_growth(self, times: Tensor) -> Tensor:
        """`log_growth`, with the quanto drift if that is not random."""
        return self.log_growth(times)

    def ex_dates(self) -> tuple[Tensor, Tensor]:
        """All the assets' ex-dates (n or 1, j), rising, and the amounts (n or 1, d, j). Those past have 0."""
        schedules = [
            dict(zip(own.times, own.amounts)) if own else {} for own in self.for_assets(self.cash_dividends)
        ]
        dates = sorted(set().union(*schedules))
        amounts = self.age.new_tensor([[own.get(date, 0.0) for date in dates] for own in schedules])
        times = self.age.new_tensor(dates) - self.age[:, None]
        return times, amounts * (times > 0)[:, None]

    def dividends_paid(self, times: Tensor) -> Tensor:
        """(n or 1, d, k): the cash dividends up to and on each time, each as the part of today's spot that pays it."""
        dates, amounts = self.ex_dates()
        worth = amounts * torch.exp(-self.log_mean_growth(dates))
        return _sums_up_to(dates, worth, times)

    def forward(self, spot: Tensor, time: Tensor) -> Tensor:
        """It leaves out the chance that a spot is too small to pay a dividend."""
        times = time[:, None]
        if self.cash_dividends:
            spot = (spot - self.dividends_paid(times)[..., 0]).relu()
        return spot * self.log_mean_growth(times)[..., 0].exp()

    def step_dividends(self, times: Tensor) -> tuple[Tensor, Tensor]:
        """(n or 1, d, k - 1) each: what to take off the spots at the start of each step, and at its end.

        A dividend is shared between the two by its nearness to each (Bos and Vandermark, 2002). So the forwards
        are exact, and the variance is right to first order in the amount.
        """
        dates, amounts = self.ex_dates()
        worth = amounts * torch.exp(-self.log_mean_growth(dates))
        paid = _sums_up_to(dates, worth, times).diff()
        dated = _sums_up_to(dates, worth * dates[:, None], times).diff()
        late = (dated - paid * times[:, None, :-1]) / times.diff()[:, None].clamp(min=SOONEST)
        late = late.relu().minimum(paid)
        growth = self.log_mean_growth(times).exp()
        return (paid - late) * growth[..., :-1], late * growth[..., 1:]

    def paying(self, spot: Tensor, times: Tensor, growth: Tensor) -> Tensor:
        """The spots (paths, n, k, d) from `spot` (..., n, d), and their `growth` since times[:, 0] were no cash paid."""
        spot = spot[..., None, :]
        if not self.cash_dividends:
            return spot * growth
        early, late = (part.mT.to(growth) for part in self.step_dividends(times))
        shares = growth.clamp(min=1e-30).reciprocal()
        sold = (early * shares[:, :, :-1] + late * shares[:, :, 1:]).cumsum(2)
        return (spot - torch.nn.functional.pad(sold, (0, 0, 1, 0))).relu() * growth

    def has_flat(self, maturity: Tensor, european: bool) -> Tensor:
        """(n,): whether `flattened` gives the same price, for a European or else for any contract."""
        return torch.zeros_like(maturity, dtype=torch.bool)

    def flattened(self, maturity: Tensor) -> Market:
        """The flat market with the same discounts, forwards and covariances at `maturity` (n,)."""
        raise NotImplementedError

    def _carry_is_flat(self, maturity: Tensor, european: bool) -> Tensor:
        """No cash is paid by the maturity. For a payoff that sees earlier dates, no curve bends either."""
        flat = maturity <= (torch.inf if european else min(self.breakpoints(), default=torch.inf))
        if self.cash_dividends:
            flat = flat & (self.dividends_paid(maturity[:, None]) == 0).flatten(1).all(1)
        return flat

    def _flat_carry(self, maturity: Tensor) -> dict[str, Tensor]:
        years = maturity.clamp(min=SOONEST)[:, None]
        rate = self.accrued(years) / years
        return {"rate": rate[:, 0], "dividend": rate - self.log_mean_growth(years)[..., 0] / years}


@dataclass(frozen=True, kw_only=True)
class Carried(Carry, Diffusion):
    """A diffusion of such assets, whose noises `corr` joins.

    A subclass is a frozen dataclass whose own fields come first in its arguments. If it has a `__post_init__`,
    that takes `quanto` and passes it on. Its `drift` leaves the cash dividends out, and its `step` takes them.
    """

    corr: Parameter = 0.0

    def factor(self) -> Tensor:
        return common_factor(self.corr)


def _sums_up_to(dates: Tensor, values: Tensor, times: Tensor) -> Tensor:
    """(n or 1, d, k): the sums of `values` (n or 1, d, j) over the `dates` (n or 1, j) up to and on each time."""
    n = max(len(dates), len(values), len(times))
    reach = (times.detach() * (1 + SAME_DATE)).expand(n, -1).contiguous()
    counts = torch.searchsorted(dates.detach().to(reach).expand(n, -1).contiguous(), reach, right=True)
    sums = torch.nn.functional.pad(values.cumsum(2), (1, 0)).expand(n, -1, -1)
    return sums.gather(2, counts[:, None].expand(-1, sums.shape[1], -1))
