"""What a contract on one asset pays, in the terms that a mesh needs."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from pricing_nn.contracts import Bermudan, Contract, Dates, european
from pricing_nn.contracts.barrier import BARRIERS
from pricing_nn.contracts.corridor import CORRIDORS
from pricing_nn.contracts.knock import Knockable
from pricing_nn.problem import Trades


class Barrier(NamedTuple):
    """A level at which a trade ends. There may be one on each side."""

    side: int  # 1 if the spot lives above it, -1 if below
    level: Tensor  # (n,)
    rebate: Tensor  # (n,), paid on the hit
    dates: Dates | None  # on which it is watched; None for all the time


def _barrier_payoff(trades: Trades) -> Any:
    return trades.payoff if isinstance(trades.payoff, Knockable) else None


def was_hit(trades: Trades) -> Tensor:
    """(n,): whether a barrier was hit before today."""
    payoff = _barrier_payoff(trades)
    return trades.rows(0.0 if payoff is None else payoff.knocked_in) > 0


def is_solvable(contract: Contract) -> bool:
    """Whether the spot is all of its state. Barriers go by exact type, since a subclass may pay something else."""
    return not contract.payoff.path_dependent or type(contract.payoff) in (*BARRIERS, *CORRIDORS)


def knock_in_whole(trades: Trades) -> Contract | None:
    """A knock-in is this European option, less the knock-out that `barriers_of` and `paid` describe."""
    payoff = _barrier_payoff(trades)
    if payoff is None or payoff.knocks_out:
        return None
    return Contract((european.Call if payoff.sign == 1 else european.Put)(payoff.strike))


def barriers_of(trades: Trades) -> list[Barrier]:
    payoff = _barrier_payoff(trades)
    if payoff is None:
        return []
    rebate = trades.rows(payoff.at_hit())
    dates = payoff.monitoring_dates if payoff.monitoring == "discrete" else None
    if dates == ():  # a live trade's have all passed
        return []
    return [Barrier(side, trades.rows(level), rebate, dates) for side, level in payoff.barriers().items()]


def paid(trades: Trades, spot: Tensor) -> Tensor:
    """(..., n, 1) -> (..., n): what is paid on exercise, or at maturity if no barrier was hit."""
    payoff = _barrier_payoff(trades)
    if payoff is None:
        return trades.payoff(spot)
    option = payoff.option(spot[..., 0])
    return option if payoff.knocks_out else option - payoff.rebate


def bend_of(trades: Trades) -> Tensor | None:
    """(n,): the one spot at which `paid` has a kink or a jump, if the payoff says."""
    shape = _barrier_payoff(trades) or trades.payoff.shape()
    if shape is None or not hasattr(shape, "strike"):
        return None
    weight = trades.rows(getattr(shape, "weights", 1.0), 1)[:, 0]
    return trades.rows(shape.strike) / torch.where(weight == 0, 1.0, weight)


def dates_of(trades: Trades) -> Dates | None:
    """Those on which it may be exercised, or on which its barriers are watched."""
    if isinstance(trades.contract.exercise, Bermudan):
        return trades.contract.exercise.dates
    return next((barrier.dates for barrier in barriers_of(trades)), None)
