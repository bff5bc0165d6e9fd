"""From a chain to the quotes that are fitted, with a reason for each that is not. No rule here sees a fit."""

import datetime
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.calibration.american import to_european
from pricing_nn.calibration.chains import Chain, read_chain
from pricing_nn.calibration.forwards import Found, Known, find_carry
from pricing_nn.calibration.parity import STALE_AFTER, pairs_of
from pricing_nn.calibration.quotes import Carry, Quotes
from pricing_nn.errors import InvalidInput
from pricing_nn.markets.quote_arbitrage import arbitrage_in
from pricing_nn.parameters import KINDS

MAX_EXPIRIES = 200
REASONS = {
    "expired": "it expires at or before the time of the quotes",
    "adjusted": "its root ends in a digit, so it delivers something else since a split or merger",
    "empty": "it has no bid, ask, price or volatility above 0",
    "no bid": "it has an ask alone, which only bounds its price",
    "no ask": "it has a bid alone, which only bounds its price",
    "crossed": "its bid is above its ask",
    "repeated": "another line quotes the same option, no more widely",
    "in the money": "those out of the money tell the smile, with narrower spreads",
    "no volatility": "none gives its price or its ask",
    "stale": f"it has not traded for over {STALE_AFTER} days, and is a leg of a butterfly that pays",
}
_STALE_ROUNDS = 5
_AMERICAN_ROUNDS = 20
_AMERICAN_PAIRS = 10  # of each expiry, for its forward


@dataclass(frozen=True)
class Screened:
    """`options` are the chain's, with a `reason` that is empty for those in `quotes`, which are at `rows` of them."""

    options: pd.DataFrame
    rows: np.ndarray
    quotes: Quotes
    quoted: Quotes  # as they were before any allowance for early exercise
    sources: dict[str, str]


def read_quotes(
    source: str | Path | pd.DataFrame, date: datetime.date | str | None = None, spot: float | None = None
) -> Quotes:
    """The quotes of a chain that would be fitted."""
    return screen(read_chain(source, date), Known(spot)).quotes


def screen(chain: Chain, known: Known) -> Screened:
    options = chain.options.assign(reason="")
    bid, ask, mid = ("bid", "ask", "price") if chain.has_prices else ("bid_vol", "ask_vol", "implied_vol")
    if options["strike"].isna().any():
        spot = known.spot or chain.spot or known.folder_spot
        if spot is None:
            raise InvalidInput(f"{chain.name} gives moneyness, so it needs the spot. Add --spot.")
        options["strike"] = options["strike"].fillna(options["moneyness"] * spot)
        known = replace(known, spot=known.spot or (None if chain.spot else spot))
    _mark_faulty(options, bid, ask, mid)
    # A price beside a bid and an ask is often that of the last trade.
    middle = (options[bid] + options[ask]) / 2
    options[mid] = middle.fillna(options[mid]) if chain.has_prices else options[mid].fillna(middle)
    _mark_repeated(chain.name, options, bid, ask, mid)
    sound = _left(chain.name, options)
    if (count := sound["maturity"].nunique()) > MAX_EXPIRIES:
        raise InvalidInput(
            f"{chain.name} has {count:,} expiries, and the limit is {MAX_EXPIRIES}. Keep fewer."
        )

    found = find_carry(chain, sound, known)
    if chain.american:
        found = _with_early_exercise(chain, sound, known, found)
    _mark_in_the_money(options, found.carry)
    wanted = _left(chain.name, options)
    quoted = as_quotes(wanted, found.carry, chain.has_prices)
    quotes = to_european(quoted) if chain.american else quoted
    has_vol = (quotes.vol > 0) & (quotes.vol <= KINDS["vol"].high)
    if quotes.spread is not None:
        has_vol &= np.isfinite(quotes.spread)
    options.loc[wanted.index[~has_vol], "reason"] = "no volatility"
    kept = np.flatnonzero(has_vol)
    stale = _stale(quotes[kept], wanted["idle"].to_numpy()[kept])
    options.loc[wanted.index[kept[stale]], "reason"] = "stale"
    kept = kept[~stale]
    return Screened(
        options, _left(chain.name, options).index.to_numpy(), quotes[kept], quoted[kept], found.sources
    )


def as_quotes(options: pd.DataFrame, carry: Carry, has_prices: bool) -> Quotes:
    maturity = options["maturity"].to_numpy()
    strike = options["strike"].to_numpy()
    is_put = np.where(options["is_put"].isna(), strike < carry.forwards(maturity), options["is_put"] == 1)
    if has_prices:
        bid, ask, price = options[["bid", "ask", "price"]].to_numpy().T
        return Quotes.of_prices(carry, maturity, strike, is_put, bid, ask, price)
    bid, ask, vol = options[["bid_vol", "ask_vol", "implied_vol"]].to_numpy().T
    quotes = Quotes.of_vols(carry, maturity, strike, vol, is_put)
    return replace(quotes, bid=quotes.prices_at(bid), ask=quotes.prices_at(ask))


def _mark(options: pd.DataFrame, rows: pd.Series, reason: str) -> None:
    """An option keeps its first reason."""
    options.loc[rows & (options["reason"] == ""), "reason"] = reason


def _left(name: str, options: pd.DataFrame) -> pd.DataFrame:
    left = options[options["reason"] == ""]
    if left.empty:
        counts = ", ".join(
            f"{count:,} {reason}" for reason, count in options["reason"].value_counts().items()
        )
        raise InvalidInput(f"{name} has no quote that can be fitted: {counts}. Check it, --date and --spot.")
    return left.sort_values(["maturity", "strike"], kind="stable")


def _mark_faulty(options: pd.DataFrame, bid: str, ask: str, mid: str) -> None:
    has_bid = options[bid] > 0
    has_ask = options[ask] > 0
    price_alone = options[bid].isna() & options[ask].isna() & (options[mid] > 0)
    adjusted = options["root"].str.contains(r"\d$")
    _mark(options, options["maturity"] <= 0, "expired")
    _mark(options, adjusted & (not adjusted.all()), "adjusted")
    _mark(options, ~has_bid & ~has_ask & ~price_alone, "empty")
    _mark(options, ~has_bid & has_ask, "no bid")
    _mark(options, options[bid] > options[ask], "crossed")
    _mark(options, has_bid & ~has_ask, "no ask")


def _mark_repeated(name: str, options: pd.DataFrame, bid: str, ask: str, mid: str) -> None:
    sound = options[options["reason"] == ""]
    sound = sound.assign(
        low=sound[bid].fillna(sound[mid]),
        high=sound[ask].fillna(sound[mid]),
        width=sound[ask] - sound[bid],
        is_put=sound["is_put"].fillna(-1),
    ).sort_values("width", kind="stable")
    keys = ["maturity", "strike", "is_put"]
    first = sound.groupby(keys)[["low", "high", "line"]].transform("first")
    clashes = sound.index[(sound["low"] > first["high"]) | (sound["high"] < first["low"])]
    if len(clashes):
        lines = sorted([first.at[clashes[0], "line"], sound.at[clashes[0], "line"]])
        raise InvalidInput(
            f"{name} lines {lines[0]} and {lines[1]} disagree on one option. Remove one, or tell them apart "
            "with a column type, date, underlying or root."
        )
    options.loc[sound.index[sound.duplicated(keys)], "reason"] = "repeated"


def _mark_in_the_money(options: pd.DataFrame, carry: Carry) -> None:
    """But for a side of an expiry's forward that has no others, as in a chain of calls alone."""
    sound = options[options["reason"] == ""]
    below = sound["strike"] < carry.forwards(sound["maturity"].to_numpy())
    outside = sound["is_put"].isna() | (below == (sound["is_put"] == 1))
    has_others = outside.groupby([sound["maturity"], below]).transform("any")
    options.loc[sound.index[~outside & has_others], "reason"] = "in the money"
    left = options[options["reason"] == ""]  # a vol with no type may stand beside one that has
    options.loc[left.index[left.duplicated(["maturity", "strike"])], "reason"] = "repeated"


def _stale(quotes: Quotes, idle: np.ndarray) -> np.ndarray:
    """A mask of those long without a trade that are too dear beside the others, or make a fresh neighbour so."""
    old = idle > STALE_AFTER
    stale = np.zeros(len(quotes), dtype=bool)
    for _ in range(_STALE_ROUNDS if old.any() else 0):
        rows = np.flatnonzero(~stale)
        left = quotes[rows]
        too_dear = arbitrage_in(left.maturity, left.log_moneyness, left.vol, left.spread).butterfly
        blamed = too_dear & old[rows]
        fresh = too_dear & ~old[rows]
        same_expiry = np.diff(left.maturity) == 0
        blamed[1:] |= fresh[:-1] & same_expiry & old[rows[1:]]
        blamed[:-1] |= fresh[1:] & same_expiry & old[rows[:-1]]
        if not blamed.any():
            break
        stale[rows[blamed]] = True
    return stale


def _with_early_exercise(chain: Chain, options: pd.DataFrame, known: Known, found: Found) -> Found:
    """Parity holds once the premiums for early exercise are gone, and those depend on the curves that it gives."""
    pairs = pairs_of(options)
    nearest = (
        pairs.loc[pairs["gap"].abs().sort_values(kind="stable").index]
        .groupby("maturity")
        .head(_AMERICAN_PAIRS)
    )
    near = options.loc[[*nearest["row_call"], *nearest["row_put"]]]
    times = np.unique(near["maturity"])
    for _ in range(_AMERICAN_ROUNDS if len(near) else 0):
        before = found.carry
        european = to_european(as_quotes(near, before, has_prices=True))
        found = find_carry(chain, near.assign(price=european.price).dropna(subset="price"), known)
        moves = [
            found.carry.forwards(times) / before.forwards(times),
            found.carry.discounts(times) / before.discounts(times),
        ]
        if abs(np.log(moves)).max() < 1e-5:
            break
    return found
