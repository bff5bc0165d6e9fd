"""Reference prices of continuous averages, lookbacks, double barriers and forward starts."""

import json
from dataclasses import fields
from pathlib import Path

import pricing_nn as pn
from pricing_nn.contracts import PAYOFFS

ROWS = [
    json.loads(line) for line in (Path(__file__).parent / "data/exotic_prices.jsonl").read_text().splitlines()
]


def trade_of(row):
    """The arguments of `pn.classical_price`."""
    payoff = PAYOFFS[row["product"]]
    terms = {field.name: row[field.name] for field in fields(payoff) if field.name in row}
    market = pn.GBM(row["vol"], row["rate"], row["dividend"])
    return pn.Contract(payoff(**terms)), market, row["spot"], row["maturity"]
