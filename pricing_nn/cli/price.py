"""`pricing-nn price`."""

import io
import math
import os
import signal
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pricing_nn.books import output
from pricing_nn.books.bar import Bar
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.inputs import Inputs, loaded_market
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.summary import summary
from pricing_nn.books.valuation import Valuation
from pricing_nn.cli import console
from pricing_nn.cli.imports import OwnParts
from pricing_nn.cli.paths import check_output
from pricing_nn.errors import Interrupted, InvalidInput
from pricing_nn.files import replacing

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def market_of(options: Namespace) -> MarketData | None:
    if options.repair_corr and not options.market:
        raise InvalidInput(
            "--repair-corr repairs a market folder's correlations. Add --market, or leave it out."
        )
    return loaded_market(options.market, options.date, options.repair_corr)


def input_files(options: Namespace, data: MarketData | None) -> list[Path | None]:
    return [options.book, options.scenarios, *options.pricer, *(data.paths if data else ())]


def inputs_of(options: Namespace, data: MarketData | None) -> Inputs:
    own = OwnParts.of(options)
    pricers = [own.load(path) for path in options.pricer]
    return Inputs.load(
        *(options.book, pricers, options.date, data, False, options.scenarios, options.tolerance),
        *(own.payoffs, own.markets, options.dynamics, options.keep, options.device),
        *(options.exercise, options.multiplier),
    )


def workers_of(options: Namespace) -> Workers:
    settings: dict[str, object] = {}
    for setting in options.launcher_setting:
        key, equals, value = setting.partition("=")
        if not equals:
            raise InvalidInput(f"--launcher-setting is {setting!r}. Write KEY=VALUE, as in partition=short.")
        settings[key] = int(value) if value.isdecimal() else value
    return Workers(options.jobs, options.launcher, settings, options.work)


def run(options: Namespace) -> int:
    def priced(inputs: Inputs, workers: Workers, bar: Bar) -> Valuation:
        return Comparison.read(inputs).value(options.greeks, bar, workers)

    return run_with(priced, options)


def run_with(value: Callable[[Inputs, Workers, Bar], Valuation], options: Namespace) -> int:
    """Checks the outputs, values the book, and writes what was done. Only then are its shards removed."""
    target = options.output
    plot = _checked_plot(options)
    data = market_of(options)
    for path in filter(None, (target, plot)):
        check_output(path, input_files(options, data))
    bar = Bar(shown=True, lines=not sys.stderr.isatty())
    with stoppable() as ignore_signals, workers_of(options) as workers:
        valuation = value(inputs_of(options, data), workers, bar)
        if target or not sys.stdout.isatty():  # a screen full of rows may still be stopped
            ignore_signals()
        _report(valuation, target, plot, bar)
        if valuation.interrupt:
            raise valuation.interrupt
    return int((valuation.results["status"] != "ok").any())


def _checked_plot(options: Namespace) -> Path | None:
    """Where the scenarios are drawn."""
    target = options.output
    plot = options.plot
    if target and target.suffix.lower() in (".xlsx", ".xls"):
        raise InvalidInput(f"{target} would hold CSV text. Name it .csv: spreadsheets open that too.")
    if plot and (not options.scenarios or (target and plot.resolve() == target.resolve())):
        raise InvalidInput(
            "--plot draws the scenarios, in a file of its own. Add --scenarios, or name another file."
        )
    if options.scenarios and target and not plot:
        return target.with_name(f"{target.stem}.scenarios.png")
    return plot


@contextmanager
def stoppable() -> Iterator[Callable[[], None]]:
    """Ctrl-C and SIGTERM raise `Interrupted`, until the function that this yields is called."""
    deaf_until = -math.inf

    def ignore_signals() -> None:
        nonlocal deaf_until
        deaf_until = math.inf

    def stop(number: int, _: object) -> None:
        nonlocal deaf_until
        if time.monotonic() > deaf_until:
            # Signals often come in pairs, and the second must not lose what the first is about to save.
            deaf_until = time.monotonic() + 1
            raise Interrupted("Stopped before the book was finished.", number)

    earlier = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield ignore_signals
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _report(valuation: Valuation, target: Path | None, plot: Path | None, bar: Bar) -> None:
    try:
        _write(valuation, target, bar)
    except InvalidInput as failure:
        rescued = _rescue(valuation, target, bar)
        print(summary(valuation), file=sys.stderr)
        raise InvalidInput(f"{failure} {rescued}") from None
    except BrokenPipeError:
        if not valuation.interrupt:
            raise
        # Ctrl-C ends every program of a pipeline.
        print(f"The reader of standard output has gone. {_rescue(valuation, None, bar)}", file=sys.stderr)
    screen = sys.stdout if target else sys.stderr
    print(summary(valuation), file=screen)
    if target:
        print(f"Wrote {target}")
    if plot:
        with replacing(plot) as file:
            file.write(output.plot(valuation))
        print(f"Wrote {plot}", file=screen)


def _write(valuation: Valuation, target: Path | None, bar: Bar) -> None:
    if target:
        with replacing(target) as file:
            text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
            output.write_csv(valuation, text, bar)
            text.detach()
    else:
        console.use_utf8()
        output.write_csv(valuation, sys.stdout, Bar(shown=False))
        console.check_stdout()


def _rescue(valuation: Valuation, target: Path | None, bar: Bar) -> str:
    """Puts the results wherever they will go, since they may have taken hours, and says where."""
    for folder in (target.parent, None) if target else (None,):  # None is the system's temporary folder
        spare = None
        try:
            handle, spare = tempfile.mkstemp(".csv", "prices-", folder)
            with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                output.write_csv(valuation, file, bar)
            return f"The results are in {spare} instead."
        except OSError:
            if spare:
                Path(spare).unlink()
    if not target:
        return "The temporary folder has no room for the results either."
    _write(valuation, None, bar)
    return "The results went to standard output instead."
