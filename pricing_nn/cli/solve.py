"""`pricing-nn solve`, which is `price` at the values that it finds."""

from argparse import Namespace

from pricing_nn.books.bar import Bar
from pricing_nn.books.bulk.workers import Workers
from pricing_nn.books.inputs import Inputs
from pricing_nn.books.solving.solver import Solver
from pricing_nn.books.valuation import Valuation
from pricing_nn.cli.price import run_with


def run(options: Namespace) -> int:
    try:
        target = float(options.target)
    except ValueError:
        target = float(options.target[:-1]) / 100 if _is_percentage(options.target) else options.target

    def solved(inputs: Inputs, workers: Workers, bar: Bar) -> Valuation:
        return Solver(inputs, workers, bar).solve(options.term, target, options.greeks)

    return run_with(solved, options)


def _is_percentage(text: str) -> bool:
    return text.endswith("%") and text[:-1].replace(".", "", 1).isdecimal()
