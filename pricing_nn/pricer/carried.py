"""Curves, cash dividends and quantos among a pricer's keywords."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from pricing_nn.errors import OutOfDomain
from pricing_nn.markets import Carry
from pricing_nn.markets.curves import has_curve
from pricing_nn.markets.flat import Flat
from pricing_nn.parameters import kinds_of, parameters_of
from pricing_nn.problem import Batch, Problem, Trades
from pricing_nn.problem.problem import check_asset_terms


def terms_among(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords that are no plain numbers."""
    return {
        name: value
        for name, value in given.items()
        if name in ("cash_dividends", "quanto") or has_curve(value)
    }


def batch_with_terms(problem: Problem, given: dict[str, Any]) -> Batch:
    """A pricer that was trained under curves takes those curves. One for flat markets takes any."""
    terms, trained = terms_among(given), problem.market
    for name in terms:
        if not isinstance(trained, Flat | Carry) or not hasattr(trained, name):
            raise OutOfDomain(f"This pricer takes no such {name}. Give numbers, or use pn.classical_price.")
    market = replace(trained, **terms)
    check_asset_terms(market, problem.n_assets)
    numbers = {name: value for name, value in given.items() if name not in terms}
    numbers |= {name: value for name, value in parameters_of(market).items() if name in terms}
    if isinstance(market, Carry) and not isinstance(trained, Carry):
        return FlatBatch(problem, market, numbers)
    if isinstance(trained, Carry) and not trained.has_terms_of(market):
        raise OutOfDomain(
            f"This pricer was trained with another {' or '.join(terms)}. Train one with this, or use "
            "pn.classical_price."
        )
    return Batch(numbers, problem.n_assets, problem.kinds)


class FlatBatch(Batch):
    """Trades in `market`, whose chunks are those of the equivalent flat trades."""

    def __init__(self, problem: Problem, market: Carry, numbers: dict[str, Any]) -> None:
        kinds = kinds_of(type(problem.contract.payoff), type(market))
        super().__init__(numbers | {"age": 0.0}, problem.n_assets, kinds)
        self.problem = problem
        self.market = market

    def trades(self, rows: slice) -> Trades:
        """In `market` itself."""
        given = {name: self._rows(name, rows) for name in self.values}
        for name, value in given.items():
            self.kinds.check(name, value)
        spot = given["spot"].expand(rows.stop - rows.start, -1)
        values = {name: value.to(spot) for name, value in self.problem.fixed.items()} | given
        values |= {"spot": spot, "maturity": values["maturity"].expand(len(spot))}
        return Trades(self.problem.contract, self.market, spot, values["maturity"]).with_values(**values)

    def chunks(self, size: int) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        for rows, given in super().chunks(size):
            trades = self.trades(rows)
            if not trades.has_flat().all():
                raise OutOfDomain(
                    f"{trades.contract.product} under {self.market.in_words()} has no equivalent flat market, "
                    "which this pricer needs. Use pn.classical_price."
                )
            del given["age"]
            yield rows, given | parameters_of(trades.flattened().market)
