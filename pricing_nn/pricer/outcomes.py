"""How a note is likely to end, called as `classical_price` is."""

from typing import Any

from torch import Tensor

from pricing_nn.contracts import Contract
from pricing_nn.engines import Effort, outcomes
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market
from pricing_nn.pricer.classical import checked_trades, trade_batch
from pricing_nn.values import Array


def note_outcomes(
    contract: Contract, market: Market, spot: Any, maturity: Any, tolerance_bp: float = 20, seed: int = 0
) -> outcomes.Outcomes:
    """A note's probability of a call on each date and of a knock-in, and its expected life in years.

    It aims at standard errors of `tolerance_bp`: of 1 for a probability, and of the maturity for the life.

    The trade is given as to `classical_price`.
    """
    batch = trade_batch(contract, market, spot, maturity)
    if not batch.size:
        raise InvalidInput("There are no trades. Give a spot and a maturity.")
    effort = Effort(tolerance_bp, seed=seed)
    parts = checked_trades(contract, market, batch)
    found = outcomes.Outcomes.joined([outcomes.note_outcomes(trades, effort) for _, trades in parts])

    def shaped(rows: Tensor) -> Array:
        rows = rows.reshape((*batch.shape, *rows.shape[1:]))
        return rows if batch.tensors_given else rows.numpy()[()]

    estimates = (estimate.map(shaped) for estimate in (found.call, found.knock_in, found.life))
    return outcomes.Outcomes(shaped(found.dates), *estimates)
