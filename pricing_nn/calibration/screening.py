"""From a chain to the quotes that are fitted. No rule here sees a fit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.calibration.chains import read_chain
from pricing_nn.calibration.parity import parity_lines, zero_rates
from pricing_nn.calibration.quotes import Carry, Quotes
from pricing_nn.markets.curves import Curve


def read_quotes(
    source: str | Path | pd.DataFrame, date: str | None = None, spot: float | None = None
) -> Quotes:
    """The quotes of a chain that are fitted."""
    chain = read_chain(source, date)
    o = chain.options[chain.options["maturity"] > 0].sort_values(["maturity", "strike"])
    spot = spot or chain.spot
    if chain.has_prices:
        o = o[(o["bid"] > 0) & (o["ask"] >= o["bid"])]
    maturity, strike, bid, ask = (o[name].to_numpy() for name in ("maturity", "strike", "bid", "ask"))
    if not chain.has_prices:
        first = o.groupby("maturity").first()
        times = first.index.to_numpy()
        rates = first["zero_rate"].fillna(-np.log(first["discount"]) / times).to_numpy()
        yields = (rates - np.log(first["forward"] / spot) / times).fillna(0).to_numpy()
        carry = Carry(spot, Curve(times, rates), Curve(times, yields))
        return Quotes.of_vols(carry, maturity, strike, o["implied_vol"].to_numpy())
    is_put = o["is_put"].to_numpy() == 1
    lines = parity_lines(maturity, strike, is_put, (bid + ask) / 2, ask - bid)
    times = np.array([line.maturity for line in lines])
    rates = zero_rates(lines)
    forwards = np.array([line.forward(np.exp(-rate * line.maturity)) for line, rate in zip(lines, rates)])
    spot = spot or forwards[0] * (forwards[0] / forwards[2]) ** (times[0] / (times[2] - times[0]))
    carry = Carry(spot, Curve(times, rates), Curve(times, rates - np.log(forwards / spot) / times))
    quotes = Quotes.of_prices(carry, maturity, strike, is_put, bid, ask, (bid + ask) / 2)
    return quotes[(quotes.is_put == (strike < quotes.forward)) & np.isfinite(quotes.spread)]
