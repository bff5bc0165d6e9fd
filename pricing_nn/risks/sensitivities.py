"""Each trade's sensitivities in money, by underlying, expiry, pair and currency.

Amounts are (n, 2): a value and its error. One that is not known is NaN.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricing_nn.books.book import Block
from pricing_nn.books.ledger import Ledger
from pricing_nn.books.sheet import alike
from pricing_nn.books.underlyings import BookUnderlyings, Underlyings, listed, live_blocks
from pricing_nn.markets.buckets import bucket_expiries
from pricing_nn.risks.conversion import Conversion
from pricing_nn.risks.probes import ALL, Probe, ProbedScenarios, felt_buckets, first_places

POINT = 0.01  # of a spot, a volatility or a correlation
BASIS_POINT = 1e-4
UNNAMED = "(unnamed)"
FOREIGN = "(foreign)"
EXCHANGE_RATE = "(exchange rate)"
CONVERSION = "(conversion)"  # the other key of what a value in another currency adds to its exchange rate
_TENORS = (1 / 12, 0.25, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0)  # for a volatility that is one number


def times(amounts: np.ndarray, factor: float | np.ndarray) -> np.ndarray:
    """An error keeps its sign."""
    return np.stack([amounts[..., 0] * factor, amounts[..., 1] * abs(factor)], -1)


def greek_of(ledger: Ledger, name: str, rows: np.ndarray, width: int = 1) -> np.ndarray:
    """(n, width, 2), for one contract."""
    found = np.full((len(rows), width, 2), np.nan)
    for side, column in enumerate((name, f"{name}_error")):
        cells = ledger.greeks[column][rows]
        known = pd.notna(cells)
        if known.any():
            found[known, :, side] = np.array(cells[known].tolist()).reshape(known.sum(), -1)
    return found


class Sensitivities:
    """In the totals' currency. A key is an underlying or a currency, and the other one an underlying or an expiry."""

    def __init__(
        self, ledger: Ledger, scenarios: ProbedScenarios, underlyings: BookUnderlyings, conversion: Conversion
    ) -> None:
        self._ledger = ledger
        self._steps = scenarios.steps
        self._columns = {probe: scenarios.first_probe + 2 * k for k, probe in enumerate(scenarios.steps)}
        self._conversion = conversion
        self._size = ledger.book.holding * conversion.rates
        self._parts: list[tuple[str, str, str | float, np.ndarray, np.ndarray]] = []
        for block in live_blocks(ledger.book):
            for at in alike(np.arange(len(block.rows)), [underlyings.codes[block.rows]]):
                self._add_trades(block, at, underlyings.kinds[underlyings.codes[block.rows[at[0]]]])
        refused = np.flatnonzero(np.isnan(ledger.price) & (underlyings.codes < 0))
        cells = ledger.book.sheet.column("underlyings")
        for rows in alike(refused, [cells[refused]]):
            for name in filter(None, listed(cells[rows[0]])):
                self._add("cash_delta", rows, np.full((len(rows), 2), np.nan), name)

    def _add(
        self, measure: str, rows: np.ndarray, amounts: np.ndarray, key: str, other: str | float = ""
    ) -> None:
        self._parts.append((measure, key, other, rows, amounts))

    def entries(self) -> pd.DataFrame:
        """A row for each `measure`, `key`, `other` key and `row` of the book, with its `value` and `error`."""
        counts = [len(part[3]) for part in self._parts]
        keys = pd.DataFrame(
            [part[:3] for part in self._parts], columns=["measure", "key", "other"], dtype=object
        )
        rows = np.concatenate([np.zeros(0, int), *(part[3] for part in self._parts)])
        value, error = np.concatenate([np.zeros((0, 2)), *(part[4] for part in self._parts)]).T
        return (
            keys.loc[keys.index.repeat(counts)]
            .reset_index(drop=True)
            .assign(row=rows, value=value + 0.0, error=error)
        )

    def _profits(self, probe: Probe, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Under the probe's moves up and down."""
        column = self._columns[probe]
        rate = self._conversion.rates[rows]
        up, down = (times(self._ledger.profits[rows, column + side], rate) for side in (0, 1))
        return up, down

    def _slope(self, probe: Probe, rows: np.ndarray) -> np.ndarray:
        """Of the holding's value. It is 0 in a row that the probe does not move."""
        if probe not in self._steps:
            return np.zeros((len(rows), 2))
        up, down = self._profits(probe, rows)
        width = -np.diff(self._steps[probe][rows])
        return (up + times(down, -1)) / np.where(width == 0, 1, width)

    def _add_trades(self, block: Block, at: np.ndarray, kind: Underlyings) -> None:
        rows = block.rows[at]
        d = len(kind.names)
        size = self._size[rows, None]
        spot = (
            block.trades.spot.numpy()[at] * block.fixings.numpy()[at]
        )  # Greeks are in the spots as they were booked
        delta = times(greek_of(self._ledger, "delta", rows, d), size * spot)
        gamma = times(greek_of(self._ledger, "gamma", rows, d), size * spot**2 * POINT)
        vega = times(greek_of(self._ledger, "vega", rows, d), size * POINT)
        expiries = bucket_expiries(block.trades.market, d)
        for asset in first_places(kind):
            name = kind.names[asset] or UNNAMED
            places = kind.places(asset)
            self._add("cash_delta", rows, delta[:, places].sum(1), name)
            self._add(
                "cash_gamma", rows, gamma[:, asset] if places == [asset] else self._bend(asset, rows), name
            )
            own = vega[:, places].sum(1)
            self._add("vega", rows, own, name)
            if expiries[asset]:
                self._add_buckets(block, at, asset, name, own, expiries[asset])
            else:
                self._add_at_maturity(block, at, name, own)
            self._add_foreign(block, at, kind, asset)
        self._add_pairs(rows, kind)
        rho = times(greek_of(self._ledger, "rho", rows)[:, 0], size[:, 0] * BASIS_POINT)
        self._add("rho", rows, rho, self._conversion.currencies[rows[0]] or UNNAMED)
        self._add_conversion(rows, kind, delta)

    def _bend(self, asset: int, rows: np.ndarray) -> np.ndarray:
        """The cash gamma of an underlying that is listed twice, by a second difference."""
        probe = Probe("spot", asset)
        up, down = self._profits(probe, rows)
        return (up + down) * POINT / self._steps[probe][rows, :1] ** 2

    def _add_buckets(
        self, block: Block, at: np.ndarray, asset: int, name: str, vega: np.ndarray, expiries: Sequence[float]
    ) -> None:
        """What the buckets' own differences leave of the vega is shared in proportion, and counts as error."""
        rows = block.rows[at]
        felt = felt_buckets(block, at, tuple(expiries))
        slopes = [self._slope(Probe("bucket_vol", asset, bucket), rows) for bucket in range(len(expiries))]
        values, errors = POINT * np.transpose(slopes, (2, 1, 0))
        weights = np.where(abs(values).sum(1, keepdims=True) == 0, felt, abs(values))
        shares = weights / weights.sum(1, keepdims=True)
        left = vega[:, :1] - values.sum(1, keepdims=True)
        doubt = np.where(felt.sum(1, keepdims=True) > 1, abs(left), vega[:, 1:])
        amounts = np.stack([values + shares * left, errors + shares * doubt], 2)
        for bucket, expiry in enumerate(expiries):
            chosen = felt[:, bucket]
            self._add("vega_by_expiry", rows[chosen], amounts[chosen, bucket], name, expiry)

    def _add_at_maturity(self, block: Block, at: np.ndarray, name: str, vega: np.ndarray) -> None:
        """A flat volatility is that of the trade's own expiry, which lies between two tenors."""
        maturity = block.trades.rows(block.trades.maturity).numpy()[at].clip(_TENORS[0], _TENORS[-1])
        for tenor, totals in zip(_TENORS, np.diag(_TENORS)):
            share = np.interp(maturity, _TENORS, totals) / maturity
            chosen = (share > 0) & (vega[:, 0] != 0)
            if chosen.any():
                self._add("vega_by_expiry", block.rows[at[chosen]], times(vega, share)[chosen], name, tenor)

    def _add_foreign(self, block: Block, at: np.ndarray, kind: Underlyings, asset: int) -> None:
        """The yield of an exchange rate is a currency's rate, and a quanto grows at its foreign rate."""
        rows = block.rows[at]
        data = self._ledger.book.data
        name = kind.names[asset]
        foreign = kind.foreign[asset]
        yield_rho = BASIS_POINT * self._slope(Probe("dividend", asset), rows)
        if data and (priced := data.exchanged(name)[0]):
            self._add("rho", rows, yield_rho, priced)
        if foreign is None:
            return
        self._add("rho", rows, times(yield_rho, -1), foreign or FOREIGN)
        exchange, sign = EXCHANGE_RATE, 1
        if data and foreign and kind.currency:
            exchange, sign = data.exchange(foreign, kind.currency, data.spots.__contains__)
        vega = POINT * self._slope(Probe("fx_vol", asset), rows)
        self._add("vega", rows, vega, exchange)
        self._add_at_maturity(block, at, exchange, vega)
        corr_risk = times(self._slope(Probe("fx_corr", asset), rows), sign * POINT)
        self._add("corr_risk", rows, corr_risk, *sorted([name or UNNAMED, exchange]))

    def _add_pairs(self, rows: np.ndarray, kind: Underlyings) -> None:
        for probe, steps in self._steps.items():
            if probe.moved == "corr" and steps[rows].any():
                pair = (
                    ["*", "*"] if probe.asset == ALL else [kind.names[probe.asset], kind.names[probe.other]]
                )
                names = sorted(name or UNNAMED for name in pair)
                self._add("corr_risk", rows, POINT * self._slope(probe, rows), *names)

    def _add_conversion(self, rows: np.ndarray, kind: Underlyings, delta: np.ndarray) -> None:
        """A value V in another currency is worth V X^sign, where X is the exchange rate as the market quotes it."""
        data = self._ledger.book.data
        currency = self._conversion.currencies[rows[0]]
        if data is None or currency == self._conversion.currency:
            return
        exchange, sign = data.exchange(currency, self._conversion.currency, data.spots.__contains__)
        value = times(np.stack([self._ledger.price[rows], self._ledger.error[rows]], 1), self._size[rows])
        own_delta = delta[:, np.array(kind.names) == exchange].sum(1)
        self._add("cash_delta", rows, times(value, sign), exchange, CONVERSION)
        self._add(
            "cash_gamma",
            rows,
            POINT * (times(value, sign * (sign - 1)) + times(own_delta, 2 * sign)),
            exchange,
            CONVERSION,
        )
