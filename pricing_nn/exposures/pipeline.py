"""A book in, and its exposure out."""

import datetime
import warnings
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from pricing_nn.books.bar import Bar
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.dates import Moment
from pricing_nn.books.ids import ids_of, labels_of
from pricing_nn.books.inputs import Inputs, Source
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.reading.times import read_today
from pricing_nn.books.routing import DEFAULT_TOLERANCE_BP, label
from pricing_nn.books.underlyings import BookUnderlyings
from pricing_nn.contracts import Payoff
from pricing_nn.contracts.replay import TODAY
from pricing_nn.errors import InvalidInput, PricingError
from pricing_nn.exposures.choice import position_of
from pricing_nn.exposures.drivers import Drivers
from pricing_nn.exposures.joint import JointMarket, times_of_markets
from pricing_nn.exposures.learnt import LiveValuer
from pricing_nn.exposures.positions import Folded, Position
from pricing_nn.exposures.result import Exposure
from pricing_nn.exposures.simulation import simulate
from pricing_nn.exposures.tables import Tables
from pricing_nn.exposures.timeline import DEFAULT_DATES, Dates, Timeline, read_dates, spread
from pricing_nn.exposures.trades import Held, held_in
from pricing_nn.exposures.words import refusals
from pricing_nn.pricer import Pricer
from pricing_nn.risks.conversion import Conversion
from pricing_nn.settings import check_count

DEFAULT_PATHS = 10_000
LEAST_PATHS = 200
MOST_PATHS_X_DATES = 50_000_000  # each keeps the netted value and its error: 800 MB
MOST_TRADES_X_DATES = 500_000  # on a mesh each keeps up to 12 kB


class Profile:
    """Making one settles how each row is valued, and refuses a bad call before any work.

    `named` is from `sources`.
    """

    def __init__(
        self, inputs: Inputs, named: dict[str, str], dates: Dates, paths: int, seed: int, currency: str | None
    ) -> None:
        read = Comparison.read(inputs)
        if read.others:
            raise InvalidInput("Exposure is under one dynamics at a time. Name one.")
        check_count("paths", paths, low=LEAST_PATHS)
        check_count("seed", seed, low=0)
        book = self._book = read.book
        self._router = inputs.router
        self._paths = paths
        self._seed = seed
        self._today = read_today(inputs.date) or (book.data.today if book.data else None)
        wanted = read_dates(dates, self._today)
        n_dates = wanted if isinstance(wanted, int) else len(wanted) - 1
        _check_size(paths, "paths", n_dates, MOST_PATHS_X_DATES)
        _check_size(len(book.table), "trades", n_dates, MOST_TRADES_X_DATES)
        underlyings = BookUnderlyings(book)
        self._conversion = Conversion.of(book, underlyings, currency)

        rows = held_in(book, underlyings, str(inputs.dynamics) if inputs.dynamics else None)
        positions = self._positions(rows, named | _settings(inputs, self._today))
        drivers = Drivers.of(
            book, [held for held in rows if held.row in positions], self._conversion.currency
        )
        if not drivers.held:
            reasons = refusals(book.sheet.faults, labels_of(book.table)) or ["It has none that is alive."]
            raise InvalidInput("\n".join(["No trade of the book can be valued on later days.", *reasons]))
        self.positions: list[Position] = [positions[held.row] for held in drivers.held]

        horizon = max(held.trade.maturity.item() for held in drivers.held)
        self.years = spread(wanted, horizon) if isinstance(wanted, int) else wanted
        if self.years[-1] <= TODAY:
            raise InvalidInput(
                "There is no date after today: a count of dates reaches only to the last maturity. "
                "List the dates, as in 3M,6M,1Y."
            )
        seen = [position.dates() for position in self.positions]
        self.timeline = Timeline.of(self.years, [*seen, *times_of_markets(drivers, self.years[-1])])
        self.market = JointMarket(drivers, self.timeline, seed, inputs.router.device)

    def _positions(self, rows: list[Held], training: dict[str, str]) -> dict[int, Position]:
        """By row. One that nothing can value is refused."""
        ids = ids_of(self._book.table)
        positions = {}
        for held in rows:
            trade = {"trade": ids[held.row] or "ID"} if ids[held.row] or len(ids) > 1 else {}
            try:
                positions[held.row] = position_of(held, self._router, {"book": "", **trade, **training})
            except PricingError as error:
                self._book.sheet.refuse([held.row], str(error))
        return positions

    def run(self, bar: Bar) -> Exposure:
        with bar.counting(len(self.positions), "trades"):
            bar.begin("preparing")
            for position in self.positions:
                position.lay_on(self.timeline)
                bar.advance(1)
        rates = self._conversion.rates
        tally = simulate(self.market, self.positions, rates, self.timeline, self._paths, self._seed, bar)
        labels = labels_of(self._book.table)
        for held, means in zip(self.market.drivers.held, tally.means):
            if not np.isfinite(means).all():
                raise InvalidInput(
                    f"{self._book.table.where(held.row)}: its numbers are too extreme to simulate. Check their units."
                )
        day = self._today.day if self._today else None
        tables = Tables(
            self._book, labels, self._conversion, self.market, self.positions, tally, self.years, day
        )
        return tables.exposure(self._seed, self._idle_pricers())

    def _idle_pricers(self) -> list[str]:
        valuers = [position.valuer for position in self.positions if isinstance(position, Folded)]
        used = [valuer.pricer for valuer in valuers if isinstance(valuer, LiveValuer)]
        return [
            f"The {label(pricer)} valued no trade. Exposure takes only a live pricer, for its own trade, where no formula or PDE serves."
            for pricer in self._router.pricers
            if not any(pricer is own for own in used)
        ]


def _check_size(count: int, name: str, n_dates: int, most: int) -> None:
    if count * n_dates > most:
        raise InvalidInput(
            f"{count:,} {name} on {n_dates:,} dates pass the limit of {most:,} {name} x dates. Take fewer of either."
        )


def sources(book: object, market: object, repair_corr: bool) -> dict[str, str]:
    """The book and the market as settings of `pricing-nn train`. One that is no file has a word in its place."""
    named = {"book": str(book) if isinstance(book, str | Path) else "BOOK"}
    if market is not None:
        named["market_data"] = str(market) if isinstance(market, str | Path) else "FOLDER"
    return named | ({"repair_corr": "true"} if repair_corr else {})


def _settings(inputs: Inputs, today: Moment | None) -> dict[str, str]:
    """The other settings with which `pricing-nn train` reads the book as it was read here."""
    settings = {
        "date": today and (inputs.date or today),
        "dynamics": inputs.dynamics,
        "keep": list(inputs.keep),
    }
    return {name: str(value) for name, value in settings.items() if value}


def exposure(
    book: Source,
    pricers: Sequence[Pricer | str | Path] = (),
    *,
    date: datetime.date | str | None = None,
    market: MarketData | str | Path | None = None,
    dates: Dates = DEFAULT_DATES,
    paths: int = DEFAULT_PATHS,
    seed: int = 0,
    currency: str | None = None,
    repair_corr: bool = False,
    payoffs: Iterable[type[Payoff]] = (),
    dynamics: str | None = None,
    keep: Collection[str] = (),
    device: str | torch.device = "cpu",
    progress: bool = True,
    exercise: str | None = None,
    multiplier: float | None = None,
) -> Exposure:
    """What `pricing-nn exposure` does: see docs/exposure.md. The result's `save(folder)` writes the command's files.

    `pricers` are the live pricers of the trades that have no formula. `dates` is a count, spread evenly to the last
    maturity, or a list of dates, tenors such as "3M", or years. `paths` is rounded up to a multiple of 20.
    `currency` is that of the totals, which a book in several needs. The other arguments are those of `price_book`.

    A total that lacks a trade says so in its `status`, and there is a warning.

    >>> found = exposure("docs/examples/desk/netted.csv", market="docs/examples/market", date="2026-03-02")
    >>> peak = found.summary["peak_exposure_97_5"]
    """
    inputs = Inputs.load(
        *(book, pricers, date, market, repair_corr, None, DEFAULT_TOLERANCE_BP),
        *(payoffs, (), dynamics, keep, device, exercise, multiplier),
    )
    named = sources(book, market, repair_corr)
    found = Profile(inputs, named, dates, paths, seed, currency).run(Bar(progress))
    summary = found.summary
    lack = (
        [" ".join([f"The exposure is {summary['status']}.", *summary["faults"]])]
        if summary["missing"]
        else []
    )
    for caution in [*lack, *summary["warnings"]]:
        warnings.warn(caution, stacklevel=2)
    return found
