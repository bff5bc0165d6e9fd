"""The Black-Scholes volatility that gives a price."""

import math
from contextlib import suppress

import torch
from torch import Tensor

from pricing_nn.black import implied_width, upper_bound, wing
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS, Kind, Kinds, as_tensor
from pricing_nn.problem import Batch
from pricing_nn.values import Array

ROUNDING = 4 * 2.0**-52  # relative: how near to a bound a price is taken to be on it
CHUNK = 2**14  # small enough to stay in the cache
_AMOUNT = Kind(low=0, high=1e150, advice="It is an amount of money, from 0 to 1e150.")
_KINDS = Kinds(KINDS | {"spot": _AMOUNT, "strike": _AMOUNT})


def implied_vol(
    price: Array,
    *,
    spot: Array,
    strike: Array,
    maturity: Array,
    rate: Array = 0.0,
    dividend: Array = 0.0,
    put: Array = False,
) -> Array:
    """The volatility at which Black-Scholes gives `price` for a European call, or where `put` is true a put.

    All arguments broadcast. Lists and NumPy arrays give NumPy; tensors give a tensor on their device, with
    derivatives of any order. `maturity` is in years.

    It is 0 at the discounted payoff of the forward, and infinite at the discounted forward (for a put, the
    discounted strike). It is NaN outside those bounds, for a price of NaN, and where the volatility does not
    move the price: at a maturity, spot or strike of 0. All of these have slopes of 0.

    >>> import pricing_nn as pn
    >>> pn.implied_vol([10.450584, 6.040088], spot=100, strike=[100, 110], maturity=1, rate=0.05).round(6)
    array([0.2, 0.2])
    """
    trade = {"spot": spot, "strike": strike, "maturity": maturity, "rate": rate, "dividend": dividend}
    given = trade | {"price": price, "put": put}
    for name, value in given.items():
        if value is None:
            raise InvalidInput(f"{name} is None. Give a value.")
    _check_put(put)
    batch = Batch(given, 1, _KINDS)
    vols = []
    for _, values in batch.chunks(CHUNK):
        for name in trade:
            _KINDS.check(name, values[name])
        vols.append(_of_rows(**{name: value.flatten() for name, value in values.items()}))
    return batch.result(torch.cat(vols) if vols else batch.empty())


def _check_put(put: Array) -> None:
    with suppress(InvalidInput):  # whose advice would be to give a number
        flags = as_tensor("put", put)
        if ((flags == 0) | (flags == 1)).all():
            return
    raise InvalidInput(f"put is {put!r:.60}. Give True for a put and False for a call.")


def _of_rows(
    price: Tensor, spot: Tensor, strike: Tensor, maturity: Tensor, rate: Tensor, dividend: Tensor, put: Tensor
) -> Tensor:
    """Each is (n or 1,)."""
    # Rows with no answer get harmless numbers, or they would put NaN into the slopes that others share.
    is_posed = price.isfinite() & (spot > 0) & (strike > 0) & (maturity > 0)
    price, spot, strike, maturity = (x.where(is_posed, 1.0) for x in (price, spot, strike, maturity))
    gap = _log_ratio(spot, strike) + (rate - dividend) * maturity
    width = width_of_price(price, gap, strike * torch.exp(-rate * maturity), 1 - 2 * put)
    is_finite = width.isfinite()
    vol = torch.where(is_finite, width.where(is_finite, 0.0) / maturity.sqrt(), width.detach())
    return vol.where(is_posed, math.nan)


def _log_ratio(spot: Tensor, strike: Tensor) -> Tensor:
    """With all its digits near the money too, where a small width magnifies their loss."""
    is_near = spot > strike / 2
    excess = ((spot - strike) / strike).where(is_near, 0.0)
    return torch.where(is_near, excess.log1p(), (spot / strike).log())


def width_of_price(price: Tensor, gap: Tensor, discounted_strike: Tensor, sign: Tensor) -> Tensor:
    """Volatility x sqrt(maturity) of a call (`sign` 1) or a put (-1), where `gap` is log(forward / strike).

    By put-call parity, the time value of either is the price of the one that is out of the money.
    """
    # Over a far larger strike a price could underflow. A call is also a put with forward and strike swapped.
    swapped = gap < -1
    price = price / (discounted_strike * gap.where(swapped, 0.0).exp())
    sign = torch.where(swapped, -sign, sign)
    gap = torch.where(swapped, -gap, gap)
    ceiling = gap.where(sign > 0, 0.0).exp()
    intrinsic = -ceiling * (-sign * gap).where(wing(gap) != sign, 0.0).expm1()
    slack = ROUNDING * (1 + gap.abs()) * ceiling  # exp magnifies the gap's rounding
    time_value = price - intrinsic
    time_value = torch.where((price - ceiling).abs() <= slack, upper_bound(gap), time_value)
    time_value = torch.where((intrinsic > 0) & ((price - intrinsic).abs() <= slack), 0.0, time_value)
    return implied_width(gap, time_value)
