"""The classical engines, called as a pricer is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from pricing_nn.contracts import Contract
from pricing_nn.engines import Effort, reference_greeks, reference_price
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import Market
from pricing_nn.markets.trial import try_market
from pricing_nn.parameters import kinds_of, parameters_of
from pricing_nn.problem import Batch, Trades
from pricing_nn.problem.problem import check_types, count_assets
from pricing_nn.problem.trades import default_weights
from pricing_nn.values import Estimate, Greeks, Range


def trade_batch(contract: Contract, market: Market, spot: Any, maturity: Any) -> Batch:
    check_types(contract, market)
    given = {"spot": spot, "maturity": maturity} | parameters_of(contract.payoff) | parameters_of(market)
    for name, value in given.items():
        if isinstance(value, Range):
            raise InvalidInput(f"{name} is the range {value}. Only training takes ranges: give numbers.")
    n_assets = count_assets(contract, market, given)
    return Batch(
        default_weights(contract, n_assets) | given, n_assets, kinds_of(type(contract.payoff), type(market))
    )


def checked_trades(contract: Contract, market: Market, batch: Batch) -> Iterator[tuple[slice, Trades]]:
    for rows, values in batch.chunks(max(64, 2**18 // batch.n_assets**2)):
        for name, value in values.items():
            batch.kinds.check(name, value)
        trades = Trades(contract, market, values["spot"], values["maturity"]).with_values(**values)
        try_market(trades.market, trades.spot, trades.maturity)
        yield rows, trades.map(Tensor.detach)


def classical_price(
    contract: Contract, market: Market, spot: Any, maturity: Any, tolerance_bp: float = 0.1, seed: int = 0
) -> Estimate:
    """The best engine's price and error. A random engine aims at a standard error of `tolerance_bp`.

    Every number in the contract and the market may be an array; leading axes broadcast.

    `spot` is in the strike's currency, with a last axis of assets if there are several. `maturity` is in years.

    >>> price = classical_price(Contract(Call(100)), GBM(vol=0.2, rate=0.05), spot=100, maturity=1)
    >>> round(float(price.value), 4)
    10.4506
    """
    batch, effort = trade_batch(contract, market, spot, maturity), Effort(tolerance_bp, seed=seed)
    return batch.estimate(
        (rows, reference_price(trades, effort)) for rows, trades in checked_trades(contract, market, batch)
    )


def classical_greeks(
    contract: Contract, market: Market, spot: Any, maturity: Any, seed: int = 0, tolerance: float = 1.0
) -> Greeks:
    """The best engine's Greeks, each with its error, as in `delta_error`.

    A random engine aims at errors of 1% for delta, 10% for gamma and 2% for the others, times `tolerance`.

    The trade is given as to `classical_price`.
    """
    batch = trade_batch(contract, market, spot, maturity)
    effort = Effort(seed=seed, greek_tolerance=tolerance)

    def greeks_of(trades: Trades) -> Greeks:
        estimates = reference_greeks(trades, replace(effort, greeks=tuple(trades.greek_axes())))
        return Greeks(
            {name: estimate.value for name, estimate in estimates.items()},
            errors={name: estimate.error for name, estimate in estimates.items()},
        )

    return batch.greeks((rows, greeks_of(trades)) for rows, trades in checked_trades(contract, market, batch))
