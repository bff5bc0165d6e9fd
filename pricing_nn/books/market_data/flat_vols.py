"""The one volatility that GBM reads off a surface for each trade."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from pricing_nn.books.market_data.assembly import Request
from pricing_nn.contracts import Contract
from pricing_nn.contracts.european import Call
from pricing_nn.engines.selection import reference_price
from pricing_nn.markets import GBM, Curve, Market
from pricing_nn.markets.surface import Surface
from pricing_nn.parameters import as_tensor, kinds_of, parameters_of
from pricing_nn.pricer.implied_vol import implied_vol
from pricing_nn.problem import Trades

_ROUNDS = 3  # the implied volatility is nearly in proportion to the spot's, so each gains two digits
_DEVIATIONS = 3.0  # from the forward, past which a call's price says too little of its volatility


def bound(market: Market, n: int, d: int, numbers: Mapping[str, Tensor]) -> Market:
    """With a row for each of n trades on d assets: from `numbers`, or else the market's own."""
    kinds = kinds_of(type(market))
    own = {
        name: kinds.with_asset_axes(name, as_tensor(name, value), d)
        for name, value in parameters_of(market).items()
    }
    return replace(
        market, **{name: numbers.get(name, value.expand(n, *value.shape)) for name, value in own.items()}
    )


def flat_vols(
    request: Request, strike: Tensor | None, maturity: Tensor
) -> tuple[list[float | Curve], Tensor]:
    """The keyword `vol` of a GBM, and its numbers (n, d), for trades with this strike and maturity, (n,) each.

    An asset with a surface takes the volatility at which GBM gives the European the surface's price. With no
    strike that is the European at the forward. The other assets keep their term structures.
    """
    curves: list[float | Curve] = []
    columns = []
    for asset, name in enumerate(request.names):
        if request.needs_surface(asset):
            curves.append(0.0)
            columns.append(
                _vol_of_spot(request.surface(asset), request.data.vol_change(name), strike, maturity)
            )
        else:
            curves.append(curve := request.data.vol_curve(name))
            columns.append(torch.full_like(maturity, 0.0 if isinstance(curve, Curve) else curve))
    return curves, torch.stack(columns, 1)


def _vol_of_spot(surface: Surface, change: float, strike: Tensor | None, maturity: Tensor) -> Tensor:
    n = len(maturity)
    maturity = maturity.clamp(min=1e-6)
    spot = torch.full((n, 1), surface.spot, dtype=torch.float64)
    market = bound(GBM(0.0, surface.rate, surface.dividend, cash_dividends=surface.cash_dividends), n, 1, {})
    forward = market.forward(spot, maturity)[:, 0]
    strike = forward if strike is None else torch.where(strike > 0, strike, forward)
    black = (torch.as_tensor(surface.vol(strike, maturity)) + change).relu()
    if not surface.cash_dividends:
        return black

    # A cash dividend adds to the implied volatility: the spot's noise before it is carried by a smaller forward.
    reach = (_DEVIATIONS * black * maturity.sqrt()).exp()
    strike = strike.clamp(forward / reach, forward * reach)
    calls = Trades.of(Contract(Call(strike)), market, spot, maturity)
    pays = (maturity >= surface.cash_dividends.times[0]) & (black > 0)
    vol = black.clone()
    for _ in range(_ROUNDS if pays.any() else 0):
        price = reference_price(calls.with_values(vol=vol[:, None])[pays]).value / calls.discount()[pays]
        found = implied_vol(price, spot=forward[pays], strike=strike[pays], maturity=maturity[pays])
        vol[pays] *= black[pays] / found
    return vol
