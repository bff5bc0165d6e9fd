"""Which trades a live problem covers, and users' words for their numbers."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from pricing_nn.contracts.live import LiveContract
from pricing_nn.contracts.notes import Note
from pricing_nn.contracts.replay import TODAY
from pricing_nn.markets import Carry, LocalVol, Market
from pricing_nn.parameters import Kinds, as_tensor
from pricing_nn.problem.domain import SLACK, Domain
from pricing_nn.problem.live.market_words import market_words
from pricing_nn.problem.live.problem import LiveProblem
from pricing_nn.problem.problem import brief
from pricing_nn.problem.trades import Trades
from pricing_nn.values import Range


def _shifts(market: Market) -> list[str]:
    """The numbers that are added to a curve or a surface, and so are no volatility, rate or yield themselves."""
    if not isinstance(market, Carry):
        return []
    terms = {
        "vol": isinstance(market, LocalVol) or any(market.asset_terms().get("vol", ())),
        "rate": market.rate_curve,
        "dividend": any(market.dividend_curves),
    }
    return [name for name, is_shift in terms.items() if is_shift]


class LiveDomain(Domain):
    """Its trades say which day it is by their `maturity`, and users by `elapsed` too.

    Users call a number that is added to a curve `vol_change`, `rate_change` or `dividend_change`.
    """

    problem: LiveProblem

    def __init__(self, problem: LiveProblem) -> None:
        super().__init__(problem)
        self.keywords = {name: f"{name}_change" for name in _shifts(problem.market)}
        self.kinds = Kinds(self.kinds | {word: self.kinds[name] for name, word in self.keywords.items()})
        first = float(problem.first_day.get("elapsed", 0.0))
        self.elapsed = Range(first, first + problem.life)
        knows_its_issue = first or isinstance(problem.contract.payoff, Note)
        self.elapsed_unit = "years since the issue" if knows_its_issue else "years since the first day"
        usual = {name: value for name, value in problem.first_day.items() if name in problem.spans}
        self.defaults = {
            name: self.kinds.with_asset_axes(name, as_tensor(name, value), problem.n_assets)[None]
            for name, value in (usual | {"maturity": problem.life}).items()
            if not isinstance(value, Range)
        }
        dates = chain(*map(problem.contract.dates, problem.contract.schedules(problem.life)))
        self._dates = torch.tensor(
            sorted({0.0, *dates, *problem.dividends, problem.life}), dtype=torch.float64
        )

    @property
    def usual_spots(self) -> Range:
        return self.problem.core_spots

    @property
    def day_slack(self) -> float:
        """Years by which rounding, as to float32, may have moved a day."""
        return max(TODAY, SLACK * self.elapsed.high)

    def scale(self, values: dict[str, Tensor]) -> Tensor:
        """With a floating strike, only the ratio of the average to the spot matters."""
        if self.degree is None or self.anchor:
            return super().scale(values)
        scale = values["spot"][:, 0] / self.problem.money_unit
        if "running_average" in values:  # where that misses its range, another scale may fit both
            low, high = self.problem.ends("running_average")
            scale = scale.minimum(values["running_average"] / low).maximum(values["running_average"] / high)
        return scale.clamp(min=1e-30)

    def years_left(self, word: str, years: Tensor) -> Tensor:
        """(n,), from those of "elapsed" or "maturity". A day that misses a date by rounding lands on it."""
        maturity = self.elapsed.high - years if word == "elapsed" else years
        dates = self._dates.to(maturity)
        day = self.problem.life - maturity.detach()
        nearest = dates[torch.bucketize(day, (dates[1:] + dates[:-1]) / 2)]
        exact = self.problem.life - nearest + (maturity - maturity.detach())
        return torch.where((day - nearest).abs() <= self.day_slack, exact, maturity)

    def from_keywords(self, named: dict[str, Tensor]) -> dict[str, Tensor]:
        """Users' values (n or 1, ...) as the problem's. What is left out is as on the first day. Nothing is checked."""
        names = {word: name for name, word in self.keywords.items()}
        given = {names.get(word, word): value for word, value in named.items() if word != "elapsed"}
        for word in ("maturity", "elapsed"):
            if word in named:
                given["maturity"] = self.years_left(word, named[word])
        spot = given["spot"]
        missing = {name: value.to(spot) for name, value in self.defaults.items() if name not in given}
        amounts = {name: value for name, value in missing.items() if self.kinds[name].money}
        values = given | missing
        if self.anchor or not self.problem.first_day.get(
            "past_count"
        ):  # or else the average is in its own money
            values |= {name: value * self.scale(given) for name, value in amounts.items()}
        return values | {"maturity": values["maturity"].expand(len(spot))}

    def as_keywords(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        named = super().as_keywords(values)
        if "maturity" in named:
            named["elapsed"] = self.elapsed.high - named.pop("maturity")
        return named

    def breaches(self, rescaled: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
        yield from super().breaches(rescaled)
        if "knocked_in" in rescaled:
            yield "knocked_in", (rescaled["knocked_in"] != 0) & (rescaled["knocked_in"] != 1)

    def has_terms_of(self, trades: Trades) -> Tensor:
        """An ordinary contract counts its dates from today, so it is never one of these trades."""
        own, other = self.problem.contract, trades.contract
        is_same = (
            isinstance(other, LiveContract) and other.life == own.life and own.has_terms_of(other, own.life)
        )
        return trades.rows(is_same).bool()

    def days_in_words(self, word: str) -> str:
        """With enough digits that an end which is typed back lands on its day."""
        if word == "elapsed":
            return f"{self.elapsed.low:.8g} to {self.elapsed.high:.8g} {self.elapsed_unit}"
        return f"0 to {self.problem.life:.8g} years left"

    def describe(self) -> dict[str, str]:
        problem = self.problem
        words = problem.describe()
        for name, value in self.defaults.items():
            covered = "0 or 1" if name == "knocked_in" else words[name]
            entries = value.flatten().tolist()
            words[name] = f"{covered} (by default {brief(entries if len(set(entries)) > 1 else entries[0])})"
        words.pop("elapsed", None)
        if "call_steps" in words:
            words["call_steps"] += ", each date's level over autocall_level"
        if "past_count" in words:
            words["past_count"] += " on the first day, and it follows from the day"
        words["spot"] += f", most accurately {problem.core_spots}"
        if problem.booking and set(problem.booking.fixings) != {1.0}:
            words["spot"] += ", as fractions of the initial fixings"
        days = {
            "elapsed": f"{self.days_in_words('elapsed')} (by default {self.elapsed.low:.8g})",
            "maturity": f"{self.days_in_words('maturity')}, which is another way to give the day",
        }
        del words["maturity"]
        product = {name: words.pop(name) for name in ("product", "assets")}
        return (problem.booking.describe() if problem.booking else {}) | product | days | self._named(words)

    def _named(self, words: dict[str, str]) -> dict[str, str]:
        """The problem's rows under users' keywords, with the market's terms last."""
        problem = self.problem
        market = problem.market
        if not isinstance(market, Carry):
            return words
        shifts = {
            name: brief(value[0].tolist()) for name, value in problem.fixed.items() if name in self.keywords
        }
        terms = {"market", *market.terms()}
        numbers = {self.keyword(name): word for name, word in (words | shifts).items() if name not in terms}
        underlyings = problem.booking.underlyings if problem.booking else ("",) * problem.n_assets
        return numbers | market_words(market, underlyings)
