"""Barriers, touches and lookbacks: all that they remember is how far the spot has gone.

Closes can show that a continuous one went so far, but never that it went no further.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.history.base import Later, PathHistory, Today, passes
from pricing_nn.books.history.past import Past, days_of
from pricing_nn.contracts import Contract
from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.live_lookback import BETWEEN_DATES, BetweenDates
from pricing_nn.problem import Trades


def _is_continuous(past: Past) -> bool:
    return past.words.get("monitoring") == "continuous"


def _terms(past: Past) -> dict[str, None]:
    """The dates of continuous monitoring are only a simulation's steps, and so may run out."""
    return {MONITORING: None} if _is_continuous(past) and past.ahead.get(MONITORING) == () else {}


class BarrierHistory(PathHistory):
    ending = "knocked_out"

    def today(self, past: Past) -> Today:
        contract = past.contract(**_terms(past))
        payoff: Any = contract.payoff
        is_said = "knocked_in" in past.numbers
        if not (is_said or past.has_passed() or past.age.any()):
            return Today(contract)
        if _is_continuous(past):
            was_hit = payoff.is_hit(past.levels_since_issue()[..., 0].T).any(0)
            is_known = was_hit
            if not is_said:
                past.refuse_as_begun(
                    (past.age > 0) & ~was_hit.numpy(),
                    "its barrier may have been hit since. If it was not, add a column knocked_in that says no.",
                )
        else:
            was_hit, is_known = self._on_its_dates(past, payoff, is_said)
        hit = was_hit.double()
        if is_said:
            past.refuse_disagreement("knocked_in", hit, hit, among=is_known)
            hit = past.numbers["knocked_in"]
        ended = {self.ending: hit > 0} if payoff.knocks_out else {}
        return Today(self.with_terms(contract, knocked_in=hit), ended)

    def _on_its_dates(self, past: Past, payoff: Any, is_said: bool) -> tuple[Tensor, Tensor]:
        """(n,) each: whether the closes show a hit, and whether they settle that."""
        days = days_of(past.without_holidays().schedules[MONITORING].past)
        levels = past.levels(days)
        was_hit = payoff.is_hit(levels[..., 0].T).any(0)
        has_gaps = bool(levels.isnan().any())
        if has_gaps and not is_said:
            past.refuse_gap(~was_hit, days, levels, "knocked_in")
        if isinstance(payoff.monitoring_dates, int) and not is_said:
            past.refuse_uncounted_hit(payoff.is_hit(past.levels_since_issue()[..., 0].T).any(0))
        return was_hit, was_hit | (len(days) > 0 and not has_gaps)

    def later(self, trades: Trades, years: float) -> Later:
        payoff: Any = trades.payoff
        is_watched = payoff.monitoring == "continuous" or passes(payoff.monitoring_dates, years)
        is_hit = payoff.is_hit(trades.spot[:, 0]) & is_watched
        knocked_in = payoff.knocked_in.maximum(is_hit)
        contract = self.moved(trades, years, knocked_in=knocked_in)
        return Later(contract, is_hit * payoff.at_hit(), (knocked_in > 0) & payoff.knocks_out)


class TouchHistory(BarrierHistory):
    ending = "touched"


def _record_name(payoff: Any) -> str:
    return "running_max" if payoff.side == 1 else "running_min"


class LookbackHistory(PathHistory):
    """The close on the issue date counts, as today's spot does for one that is issued today."""

    def today(self, past: Past) -> Today:
        contract = past.contract(**_terms(past))
        payoff: Any = contract.payoff
        name = _record_name(payoff)
        is_said = name in past.numbers
        if not (past.has_passed() or past.age.any()):
            return Today(contract)
        if _is_continuous(past) or (not past.has_passed() and past.may_omit_dates(MONITORING).any()):
            if not is_said:
                past.refuse_as_begun(past.age > 0, f"its prices so far would be left out. Give {name}.")
            elif _is_continuous(past):
                self._check(past, name, payoff.side, past.levels_since_issue(), is_whole=False)
            return Today(contract)
        issue = [-past.age.max()] if past.age.any() else []
        days = np.unique(days_of([*issue, *past.schedules[MONITORING].past]))
        levels = past.levels(days)
        has_gaps = bool(levels.isnan().any())
        if is_said:
            self._check(past, name, payoff.side, levels, is_whole=not has_gaps)
        elif has_gaps:
            past.refuse_gap(True, days, levels, name)
        record = past.numbers[name] if is_said else _extreme(payoff.side, levels)
        payoff = replace(payoff, **{name: record})
        schedule = past.schedules[MONITORING]
        if (schedule.past or schedule.is_frequency or not is_said) and payoff.monitoring_dates[:1] != (0,):
            payoff = BETWEEN_DATES.get(type(payoff), type(payoff))(**vars(payoff))
        return Today(Contract(payoff))

    @staticmethod
    def _check(past: Past, name: str, side: int, levels: Tensor, is_whole: bool) -> None:
        """The row's record must reach the closes, and may pass them only if they are not the whole story."""
        reached = _extreme(side, levels)
        furthest = reached if is_whole else torch.full_like(reached, side * torch.inf)
        past.refuse_disagreement(name, reached.minimum(furthest), reached.maximum(furthest))

    def later(self, trades: Trades, years: float) -> Later:
        payoff: Any = trades.payoff
        if not passes(payoff.monitoring_dates, years) and isinstance(payoff, BetweenDates):
            return Later(self.moved(trades, years))
        record = trades.spot[:, 0]
        if payoff.record is not None:
            record = payoff.side * (payoff.side * record).maximum(payoff.side * payoff.record)
        return Later(self.moved(trades, years, **{_record_name(payoff): record}))

    def all_cash(self, trades: Trades) -> Tensor:
        payoff: Any = trades.payoff
        if payoff.monitoring == "continuous":
            discrete = self.with_terms(trades.contract, monitoring="discrete", monitoring_dates=1)
            trades = replace(trades, contract=discrete)
        return super().all_cash(trades)


def _extreme(side: int, levels: Tensor) -> Tensor:
    """(n, days, 1) -> (n,): the highest close that is known, or for a side of -1 the lowest."""
    signed = (side * levels[..., 0]).nan_to_num(-torch.inf)
    return side * torch.nn.functional.pad(signed, (1, 0), value=-torch.inf).amax(1)
