"""What the Fourier price leaves out of a fit, measured by finite differences: cash dividends, and early exercise.

A fit on the grid itself would price every quote some sixty times. Instead the quotes are moved by the difference between
the two prices, which hardly depends on the model's numbers, and fitted again.
"""

from dataclasses import replace

import numpy as np

from pricing_nn.calibration.american import Converted
from pricing_nn.calibration.model_fit import pays_cash, time_values, vegas, vols_of
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.contracts import American, Contract, European
from pricing_nn.contracts.european import Call, Put
from pricing_nn.markets import Market
from pricing_nn.pricer.classical import classical_price

_TOLERANCE_BP = 0.5
_LEAST_PREMIUM = 2e-4  # in vols: the error of a smaller one is less than the grid's
_STRIKES = 4  # of each expiry and type, under cash dividends, where each needs a grid of its own
_REACH = 2.5  # their standard deviations from the forward, at most


def vol_offsets(quotes: Quotes, market: Market, vol: np.ndarray) -> np.ndarray:
    """(n,): what to add to the quotes' vols, so that the Fourier price misses them as far as the grid misses these.

    `vol` is the Fourier price's, under `market`.
    """
    offsets = np.zeros(len(quotes))
    is_american = isinstance(quotes, Converted)
    premium = quotes.premium if isinstance(quotes, Converted) else np.zeros(len(quotes))
    unit = quotes.discount * quotes.strike
    has_premium = premium > _LEAST_PREMIUM * unit * vegas(quotes, quotes.vol)
    is_near = abs(quotes.log_moneyness) < _REACH * quotes.vol * np.sqrt(quotes.maturity)
    fourier_values = time_values(replace(quotes, vol=vol))

    def measured(rows: np.ndarray) -> np.ndarray:
        few = quotes[rows]
        payoff = Put if few.is_put[0] else Call
        contract = Contract(payoff(few.strike), American() if is_american else European())
        price = classical_price(contract, market, quotes.spot, few.maturity, _TOLERANCE_BP).value
        miss = (np.asarray(price) - premium[rows] - few.price) / unit[rows]
        return vols_of(few, np.maximum(fourier_values[rows] - miss, time_values(few) / 10)) - few.vol

    for maturity in np.unique(quotes.maturity):
        expiry = quotes.maturity == maturity
        for of_type in (expiry & quotes.is_put, expiry & ~quotes.is_put):
            if pays_cash(quotes[of_type & is_near]):
                rows = np.flatnonzero(of_type & is_near)
                rows = rows[np.argsort(quotes.strike[rows])]
                rows = rows[np.unique(np.linspace(0, len(rows) - 1, _STRIKES).round().astype(int))]
                offsets[of_type] = np.interp(quotes.strike[of_type], quotes.strike[rows], measured(rows))
            elif (of_type & has_premium).any():
                offsets[of_type & has_premium] = measured(of_type & has_premium)
    return offsets
