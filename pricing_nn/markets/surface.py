"""Black volatilities by strike and maturity. See docs/markets.md."""

from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from pricing_nn.black import ROOT_TWO_PI, implied_width_of_log, price_over_vega
from pricing_nn.errors import InvalidInput
from pricing_nn.markets.carry import SAME_DATE
from pricing_nn.markets.curves import Curve, Dividends
from pricing_nn.markets.smiles import MAX_K, MAX_VARIANCE, MIN_TIME, Smiles, checked_quotes
from pricing_nn.parameters import KINDS, as_tensor, kinds_of
from pricing_nn.values import Array

MOST_IN_DIVIDENDS = 2 / 3  # of the spot, so that something is left to move after a fall of 30%


@dataclass(frozen=True)
class Surface:
    """Smiles with no arbitrage, and the spot and forwards at which they were quoted.

    With cash dividends the `smiles` are those of X in S = (F - D) X + D (Buehler, "Volatility and dividends",
    2010), where F is the forward and D the worth of the dividends that are then still to come.

    >>> surface = Surface.fit(spot=100, maturity=1, strike=[80, 100, 120], vol=[0.25, 0.2, 0.18])
    >>> surface.vol(strike=100, maturity=1).round(3).item()
    0.2
    """

    smiles: Smiles
    spot: float
    rate: float | Curve = 0.0
    dividend: float | Curve = 0.0
    cash_dividends: Dividends | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.smiles, Smiles):
            raise InvalidInput(f"smiles is {self.smiles!r:.60}. Make a surface with pn.Surface.fit.")
        if not isinstance(self.spot, Real) or not 0 < float(self.spot) <= KINDS["spot"].high:
            raise InvalidInput(
                f"spot is {self.spot!r:.60}. Give the one price, above 0, at which it was quoted."
            )
        object.__setattr__(self, "spot", float(self.spot))
        for name in ("rate", "dividend"):
            value = getattr(self, name)
            if isinstance(value, Real):
                object.__setattr__(self, name, float(value))
                kinds_of().check(name, as_tensor(name, [value]))
            elif isinstance(value, Curve):
                value.check(name, name)
            else:
                raise InvalidInput(f"{name} is {value!r:.60}. Give one number or a pn.Curve.")
        if not isinstance(self.cash_dividends, Dividends | None):
            raise InvalidInput(f"cash_dividends is {self.cash_dividends!r:.60}. Give a pn.Dividends.")
        if (worth := self.spot - self.pure_spot) > MOST_IN_DIVIDENDS * self.spot:
            raise InvalidInput(
                f"The cash dividends are worth {worth:.4g}, over two thirds of the spot of {self.spot:g}. "
                "Check their units, or give the distant ones as a yield."
            )

    @classmethod
    def fit(
        cls,
        *,
        spot: float,
        maturity: ArrayLike,
        strike: ArrayLike,
        vol: ArrayLike,
        rate: float | Curve = 0.0,
        dividend: float | Curve = 0.0,
        cash_dividends: Dividends | None = None,
        spread: ArrayLike | None = None,
    ) -> "Surface":
        """Fits Black volatilities on the forward. The arrays broadcast. `spread` is ask less bid, in vols."""
        unfitted = cls(Smiles((1.0,), ((0.0,),)), spot, rate, dividend, cash_dividends)
        moneyness = (as_tensor("strike", strike) / unfitted.spot).log().detach().cpu().numpy()
        times, log_strike, vols, spreads = map(torch.tensor, checked_quotes(maturity, moneyness, vol, spread))
        k, pure_k, log_ratio = unfitted._places(unfitted.spot * log_strike.exp(), times)
        if cash_dividends is None:
            return replace(unfitted, smiles=Smiles.fit(times, k, vols, spreads))

        pure_vols = (
            implied_width_of_log(-pure_k, _log_share(k, vols * times.sqrt()) - log_ratio) / times.sqrt()
        )
        # The spot never falls below D, so no smile can reach the price of a put that is struck near or under it.
        reached = (
            (pure_k > -MAX_K) & (pure_vols <= KINDS["vol"].high) & (pure_vols**2 * times <= MAX_VARIANCE)
        )
        if not reached.any():
            raise InvalidInput(
                "Every strike is near or under the worth of the cash dividends. Check their units."
            )
        quotes = (times, pure_k, pure_vols, spreads * pure_vols / vols)
        return replace(unfitted, smiles=Smiles.fit(*(part[reached].numpy() for part in quotes)))

    def vol(self, strike: Array, maturity: Array) -> Array:
        """The Black volatility on the forward. The arguments broadcast, and tensors give a tensor."""
        strikes, times = as_tensor("strike", strike), as_tensor("maturity", maturity)
        kinds_of().check("maturity", times.flatten())
        if not (strikes >= 0).all():
            raise InvalidInput(f"strike is {strikes[~(strikes >= 0)][0]:g}. Give 0 or more.")
        try:
            strikes, times = torch.broadcast_tensors(strikes, times.clamp(min=MIN_TIME))
        except RuntimeError:
            raise InvalidInput(
                f"strike has shape {tuple(strikes.shape)} and maturity {tuple(times.shape)}. Give them one length."
            ) from None
        k, pure_k, log_ratio = self._places(strikes, times)
        width = self.smiles.variance(pure_k, times).sqrt()
        if self.cash_dividends:
            moves = (pure_k > -MAX_K) & (width > 0)
            log_share = _log_share(pure_k, width.where(moves, 1.0)) + log_ratio
            width = implied_width_of_log(-k, log_share.where(moves, -1.0)).where(moves, 0.0)
        vol = width / times.sqrt()
        return vol if isinstance(strike, Tensor) or isinstance(maturity, Tensor) else vol.numpy()[()]

    def rescaled(self, fixing: float) -> "Surface":
        """Of the spot divided by `fixing`."""
        dividends = self.cash_dividends and self.cash_dividends.divided(fixing)
        return replace(self, spot=self.spot / fixing, cash_dividends=dividends)

    def lift(self, times: Tensor) -> Tensor | float:
        """What local volatility adds to the Black volatilities of these maturities: see `buckets.py`."""
        return 0.0

    def log_growth(self, times: Tensor) -> Tensor:
        """The integral of the rate less the yield."""
        return _as_curve(self.rate).total(times) - _as_curve(self.dividend).total(times)

    def outstanding(self, times: Tensor) -> Tensor:
        """The part of today's spot that pays the cash dividends after each time."""
        if self.cash_dividends is None:
            return torch.zeros_like(times)
        dates = times.new_tensor(self.cash_dividends.times)
        worth = times.new_tensor(self.cash_dividends.amounts) * torch.exp(-self.log_growth(dates))
        to_come = torch.nn.functional.pad(worth.flip(0).cumsum(0).flip(0), (0, 1))
        return to_come[torch.bucketize((times.detach() * (1 + SAME_DATE)).contiguous(), dates, right=True)]

    @property
    def pure_spot(self) -> float:
        """The spot less the worth of all its cash dividends."""
        if self.cash_dividends is None:
            return self.spot
        return self.spot - self.outstanding(torch.zeros(1, dtype=torch.float64)).item()

    def _places(self, strike: Tensor, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """log(K / F); log((K - D) / (F - D)); and the log of the ratio of the upper bounds of their options."""
        today = (strike * torch.exp(-self.log_growth(times))).clamp(min=1e-100)
        floor = self.outstanding(times)
        k = (today / (self.pure_spot + floor)).log().clamp(-MAX_K, MAX_K)
        pure_k = ((today - floor).clamp(min=1e-100) / self.pure_spot).log().clamp(-MAX_K, MAX_K)
        log_ratio = pure_k.clamp(max=0) - k.clamp(max=0) - torch.log1p(floor / self.pure_spot)
        return k, pure_k, log_ratio


@lru_cache(1024)
def _as_curve(value: float | Curve) -> Curve:
    return Curve.of(value)


@lru_cache(1024)
def level_surface(vols: Curve) -> Surface:
    """A term structure with no smile, which is the same at any spot."""
    starts = torch.tensor([0.0, *vols.times[:-1]], dtype=torch.float64)
    return Surface(Smiles(vols.times, tuple((rate,) for rate in vols.slope(starts, 2).relu().tolist())), 1.0)


def _log_share(k: Tensor, width: Tensor) -> Tensor:
    """The log of the out-of-the-money price over its upper bound."""
    return (price_over_vega(k, width) / ROOT_TWO_PI).log() - (k.abs() / width - width / 2).square() / 2
