"""Live trades: what each kind of product makes of the dates that have passed, in a book and in a scenario."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pricing_nn.books.history.base import History, PathHistory, StockHistory
from pricing_nn.books.history.extremes import BarrierHistory, LookbackHistory, TouchHistory
from pricing_nn.books.history.notes import NoteHistory
from pricing_nn.books.history.remembering import (
    AsianHistory,
    CliquetHistory,
    ForwardStartHistory,
    VarianceSwapHistory,
)
from pricing_nn.books.history.stepwise import StepwiseHistory
from pricing_nn.contracts import PathPayoff, Payoff, Stepwise
from pricing_nn.contracts.asian import ASIANS
from pricing_nn.contracts.corridor import DoubleNoTouch, NoTouch, OneTouch
from pricing_nn.contracts.forward_start import FORWARD_STARTS
from pricing_nn.contracts.hedges import Stock
from pricing_nn.contracts.knock import Knockable
from pricing_nn.contracts.lookback import LOOKBACKS
from pricing_nn.contracts.notes import Note
from pricing_nn.contracts.periodic import Cliquet, VarianceSwap
from pricing_nn.contracts.replay import TODAY
from pricing_nn.contracts.worst_of import WorstOfBarrierPut
from pricing_nn.errors import Unsupported
from pricing_nn.markets import Carry
from pricing_nn.problem import Trades

__all__ = ["Aged", "History", "aged", "history_of"]

_HISTORIES: dict[type, History] = {
    Payoff: History(),
    Stock: StockHistory(),
    PathPayoff: PathHistory(),
    Stepwise: StepwiseHistory(),
    Knockable: BarrierHistory(),
    Cliquet: CliquetHistory(),
    VarianceSwap: VarianceSwapHistory(),
    **dict.fromkeys([Note, WorstOfBarrierPut], NoteHistory()),
    **dict.fromkeys([OneTouch, NoTouch, DoubleNoTouch], TouchHistory()),
    **dict.fromkeys(ASIANS, AsianHistory()),
    **dict.fromkeys(LOOKBACKS, LookbackHistory()),
    **dict.fromkeys(FORWARD_STARTS, ForwardStartHistory()),
}


def history_of(payoff: type[Payoff]) -> History:
    """That of its nearest ancestor that has one."""
    return next(_HISTORIES[kind] for kind in payoff.__mro__ if kind in _HISTORIES)


@dataclass(frozen=True)
class Aged:
    """n trades at a later date. Each is worth its `cash`, and its price too unless it has `ended`."""

    trades: Trades  # a row that has ended means nothing
    cash: Tensor  # (n,): what was paid in the meantime, with no interest
    ended: Tensor  # (n,)


def aged(trades: Trades, days: float) -> Aged:
    """The trades `days` later, if the spots stay where they are: the dates that pass are fixed at them.

    Today's dates pass, and those of the new day do not. Curves stay fixed in tenor, and ex-dates come nearer.
    If no date is listed, a count of dates stays equally spaced. Trades with listed dates must share their maturity.
    """
    years = days / 365
    history = history_of(type(trades.payoff))
    if not (years and history.is_dated):
        cash = history.later(trades, years).cash if years else 0.0
        return Aged(trades, trades.rows(cash), trades.rows(0).bool())
    if trades.contract.has_listed_dates and len(trades.maturity.unique()) > 1:
        raise Unsupported("Trades with listed dates are aged one maturity at a time.")
    matures = trades.rows(trades.maturity) < years - TODAY
    if matures.all():
        return Aged(trades, trades.rows(history.all_cash(trades)), matures)
    later = history.later(trades, years)
    cash = trades.rows(later.cash)
    if matures.any():
        cash = torch.where(matures, history.all_cash(trades), cash)
    left = trades.maturity - years
    moved = replace(trades, contract=later.contract, maturity=left.where(left > TODAY, 0.0))
    if isinstance(trades.market, Carry):
        moved = moved.with_values(age=trades.market.age + years)
    return Aged(moved, cash, matures | later.ended)
