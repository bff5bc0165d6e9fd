"""What a calibration found, and its summary in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pricing_nn.calibration.fit_table import errors
from pricing_nn.calibration.model_fit import ModelFit
from pricing_nn.calibration.pricers import OUTSIDE
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.markets import Market
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.markets.surface import Surface

_POOR_POINTS = 2.0  # an rms miss, in vol points, past which a fit is not to be relied on
_POOR_SHARE = 0.5  # of the quotes that a surface should have within their spreads


def surface_of(quotes: Quotes) -> Surface:
    return Surface.fit(
        spot=quotes.spot,
        maturity=quotes.maturity,
        strike=quotes.strike,
        vol=quotes.vol,
        rate=quotes.rate,
        dividend=quotes.dividend,
        cash_dividends=quotes.cash_dividends,
        spread=quotes.spread,
    )


@dataclass(frozen=True, repr=False, eq=False)
class Calibration:
    """`market` prices under the fitted dynamics, at `spot`. `fit` has the rows of fit.csv."""

    underlying: str
    dynamics: str
    american: bool
    model: ModelFit
    quotes: Quotes  # as Europeans; `model` may have left some out
    fit: pd.DataFrame
    sources: dict[str, str]  # of the spot, the rates and so on, in words
    notes: tuple[str, ...] = ()  # on what the folder held before

    @property
    def spot(self) -> float:
        return self.quotes.spot

    @property
    def market(self) -> Market:
        return self.model.market

    @property
    def numbers(self) -> dict[str, float]:
        """Heston's or rough Bergomi's. A surface has none."""
        return self.model.numbers

    @property
    def remarks(self) -> dict[str, str]:
        """On the numbers that ended on a limit, or at the edge of a pricer's domain."""
        return self.model.remarks

    @cached_property
    def surface(self) -> Surface:
        """Of the same quotes, whatever the dynamics."""
        return self.market.surface[0] if isinstance(self.market, LocalVol) else surface_of(self.quotes)

    @cached_property
    def used(self) -> pd.DataFrame:
        return self.fit[self.fit["used"]].sort_values(["maturity", "strike"])

    @property
    def warnings(self) -> list[str]:
        """What should stop you from relying on the fit, in words."""
        rms, _, within = errors(self.used)
        found = [f"{name} {remark}." for name, remark in self.remarks.items()]
        if self.dynamics == "local_vol" and (
            within < _POOR_SHARE or (np.isnan(within) and rms > _POOR_POINTS)
        ):
            found.append("The surface misses most quotes. Check their date, their units and their columns.")
        if not self.american and self._look_american():
            found.append(
                "The quotes look American, as a stock's are: deep in the money, none falls below the value of "
                "exercising now. If they are, the rates and volatilities are wrong: add --american."
            )
        if outside := (self.fit["reason"] == OUTSIDE).sum():
            found.append(f"{outside:,} quotes lie outside the pricer's domain, and were not fitted.")
        return [*found, *self.model.notes]

    def _look_american(self) -> bool:
        """Where rates are not 0, Europeans that are deep in the money are worth less than their exercise now."""
        fit = self.fit[(self.fit["maturity"] > 0.2) & (self.fit["price"] > 0)]
        exercise = np.where(fit["type"] == "put", -1, 1) * (self.spot - fit["strike"])
        deep = (exercise > 0) & (fit["price"] < exercise + 0.01 * fit["maturity"] * self.spot)
        below = fit["ask"].fillna(fit["price"]) < exercise - 1e-4 * self.spot
        return bool(deep.sum() >= 4 and below[deep].mean() < 0.1)

    def summary(self) -> dict[str, str]:
        rms, most, within = errors(self.used)
        unused = self.fit.loc[~self.fit["used"], "reason"].value_counts()
        flagged = (self.fit["arbitrage"] != "").sum()
        rows = dict(self.sources)
        rows["spot"] = f"{self.spot:.8g}, from {self.sources['spot']}"
        rows["quotes"] = (
            f"{len(self.used):,} used of {len(self.fit):,}, in {self.used['maturity'].nunique()} expiries"
        )
        if len(unused):
            rows["not used"] = ", ".join(f"{count:,} {reason}" for reason, count in unused.items())
        rows["arbitrages"] = f"in {flagged:,} of the quotes" if flagged else "none in the quotes"
        if self.numbers:
            rows[self.dynamics] = ", ".join(f"{name} {value:.4g}" for name, value in self.numbers.items())
            rows["limits"] = (
                f"see the warning on {', '.join(self.remarks)}" if self.remarks else "no number ended on one"
            )
        rows["misses"] = f"{rms:.3g} vol points rms, {most:.3g} at most"
        if not np.isnan(within):
            rows["within bid and ask"] = f"{within:.1%}"
        return rows

    def __repr__(self) -> str:
        width = max(map(len, summary := self.summary()))
        lines = [f"  {name:<{width}}  {words}" for name, words in summary.items()]
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join(
            [f"{self.underlying or 'The chain'} under {self.dynamics}", *lines, *self.notes, *warnings]
        )
