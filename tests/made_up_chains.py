"""Made-up quotes off a known smile, in the layouts of real exports."""

import datetime

import numpy as np
import pandas as pd
from scipy.special import ndtr

TODAY = datetime.date(2026, 3, 2)
SPOT = 5000.0
RATE = 0.04
YIELD = 0.015
MORNING = 6.5 / 24 / 365  # by which the opening comes before the close


def true_vol(strike, maturity):
    """SSVI, of Gatheral and Jacquier (2014)."""
    theta = 0.04 * maturity
    x = np.log(strike / forward(maturity)) * 0.8 / np.sqrt(theta)
    return np.sqrt(theta / 2 * (1 - 0.6 * x + np.sqrt((x - 0.6) ** 2 + 0.64)) / maturity)


def forward(maturity):
    return SPOT * np.exp((RATE - YIELD) * maturity)


def black(strike, maturity, is_put):
    sign = np.where(is_put, -1, 1)
    width = true_vol(strike, maturity) * np.sqrt(maturity)
    d1 = np.log(forward(maturity) / strike) / width + width / 2
    undiscounted = forward(maturity) * ndtr(sign * d1) - strike * ndtr(sign * (d1 - width))
    return sign * undiscounted * np.exp(-RATE * maturity)


def options(days=(46, 200), roots=("SPXW",), count=11, seed=0):
    """A row an option. Bids and asks are in ticks of 0.05, and lie unevenly about the true price."""
    rows = []
    for day in days:
        for root in roots:
            maturity = day / 365 - MORNING * (root == "SPX")
            strikes = 5 * np.round(SPOT / 5 * np.exp(np.linspace(-0.4, 0.25, count) * (day / 365) ** 0.5))
            expiry = TODAY + datetime.timedelta(day)
            rows += [(root, expiry, maturity, strike, kind) for strike in strikes for kind in ("call", "put")]
    frame = pd.DataFrame(rows, columns=["root", "expiry", "maturity", "strike", "type"])
    frame["true"] = black(frame["strike"], frame["maturity"], frame["type"] == "put")
    half = 0.1 + 0.003 * frame["true"]
    middle = frame["true"] + half * np.random.default_rng(seed).uniform(-0.2, 0.2, len(frame))
    frame["bid"] = (np.floor(20 * (middle - half)) / 20).clip(lower=0)
    frame["ask"] = np.ceil(20 * (middle + half)) / 20
    frame["symbol"] = [
        f"{row.root}{row.expiry:%y%m%d}{row.type[0].upper()}{round(1000 * row.strike):08d}"
        for row in frame.itertuples()
    ]
    return frame


def plain(frame):
    return frame[["expiry", "strike", "type", "bid", "ask"]].assign(date=TODAY, spot=SPOT)


def yfinance(frame):
    """As `Ticker.option_chain` gives them, with the type and the expiry in the symbol alone."""
    return pd.DataFrame(
        {
            "contractSymbol": frame["symbol"],
            "lastTradeDate": frame.get("traded", f"{TODAY} 21:10:03+00:00"),
            "strike": frame["strike"],
            "lastPrice": 1.0,
            "bid": frame["bid"],
            "ask": frame["ask"],
            "impliedVolatility": 1e-5,
            "contractSize": "REGULAR",
            "currency": "USD",
        }
    )


def cboe(frame, time="March 2, 2026 at 6:01 PM EST", spot=SPOT):
    side = "Last Sale,Net,Bid,Ask,Volume,IV,Delta,Gamma,Open Interest"
    lines = [
        "",
        f"MADE-UP INDEX,Last: {spot},Change:  2.5",
        f'"Date: {time}",Bid: 4990.1,Ask: 5010.2,Size: 1*1,Volume: 0',
        f"Expiration Date,Calls,{side},Strike,Puts,{side}",
    ]
    for call, put in zip(frame[::2].itertuples(), frame[1::2].itertuples()):
        cells = [f"{row.symbol},1,0,{row.bid},{row.ask},0,0.5,0,0,3" for row in (call, put)]
        lines.append(f"{call.expiry:%a %b %d %Y},{cells[0]},{call.strike:.2f},{cells[1]}")
    return "\n".join(lines) + "\n"
