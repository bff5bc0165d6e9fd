"""A live pricer's keywords, as the numbers of its problem's trades."""

from collections.abc import Collection, Iterator
from typing import Any

from torch import Tensor

from pricing_nn.contracts.notes import KNOCKED_IN
from pricing_nn.contracts.replay import TODAY
from pricing_nn.errors import InvalidInput, OutOfDomain
from pricing_nn.parameters import outside
from pricing_nn.pricer.carried import terms_among
from pricing_nn.problem import Batch
from pricing_nn.problem.live.asians import FIXINGS
from pricing_nn.problem.live.domain import LiveDomain

_DAYS: tuple[str, ...] = ("elapsed", "maturity")  # either says which day it is


def check_keywords(domain: LiveDomain, given: Collection[str]) -> None:
    """Refuses a name that the pricer does not take."""
    problem = domain.problem
    known = dict.fromkeys(["elapsed", *map(domain.keyword, [*problem.ranges, *problem.fixed])])
    known.pop("age", None)
    known.pop("past_count", None)  # it follows from the day
    for name in given:
        if name in domain.keywords:
            word = domain.keyword(name)
            raise OutOfDomain(
                f"{name} is not an input of this pricer, which keeps the market that it was trained on. "
                f"Give {word}, which is added to that: {word}=0.01 is a rise of one point."
            )
        if name not in known:
            raise OutOfDomain(
                f"{name} is not an input of this {problem.contract.product} pricer. It takes: {', '.join(known)}."
            )


class LiveBatch(Batch):
    """Its chunks have the problem's names, a `maturity` for the day, and the first day's value of what was left out."""

    def __init__(self, domain: LiveDomain, given: dict[str, Any]) -> None:
        problem = domain.problem
        for name in terms_among(given):
            raise OutOfDomain(
                f"{name} is no plain number, but a live pricer keeps the curves that it was trained on. "
                "Leave it out, or train on the new market."
            )
        check_keywords(domain, given)
        for name in problem.ranges.keys() - domain.defaults.keys():
            if (word := domain.keyword(name)) not in given:
                raise InvalidInput(
                    f"{word} is missing. This pricer covers {problem.ranges[name]}: say which."
                )
        super().__init__(given, problem.n_assets, domain.kinds)
        self.domain = domain

    def chunks(self, size: int) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        for rows, given in super().chunks(size):
            values = self.domain.from_keywords(given)
            days = {word: given[word] for word in _DAYS if word in given}
            is_one_day = all(self.values[word].numel() == 1 for word in days)
            check_days(self.domain, days, values["maturity"], None if is_one_day else rows.start)
            if "running_average" not in given:
                _check_no_fixing_passed(self.domain, values["maturity"])
            hit = given.get("knocked_in")
            if hit is not None and (is_unsure := (hit != 0) & (hit != 1)).any():
                raise InvalidInput(f"knocked_in is {hit[is_unsure][0].item():g}. {KNOCKED_IN.advice}")
            yield rows, values


def _check_no_fixing_passed(domain: LiveDomain, maturity: Tensor) -> None:
    """Until one has, an Asian's average is the first day's."""
    fixings = domain.problem.contract.dates(FIXINGS)
    if fixings and (maturity < domain.problem.life - fixings[0] - TODAY).any():
        raise InvalidInput(
            f"running_average is missing, and the day is after the fixing at {fixings[0]:.4g} years. "
            "Give the average of all the fixings before that day."
        )


def check_days(
    domain: LiveDomain, days: dict[str, Tensor], maturity: Tensor, first_row: int | None = None
) -> None:
    """`days` are as the user gave them, and `maturity` (n,) what they come to. Messages count from `first_row`."""

    def quoted(rows: Tensor) -> str:
        row = int(rows.nonzero()[0])
        given = (f"{word} is {years.expand(len(rows))[row].item():.8g}" for word, years in days.items())
        return ("" if first_row is None else f"Trade {first_row + row}: ") + " and ".join(given)

    life = domain.problem.life
    slack = 2 * domain.day_slack
    if len(days) > 1 and (differs := outside(days["maturity"] - maturity, -slack, slack)).any():
        raise InvalidInput(
            f"{quoted(differs)}, but the {domain.elapsed_unit} and the years left add up to "
            f"{domain.elapsed.high:.8g}. Give only one of them."
        )
    if (is_outside := outside(maturity, 0, life)).any():
        covered = domain.days_in_words(next(iter(days)))
        raise OutOfDomain(
            f"{quoted(is_outside)}, but this pricer covers {covered}. Give a day from its first to the maturity."
        )
