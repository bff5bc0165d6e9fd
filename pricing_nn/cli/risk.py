"""`pricing-nn risk`."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from pricing_nn.books.bar import Bar
from pricing_nn.cli.paths import check_output
from pricing_nn.cli.price import input_files, inputs_of, market_of, stoppable, workers_of
from pricing_nn.errors import InvalidInput
from pricing_nn.risks.pipeline import Measurement
from pricing_nn.risks.result import FILES, Risk


def run(options: Namespace) -> int:
    data = market_of(options)
    if data and options.output.resolve() == options.market.resolve():
        raise InvalidInput(
            f"{options.output} is the market, which the results would spoil. Name another folder."
        )
    with stoppable() as ignore_signals, workers_of(options) as workers:
        measurement = Measurement(inputs_of(options, data), options.ladder, options.currency)
        for name in FILES:
            check_output(options.output / name, input_files(options, data))
        interrupt = measurement.run(workers, Bar(shown=True, lines=not sys.stderr.isatty()))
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
