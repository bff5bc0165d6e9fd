"""What the rows of stock and forwards may leave out, since their prices do not depend on it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pricing_nn.books.market_data.assembly import Request
from pricing_nn.books.reading.products import Product
from pricing_nn.contracts.hedges import Forward, Stock
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM


def may_lack_vol(product: Product) -> bool:
    return product.payoff in (Stock, Forward) and product.exercise == "european" and product.market is GBM


def idle_numbers(product: Product, n: int, left_out: Collection[str]) -> dict[str, np.ndarray]:
    """Stand-ins for the market's numbers, each (n, ...). `left_out` names those that the market data give."""
    vol = {"vol": np.zeros((n, 1))}
    if product.payoff is Stock:
        return vol | {"rate": np.zeros(n), "dividend": np.zeros((n, 1)), "corr": np.ones((n, 1, 1))}
    return vol if may_lack_vol(product) and "vol" not in left_out else {}


def hedge_request(product: Product, request: Request, has_vol: bool) -> Request:
    """A forward takes a volatility of 0 where none is known, unless it is a quanto, whose drift needs one."""
    if not may_lack_vol(product):
        return request
    (name,) = request.names
    if product.payoff is Stock:
        own = request.data.currency(name)
        if own and request.stated_currency not in ("", own):
            raise InvalidInput(
                f"currency is {request.stated_currency}, but {name} is quoted in {own}. Give a stock its own currency."
            )
        return request
    if has_vol or name in request.data.vols:
        return request
    if any(request.quantos):
        raise InvalidInput("vol is missing, which a quanto forward needs. Fill it in.")
    return replace(request, given={**request.given, "vol": 0.0})
