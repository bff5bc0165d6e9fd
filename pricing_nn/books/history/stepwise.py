"""Payoffs whose past is replayed through the `advance` that prices their future."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from pricing_nn.books.history.base import Later, PathHistory, Today, dates_left
from pricing_nn.books.history.past import Past, days_of
from pricing_nn.books.reading.columns import field_keys
from pricing_nn.books.words import in_words
from pricing_nn.contracts import Contract, Stepwise
from pricing_nn.contracts.ended import ENDINGS
from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.replay import Replay
from pricing_nn.errors import InvalidInput
from pricing_nn.problem import Trades


@dataclass(frozen=True)
class Origin:
    """Like trades as they were `years` ago, on their first date, and the closes since: (n, days, d)."""

    payoff: Stepwise
    maturity: float
    years: float
    days: np.ndarray
    levels: Tensor

    @classmethod
    def of(cls, past: Past, unknown: Collection[str]) -> "Origin":
        """`unknown` names the state that the replay is to find."""
        years = -min(own.past[0] for own in past.schedules.values() if own.past)
        terms: dict[str, Any] = dict.fromkeys(name for name in unknown if name in past.numbers)
        for name, own in past.schedules.items():
            ahead = dates_left(own.ahead, past.maturity, 0) if isinstance(own.ahead, int) else own.ahead
            ahead = () if name == MONITORING else ahead  # no past event depends on them
            terms[name] = tuple((years + np.array([*own.past, *ahead])).tolist())
        payoff = past.contract(**terms).payoff
        assert isinstance(payoff, Stepwise)
        maturity = years + past.maturity
        for name in payoff.schedules(maturity).keys() - past.schedules.keys():
            raise InvalidInput(f"{name} is missing, which a trade with past dates needs. Fill it in.")
        days = days_of(np.array(payoff.past_dates(maturity, years)) - years)
        return cls(payoff, maturity, years, days, past.levels(days))

    def replayed(self, gaps: float | Tensor = 1.0) -> Replay:
        """With `gaps` for the missing closes."""
        return self.payoff.replayed(self.levels.where(~self.levels.isnan(), gaps), self.maturity, self.years)


class StepwiseHistory(PathHistory):
    """The closes give its memory. Where they have a gap, the row must give what the gap leaves open."""

    # Each part of the memory that a row may give, with the schedule whose past dates settle it.
    settled_on: ClassVar[dict[str, str]] = {}

    def state(self, past: Past) -> list[str]:
        """What the past dates settle, and the price depends on."""
        if self.settled_on:
            return [name for name, schedule in self.settled_on.items() if past.has_passed(schedule)]
        return list(past.product.payoff.memory)  # type: ignore[attr-defined]

    def prepared(self, past: Past) -> Past:
        """Checks what the rows say, and completes it."""
        if "elapsed" not in field_keys(past.product.payoff):
            for name in past.schedules:
                past.refuse_as_begun(
                    past.may_omit_dates(name),
                    f"its path so far would be left out. List the past {name} too, or clear the issue date.",
                )
        return past

    def today(self, past: Past) -> Today:
        past = self.prepared(past.without_holidays())
        if not past.has_passed():
            return Today(past.contract())
        state = self.state(past)
        origin = Origin.of(past, state)
        if origin.levels.isnan().any():
            replay, found = self.across_gaps(past, origin, state)
        else:
            replay, found = origin.replayed(), {}
            for name in filter(past.numbers.__contains__, state):
                value = getattr(replay.payoff, name)
                past.refuse_disagreement(name, value, value, ~replay.ended)
        terms: dict[str, Any] = {**past.ahead, **found}
        if "elapsed" in field_keys(past.product.payoff):
            terms["elapsed"] = past.numbers.get("elapsed", 0.0)
        contract = Contract(replace(replay.payoff, **terms))
        ending = origin.payoff.ending if origin.payoff.ending in ENDINGS else "ended"
        return Today(contract, {ending: replay.ended})

    def across_gaps(self, past: Past, origin: Origin, state: list[str]) -> tuple[Replay, dict[str, Tensor]]:
        """A replay, and the rows' own state to put in its place. Any gap matters, unless the trade had ended."""
        replay = origin.replayed()
        first_gap = origin.days[origin.levels[0].isnan().any(1).numpy()][0]
        is_open = replay.ended_at > origin.years + (first_gap - 0.5) / 365
        can_say = self.can_be_told(past, state)
        if not (can_say and past.numbers.keys() >= set(state)):
            past.refuse_gap(is_open, origin.days, origin.levels, self.columns(state) if can_say else "")
            return replay, {}
        past.refuse_gap(is_open & replay.ended, origin.days, origin.levels, "")
        return replay, {name: past.numbers[name] for name in state}

    def can_be_told(self, past: Past, state: list[str]) -> bool:
        """Whether columns can stand for the closes."""
        are_fields = all(hasattr(past.product.payoff, name) for name in state)
        return bool(state) and are_fields and not past.has_passed(MONITORING)

    def columns(self, state: list[str]) -> str:
        return in_words(state)

    def later(self, trades: Trades, years: float) -> Later:
        payoff = trades.payoff
        assert isinstance(payoff, Stepwise)
        if not trades.contract.has_listed_dates:
            return Later(self.moved(trades, years))
        maturity = trades.maturity.max().item()
        n_dates = len(payoff.past_dates(maturity, years))
        if not n_dates:
            return Later(self.with_terms(trades.contract, **payoff.later_terms(maturity, years)))
        replay = payoff.replayed(trades.spot[:, None].expand(-1, n_dates, -1), maturity, years)
        return Later(replace(trades.contract, payoff=replay.payoff), replay.cash, replay.ended)
