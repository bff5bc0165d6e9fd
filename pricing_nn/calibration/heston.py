"""Heston's model fitted to European quotes, by its Fourier price."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from pricing_nn.calibration.heston_offsets import vol_offsets
from pricing_nn.calibration.model_fit import (
    Model,
    ModelFit,
    Numbers,
    Optimum,
    doubts,
    market_of,
    minimise,
    money_variances,
    of_all,
    time_values,
)
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.contracts import Contract
from pricing_nn.contracts.european import Put
from pricing_nn.engines.heston.fourier import fourier_price
from pricing_nn.errors import choose
from pricing_nn.markets import Heston
from pricing_nn.problem import Trades

LIMITS = {
    "variance": (1e-4, 25.0),
    "mean_variance": (1e-4, 25.0),
    "reversion": (0.01, 100.0),
    "vol_of_vol": (0.01, 10.0),
    "spot_vol_corr": (-0.99, 0.99),
}
TOO_CHEAP = (
    "too cheap"  # a reason to leave a quote out: its time value is lost in the error of the model's price
)

_LEAST_VALUE = 1e-10  # of the strike: the integral's rounding would swamp the slopes of a smaller one
_MOST_ROUNDS = 6  # of correction by finite differences
_SETTLED = 1.5e-4  # in vols: the rms change of that correction


def fit_heston(quotes: Quotes, start: Mapping[str, float] | None = None) -> ModelFit:
    """Heston's five numbers, within `LIMITS`, by least squares in vols: docs/calibration.md.

    Each miss is divided by its quote's spread, if there are spreads. `start` overrules any of the first guesses.
    A quote whose time value is under 1e-10 of its strike is left out, as `TOO_CHEAP`.

    The Fourier price only approximates cash dividends, and the premiums that `to_european` took off are not Heston's.
    With either, finite differences measure the error and the fit is made again, until it settles.
    """
    for name in start or {}:
        choose("start", name, LIMITS)
    kept = time_values(quotes) > _LEAST_VALUE
    used = quotes[kept]
    model = fourier_model(used)
    found = minimise(model, used, first_guess(quotes) | dict(start or {}), LIMITS, doubts(used), _LEAST_VALUE)
    found = _corrected(model, used, found)
    remarks = {
        name: f"ended on its {end} limit, {LIMITS[name][end == 'upper']:g}"
        for name, end in found.ends.items()
    }
    return ModelFit(
        market_of(Heston, found.numbers, quotes),
        found.numbers,
        remarks,
        of_all(kept, found.vol),
        np.where(kept, "", TOO_CHEAP),
        found.evaluations,
        found.notes + few_expiries(used),
    )


def _corrected(model: Model, quotes: Quotes, found: Optimum) -> Optimum:
    """Fitted again until the offsets are those of the fit. Anderson's (1965) mixing of two rounds hastens that."""
    doubt = doubts(quotes)
    weights = doubt**-2 / (doubt**-2).sum()
    evaluations = found.evaluations
    used = np.zeros(len(quotes))
    last = last_change = used
    for count in range(_MOST_ROUNDS + 1):
        offsets = vol_offsets(quotes, market_of(Heston, found.numbers, quotes), found.vol)
        change = offsets - used
        settled = bool(weights @ change**2 < _SETTLED**2)
        if settled or count == _MOST_ROUNDS:
            break
        gain = change - last_change
        share = np.clip(weights @ (change * gain) / (weights @ gain**2), -3, 0.5) if count else 0.0
        used = offsets - share * (offsets - last)
        last = offsets
        last_change = change
        found = minimise(
            model, replace(quotes, vol=quotes.vol + used), found.numbers, LIMITS, doubt, _LEAST_VALUE
        )
        evaluations += found.evaluations
    return replace(
        found, vol=found.vol - offsets, evaluations=evaluations, converged=found.converged and settled
    )


def first_guess(quotes: Quotes) -> Numbers:
    first, last = money_variances(quotes)
    return {
        "variance": first,
        "mean_variance": last,
        "reversion": 2.0,
        "vol_of_vol": 4 * last**0.5,
        "spot_vol_corr": -0.5,
    }


def few_expiries(quotes: Quotes) -> tuple[str, ...]:
    if len(np.unique(quotes.maturity)) > 1:
        return ()
    return (
        "One expiry cannot tell variance, mean_variance and reversion apart. Do not rely on them at others.",
    )


def fourier_model(quotes: Quotes) -> Model:
    """The engine takes one characteristic function for all the strikes of an expiry."""
    shift = _late_dividends(quotes)
    forward = torch.tensor((quotes.forward + shift) / (quotes.strike + shift))
    maturity = torch.tensor(quotes.maturity)
    scale = 1 + shift / quotes.strike
    one = torch.ones(1, dtype=torch.float64)
    put = Contract(Put(one))
    any_market = Heston(**{name: low for name, (low, _) in LIMITS.items()})
    no_carry = {"rate": 0 * one, "dividend": 0 * one[None], "corr": one[None, None]}

    def model(numbers: dict[str, np.ndarray]) -> np.ndarray:
        count = len(numbers["variance"])
        rows = {name: torch.tensor(values.repeat(len(quotes)))[:, None] for name, values in numbers.items()}
        trades = Trades(put, any_market, forward.repeat(count)[:, None], maturity.repeat(count))
        prices = fourier_price(trades.with_values(**rows, **no_carry)).value.view(count, -1)
        return (prices - (1 - forward).relu()).numpy() * scale

    return model


def _late_dividends(quotes: Quotes) -> np.ndarray:
    """(n,): Bos and Vandermark (2002) add the share t / T of a dividend at t to both the strike and the forward."""
    if quotes.cash_dividends is None:
        return np.zeros(len(quotes))
    dates = np.array(quotes.cash_dividends.times)
    moments = np.cumsum([0.0, *(dates * quotes.cash_dividends.amounts / quotes.growth(dates))])
    paid = np.searchsorted(dates, quotes.maturity, side="right")
    return moments[paid] * quotes.growth(quotes.maturity) / quotes.maturity
