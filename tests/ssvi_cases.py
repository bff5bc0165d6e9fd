"""The reference trades under SSVI surfaces (Gatheral and Jacquier, 2014), of which the market sees only quotes."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from carry_cases import trade_of as flat_trade_of

import pricing_nn as pn
from pricing_nn.markets import LocalVol, Surface

ROWS = [
    json.loads(line) for line in (Path(__file__).parent / "data/ssvi_prices.jsonl").read_text().splitlines()
]
DAYS = (7, 14, 30, 61, 91, 182, 273, 365, 548, 730, 1095)  # to the quotes' expiries
DEVIATIONS = np.linspace(-5, 3, 17)  # from the forward to their strikes


@cache
def quoted_market(rate, dividend, rho, eta, gamma, v0, v_inf, speed):
    t = np.array(DAYS)[:, None] / 365
    theta = v_inf * t - (v0 - v_inf) * np.expm1(-speed * t) / speed
    phi = eta / (theta**gamma * (1 + theta) ** (1 - gamma))
    k = np.sqrt(theta) * DEVIATIONS
    variance = theta / 2 * (1 + rho * phi * k + np.sqrt((phi * k + rho) ** 2 + 1 - rho**2))
    surface = Surface.fit(
        spot=100,
        maturity=np.broadcast_to(t, k.shape).ravel(),
        strike=100 * np.exp((rate - dividend) * t + k).ravel(),
        vol=np.sqrt(variance / t).ravel(),
        rate=rate,
        dividend=dividend,
    )
    return LocalVol(surface)


def trade_of(row) -> tuple[pn.Contract, LocalVol, float, float]:
    """The arguments of `classical_price`."""
    contract, _, spot, maturity = flat_trade_of(row | {"vol": [0.0]})
    return contract, quoted_market(row["rate"], row["dividend"][0], **row["ssvi"]), spot, maturity
