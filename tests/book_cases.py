"""Small books, and pricers with altered evidence, that the tests of books share."""

import pandas as pd

from pricing_nn.books.book import Book
from pricing_nn.engines import assign

CALL = {
    "product": "call",
    "spot": 105,
    "strike": 100,
    "maturity": 0.5,
    "rate": 0.03,
    "vol": 0.3,
    "dividend": 0,
}
ASIAN = {"product": "asian_call", "fixings": 4}
HESTON = {
    "vol": "",
    "variance": 0.04,
    "mean_variance": 0.06,
    "reversion": 1.5,
    "vol_of_vol": 0.6,
    "spot_vol_corr": -0.7,
}
GREEKS = ["delta", "gamma", "vega", "theta", "rho"]


def book(*changes):
    return pd.DataFrame([CALL | change for change in changes])


def shocks(*rows):
    return pd.DataFrame(rows, columns=["scenario", "underlying", "spot_change", "vol_change"])


def engine_of(change):
    """The class of the engine that prices this row."""
    ((engine, _),) = assign(Book(book(change), None).blocks[0].trades)
    return type(engine)
