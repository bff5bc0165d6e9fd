"""Heston's European prices as a differentiable function, for fitting a market to quotes."""

from typing import Any

from pricing_nn.contracts import VANILLAS, Contract
from pricing_nn.engines.heston.fourier import fourier_price
from pricing_nn.errors import Unsupported
from pricing_nn.markets import CurveHeston, Heston
from pricing_nn.pricer.classical import trade_batch
from pricing_nn.problem import Trades
from pricing_nn.values import Array


def heston_price(contract: Contract, market: Heston | CurveHeston, spot: Any, maturity: Any) -> Array:
    """`classical_price`'s value for a European call, put or digital, through which gradients flow.

    Any number in the contract or the market may be a tensor; leading axes broadcast. `maturity` is in years.

    >>> import torch, pricing_nn as pn
    >>> variance = torch.tensor(0.04, dtype=torch.float64, requires_grad=True)
    >>> market = pn.Heston(variance, mean_variance=0.05, reversion=1.5, vol_of_vol=0.6, spot_vol_corr=-0.7)
    >>> pn.heston_price(pn.Contract(pn.Call(100.0)), market, spot=100.0, maturity=1.0).backward()
    """
    batch = trade_batch(contract, market, spot, maturity)
    if (
        not isinstance(market, Heston | CurveHeston)
        or contract.is_early
        or type(contract.payoff) not in VANILLAS
    ):
        raise Unsupported(
            f"heston_price takes a European call, put or digital under Heston, not {contract.product} under "
            f"{market.in_words()}. Use classical_price."
        )
    prices = batch.empty()
    for rows, values in batch.chunks(2**16):
        for name, value in values.items():
            batch.kinds.check(name, value)
        trades = Trades(contract, market, values["spot"], values["maturity"]).with_values(**values)
        if isinstance(market, CurveHeston):
            if not trades.has_flat().all():
                raise Unsupported(
                    f"heston_price has no formula under {market.in_words()}. Use classical_price."
                )
            trades = trades.flattened()
        prices[rows] = fourier_price(trades).value
    return batch.result(prices)
