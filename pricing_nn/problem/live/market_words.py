"""The curves, surfaces and other terms that a live pricer keeps, in users' words."""

from dataclasses import fields
from typing import Any

from pricing_nn.markets import Carry, Curve, Dividends, Quanto, Surface
from pricing_nn.problem.problem import brief

_BY_ASSET = {
    "surface": "volatility",
    "vol_curves": "volatility",
    "dividend_curves": "yield",
    "cash_dividends": "cash dividends",
    "quantos": "quanto",
}


def market_words(market: Carry, underlyings: tuple[str, ...]) -> dict[str, str]:
    """A row for each term of each asset that has it. `underlyings` has an entry an asset, which may be empty."""
    terms: dict[str, Any] = market.terms()
    words = {"market": market.in_words()}
    if market.rate_curve:
        words["rate curve"] = _in_words(market.rate_curve)
    for field, subject in _BY_ASSET.items():
        entries = terms.get(field, ())
        for place, entry in enumerate(entries):
            owner = f" of {_name(underlyings, place)}" if len(entries) > 1 else ""
            if entry is not None:
                words[subject + owner] = _in_words(entry)
    return words


def _name(underlyings: tuple[str, ...], place: int) -> str:
    name = underlyings[place]
    return name if name and underlyings.count(name) == 1 else f"asset {place + 1}"


def _in_words(term: Curve | Dividends | Quanto | Surface | float) -> str:
    if isinstance(term, Surface):
        times = term.smiles.times
        return f"smiles from {times[0]:g} to {times[-1]:g} years, quoted at a spot of {term.spot:g}"
    if isinstance(term, Quanto):
        return ", ".join(f"{field.name} {_in_words(getattr(term, field.name))}" for field in fields(term))
    if isinstance(term, Dividends):
        return f"{brief(term.amounts)} at {brief(term.times)} years"
    if isinstance(term, Curve):
        return brief(term.values) + (f" at {brief(term.times)} years" if len(term.times) > 1 else "")
    return brief(term)
