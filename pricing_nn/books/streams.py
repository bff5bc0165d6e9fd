"""Which trades take their profits from common paths, on which random numbers, and so how their errors add up."""

import zlib

import numpy as np
import torch

from pricing_nn.books.ledger import Ledger
from pricing_nn.engines.common_paths.engine import can_walk, suits_walks
from pricing_nn.engines.common_paths.layout import is_settled_at_maturity
from pricing_nn.markets import LocalVol
from pricing_nn.problem import Trades

_SIMULATIONS = ("monte_carlo", "conditional_monte_carlo")
_MOST_SOLVED = 32  # scenarios of a discrete barrier: its mesh takes a step a date, and up to a second
_COMMON_BIAS = 0.005  # of a profit under local volatility: allowed for steps that err alike in all the trades


def streams_of(trades: Trades, method: str, n_scenarios: int) -> np.ndarray:
    """(n,): each trade's key to its random numbers, or 0 if its profits come from the `method` of its price.

    It depends on the trade alone. So its profits are the same in any book, and a long and a short one cancel.
    """
    keys = np.zeros(len(trades), np.int64)
    is_solved = (
        method == "finite_differences" and n_scenarios > _MOST_SOLVED and is_settled_at_maturity(trades).any()
    )
    if (method in _SIMULATIONS or is_solved) and can_walk(trades.contract, trades.market):
        numbers = [
            value.reshape(len(value), -1).expand(len(trades), -1) for value in trades.values().values()
        ]
        keys[:] = [1 + zlib.crc32(row.tobytes()) for row in torch.cat(numbers, 1).numpy()]
        keys[~suits_walks(trades).numpy()] = 0
        if is_solved:
            keys[~is_settled_at_maturity(trades).numpy()] = 0
    return keys


def total_errors(ledger: Ledger, profits: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """(scenarios,): the error of each total of `profits`, which are (n, scenarios, 2) as the ledger's are.

    Those of different streams are independent, and add in squares. All others add in full. `chosen` is a
    mask of the rows to add up, if not all.
    """
    chosen = np.ones(len(profits), bool) if chosen is None else chosen
    streams = np.zeros(len(profits), np.int64)
    total = np.zeros(profits.shape[1])
    for block in ledger.book.blocks:
        for method in set(ledger.method[block.rows]) & {*_SIMULATIONS, "finite_differences"}:
            at = np.flatnonzero(ledger.method[block.rows] == method)
            rows = block.rows[at]
            streams[rows] = streams_of(block.trades[torch.from_numpy(at)], method, len(ledger.scenarios))
            if isinstance(block.trades.market, LocalVol):
                total += _COMMON_BIAS * np.nansum(
                    abs(profits[rows[chosen[rows] & (streams[rows] > 0)], :, 0]), 0
                )
    keys, stream = np.unique(np.append(streams, 0), return_inverse=True)
    errors = np.zeros((len(keys), len(total)))
    for rows in np.array_split(np.flatnonzero(chosen), 16):  # so that no copy is large
        np.add.at(errors, stream[rows], np.nan_to_num(profits[rows, :, 1]))
    return total + errors[0] + np.sqrt(np.square(errors[1:]).sum(0))
