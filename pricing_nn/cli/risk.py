"""`pricing-nn risk`."""

import sys
from argparse import Namespace

from pricing_nn.books.bar import Bar
from pricing_nn.cli.price import inputs_of, market_of, stoppable, workers_of
from pricing_nn.cli.reports import check_folder, deliver
from pricing_nn.risks.pipeline import Measurement
from pricing_nn.risks.result import FILES


def run(options: Namespace) -> int:
    data = market_of(options)
    with stoppable() as ignore_signals, workers_of(options) as workers:
        measurement = Measurement(inputs_of(options, data), options.ladder, options.currency)
        check_folder(options, data, FILES)
        interrupt = measurement.run(workers, Bar(shown=True, lines=not sys.stderr.isatty()))
        ignore_signals()
        risk = measurement.risk()
        deliver(risk, options)
        if interrupt:  # inside the workers' block, which then keeps the shards
            raise interrupt
    return int(risk.summary["status"] != "ok")
