"""Quotes from the engines, for markets that are known."""

import numpy as np

import pricing_nn as pn
from benchmarks.common import stored, train
from pricing_nn.calibration.quotes import Carry, Quotes

SPOT = 100.0


def points(misses: np.ndarray) -> tuple[float, float]:
    """The rms and the largest of misses in vols, in vol points."""
    return 100 * float(np.sqrt(np.nanmean(misses**2))), 100 * float(np.nanmax(abs(misses)))


def pricer_of(name: str, overrides: str) -> pn.Pricer:
    path = stored(name)
    if not path.exists():
        train(overrides).pricer.save(path)
    return pn.Pricer.load(path)


def grid(carry: Carry, days: np.ndarray, distances: np.ndarray, vol: float) -> Quotes:
    """Strikes at `distances` from the forward, in standard deviations at `vol`."""
    maturity = np.repeat(days / 365, len(distances))
    strike = carry.forwards(maturity) * np.exp(np.tile(distances, len(days)) * vol * np.sqrt(maturity))
    return Quotes.of_vols(carry, maturity, strike, np.full(len(strike), vol))


def priced(quotes: Quotes, market: pn.Market, american: bool = False, tolerance_bp: float = 0.1) -> Quotes:
    """The same options at the engines' prices, a cent either side."""
    exercise = pn.American() if american else pn.European()
    price = np.zeros(len(quotes))
    for payoff, rows in ((pn.Put, quotes.is_put), (pn.Call, ~quotes.is_put)):
        if rows.any():
            contract = pn.Contract(payoff(quotes.strike[rows]), exercise)
            price[rows] = pn.classical_price(
                contract, market, SPOT, quotes.maturity[rows], tolerance_bp
            ).value
    return quotes.repriced(price - 0.01, price + 0.01, price)
