"""The reference trades under curves, cash dividends and quantos."""

import json
from pathlib import Path

import pricing_nn as pn

ROWS = [
    json.loads(line) for line in (Path(__file__).parent / "data/carry_prices.jsonl").read_text().splitlines()
]
PAYOFFS = {
    "call": pn.Call,
    "put": pn.Put,
    "barrier_call": pn.BarrierCall,
    "barrier_put": pn.BarrierPut,
    "asian_call": pn.AsianCall,
}


def trade_of(row):
    """The arguments of `classical_price`."""
    terms = {
        name: row[name]
        for name in ("barrier", "barrier_type", "monitoring", "average", "fixings")
        if name in row
    }
    payoff = PAYOFFS[row["product"].removeprefix("american_")](row["strike"], **terms)
    exercise = pn.American() if row["product"].startswith("american") else pn.European()
    if curves := row.get("curves"):
        market = pn.GBM(
            *(pn.Curve(curves["times"], curves[name]) for name in ("vols", "zero_rates", "dividend_yields"))
        )
    else:
        dividends = pn.Dividends(**row["cash_dividends"]) if "cash_dividends" in row else None
        quanto = pn.Quanto(**row["quanto"]) if "quanto" in row else None
        market = pn.GBM(
            row["vol"][0], row["rate"], row["dividend"][0], cash_dividends=dividends, quanto=quanto
        )
    return pn.Contract(payoff, exercise), market, row["spot"][0], row["maturity"]
