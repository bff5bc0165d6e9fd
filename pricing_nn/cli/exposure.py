"""`pricing-nn exposure`."""

import sys
from argparse import Namespace

from pricing_nn.books.bar import Bar
from pricing_nn.books.routing import DEFAULT_TOLERANCE_BP
from pricing_nn.cli.paths import check_output
from pricing_nn.cli.price import input_files, inputs_of, market_of
from pricing_nn.errors import InvalidInput
from pricing_nn.exposures.pipeline import Profile, sources
from pricing_nn.exposures.result import FILES


def run(options: Namespace) -> int:
    options = Namespace(**vars(options), scenarios=None, tolerance=DEFAULT_TOLERANCE_BP)
    data = market_of(options)
    if data and options.output.resolve() == options.market.resolve():
        raise InvalidInput(f"{options.output} is the market. Name another folder for the results.")
    named = sources(options.book, options.market, options.repair_corr)
    profile = Profile(
        inputs_of(options, data), named, options.dates, options.paths, options.seed, options.currency
    )
    for name in FILES:
        check_output(options.output / name, input_files(options, data))
    exposure = profile.run(Bar(shown=True, lines=not sys.stderr.isatty()))
    exposure.save(options.output)
    print(exposure)
    print(f"Wrote {options.output / 'report.html'}, and the tables beside it.")
    return int(exposure.summary["status"] != "ok")
