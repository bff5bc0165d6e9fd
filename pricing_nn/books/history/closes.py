"""Past closes by their days from today, with the exchange's holidays told from gaps."""

import datetime
from dataclasses import dataclass

import numpy as np

from pricing_nn.books.market_data import MarketData
from pricing_nn.books.market_data.source import symbol

LONGEST_HOLIDAY = 3  # weekdays running
_OLDEST = 36_600  # days: no trade is older


@dataclass(frozen=True)
class _Series:
    """Entry k is k days before today, and the last stands for all that are earlier."""

    close: np.ndarray  # NaN where there is none
    held: np.ndarray  # likewise, but a holiday has the close before it

    @classmethod
    def of(cls, closes: dict[datetime.date, float], today: datetime.date) -> "_Series":
        ago = np.array([(today - day).days for day in closes], int)
        is_past = (ago > 0) & (ago < _OLDEST)
        known = ago[is_past]
        close = np.full(known.max(initial=0) + 2, np.nan)
        close[known] = np.array(list(closes.values()))[is_past]

        traded = np.unique(np.append(known, 0))  # today has the spot
        days = np.arange(1, traded[-1])
        after = np.searchsorted(traded, days)
        dates = np.datetime64(today) - traded
        shut = np.busday_count(dates[after] + 1, dates[after - 1])
        held = close.copy()
        is_holiday = np.isnan(close[days]) & (shut <= LONGEST_HOLIDAY)
        held[days[is_holiday]] = close[traded[after][is_holiday]]
        return cls(close, held)


class Closes:
    """Those of the market data. Without data, or without a date, none is known."""

    def __init__(self, data: MarketData | None, today: datetime.date | None) -> None:
        self._data = data
        self.today = today
        self.file = data.closes.file if data else ""
        self._series: dict[str, _Series] = {}

    @property
    def exist(self) -> bool:
        return bool(self._data and self.today and any(self._data.closes))

    def on(self, names: tuple[str, ...], days: np.ndarray, over_holidays: bool = False) -> np.ndarray:
        """(days, d), or NaN. `days` are negative. `over_holidays` gives a holiday the close before it."""
        columns = []
        for series in map(self._of, names):
            values = series.held if over_holidays else series.close
            columns.append(values[np.minimum(-days, len(values) - 1)])
        return np.stack(columns, 1)

    def _of(self, name: str) -> _Series:
        if name not in self._series:
            closes = self._data.closes.get(symbol(name)) if self._data and self.today else None
            self._series[name] = _Series.of(closes or {}, self.today or datetime.date.min)
        return self._series[name]

    def lack(self, name: str, day: int, columns: str) -> str:
        """Why a row is refused that needs this close, unless it fills `columns`."""
        date = self.today + datetime.timedelta(day) if self.today else f"a date {-day} days ago"
        way_out = f", or give the trade its {columns}" if columns else ""
        if not (self._data and self.today and name):
            return f"it needs the close on {date}. Give --market with fixings, --date and its underlyings{way_out}."
        return (
            f"{self.file} has no close for {symbol(name)} on {date}, on which it depends. Add that{way_out}."
        )
