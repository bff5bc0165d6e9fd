"""Folds past closes through a stepwise payoff, and gives what is left of it."""

from dataclasses import dataclass, fields, make_dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pricing_nn.contracts.dates import Grid
from pricing_nn.contracts.events import MONITORING, Event, Memory, sights
from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.parameters import Kind, as_tensor, kinds_of, optional, parameters_of
from pricing_nn.values import Parameter

if TYPE_CHECKING:
    from pricing_nn.contracts.stepwise import Stepwise

TODAY = 1e-6  # years: a date that is nearer than this to today is today
# Each asset's extremes on the monitoring dates that no event has yet seen.
LOW_SO_FAR = "low_so_far"
HIGH_SO_FAR = "high_so_far"


@dataclass(frozen=True)
class Replay:
    """For n histories. Times are in years from the day on which the replay began."""

    payoff: "Stepwise"  # as seen from the new today. It means nothing for a history that has ended
    dates: tuple[float, ...]  # of the past events
    payments: Tensor  # (n, dates): the cash that was paid on each
    ended_at: Tensor  # (n,): inf if the trade is alive
    reasons: tuple[str, ...]  # why each has ended, such as "called" or "matured"; "" if it is alive

    @property
    def ended(self) -> Tensor:
        return self.ended_at.isfinite()

    @property
    def cash(self) -> Tensor:
        """(n,): all that was paid, with no interest."""
        return self.payments.sum(1)


def author(payoff: "Stepwise") -> type:
    """The class that says what is paid."""
    return next(own for own in type(payoff).__mro__ if {"advance", "__call__"} & vars(own).keys())


def _past_events(payoff: "Stepwise", grid: Grid, years: float) -> tuple[list[Event], list[int]]:
    """The events before `years`, and the columns that were monitored since the last of them."""
    n_past = sum(fraction * grid.maturity < years - TODAY for fraction in grid.fractions)
    events = payoff.events(grid)
    past = [event for event in events if event.column < n_past]
    watched = events[len(past)].monitored if len(past) < len(events) else []
    return past, [column for column in watched if column < n_past]


def past_columns(payoff: "Stepwise", grid: Grid, years: float) -> list[int]:
    past, watched = _past_events(payoff, grid, years)
    return sorted(set(watched).union(*([event.column, *event.monitored] for event in past)))


def replay(payoff: "Stepwise", closes: Any, maturity: float, years: float) -> Replay:
    """See `Stepwise.replayed`."""
    if not payoff.can_replay():
        raise Unsupported(f"{payoff.product()} cannot replay its past, since `advance` is not what it pays.")
    grid = Grid.of(payoff.schedules(maturity), maturity)
    columns = past_columns(payoff, grid, years)
    closes = as_tensor("closes", closes)
    spot = _on_the_grid(closes, columns)
    times = maturity * grid.times(spot)
    bound = _bound(payoff, spot)

    past, watched = _past_events(payoff, grid, years)
    extremes = {}
    if watched and vars(author(payoff)).get("advances_on_any_date"):
        past.append(Event(watched[-1], frozenset([MONITORING]), watched))
    elif watched or (hasattr(payoff, LOW_SO_FAR) and not past):
        seen = next(sights(spot, [Event(0, frozenset(), watched)]))
        seen = seen if past else bound.with_extremes_so_far(seen)
        extremes = {LOW_SO_FAR: seen.low[0], HIGH_SO_FAR: seen.high[0]}

    has_matured = maturity < years - TODAY
    memory, payments, ended_at = _folded(bound, past, has_matured, spot, times)
    otherwise = "matured" if has_matured else ""
    reasons = tuple(payoff.ending if ended else otherwise for ended in ended_at.isfinite().tolist())
    if has_matured:
        ended_at = ended_at.clamp(max=maturity)
    unknown = spot[0][:, columns].isnan().any(2) & (times[columns] <= ended_at[:, None])
    if unknown.any():
        date = times[columns][unknown.any(0)][0]
        raise InvalidInput(f"closes has NaN at {date:g} years, when the trade was alive. Give that close.")

    state: dict[str, Any] = {name: value.nan_to_num() for name, value in extremes.items()}
    declared = {entry.name for entry in fields(_declared(payoff))}
    for name, value in memory.items():
        # A memory that is no field starts at 0, and so needs no field while it is 0.
        if bool(past) if name in declared else value[0][ended_at.isinf()].any():
            state[name] = value[0]
    if closes.ndim == 2:
        state = {name: value[0].tolist() for name, value in state.items()}
    if years > TODAY:
        own = {name: getattr(payoff, name) for name in declared}
        payoff = _built(_declared(payoff), own | payoff.later_terms(maturity, years) | state)
    dates = tuple(maturity * grid.fractions[event.column] for event in past)
    return Replay(payoff, dates, payments, ended_at, reasons)


def _on_the_grid(closes: Tensor, columns: list[int]) -> Tensor:
    """As one path of n trades, (1, n, columns so far, d)."""
    if closes.ndim not in (2, 3) or closes.shape[-2] != len(columns):
        raise InvalidInput(
            f"closes has shape {tuple(closes.shape)}. "
            f"Give a row for each of the {len(columns)} past dates, and a column for each asset."
        )
    histories = closes if closes.ndim == 3 else closes[None]
    spot = closes.new_full((len(histories), max(columns, default=0) + 1, closes.shape[-1]), torch.nan)
    spot[:, columns] = histories
    return spot[None]


def _bound(payoff: "Stepwise", spot: Tensor) -> "Stepwise":
    """With a tensor for each number, as `advance` expects."""
    kinds = kinds_of(type(payoff))
    numbers = {}
    for name, value in parameters_of(payoff).items():
        value = kinds.with_asset_axes(name, as_tensor(name, value, spot.device), spot.shape[-1])
        numbers[name] = value[None] if value.ndim == kinds[name].asset_axes else value
    return replace(payoff, **numbers)


def _folded(
    payoff: "Stepwise", past: list[Event], has_matured: bool, spot: Tensor, times: Tensor
) -> tuple[Memory, Tensor, Tensor]:
    """The memory, each (1, n); the payments, (n, events); and when the payoff ended each history, (n,)."""
    to_come = [] if has_matured else [Event(len(times) - 1, frozenset(), [])]
    memory = payoff.first_memory(spot.new_zeros(spot.shape[:2]))
    ended_at = spot.new_full(spot.shape[:2], torch.inf)
    payments = spot.new_zeros(spot.shape[1], len(past))
    for k, (event, after, cash) in enumerate(payoff.steps(past + to_come, sights(spot, past), times[None])):
        alive = ended_at.isinf()
        memory = {name: torch.where(alive, after[name], memory[name]) for name in memory}
        payments[:, k] = torch.where(alive, cash, torch.zeros_like(ended_at))[0]
        ended_at = torch.where(alive & payoff.has_ended(after), times[event.column], ended_at)
    return memory, payments, ended_at[0]


def _declared(payoff: "Stepwise") -> type:
    return getattr(payoff, "_declared_as", type(payoff))


def _built(declared: type, values: dict[str, Any]) -> "Stepwise":
    """A name that is no field becomes one, of a subclass with the same name."""
    added = tuple(sorted(values.keys() - {entry.name for entry in fields(declared)}))
    return (_extended(declared, added) if added else declared)(**values)


@cache
def _extended(declared: type, names: tuple[str, ...]) -> type:
    def kind(name: str) -> Kind:
        return Kind(asset_axes=1, money=True) if name in (LOW_SO_FAR, HIGH_SO_FAR) else Kind()

    def reduce(payoff: "Stepwise") -> tuple[Any, ...]:  # pickle cannot find such a class by its name
        return _built, (declared, vars(payoff))

    return make_dataclass(
        declared.__name__,
        [(name, Parameter, optional(kind(name), 0.0)) for name in names],
        bases=(declared,),
        namespace={"_declared_as": declared, "__reduce__": reduce, "__doc__": declared.__doc__},
        frozen=True,
    )
