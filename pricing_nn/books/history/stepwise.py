"""Payoffs whose past is replayed through the `advance` that prices their future."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.history.base import Later, PathHistory, Today, dates_left
from pricing_nn.books.history.past import Past, days_of
from pricing_nn.books.reading.columns import field_keys
from pricing_nn.books.words import in_words
from pricing_nn.contracts import Contract, Stepwise
from pricing_nn.contracts.ended import ENDINGS
from pricing_nn.contracts.replay import Replay
from pricing_nn.errors import InvalidInput
from pricing_nn.problem import Trades

_LOWEST = 1e-12  # what a missing close could have been, in the strike's units
_HIGHEST = 1e12
_MOST_TRIED = 64  # gaps, of which one is to be named


@dataclass(frozen=True)
class _Origin:
    """Like trades as they were `years` ago, on their first date, and the closes since: (n, days, d)."""

    payoff: Stepwise
    maturity: float
    years: float
    days: np.ndarray
    levels: Tensor

    @classmethod
    def of(cls, past: Past, unknown: Collection[str]) -> "_Origin":
        """`unknown` names the state that the replay is to find."""
        years = -min(own.past[0] for own in past.schedules.values() if own.past)
        terms: dict[str, Any] = dict.fromkeys(name for name in unknown if name in past.numbers)
        for name, own in past.schedules.items():
            ahead = dates_left(own.ahead, past.maturity, 0) if isinstance(own.ahead, int) else own.ahead
            terms[name] = years + np.array([*own.past, *ahead])
        payoff = past.contract(**terms).payoff
        assert isinstance(payoff, Stepwise)
        maturity = years + past.maturity
        for name in payoff.schedules(maturity).keys() - past.schedules.keys():
            raise InvalidInput(f"{name} is missing, which a trade with past dates needs. Fill it in.")
        days = days_of(np.array(payoff.past_dates(maturity, years)) - years)
        return cls(payoff, maturity, years, days, past.levels(days))

    def replayed(self, gaps: float | Tensor) -> Replay:
        """With `gaps` for the missing closes."""
        return self.payoff.replayed(self.levels.where(~self.levels.isnan(), gaps), self.maturity, self.years)


class StepwiseHistory(PathHistory):
    """The closes give its memory. Where they have a gap, the row must give what the gap leaves open."""

    # Each part of the memory that a row may give, with the schedule whose past dates settle it.
    settled_on: ClassVar[dict[str, str]] = {}
    # Whether the lowest and the highest that the missing closes could have been bound its memory and its end.
    is_monotone: ClassVar[bool] = False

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
        origin = _Origin.of(past, state)
        has_gaps = bool(origin.levels.isnan().any())
        replay = origin.replayed(_LOWEST if self.is_monotone else 1.0)
        if has_gaps and self.is_monotone:
            found = self._bounded(past, origin, state, replay)
        else:
            found = self._unless_open(past, origin, state, replay)
        terms = {**past.ahead, **found}
        if "elapsed" in field_keys(past.product.payoff):
            terms["elapsed"] = past.numbers.get("elapsed", 0.0)
        contract = Contract(replace(replay.payoff, **terms))
        ending = origin.payoff.ending if origin.payoff.ending in ENDINGS else "ended"
        return Today(contract, {ending: replay.ended})

    def _unless_open(
        self, past: Past, origin: _Origin, state: list[str], replay: Replay
    ) -> dict[str, Tensor]:
        """The rows' own state, if a gap came while any of them was alive. Otherwise the replay's stands."""
        gaps = origin.days[origin.levels[0].isnan().any(1).numpy()]
        is_open = replay.ended_at > origin.years + (gaps[0] - 0.5) / 365 if len(gaps) else None
        if is_open is None or not is_open.any():
            for name in filter(past.numbers.__contains__, state):
                found = _each(getattr(replay.payoff, name), past)
                past.refuse_disagreement(name, found, found, ~replay.ended)
            return {}
        can_say = self.can_be_told(past, state)
        if not (can_say and past.numbers.keys() >= set(state)):
            past.refuse_gap(is_open, origin.days, origin.levels, self.columns(state) if can_say else "")
            return {}
        past.refuse_gap(is_open & replay.ended, origin.days, origin.levels, "")
        return {name: past.numbers[name] for name in state}

    def can_be_told(self, past: Past, state: list[str]) -> bool:
        """Whether columns can stand for the closes."""
        are_fields = all(hasattr(past.product.payoff, name) for name in state)
        return bool(state) and are_fields and not past.has_passed("monitoring_dates")

    def columns(self, state: list[str]) -> str:
        return in_words(state)

    def _bounded(self, past: Past, origin: _Origin, state: list[str], low: Replay) -> dict[str, Tensor]:
        """The rows' own state. They need give only what differs between the lowest closes and the highest."""
        high = origin.replayed(_HIGHEST)
        alive = ~low.ended
        lacking = [name for name in state if name not in past.numbers]
        # A row that gives any of its state says that it is alive.
        may_have_ended = high.ended & past.numbers.keys().isdisjoint(self.settled_on)
        is_open = alive & (may_have_ended | _differ(low, high, lacking, past))
        if is_open.any():
            columns = self.columns(lacking or ["knocked_in"])
            self._refuse_gaps(past, origin, lacking, is_open, columns)
        found = {name: past.numbers[name] for name in state if name not in lacking}
        for name in found:
            ends = (_each(getattr(replay.payoff, name), past) for replay in (high, low))
            past.refuse_disagreement(name, *ends, among=alive)
        return found

    def _refuse_gaps(
        self, past: Past, origin: _Origin, lacking: list[str], rows: Tensor, columns: str
    ) -> None:
        """Each is told of the first gap that matters by itself, or else of the first."""
        gaps = origin.levels[0].isnan()
        known = origin.levels.nanmedian(1, keepdim=True).values.nan_to_num(1.0).expand_as(origin.levels)
        for day, asset in gaps.nonzero().tolist() if gaps.sum() <= _MOST_TRIED else ():
            alone = torch.zeros_like(gaps)
            alone[day, asset] = True
            low, high = (origin.replayed(known.masked_fill(alone, end)) for end in (_LOWEST, _HIGHEST))
            matters = rows & ((low.ended != high.ended) | _differ(low, high, lacking, past))
            past.refuse(matters, past.closes.lack(past.names[asset], int(origin.days[day]), columns))
            if not (rows := rows & ~matters).any():
                return
        past.refuse_gap(rows, origin.days, origin.levels, columns)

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


def _each(value: Any, past: Past) -> Tensor:
    return torch.as_tensor(value, dtype=torch.float64).expand(len(past.rows))


def _differ(first: Replay, second: Replay, names: list[str], past: Past) -> Tensor:
    """(n,): where they do in any of these parts of the memory."""
    differ = torch.zeros(len(past.rows), dtype=torch.bool)
    for name in names:
        differ |= _each(getattr(first.payoff, name), past) != _each(getattr(second.payoff, name), past)
    return differ
