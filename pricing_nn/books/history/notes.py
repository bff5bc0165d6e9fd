"""Notes on the worst asset, and the worst-of barrier put.

A lower close can only knock one in, miss a coupon or prevent a call. So two replays, with the gaps in the fixings
as low and as high as they could have been, tell whether those gaps matter.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.history.past import Past, days_of
from pricing_nn.books.history.stepwise import Origin, StepwiseHistory
from pricing_nn.contracts.events import MONITORING
from pricing_nn.contracts.notes import OBSERVATIONS
from pricing_nn.contracts.replay import Replay

_LOWEST = 1e-12  # in the strike's units
_HIGHEST = 1e12
_MOST_TRIED = 64  # gaps, of which one is to be named


class NoteHistory(StepwiseHistory):
    settled_on: ClassVar = {"knocked_in": MONITORING, "missed_coupons": OBSERVATIONS}

    def state(self, past: Past) -> list[str]:
        return [name for name in super().state(past) if name == "knocked_in" or past.words.get("memory")]

    def prepared(self, past: Past) -> Past:
        if "missed_coupons" in past.numbers:
            missed = past.numbers["missed_coupons"]
            past.refuse(missed != missed.round(), "missed_coupons is not a whole number. Give their count.")
            past.refuse(
                (missed > 0) & ("memory" not in past.words),
                "missed_coupons is filled in, but memory is not. Write yes if they can still be paid, or no.",
            )
        elif past.words.get("memory"):
            past.refuse_as_begun(
                past.may_omit_dates(OBSERVATIONS),
                "it may have missed coupons since. List the past observation_dates too, or give missed_coupons.",
            )
        if "knocked_in" not in past.numbers and isinstance(past.ahead[MONITORING], int):
            closes = past.levels_since_issue().flatten(1)
            past.refuse_uncounted_hit((closes <= past.numbers["barrier"][:, None]).any(1))
        return _with_only_the_lows(past) if past.has_passed(MONITORING) else past

    def across_gaps(self, past: Past, origin: Origin, state: list[str]) -> tuple[Replay, dict[str, Tensor]]:
        """The rows need give only what differs between the two replays."""
        low = origin.replayed(_LOWEST)
        high = _uncalled(origin).replayed(_HIGHEST)
        lacking = [name for name in state if name not in past.numbers]
        is_open = ~low.ended & _are_open(past, origin, lacking, _LOWEST, _HIGHEST)
        if is_open.any():
            _refuse_gaps(past, origin, lacking, is_open, self.columns(lacking or ["knocked_in"]))
        said = {name: past.numbers[name] for name in state if name not in lacking}
        for name in said:
            past.refuse_disagreement(name, getattr(high.payoff, name), getattr(low.payoff, name), ~low.ended)
        return low, said


def _with_only_the_lows(past: Past) -> Past:
    """Of the past monitoring dates, the gaps and those of each asset's lowest close decide a knock-in alone."""
    schedule = past.schedules[MONITORING]
    closes = past.closes_on(days_of(schedule.past))
    is_kept = np.isnan(closes).any(1)
    is_kept[np.nan_to_num(closes, nan=np.inf).argmin(0)] = True
    return past.with_past_dates(MONITORING, is_kept)


def _uncalled(origin: Origin) -> Origin:
    """Its memory is the one that the note has if it is still alive."""
    if not hasattr(origin.payoff, "autocall_level"):
        return origin
    return replace(origin, payoff=replace(origin.payoff, **{"autocall_level": _HIGHEST**2}))


def _are_open(
    past: Past, origin: Origin, lacking: list[str], low: float | Tensor, high: float | Tensor
) -> Tensor:
    """(n,): the rows for which these two fillings of the gaps differ, in what they do not say themselves."""
    differ = torch.zeros(len(past.rows), dtype=torch.bool)
    if lacking:
        first, second = (_uncalled(origin).replayed(gaps).payoff for gaps in (low, high))
        for name in lacking:
            differ |= getattr(first, name) != getattr(second, name)
    if past.numbers.keys().isdisjoint(NoteHistory.settled_on):  # to give any state is to say that it is alive
        differ |= origin.replayed(low).ended != origin.replayed(high).ended
    return differ


def _refuse_gaps(past: Past, origin: Origin, lacking: list[str], rows: Tensor, columns: str) -> None:
    """Each is told of the first gap that matters by itself, or else of the first."""
    gaps = origin.levels[0].isnan()
    usual = origin.levels.nanmedian(1, keepdim=True).values.nan_to_num(1.0).expand_as(origin.levels)
    for day, asset in gaps.nonzero().tolist() if gaps.sum() <= _MOST_TRIED else ():
        alone = torch.zeros_like(gaps)
        alone[day, asset] = True
        ends = (usual.masked_fill(alone, end) for end in (_LOWEST, _HIGHEST))
        matters = rows & _are_open(past, origin, lacking, *ends)
        past.refuse(matters, past.closes.lack(past.names[asset], int(origin.days[day]), columns))
        rows = rows & ~matters
        if not rows.any():
            return
    past.refuse_gap(rows, origin.days, origin.levels, columns)
