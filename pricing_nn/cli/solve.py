"""`pricing-nn solve`, which is `price` at the values that it finds."""

from argparse import Namespace

from pricing_nn.books.brokers.positions import open_book
from pricing_nn.books.solving.solver import Solver
from pricing_nn.books.valuation import Valuation
from pricing_nn.cli.price import Inputs, run_with


def run(options: Namespace) -> int:
    return run_with(_solved, options)


def _solved(options: Namespace, inputs: Inputs) -> Valuation:
    table, data = open_book(options.book, inputs.data, options.exercise, options.multiplier)
    own = inputs.own
    solver = Solver(
        *(options.date, own.payoffs, options.keep, own.markets, options.dynamics, data),
        *(inputs.router, inputs.workers, inputs.bar),
    )
    try:
        target = float(options.target)
    except ValueError:
        target = float(options.target[:-1]) / 100 if _is_percentage(options.target) else options.target
    return solver.solve(table, options.term, target, options.greeks, inputs.scenarios)


def _is_percentage(text: str) -> bool:
    return text.endswith("%") and text[:-1].replace(".", "", 1).isdecimal()
