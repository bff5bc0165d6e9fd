"""Finds a chain's columns, whatever its source calls them, and what its title lines say."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from pricing_nn.books.formats.rows import NoHeader, is_header, no_header
from pricing_nn.books.formats.text import decoded
from pricing_nn.books.table import WORKBOOKS, Table, read_table
from pricing_nn.books.words import canonical

# Each column's other names, in order of preference.
_NAMES = {
    "strike": ("strike_price", "exercise_price"),
    "moneyness": (),
    "expiry": ("expiration", "expiration_date", "expiry_date", "exp_date", "exdate", "maturity_date"),
    "maturity": ("years", "tenor", "time_to_maturity", "time_to_expiry"),
    "days": ("dte", "days_to_expiry", "days_to_expiration"),
    "type": ("option_type", "put_call", "call_put", "cp_flag", "cp", "right", "product"),
    "symbol": ("contract_symbol", "option_symbol", "contract_name", "contract"),
    "style": ("exercise", "exercise_style"),
    "root": (),
    "underlying": ("ticker", "underlying_symbol"),
    "bid": ("best_bid", "bid_price"),
    "ask": ("offer", "best_offer", "best_ask", "ask_price"),
    "price": ("mid", "mid_price", "premium", "mark", "settle", "settlement"),
    "implied_vol": ("vol", "iv", "implied_volatility", "volatility", "mid_vol"),
    "bid_vol": ("bid_iv",),
    "ask_vol": ("ask_iv",),
    "date": ("quote_date", "valuation_date", "as_of"),
    "last_trade": ("last_trade_date",),
    "spot": ("underlying_price", "underlying_last"),
    "currency": (),
    "zero_rate": ("rate", "interest_rate"),
    "discount": ("discount_factor",),
    "dividend": ("dividend_yield",),
    "forward": (),
}
_SIDES = ("call", "put")


def read_layout(source: str | Path | pd.DataFrame) -> dict[str, Table]:
    """The table with its columns under the keys of `_NAMES`.

    One with a call and a put in each row comes as two, under "call" and "put". Any other is under "".
    """
    table = _read(source)
    sides = {side: _keys_of_side(table.keys, side) for side in _SIDES}
    if not all(keys != table.keys for keys in sides.values()):
        sides = {"": table.keys}
    return {side: replace(table, keys=_renamed(keys)) for side, keys in sides.items()}


def _read(source: str | Path | pd.DataFrame) -> Table:
    """Its header is the first row that names the strike, in any of its ways."""
    names = ("strike", *_NAMES["strike"], "moneyness")
    if isinstance(source, pd.DataFrame):
        return read_table(source, [next((name for name in names if is_header(source, [name])), "strike")])
    for name in names:
        with suppress(NoHeader):
            return read_table(source, [name])
    raise no_header(Path(source).name, ["strike", "bid", "ask"])


def _keys_of_side(keys: tuple[str, ...], side: str) -> tuple[str, ...]:
    """The keys as they would be in a table of that side alone."""
    other = _SIDES[side == "call"]
    if "calls" in keys and "puts" in keys:  # Cboe's: each side's columns follow that of its symbols
        start = keys.index(f"{side}s")
        end = keys.index(f"{other}s")
        own = range(start, end if end > start else len(keys))
        return tuple(
            "symbol" if at == start else key if at in own or keys.count(key) == 1 else ""
            for at, key in enumerate(keys)
        )
    mark = re.compile(rf"^(?:{side}s?|{side[0]})(bid|ask|price|mid)$|^(bid|ask|price|mid){side}$|^{side}$")
    return tuple((found[1] or found[2] or "price") if (found := mark.match(key)) else key for key in keys)


def _renamed(keys: tuple[str, ...]) -> tuple[str, ...]:
    found = {}
    for name, others in _NAMES.items():
        present = [key for key in map(canonical, (name, *others)) if key in keys]
        if name == "symbol":  # beside a contract's symbol, a plain one is the underlying's
            present.reverse()
        if present:
            found[present[0]] = canonical(name)
    return tuple(found.get(key, "") for key in keys)


def cboe_title(source: str | Path | pd.DataFrame, table: Table) -> tuple[str, str]:
    """The spot and the time in the lines above the header, as text. Each is empty if it is not there."""
    if isinstance(source, pd.DataFrame):
        return "", ""
    above = int(table.lines[0]) - 1
    if Path(source).suffix.lower() in WORKBOOKS:
        text = pd.read_excel(source, header=None, nrows=above).to_csv(header=False, index=False)
    else:
        text = "\n".join(decoded(Path(source)).split("\n", above)[:above])
    spot = re.search(r"(?i)\bLast:\s*(\d[\d.,]*\d)", text)
    time = re.search(r'(?i)\bDate:\s*([^"\n;\t]+?)\s*(?:["\n;\t]|,\s*(?:Bid|,)|$)', text)
    return spot[1] if spot else "", time[1] if time else ""
