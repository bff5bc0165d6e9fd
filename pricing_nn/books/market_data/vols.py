"""An underlying's quoted volatilities, and the term structure that they hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pricing_nn.books.sheet import alike
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Curve, Dividends
from pricing_nn.markets.surface import Surface

_NAMED_MISS = 0.005  # of a fitted volatility from its quote, or that quote's spread if it is wider


@dataclass(frozen=True)
class VolQuotes:
    """Black volatilities of European options on the forward. Each field has an entry a quote."""

    maturity: tuple[float, ...]
    strike: tuple[float, ...]  # NaN where it is not known, which only a smile needs
    vol: tuple[float, ...]
    spread: tuple[float, ...] | None  # in volatility

    @cached_property
    def has_smile(self) -> bool:
        """Whether some expiry has two different volatilities."""
        return len(set(zip(self.maturity, self.vol))) > len(set(self.maturity))

    def at_the_money(self, spot: float) -> tuple[np.ndarray, np.ndarray]:
        """The expiries in order, and each one's volatility, which is linear in the strike between quotes."""
        maturity, strike, vol = np.array([self.maturity, self.strike, self.vol])
        expiries = alike(order := np.lexsort([strike, maturity]), [maturity[order]])
        vols = [np.interp(spot, strike[at], vol[at]) if self.has_smile else vol[at[0]] for at in expiries]
        return np.unique(maturity), np.array(vols)

    def fit(
        self, spot: float, rate: float | Curve, dividend: float | Curve, cash: Dividends | None
    ) -> Surface:
        strike = np.nan_to_num(self.strike, nan=spot)
        if abs(np.log(strike / spot)).min() > np.log(5):
            raise InvalidInput(
                f"no strike is near the spot of {spot:g}. Give strikes as prices, or name the column moneyness."
            )
        return Surface.fit(
            spot=spot,
            maturity=np.array(self.maturity),
            strike=strike,
            vol=np.array(self.vol),
            rate=rate,
            dividend=dividend,
            cash_dividends=cash,
            spread=None if self.spread is None else np.array(self.spread),
        )

    def misfit(self, surface: Surface | None) -> str | None:
        """A sentence on the quotes that this surface, or else the term structure, is far from."""
        maturity = np.array(self.maturity)
        if surface:
            fitted = np.asarray(surface.vol(np.nan_to_num(self.strike, nan=surface.spot), maturity))
        else:
            curve = Curve.of(term_structure(*self.at_the_money(np.nan)))
            fitted = np.interp(maturity, curve.times, curve.values)
        miss = abs(fitted - self.vol) * (abs(fitted - self.vol) > np.maximum(self.spread or 0, _NAMED_MISS))
        if not miss.any():
            return None
        worst = int(miss.argmax())
        where = f" and strike {self.strike[worst]:g}" if self.has_smile else ""
        return (
            f"the fit, which is free of arbitrage, is far from {np.count_nonzero(miss):,} of {len(miss):,} quotes. "
            f"At {maturity[worst]:.3g} years{where} it is {fitted[worst]:.2%}, for {self.vol[worst]:.2%}."
        )


def term_structure(times: np.ndarray, vols: np.ndarray) -> float | Curve:
    """A flat one is its number. Where variance x time falls, it is the nearest that does not, in least squares.

    That is the pooling of adjacent violators (Ayer et al., 1955).
    """
    if len(set(vols)) == 1:
        return float(vols[0])
    variance = vols**2 * times
    if (np.diff(variance) < 0).any():
        pools: list[list[float]] = []
        for value in variance:
            pools.append([value])
            while len(pools) > 1 and np.mean(pools[-1]) < np.mean(pools[-2]):
                pools[-2:] = [pools[-2] + pools[-1]]
        vols = np.sqrt(np.array([np.mean(pool) for pool in pools for _ in pool]) / times)
    return Curve(tuple(times), tuple(vols))
