"""`pricing-nn price`."""

import io
import sys
from argparse import Namespace

from pricing_nn.books import output
from pricing_nn.books.book import Book
from pricing_nn.books.pricing import as_date, value_book
from pricing_nn.books.routing import Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.cli.paths import check_output
from pricing_nn.errors import InvalidInput
from pricing_nn.files import replacing
from pricing_nn.pricer import Pricer


def run(options: Namespace) -> int:
    target, plot = options.output, options.plot
    if target and target.suffix.lower() in (".xlsx", ".xls"):
        raise InvalidInput(f"{target} would hold CSV text. Name it .csv: spreadsheets open that too.")
    if plot and (not options.scenarios or (target and plot.resolve() == target.resolve())):
        raise InvalidInput(
            "--plot draws the scenarios, in a file of its own. Add --scenarios, or name another file."
        )
    if options.scenarios and target and not plot:
        plot = target.with_name(f"{target.stem}.scenarios.png")
    for path in filter(None, (target, plot)):
        check_output(path, [options.book, options.scenarios, *options.pricer])
    router = Router([Pricer.load(path) for path in options.pricer], options.tolerance)
    scenarios = options.scenarios and Scenarios.read(options.scenarios)
    valuation = value_book(
        Book(options.book, as_date(options.date)), router, options.greeks, scenarios, progress=True
    )

    if target:
        with replacing(target) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            output.write_csv(valuation, text)
            text.detach()
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        output.write_csv(valuation, sys.stdout)
    if plot:
        with replacing(plot) as file:
            file.write(output.plot(valuation))
    written = [f"Wrote {path}" for path in filter(None, (target, plot))]
    print(output.summary(valuation), *written, sep="\n", file=sys.stdout if target else sys.stderr)
    for caution in valuation.cautions:
        print(f"Warning: {caution}", file=sys.stderr)
    return int((valuation.results["status"] != "ok").any())
