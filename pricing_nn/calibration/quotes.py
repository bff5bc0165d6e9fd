"""Quotes of calls and puts on one underlying, with the curves that they are priced on."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch

from pricing_nn import black
from pricing_nn.markets.curves import Curve, Dividends

# A price with no bid and ask counts as this uncertain: a share of the spot, but no less than a volatility.
_PRICE_DOUBT = 1e-5
_VOL_DOUBT = 1e-3


@dataclass(frozen=True)
class Carry:
    """What sets the forwards: zero rates, the yield (dividends and borrow), and any cash dividends."""

    spot: float
    rate: Curve
    dividend: Curve
    cash_dividends: Dividends | None = None

    def discounts(self, maturity: np.ndarray) -> np.ndarray:
        return np.exp(-total(self.rate, maturity))

    def growth(self, maturity: np.ndarray) -> np.ndarray:
        """exp((rate - yield) x time)."""
        return np.exp(total(self.rate, maturity) - total(self.dividend, maturity))

    def forwards(self, maturity: np.ndarray) -> np.ndarray:
        """(n,): growth(T) x (spot - the sum of amount / growth(t) over the ex-dates t up to T)."""
        if self.cash_dividends is None:
            return self.spot * self.growth(maturity)
        dates = np.array(self.cash_dividends.times)
        paid = np.cumsum([0.0, *(self.cash_dividends.amounts / self.growth(dates))])
        return (self.spot - paid[np.searchsorted(dates, maturity, side="right")]) * self.growth(maturity)


@dataclass(frozen=True, kw_only=True, eq=False)
class Quotes(Carry):
    """n European options. Every array is (n,) and in NumPy, and `forward` and `discount` are those of the curves.

    Those that are fitted are sorted by maturity and strike, and have a finite `vol`. They are out of the money,
    unless a chain has no others on that side of the forward.

    American quotes take the same form on their way to `american.to_european(quotes) -> Quotes`. They hold calls
    and puts on both sides of the forward, and their `vol` and `spread` mean nothing. That function takes the
    curves and cash dividends as they are, and returns `quotes.repriced(bid, ask, price)`: the same options in the
    same order, each price less its premium for early exercise, or NaN where no volatility gives it. Put-call
    parity on those then corrects the curves, so it is called a few times.
    """

    maturity: np.ndarray  # in years, above 0
    strike: np.ndarray
    is_put: np.ndarray
    bid: np.ndarray  # NaN where there is none, as is `ask`
    ask: np.ndarray
    price: np.ndarray  # the mid
    forward: np.ndarray
    discount: np.ndarray
    vol: np.ndarray  # Black's, of `price`
    spread: np.ndarray | None  # the ask's vol less the bid's, or None for a table of vols

    @classmethod
    def of_vols(
        cls,
        carry: Carry,
        maturity: np.ndarray,
        strike: np.ndarray,
        vol: np.ndarray,
        is_put: np.ndarray | None = None,
    ) -> Self:
        """By default, of the options that are out of the money."""
        forward = carry.forwards(maturity)
        missing = np.full(len(strike), np.nan)
        unpriced = cls(
            carry.spot,
            carry.rate,
            carry.dividend,
            carry.cash_dividends,
            maturity=maturity,
            strike=strike,
            is_put=strike < forward if is_put is None else is_put,
            bid=missing,
            ask=missing,
            price=missing,
            forward=forward,
            discount=carry.discounts(maturity),
            vol=vol,
            spread=None,
        )
        return replace(unpriced, price=unpriced.prices_at(vol))

    @classmethod
    def of_prices(
        cls,
        carry: Carry,
        maturity: np.ndarray,
        strike: np.ndarray,
        is_put: np.ndarray,
        bid: np.ndarray,
        ask: np.ndarray,
        price: np.ndarray,
    ) -> Self:
        return cls.of_vols(carry, maturity, strike, np.zeros(len(strike)), is_put).repriced(bid, ask, price)

    def repriced(self, bid: np.ndarray, ask: np.ndarray, price: np.ndarray) -> Self:
        """The same options at other prices, with the volatilities and spreads of those."""
        vol = self.vols_at(price)
        quoted = ask > bid
        doubt = _PRICE_DOUBT * self.spot
        above = self.vols_at(np.where(quoted, ask, price + doubt))
        below = np.nan_to_num(self.vols_at(np.where(quoted, bid, price)))
        spread = np.where(quoted, above - below, np.maximum(above - below, _VOL_DOUBT))
        return replace(self, bid=bid, ask=ask, price=price, vol=vol, spread=spread)

    def __len__(self) -> int:
        return len(self.strike)

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Those picked by a mask or by indices."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return replace(self, **{name: v[rows] for name, v in values.items() if isinstance(v, np.ndarray)})

    @property
    def log_moneyness(self) -> np.ndarray:
        """k = log(strike / forward)."""
        return np.log(self.strike / self.forward)

    @property
    def intrinsic(self) -> np.ndarray:
        """The price at no volatility."""
        return self.discount * np.maximum(np.where(self.is_put, -1, 1) * (self.forward - self.strike), 0)

    def prices_at(self, vol: np.ndarray) -> np.ndarray:
        """Black's prices of these options."""
        share = black.otm_price(torch.tensor(-self.log_moneyness), torch.tensor(vol * np.sqrt(self.maturity)))
        return self.intrinsic + share.numpy() * self.discount * self.strike

    def vols_at(self, price: np.ndarray) -> np.ndarray:
        """Black's volatilities of these options, or NaN where none gives the price."""
        share = (price - self.intrinsic) / (self.discount * self.strike)
        width = black.implied_width(torch.tensor(-self.log_moneyness), torch.tensor(share))
        return width.numpy() / np.sqrt(self.maturity)


def total(curve: Curve, maturity: np.ndarray) -> np.ndarray:
    """Rate x time."""
    return curve.total(torch.tensor(maturity, dtype=torch.float64)).numpy()
