"""What averages, cliquets, variance swaps and forward starts need of their past."""

from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from pricing_nn.books.history.base import Later, Today
from pricing_nn.books.history.past import Past
from pricing_nn.books.history.stepwise import StepwiseHistory
from pricing_nn.books.words import in_words
from pricing_nn.contracts.path import log
from pricing_nn.errors import InvalidInput
from pricing_nn.problem import Trades

_STRIKE_DELAY = 14 / 365  # the most by which a first fixing usually follows the issue


class AsianHistory(StepwiseHistory):
    settled_on: ClassVar = dict.fromkeys(["past_count", "running_average"], "fixings")

    def today(self, past: Past) -> Today:
        if past.words.get("monitoring") != "continuous":
            return super().today(past)
        if "running_average" not in past.numbers:
            past.refuse_as_begun(
                past.age > 0,
                "closes do not give a continuous average. Give running_average, its value so far.",
            )
            return Today(past.contract(elapsed=None))
        past.refuse(
            past.age == 0, "running_average needs elapsed, the years that it covers, or an issue_date."
        )
        return Today(past.contract())

    def prepared(self, past: Past) -> Past:
        numbers = {name: value for name, value in past.numbers.items() if name != "elapsed"}
        schedule = past.schedules["fixings"]
        if "running_average" not in numbers:
            past.refuse_as_begun(
                past.may_omit_dates("fixings"),
                "its fixings so far would be left out. List their dates too, or give past_fixings; "
                "if there were none, clear the issue date.",
            )
        elif schedule.past:
            n_past = len(schedule.past)
            count = numbers.setdefault("past_count", torch.full_like(numbers["running_average"], n_past))
            past.refuse(
                (count > n_past) | ((count < n_past) & (not schedule.is_daily)),
                f"fixings has {n_past} date(s) before today, and the row has another number of past fixings. "
                "Give one for each. Today's is the spot.",
            )
        return replace(past, numbers=numbers)

    def columns(self, state: list[str]) -> str:
        return "past_fixings or running_average"

    def elapsed(self, trades: Trades, years: float) -> dict[str, Tensor]:
        return {}  # a discrete average goes by its count

    def later(self, trades: Trades, years: float) -> Later:
        payoff: Any = trades.payoff
        if payoff.monitoring != "continuous":
            return super().later(trades, years)
        spot = trades.spot[:, 0]
        so_far = spot if payoff.running_average is None else payoff.running_average
        share = years / (payoff.elapsed + years)
        if payoff.average == "geometric":
            average = torch.lerp(log(so_far), log(spot), share).exp()
        else:
            average = torch.lerp(so_far, spot, share)
        return Later(
            self.with_terms(trades.contract, running_average=average, elapsed=payoff.elapsed + years)
        )

    def all_cash(self, trades: Trades) -> Tensor:
        payoff: Any = trades.payoff
        if payoff.monitoring == "continuous":  # at a still spot, one fixing stands for the rest of its life
            count = (
                None if payoff.running_average is None else payoff.elapsed / trades.maturity.clamp(min=1e-12)
            )
            discrete = self.with_terms(trades.contract, monitoring="discrete", fixings=1, past_count=count)
            trades = replace(trades, contract=discrete)
        return super().all_cash(trades)


class _PeriodicHistory(StepwiseHistory):
    """Its first date is its start."""

    def state(self, past: Past) -> list[str]:
        has_a_return = len(past.schedules[self.from_issue].past) > 1
        return list(self.settled_on) if has_a_return else ["last_fixing"]

    def prepared(self, past: Past) -> Past:
        if not past.numbers.keys() >= self.settled_on.keys():
            past.refuse_as_begun(
                past.may_omit_dates(self.from_issue, _STRIKE_DELAY),
                f"its returns so far would be left out. List all its {self.from_issue}, "
                f"or give {in_words(list(self.settled_on))}.",
            )
        if "last_fixing" in past.numbers:
            past.refuse(past.numbers["last_fixing"] == 0, "last_fixing is 0. Give the close, or clear it.")
        return past


class CliquetHistory(_PeriodicHistory):
    from_issue = "reset_dates"
    settled_on: ClassVar = dict.fromkeys(["last_fixing", "past_returns"], from_issue)


class VarianceSwapHistory(_PeriodicHistory):
    from_issue = "fixings"
    frequencies: ClassVar = {"fixings": "daily"}
    settled_on: ClassVar = dict.fromkeys(["last_fixing", "past_squares", "past_count"], from_issue)


class ForwardStartHistory(StepwiseHistory):
    settled_on: ClassVar = {"start_spot": "start"}

    def prepared(self, past: Past) -> Past:
        if "start_spot" in past.numbers:
            if any(past.ahead.get("start") or ()):  # type: ignore[arg-type]
                raise InvalidInput("start_spot is filled in, but start is still to come. Clear one of them.")
            past.refuse(past.numbers["start_spot"] == 0, "start_spot is 0. Give the close, or clear it.")
        return past
