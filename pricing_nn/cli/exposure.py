"""`pricing-nn exposure`."""

import sys
from argparse import Namespace

from pricing_nn.books.bar import Bar
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.routing import Router
from pricing_nn.cli.imports import OwnParts
from pricing_nn.cli.paths import check_output
from pricing_nn.exposures.pipeline import Profile, training_settings
from pricing_nn.exposures.result import FILES


def run(options: Namespace) -> int:
    data = options.market and MarketData.load(options.market, options.date, options.repair_corr)
    inputs = [options.book, *options.pricer, *(data.paths if data else ())]
    own = OwnParts.of(options)
    router = Router([own.load(path) for path in options.pricer], device=options.device)
    read = Comparison.read(
        *(options.book, options.date, own.payoffs, options.keep, own.markets, options.dynamics),
        *(data, options.exercise, options.multiplier),
    )
    training = training_settings(options.book, options.market, options.date, options.dynamics)
    profile = Profile(
        read, router, options.date, options.dates, options.paths, options.seed, options.currency, training
    )
    for name in FILES:
        check_output(options.output / name, inputs)
    exposure = profile.run(Bar(shown=True, lines=not sys.stderr.isatty()))
    exposure.save(options.output)
    print(exposure)
    print(f"Wrote {options.output / 'report.html'}, and the tables beside it.")
    return int(exposure.summary["status"] != "ok")
