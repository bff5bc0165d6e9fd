"""Whether a book's trades are a live pricer's trade on some day of its life."""

from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.history.base import dates_left
from pricing_nn.contracts.notes import OBSERVATIONS, CallableNote
from pricing_nn.contracts.replay import TODAY
from pricing_nn.contracts.worst_of import Autocallable
from pricing_nn.markets import Carry, LocalVol
from pricing_nn.parameters import as_tensor, parameters_of
from pricing_nn.problem import Trades
from pricing_nn.problem.live.asians import FIXINGS
from pricing_nn.problem.live.problem import MARKETS, LiveProblem

# The price is exact in these, and so holds past their ranges too.
LINEAR = ("coupon", "period_coupon", "missed_coupons", "rebate")
LAG = 3 * TODAY  # years: rows that list no date today are so long after the pricer's date
_SAME = 1e-9  # relative, of two call levels or dividends


class Mismatch(Exception):
    """It holds for a whole batch, and is worded to follow a colon."""


class Term(NamedTuple):
    """A number of n trades. The pricer's is the row's, less `offset`, over `factor`."""

    of_rows: Tensor
    factor: Tensor | float = 1.0
    offset: float = 0.0

    def of_pricer(self) -> Tensor:
        return (self.of_rows - self.offset) / self.factor

    def as_booked(self, value: float, row: int) -> float:
        factor = self.factor if isinstance(self.factor, float) else self.factor[row].flatten()[0].item()
        return value * factor + self.offset


def check_kind(problem: LiveProblem, trades: Trades) -> None:
    """What does not depend on the day."""
    ours = problem.contract.payoff
    if type(trades.payoff) is not type(ours) or trades.contract.is_early:
        raise Mismatch(f"its product is {trades.contract.product}, and the pricer's {ours.product()}")
    if trades.n_assets != problem.n_assets:
        raise Mismatch(f"it has {trades.n_assets} asset(s), and the pricer {problem.n_assets}")
    if (dynamics := _dynamics(trades.market)) != _dynamics(problem.market):
        raise Mismatch(f"it is under {dynamics}, and the pricer under {_dynamics(problem.market)}")


def _dynamics(market: Any) -> str:
    if type(market) not in MARKETS:
        return market.name().removeprefix("curve_")
    return "local_vol" if isinstance(market, LocalVol) else "gbm"


def day_of(problem: LiveProblem, trades: Trades) -> float:
    """Of trades that share their maturity, in years from the pricer's first day. It checks their dates and words."""
    maturity = trades.maturity[0].item()
    if maturity > problem.life + TODAY:
        raise Mismatch(f"it has {maturity:.4g} years left, and the pricer at most {problem.life:.4g}")
    day = max(problem.life - maturity, 0.0)
    ours = problem.contract.schedules(problem.life)
    theirs = trades.contract.schedules(maturity)
    own_dates = {name: dates_left(theirs.get(name, ()), maturity, 0) for name in ours | theirs}
    is_on_a_date = any(0 in dates_left(dates, problem.life, day) for dates in ours.values())
    if is_on_a_date and maturity > LAG and not any(0 in dates for dates in own_dates.values()):
        day += LAG
    for name, dates in own_dates.items():
        _check_dates(name, dates, dates_left(ours.get(name, ()), problem.life, day))
    payoff = problem.contract.payoff
    booked = problem.legs.with_memory(trades.payoff, 1.0)
    numbers = {*parameters_of(payoff), *parameters_of(booked)}
    for name in (field.name for field in fields(payoff)):
        own = getattr(booked, name)
        held = getattr(payoff, name)
        is_word = name not in {*numbers, *ours, *theirs, "call_steps"}
        if (own != held) if is_word else (name in numbers and (own is None) != (held is None)):
            raise Mismatch(f"its {name} is {_word(own)}, and the pricer's {_word(held)}")
    return day


def _word(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "not given" if value is None else value if isinstance(value, str) else "given"


def _check_dates(name: str, own: tuple[float, ...], held: tuple[float, ...]) -> None:
    if len(own) != len(held):
        raise Mismatch(f"it has {len(own)} {name} left, and the pricer {len(held)} at that time to maturity")
    for date, other in zip(own, held):
        if abs(date - other) > TODAY + LAG or (date == 0) != (other == 0):
            raise Mismatch(
                f"one of its {name} is in {365 * date:.6g} days, and the pricer's in {365 * other:.6g}"
            )


def money_unit(problem: LiveProblem, trades: Trades) -> Tensor:
    """(n,): what one unit of the pricer's money is in the rows'. A smile or a cash dividend ties it to 1."""
    if not problem.market.scales_with_spot:
        return trades.rows(1.0)
    if not problem.has_strike:
        return torch.where(trades.spot[:, 0] > 0, trades.spot[:, 0] / problem.money_unit, 1.0)
    strike = trades.rows(trades.values()["strike"])
    return torch.where(strike > 0, strike / problem.fixed["strike"].item(), 1.0)


def terms_of(problem: LiveProblem, trades: Trades, day: float, unit: Tensor) -> dict[str, Term]:
    """The payoff's numbers that the price depends on."""
    payoff = trades.payoff
    terms = {
        name: Term(trades.rows(value), unit if problem.kinds[name].money else 1.0)
        for name, value in parameters_of(payoff).items()
    }
    if "elapsed" in terms:
        elapsed = terms.pop("elapsed")
        if isinstance(payoff, Autocallable):  # whose coupon accrues from the issue
            terms["elapsed"] = elapsed._replace(offset=day)
    if "past_count" in problem.fixed:  # an Asian's, which grows with the day
        fixings = problem.contract.dates(FIXINGS)
        n_passed = len(fixings) - len(dates_left(fixings, problem.life, day))
        count = terms.get("past_count", Term(trades.rows(0.0)))
        terms["past_count"] = count._replace(offset=n_passed)
        terms.setdefault("running_average", Term(unit * problem.money_unit, unit))
    if not getattr(payoff, "memory", True):
        terms.pop("missed_coupons", None)
    if isinstance(payoff, CallableNote):
        level = terms.pop("autocall_level")
        if steps := _call_steps(problem, payoff, day):
            terms["autocall_level"] = level._replace(factor=unit * steps[0])
    return terms


def _call_steps(problem: LiveProblem, payoff: CallableNote, day: float) -> tuple[float, ...]:
    """The pricer's, on the dates that are left. The rows' must be in the same proportions."""
    dates = problem.contract.dates(OBSERVATIONS)
    count = len(dates_left(dates, problem.life, day))
    all_steps = vars(problem.contract.payoff)["call_steps"] or (1.0,) * len(dates)
    steps = all_steps[len(dates) - count :]
    for place, (own, held) in enumerate(zip(payoff.call_steps or (1.0,) * count, steps)):
        if abs(own - held / steps[0]) > _SAME:
            raise Mismatch(
                f"its autocall_level on date {place + 1} from now is {own:.6g} of the next, "
                f"and the pricer's {held / steps[0]:.6g}"
            )
    return steps


def check_carry(problem: LiveProblem, trades: Trades, day: float) -> None:
    """The same assets must be quantos, and pay the same cash up to the maturity."""
    first = problem.bind(middles(problem))
    maturity = trades.maturity[0].item()
    for asset in range(trades.n_assets):
        is_quanto = _is_quanto(trades, asset)
        if is_quanto != _is_quanto(first, asset):
            raise Mismatch(f"asset {{{asset}}} is {'a' if is_quanto else 'no'} quanto, unlike the pricer's")
        own = _cash_dividends(trades, asset, 0.0, maturity)
        held = _cash_dividends(first, asset, day, maturity)
        if own.shape != held.shape or not np.allclose(own, held, _SAME, TODAY + LAG):
            raise Mismatch(f"the cash dividends of asset {{{asset}}} are not the pricer's")


def middles(problem: LiveProblem) -> dict[str, Tensor]:
    """Of each range, as the numbers of one trade."""
    return {
        name: problem.kinds.with_asset_axes(name, as_tensor(name, span.middle), problem.n_assets)[None]
        for name, span in problem.ranges.items()
    }


def _is_quanto(trades: Trades, asset: int) -> bool:
    market = trades.market
    return isinstance(market, Carry) and market.for_assets(market.quantos)[asset] is not None


def _cash_dividends(trades: Trades, asset: int, day: float, maturity: float) -> np.ndarray:
    """(2, j): the times from `day`, and the amounts."""
    market = trades.market
    if not (isinstance(market, Carry) and market.cash_dividends):
        return np.zeros((2, 0))
    times, amounts = market.ex_dates()
    found = torch.stack([times[0] - day, amounts[0, asset]])
    return found[:, (found[0] > TODAY) & (found[0] <= maturity + TODAY) & (found[1] > 0)].numpy()
