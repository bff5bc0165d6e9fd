"""Any live trades of one day, as a block that shares its paths."""

import torch

from pricing_nn.parameters import parameters_of
from pricing_nn.problem.live.blocks import Block
from pricing_nn.problem.trades import Trades


def block_of(trades: Trades) -> Block:
    """The trades must share their day, rate and correlations. Those in which an asset starts alike share its path."""
    values = trades.values()
    market = parameters_of(trades.market)
    by_asset = [name for name in market if trades.kinds[name].asset_axes == 1 and len(market[name]) > 1]
    names = ["spot", *by_asset]
    numbers = torch.stack([values[name] for name in names], 2)
    starts, choices = zip(*(asset.unique(dim=0, return_inverse=True) for asset in numbers.unbind(1)))
    rows = torch.arange(max(map(len, starts)), device=numbers.device)
    table = torch.stack([own[rows % len(own)] for own in starts], 1)  # (starts, d, numbers)
    markets = trades[:1].with_values(
        maturity=trades.maturity[:1].expand(len(rows)), **dict(zip(names, table.unbind(2)))
    )
    terms = {name: value for name, value in parameters_of(trades.payoff).items() if len(value) > 1}
    return Block(markets, markets.spot[:, None], torch.stack(choices, 1), terms)
