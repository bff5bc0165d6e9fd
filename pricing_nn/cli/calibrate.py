"""`pricing-nn calibrate`."""

from argparse import Namespace

from pricing_nn.calibration.pipeline import calibrate
from pricing_nn.cli.imports import OwnParts


def run(options: Namespace) -> int:
    result = calibrate(
        options.chain,
        options.underlying,
        output=options.output,
        date=options.date,
        spot=options.spot,
        rate=options.rate,
        dividend=options.dividend,
        currency=options.currency,
        dynamics=options.dynamics,
        american=options.american,
        pricer=options.pricer and OwnParts.of(options).load(options.pricer),
    )
    print(result)
    print(f"Wrote {options.output}, with fit.csv and report.html")
    return 0
