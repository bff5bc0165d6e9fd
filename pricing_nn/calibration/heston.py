"""Heston's model fitted to European quotes, by its Fourier price."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from pricing_nn.calibration.model_fit import (
    Model,
    ModelFit,
    Numbers,
    doubts,
    market_of,
    minimise,
    money_variances,
    of_all,
    time_values,
    vols_of,
)
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.contracts import Contract
from pricing_nn.contracts.european import Put
from pricing_nn.engines.heston.fourier import fourier_price
from pricing_nn.errors import choose
from pricing_nn.markets import Heston
from pricing_nn.pricer.classical import classical_price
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
_CHECKED = 4  # strikes of each expiry that finite differences price, under cash dividends
_CHECKED_REACH = 2.5  # their standard deviations from the forward, at most


def fit_heston(quotes: Quotes, start: Mapping[str, float] | None = None) -> ModelFit:
    """Heston's five numbers, within `LIMITS`, by least squares in vols: docs/model_fits.md.

    Each miss is divided by its quote's spread, if there are spreads. `start` overrules any of the first guesses.
    A quote whose time value is under 1e-10 of its strike is left out, as `TOO_CHEAP`.

    Cash dividends leave no characteristic function. The fit then takes an approximation, and is made again once
    finite differences have measured its error.
    """
    for name in start or {}:
        choose("start", name, LIMITS)
    kept = time_values(quotes) > _LEAST_VALUE
    used = quotes[kept]
    model = fourier_model(used)
    doubt = doubts(used)
    found = minimise(model, used, first_guess(quotes) | dict(start or {}), LIMITS, doubt, _LEAST_VALUE)
    if pays_cash(used):
        error = _dividend_error(used, found.numbers, found.vol)
        again = minimise(
            model, replace(used, vol=used.vol + error), found.numbers, LIMITS, doubt, _LEAST_VALUE
        )
        found = replace(again, vol=again.vol - error, evaluations=found.evaluations + again.evaluations)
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
        found.notes,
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


def pays_cash(quotes: Quotes) -> bool:
    """Whether a cash dividend falls before the last expiry."""
    cash = quotes.cash_dividends
    last = quotes.maturity.max(initial=0)
    return cash is not None and any(time <= last and amount for time, amount in zip(cash.times, cash.amounts))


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


def _dividend_error(quotes: Quotes, numbers: Numbers, vol: np.ndarray) -> np.ndarray:
    """(n,): the approximation's `vol` less the true one, found at a few strikes and interpolated between them."""
    error = np.zeros(len(quotes))
    market = market_of(Heston, numbers, quotes)
    distance = quotes.log_moneyness / (np.maximum(vol, 1e-4) * np.sqrt(quotes.maturity))
    for maturity in np.unique(quotes.maturity):
        rows = np.flatnonzero(quotes.maturity == maturity)
        near = rows[abs(distance[rows]) < _CHECKED_REACH]
        if not pays_cash(quotes[near]):
            continue
        near = near[np.argsort(quotes.strike[near])]
        picked = near[np.unique(np.linspace(0, len(near) - 1, _CHECKED).round().astype(int))]
        few = quotes[picked]
        puts = classical_price(
            Contract(Put(few.strike)), market, quotes.spot, maturity, tolerance_bp=0.2
        ).value
        values = np.asarray(puts) / (few.discount * few.strike) - np.maximum(1 - few.forward / few.strike, 0)
        error[rows] = np.interp(quotes.strike[rows], few.strike, vol[picked] - vols_of(few, values))
    return error
