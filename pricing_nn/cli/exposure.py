"""`pricing-nn exposure`."""

import sys
from argparse import Namespace

from pricing_nn.books.bar import Bar
from pricing_nn.books.routing import DEFAULT_TOLERANCE_BP
from pricing_nn.cli.price import inputs_of, market_of
from pricing_nn.cli.reports import check_folder, deliver
from pricing_nn.exposures.pipeline import Profile, sources
from pricing_nn.exposures.result import FILES


def run(options: Namespace) -> int:
    options = Namespace(**vars(options), scenarios=None, tolerance=DEFAULT_TOLERANCE_BP)
    data = market_of(options)
    named = sources(options.book, options.market, options.repair_corr)
    profile = Profile(
        inputs_of(options, data), named, options.dates, options.paths, options.seed, options.currency
    )
    check_folder(options, data, FILES)
    exposure = profile.run(Bar(shown=True, lines=not sys.stderr.isatty()))
    deliver(exposure, options)
    return int(exposure.summary["status"] != "ok")
