"""Adds one underlying to a market folder. The changes are made on a copy, read back, and only then moved in."""

import csv
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pricing_nn.books.dates import Moment
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.market_data.files import read_curves, read_dividends, read_spots, read_vols
from pricing_nn.books.market_data.source import FILES, Source, symbol
from pricing_nn.books.table import WORKBOOKS
from pricing_nn.books.words import canonical, in_words
from pricing_nn.calibration.folder_files import Edit, Line
from pricing_nn.calibration.forwards import Known
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.errors import InvalidInput
from pricing_nn.files import cannot_write, make_folder, replacing
from pricing_nn.markets.curves import Curve

NO_CURRENCY = "XXX"  # ISO 4217's code for none
EARLIER = "earlier"  # the subfolder for what is replaced
PAGES = ("fit.csv", "report.html")
_MODELS = ("heston", "rough_bergomi")


@dataclass(frozen=True)
class Folder:
    """The folder at `path`, which need not exist, as it concerns one underlying."""

    path: Path
    underlying: str
    today: Moment | None

    def check(self, inputs: list[Path]) -> None:
        """Before any work."""
        if not re.fullmatch(r"[^\s=+\-@](?:[^\r\n|]*\S)?", self.underlying):
            raise InvalidInput(
                f"The underlying is {self.underlying!r}. Give its name, as in --underlying SPX."
            )
        if self.path.is_file() or self.path.suffix.lower() in (".csv", *WORKBOOKS):
            raise InvalidInput(f"{self.path} names a file, and a market is written as a folder. Name one.")
        for file in [*self._files(), *(self.path / name for name in PAGES)]:
            if file.exists() and any(path.exists() and file.samefile(path) for path in inputs):
                raise InvalidInput(
                    f"{file} is also an input, which would be lost. Move it, or choose another folder."
                )

    def known(self, known: Known, currency: str | None) -> tuple[Known, str]:
        """With what the folder adds, and the underlying's currency. `currency` is the user's or the chain's."""
        name = symbol(self.underlying)
        with self._copy() as copy:
            source = Source(copy, self.today)
            data = _rewritten(source)
            cash = read_dividends(source).get(name)
        spot = data.spots.get(name)
        currencies = [code for code in data.currencies if code != name]
        only = currencies[0] if len(currencies) == 1 else None
        own = data.currency(name) or (only if spot else None)
        if own and currency and own not in (symbol(currency), NO_CURRENCY):
            raise InvalidInput(
                f"{self.underlying} is in {own} in {self.path}, but its chain is in {currency}. "
                "Correct its currency in spots.csv, or choose another folder."
            )
        currency = currency or own or only
        if currency is None and currencies:
            raise InvalidInput(
                f"{self.path} has rates in {in_words(currencies)}. Add --currency, to say which apply."
            )
        currency = symbol(currency or NO_CURRENCY)
        if not re.fullmatch(r"\w+", currency) or currency == name:
            raise InvalidInput(
                f"The currency is {currency!r}. Give a code such as USD, other than the underlying's name."
            )
        rate = data.rate(currency)
        if rate is not None and known.rate is not None and rate != known.rate:
            raise InvalidInput(
                f"--rate is {known.rate:g}, but {self.path} has other rates for {currency}, which are kept. "
                "Leave --rate out, or remove those from curves.csv."
            )
        return replace(
            known,
            folder_spot=spot.price if spot else None,
            folder_rate=None if rate is None else Curve.of(rate),
            folder_dividend=_yields(data, name),
            cash_dividends=cash,
        ), currency

    def write(
        self, quotes: Quotes, currency: str, models: Mapping[str, Line], pages: Mapping[str, bytes]
    ) -> list[str]:
        """`models` has the numbers for a file such as "heston". Returns sentences on what was there before."""
        with self._copy() as copy:
            source = Source(copy, self.today)
            before = _rewritten(source)
            edit = Edit(copy, source, self.underlying)
            notes = self._set_spot(edit, before, quotes.spot, currency)
            if currency not in before.curves:
                edit.file("curves").replace(currency, _points(quotes.rate))
            if quotes.dividend != _yields(before, self.underlying):
                edit.replace("curves", _points(quotes.dividend))
            edit.replace("vols", _vols(quotes))
            for model in _MODELS:
                if model in models:
                    edit.update(model, models[model])
                elif model in source and edit.file(model, changed=False).replace(self.underlying, []):
                    notes.append(f"{source.label(model)} keeps its earlier numbers for {self.underlying}.")
            contents = edit.contents()
            for name, content in contents.items():
                (copy / name).write_bytes(content)
            self._check_written(before, _rewritten(Source(copy, self.today)), currency)

        earlier = {f"{_safe(self.underlying)}/{name}": name for name in edit.replaced}
        if edit.replaced:
            notes.append(
                f"Replaced {self.underlying} in {in_words(edit.replaced)}. "
                f"The earlier files are in {self.path / EARLIER / _safe(self.underlying)}."
            )
        if old_pages := [name for name in PAGES if (self.path / name).is_file()]:
            owner = _safe(self._last_fitted())
            earlier |= {f"{owner}/{name}": name for name in old_pages}
            if owner != _safe(self.underlying):
                notes.append(f"Moved the earlier {in_words(old_pages)} to {self.path / EARLIER / owner}.")
        self._move_in({**contents, **pages}, earlier)
        return notes

    def _files(self) -> list[Path]:
        """Those that may be the market's."""
        stems = {canonical(name).removesuffix("s") for name in FILES}
        files = self.path.iterdir() if self.path.is_dir() else ()
        return [file for file in files if file.is_file() and canonical(file.stem).removesuffix("s") in stems]

    @contextmanager
    def _copy(self) -> Iterator[Path]:
        """It has a table of spots, if only an empty one."""
        with TemporaryDirectory() as spare:
            copy = Path(spare) / self.path.resolve().name
            copy.mkdir(exist_ok=True)
            try:
                files = self._files()
                for file in files:
                    shutil.copyfile(file, copy / file.name)
            except OSError as error:
                raise InvalidInput(
                    f"Cannot read {error.filename}: {error.strerror}. Choose another folder."
                ) from None
            if not any(canonical(file.stem) in ("spot", "spots") for file in files):
                (copy / "spots.csv").write_text("underlying,spot\n")
            yield copy

    def _set_spot(self, edit: Edit, data: MarketData, spot: float, currency: str) -> list[str]:
        """An underlying with no currency has that of the only curve, so a new curve could change it."""
        column = (
            "ccy" if edit.file("spots").has("ccy") and not edit.file("spots").has("currency") else "currency"
        )
        edit.update("spots", {"spot": spot, column: currency})
        own = symbol(self.underlying)
        vague = [name for name in data.spots.sound() if not data.currency(name) and name != own]
        currencies = [code for code in data.currencies if code != own]
        if not vague or currency in currencies or len(currencies) > 1:
            return []
        names = in_words(vague if len(vague) < 6 else [*vague[:4], f"{len(vague) - 4} more"])
        if not currencies:
            return [f"With no currency in spots.csv, {names} will take the new rates of {currency}."]
        for name in vague:
            edit.file("spots").update(name, {column: currencies[0]})
        return [f"Wrote {currencies[0]} as the currency of {names}, to keep the rates that applied."]

    def _check_written(self, before: MarketData, after: MarketData, currency: str) -> None:
        """New lines can settle a decimal mark that was in doubt, and old ones may have settled a date's order."""
        own = symbol(self.underlying)
        for old, new in zip(_by_name(before), _by_name(after)):
            for name in {*old, *new} - {own}:
                if old.get(name) != new.get(name) and (name != currency or name in old):
                    raise InvalidInput(
                        f"Adding {self.underlying} to {self.path} would change how {name} is read, so nothing was "
                        "written. Write its numbers as 1234.50 and its dates as 2027-12-17, or choose another folder."
                    )
        for entries in (after.spots, after.curves, after.vols):
            entries.get(own)  # which raises the fault of any line

    def _last_fitted(self) -> str:
        """The underlying of the fit.csv that is there."""
        with (
            suppress(OSError, UnicodeError, csv.Error),
            (self.path / "fit.csv").open(encoding="utf-8-sig") as file,
        ):
            return next(csv.DictReader(file), {}).get("underlying") or "unnamed"
        return "unnamed"

    def _move_in(self, contents: Mapping[str, bytes], earlier: Mapping[str, str]) -> None:
        """No file takes its place until all are whole on the disk. The copies of earlier ones go first."""
        make_folder(self.path)
        for target, name in earlier.items():
            make_folder((self.path / EARLIER / target).parent)
            with replacing(self.path / EARLIER / target) as file:
                file.write((self.path / name).read_bytes())
        with ExitStack() as stack:
            for name, content in contents.items():
                path = self.path / name
                try:
                    if path.is_file():
                        path.open("r+b").close()  # on Windows this fails while Excel has the file open
                except OSError as error:
                    raise cannot_write(path, error) from None
                file = stack.enter_context(replacing(path))
                file.write(content)
                file.flush()


def _rewritten(source: Source) -> MarketData:
    """The files that calibration rewrites. A fault in any other is no reason to refuse it."""
    spots = read_spots(source)
    return MarketData(source.today, spots, read_curves(source), read_vols(source, spots))


def _by_name(data: MarketData) -> list[dict[str, str]]:
    """As text, in which NaN equals itself."""
    spots = {name: spot.price for name, spot in data.spots.sound().items()}
    files = (spots, data.curves.sound(), data.vols.sound())
    return [{name: repr(value) for name, value in file.items()} for file in files]


def _yields(data: MarketData, name: str) -> Curve | None:
    """Faulty ones are none, since the chain's take their place."""
    with suppress(InvalidInput):
        if found := data.dividend(name):
            return Curve.of(found)
    return None


def _points(curve: Curve) -> list[Line]:
    return [{"maturity": time, "rate": rate} for time, rate in zip(curve.times, curve.values)]


def _vols(quotes: Quotes) -> list[Line]:
    """The quotes themselves, with their spreads: whoever loads them fits the same surface."""
    columns = {"maturity": quotes.maturity, "strike": quotes.strike, "vol": quotes.vol}
    if quotes.spread is not None:
        columns["spread"] = quotes.spread
    return [dict(zip(columns, values)) for values in zip(*columns.values())]


def _safe(name: str) -> str:
    """As the name of a folder."""
    return re.sub(r"[^\w^-]", "_", symbol(name))[:60]
