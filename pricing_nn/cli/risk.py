"""`pricing-nn risk`."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from pricing_nn.books.bar import Bar
from pricing_nn.books.comparison import Comparison
from pricing_nn.books.market_data import MarketData
from pricing_nn.books.routing import Router
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.cli.imports import OwnParts
from pricing_nn.cli.paths import check_output
from pricing_nn.cli.price import stoppable, workers_of
from pricing_nn.errors import InvalidInput
from pricing_nn.risks.pipeline import Measurement
from pricing_nn.risks.result import FILES, Risk


def run(options: Namespace) -> int:
    if options.repair_corr and not options.market:
        raise InvalidInput(
            "--repair-corr repairs a market folder's correlations. Add --market, or leave it out."
        )
    data = options.market and MarketData.load(options.market, options.date, options.repair_corr)
    if data and options.output.resolve() == options.market.resolve():
        raise InvalidInput(
            f"{options.output} is the market, which the results would spoil. Name another folder."
        )
    inputs = [options.book, options.scenarios, *options.pricer, *(data.paths if data else ())]
    with stoppable() as ignore_signals, workers_of(options) as workers:
        own = OwnParts.of(options)
        router = Router([own.load(path) for path in options.pricer], options.tolerance, device=options.device)
        scenarios = options.scenarios and Scenarios.read(options.scenarios)
        read = Comparison.read(
            *(options.book, options.date, own.payoffs, options.keep, own.markets, options.dynamics),
            *(data, options.exercise, options.multiplier),
        )
        measurement = Measurement(read, options.date, scenarios, options.ladder, options.currency)
        for name in FILES:
            check_output(options.output / name, inputs)
        interrupt = measurement.run(router, workers, Bar(shown=True, lines=not sys.stderr.isatty()))
        ignore_signals()
        risk = measurement.risk()
        _save(risk, options.output)
        print(risk)
        print(f"Wrote {options.output / 'report.html'}, and the tables beside it.")
        if interrupt:  # inside the workers' block, which then keeps the shards
            raise interrupt
    return int(risk.summary["status"] != "ok")


def _save(risk: Risk, folder: Path) -> None:
    """The results may have taken hours, so they go elsewhere if they must."""
    try:
        risk.save(folder)
    except InvalidInput as failure:
        print(risk, file=sys.stderr)
        try:
            spare = tempfile.mkdtemp(prefix="risk-")
            risk.save(spare)
        except (OSError, InvalidInput):
            raise InvalidInput(
                f"{failure} The temporary folder has no room for the results either."
            ) from None
        raise InvalidInput(f"{failure} The results are in {spare} instead.") from None
