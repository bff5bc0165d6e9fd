"""How well a Greek should be known."""

import torch
from torch import Tensor

from pricing_nn.parameters import by_row
from pricing_nn.problem import Trades

# The error aimed at, as a share of the Greek.
_SHARES = {"delta": 0.01, "gamma": 0.1, "gamma_diagonal": 0.1}
_OTHER_SHARE = 0.02

# Near zero a share means nothing, so there are floors: in bp of the price for a unit move of the input,
# where a spot's unit is its own size or the strike. So a delta's floor is 0.001 of a share.
_GAMMA_FLOOR_BP = 100.0
_OTHER_FLOOR_BP = 10.0


def greek_share(name: str) -> float:
    return _SHARES.get(name, _OTHER_SHARE)


def greek_aim(name: str, value: Tensor, trades: Trades) -> Tensor:
    """The `error` to aim at for each entry of the Greek `value` (n, ...), in the Greek's own units."""
    basis_point = by_row(trades.basis_point(), value)
    spot = trades.spot.maximum(0.1 * trades.level()[:, None])
    if name == "delta":
        floor = _OTHER_FLOOR_BP * basis_point / spot
    elif name == "gamma_diagonal":
        floor = _GAMMA_FLOOR_BP * basis_point / spot.square()
    elif name == "gamma":
        floor = _GAMMA_FLOOR_BP * basis_point / (spot[:, :, None] * spot[:, None, :])
    else:
        floor = _OTHER_FLOOR_BP * basis_point
    return torch.maximum(greek_share(name) * value.abs(), floor)
