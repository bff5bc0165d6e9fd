"""Scenarios as they fall on one book. Methods take pairs: places `at` in a block, each with a scenario's number."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch

from pricing_nn.books.book import Block, Book
from pricing_nn.books.history import aged
from pricing_nn.books.moves import Moves
from pricing_nn.books.sheet import alike
from pricing_nn.books.underlyings import BookUnderlyings, Underlyings, has_ended
from pricing_nn.contracts.hedges import Forward, Stock
from pricing_nn.errors import InvalidInput
from pricing_nn.problem import Trades

if TYPE_CHECKING:
    from pricing_nn.books.scenarios import Scenarios


@dataclass(frozen=True)
class Shocked:
    """Some of the pairs, after their scenarios. A pair's profit is its new price, plus `cash`, less today's price."""

    pairs: np.ndarray  # (n,): their places among those that were asked for
    trades: Trades | None  # None if they have ended, and so have a price of 0
    cash: np.ndarray  # (n,): what one contract paid in the scenario's days


def pair_key(name: str, other: str) -> str:
    return "|".join(sorted([name, other]))


class Shocks:
    """Making one refuses the scenarios that name what neither the book nor its market has."""

    def __init__(self, scenarios: "Scenarios", book: Book) -> None:
        self.scenarios = scenarios
        self.book = book
        self.underlyings = BookUnderlyings(book)
        self._known = {*self.underlyings.held, *(book.data.spots if book.data else ())}
        self._known |= {*(book.data.vols if book.data else ())}
        self._currencies = {*self.underlyings.currencies, *(book.data.currencies if book.data else ())} - {""}
        self._pairs = [key.split("|") for key in scenarios.keys if "|" in key]
        self._check_names()
        self._rates = self._rates_by_currency()

    def _check_names(self) -> None:
        keys = [key for key in self.scenarios.keys if key != "*"]
        currencies = self._currencies - self._known
        for key in currencies.intersection(keys):
            for change in ("spot_change", "vol_change", "corr_change"):
                if np.nan_to_num(self.scenarios.named(change, key)).any():
                    raise InvalidInput(
                        f"{key} is a currency, and has a {change}. Give that to an exchange rate, such as USDEUR."
                    )
        names = dict.fromkeys(name for key in keys if key not in currencies for name in key.split("|"))
        unknown = [name for name in names if name not in self._known]
        if not unknown:
            return
        if not self._known:
            advice = "Name each trade's in a column underlyings, or shock * instead."
        elif near := difflib.get_close_matches(unknown[0], self._known | currencies, 1):
            advice = f"Did you mean {near[0]}? If not, remove its rows."
        else:
            advice = "Check its spelling, or remove its rows."
        holder = "Neither the market nor a trade" if self.book.data else "No trade"
        others = f", nor {len(unknown) - 1:,} more, such as {unknown[1]!r}" if len(unknown) > 1 else ""
        raise InvalidInput(f"{holder} has the shocked underlying {unknown[0]!r}{others}. {advice}")

    def _currencies_of(self, key: str) -> set[str]:
        """Those whose rates a row of the scenarios moves."""
        data = self.book.data
        if key not in self._known:
            return {key}
        if data and (own := data.currency(key) or data.only_currency):
            return {own}
        return {kind.currency for kind in self.underlyings.kinds if key in kind.names}

    def _rates_by_currency(self) -> dict[str, np.ndarray]:
        """(scenarios,) each, with NaN where no row names the currency or one of its underlyings."""
        rates: dict[str, np.ndarray] = {}
        for key in self.scenarios.keys:
            change = self.scenarios.named("rate_change", key)
            if key == "*" or np.isnan(change).all():
                continue
            for currency in self._currencies_of(key):
                earlier = rates.get(currency, change)
                if len(differing := np.flatnonzero(abs(earlier - change) > 0)):
                    raise InvalidInput(
                        f"Scenario {self.scenarios.names[differing[0]]!r} gives {key} another rate_change than "
                        "the rest of its currency. Give one, in a row of the currency or of *."
                    )
                rates[currency] = np.fmax(earlier, change)
        return rates

    def _rate(self, currency: str | None, scenario: np.ndarray) -> np.ndarray:
        general = self.scenarios.change("rate_change", "*", scenario)
        if currency not in self._rates:
            return general
        named = self._rates[currency][scenario]
        return np.where(np.isnan(named), general, named)

    def _exchange(
        self, change: str, foreign: str, domestic: str, scenario: np.ndarray
    ) -> tuple[np.ndarray, int]:
        """An exchange rate's change, and -1 if that is of its inverse. * moves it only if a trade is on it."""
        if not (self.book.data and foreign and domestic) or foreign == domestic:
            return np.zeros(len(scenario)), 1
        name, sign = self.book.data.exchange(foreign, domestic, self.scenarios.keys.__contains__)
        if name in self.underlyings.held:
            return self.scenarios.change(change, name, scenario), sign
        return np.nan_to_num(self.scenarios.named(change, name)[scenario]), sign

    def exchange_growth(self, foreign: str, domestic: str) -> np.ndarray:
        """(scenarios,): the factor on the price of `foreign` in `domestic`."""
        change, sign = self._exchange("spot_change", foreign, domestic, np.arange(len(self.scenarios.names)))
        with np.errstate(divide="ignore"):
            return (1 + change) ** sign

    def _corr(self, kind: Underlyings, scenario: np.ndarray) -> np.ndarray:
        """(n, d, d): that of a pair's own row, or else the mean of those of its names, or else that of *."""
        named = partial(self.scenarios.named, "corr_change")
        own = np.stack([named(name)[scenario] for name in kind.names], 1)
        change = (np.fmax(own[:, :, None], own[:, None]) + np.fmin(own[:, :, None], own[:, None])) / 2
        names = np.array(kind.names)
        for name, other in self._pairs:
            if name in kind.names and other in kind.names:
                mask = (names[:, None] == name) & (names == other)
                of_pair = named(pair_key(name, other))[scenario, None, None]
                change = np.where((mask | mask.T) & ~np.isnan(of_pair), of_pair, change)
        general = self.scenarios.change("corr_change", "*", scenario)[:, None, None]
        return np.where(np.isnan(change), general, change) * (kind.owners[:, None] != kind.owners)

    def misnamed(self, rows: np.ndarray) -> np.ndarray:
        """Those of these rows of the book whose names do not fit their assets."""
        codes = self.underlyings.codes[rows]
        return rows[
            np.array([code >= 0 and self.underlyings.kinds[code].is_misnamed for code in codes], bool)
        ]

    def moves(self, block: Block, at: np.ndarray, scenario: np.ndarray) -> Moves:
        moves = Moves.none(len(at), block.trades.n_assets)
        if has_ended(block):
            return moves
        codes = self.underlyings.codes[block.rows[at]]
        for pairs in alike(np.arange(len(at)), [codes]):
            self._fill(moves, pairs, self.underlyings.kinds[codes[pairs[0]]], scenario[pairs])
        moves.days[:] = self.scenarios.days[scenario]
        payoff = type(block.trades.payoff)
        if payoff is Stock:
            moves.rate[:] = moves.dividend[:] = 0
        if payoff in (Stock, Forward) and not getattr(block.trades.market, "quantos", ()):
            moves.vol[:] = 0  # their volatility is a stand-in
        return moves

    def _fill(self, moves: Moves, pairs: np.ndarray, kind: Underlyings, scenario: np.ndarray) -> None:
        scenarios = self.scenarios
        data = self.book.data
        moves.rate[pairs] = self._rate(kind.currency, scenario)
        for asset, (name, foreign) in enumerate(zip(kind.names, kind.foreign)):
            moves.spot[pairs, asset] = scenarios.change("spot_change", name, scenario)
            moves.vol[pairs, asset] = scenarios.change("vol_change", name, scenario)
            if data and (priced := data.exchanged(name)[0]):
                moves.dividend[pairs, asset] += self._rate(priced, scenario)
            if foreign is not None:
                moves.dividend[pairs, asset] -= self._rate(foreign or None, scenario)
                moves.fx_vol[pairs, asset] = self._exchange("vol_change", foreign, kind.currency, scenario)[0]
            if data and foreign:
                moves.fx_corr[pairs, asset] = self._fx_corr(name, foreign, kind.currency, scenario)
        if "corr_change" in scenarios.changes:
            moves.corr[pairs] = self._corr(kind, scenario)

    def _fx_corr(self, name: str, foreign: str, domestic: str, scenario: np.ndarray) -> np.ndarray:
        """Only a row that names the exchange rate moves it, since its sign depends on how that is quoted."""
        assert self.book.data
        keys = self.scenarios.keys
        exchange, sign = self.book.data.exchange(foreign, domestic, lambda fx: pair_key(name, fx) in keys)
        of_pair, of_exchange = (
            self.scenarios.named("corr_change", key)[scenario] for key in (pair_key(name, exchange), exchange)
        )
        return sign * np.nan_to_num(np.where(np.isnan(of_pair), of_exchange, of_pair))

    def shocked(self, block: Block, at: np.ndarray, scenario: np.ndarray) -> Iterator[Shocked]:
        """Every pair once. They are one batch unless a scenario moves terms, as `days` does."""
        moves = self.moves(block, at, scenario)
        trades = block.trades
        keys = moves.term_keys()
        if trades.contract.has_listed_dates:
            keys.append(trades.rows(trades.maturity).numpy()[at] * (moves.days > 0))
        for pairs in alike(np.arange(len(at)), keys):
            later = aged(moves[pairs].applied(trades[torch.from_numpy(at[pairs])]), int(moves.days[pairs[0]]))
            ended = later.ended.numpy()
            cash = later.cash.numpy()
            if ended.any():
                yield Shocked(pairs[ended], None, cash[ended])
            if not ended.all():
                alive = later.trades[~later.ended] if ended.any() else later.trades
                yield Shocked(pairs[~ended], alive, cash[~ended])
