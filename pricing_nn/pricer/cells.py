"""The cells of moneyness and maturity in which a pricer's errors are kept."""

import torch
from torch import Tensor

from pricing_nn.problem import Trades

# Each label's upper end.
MONEYNESS = {"< 0.8": 0.8, "0.8 - 0.95": 0.95, "0.95 - 1.05": 1.05, "1.05 - 1.25": 1.25, "> 1.25": torch.inf}
MATURITY = {"1 week": 7 / 365, "1 month": 1 / 12, "3 months": 0.25, "1 year": 1.0, "longer": torch.inf}
AXES = {"moneyness": tuple(MONEYNESS), "maturity": tuple(MATURITY)}
N_CELLS = len(MONEYNESS) * len(MATURITY)


def cell_of(trades: Trades) -> Tensor:
    """(n,): each trade's cell, counted along maturity first."""
    row, column = (
        torch.bucketize(value.detach().contiguous(), value.new_tensor(list(edges.values())[:-1]))
        for value, edges in ((trades.moneyness(), MONEYNESS), (trades.maturity, MATURITY))
    )
    return row * len(MATURITY) + column
