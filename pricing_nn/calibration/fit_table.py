"""fit.csv: a row for each option of the chain, beside the model's."""

import numpy as np
import pandas as pd

from pricing_nn.calibration.model_fit import ModelFit
from pricing_nn.calibration.screening import Screened, as_quotes
from pricing_nn.markets.quote_arbitrage import arbitrage_in

_ROUNDING = 1e-9  # in vols


def fit_table(
    underlying: str, screened: Screened, model: ModelFit, has_prices: bool, american: bool
) -> pd.DataFrame:
    """Volatilities are those of Europeans. The prices of American quotes keep their premiums for early exercise."""
    model_vol = model.vol
    options = screened.options
    quotes = screened.quotes
    table = options[["line", "expiry", "maturity", "strike", "bid", "ask", "price"]].copy()
    table.insert(0, "underlying", underlying)
    table.insert(5, "type", options["is_put"].map({0: "call", 1: "put"}).fillna("").astype(object))
    live = options[options["maturity"] > 0]
    every = as_quotes(live, quotes, has_prices)
    table.loc[live.index, "type"] = np.where(every.is_put, "put", "call")
    for name in ("bid", "ask", "price", "forward", "discount"):
        table.loc[live.index, name] = getattr(every, name)
    table["market_vol"] = np.nan if american else pd.Series(every.vol, live.index).replace(np.inf, np.nan)

    premium = screened.quoted.price - quotes.price
    bid_vol = np.where(np.isnan(quotes.bid), np.nan, np.nan_to_num(quotes.vols_at(quotes.bid)))
    ask_vol = quotes.vols_at(quotes.ask)
    within = (model_vol >= bid_vol - _ROUNDING) & (model_vol <= ask_vol + _ROUNDING)
    table.loc[screened.rows, "market_vol"] = quotes.vol
    used = {
        "model_vol": model_vol,
        "bid_vol": bid_vol,
        "ask_vol": ask_vol,
        "model_price": quotes.prices_at(model_vol) + premium,
        "within_spread": np.where((ask_vol > bid_vol) & (model.left_out == ""), within.astype(object), None),
        "arbitrage": _arbitrages(screened, ask_vol - bid_vol),
    }
    table = table.join(pd.DataFrame(used, screened.rows))
    table["within_spread"] = table["within_spread"].astype("boolean")
    table["arbitrage"] = table["arbitrage"].fillna("")
    reason = options["reason"].copy()
    reason[screened.rows] = model.left_out
    return table.assign(used=reason == "", reason=reason)


def _arbitrages(screened: Screened, spread: np.ndarray) -> np.ndarray:
    """What each quote is too dear in, after crossing the spreads."""
    quotes = screened.quotes
    found = arbitrage_in(quotes.maturity, quotes.log_moneyness, quotes.vol, np.nan_to_num(spread))
    words = np.array(["", "butterfly", "calendar", "butterfly and calendar"], dtype=object)
    return words[found.butterfly + 2 * found.calendar]


def errors(used: pd.DataFrame) -> tuple[float, float, float]:
    """Of used rows: the rms and the largest miss in vol points, and the share within their spreads, or NaN."""
    misses = 100 * (used["model_vol"] - used["market_vol"]).dropna()
    within = used["within_spread"].dropna()
    return (
        float(np.sqrt((misses**2).mean())),
        float(misses.abs().max()),
        float(within.mean()) if len(within) else np.nan,
    )
