"""The cash dividends that fall in a live trade's life."""

from itertools import chain

from pricing_nn.contracts.live import LiveContract
from pricing_nn.contracts.replay import TODAY
from pricing_nn.markets import Carry, Market
from pricing_nn.markets.curves import one_an_asset
from pricing_nn.parameters import as_tensor


def cash_dividends(contract: LiveContract, market: Market, n_assets: int) -> dict[float, list[float]]:
    """Each asset's amount, by the ex-date in years from the first day. The dates rise.

    On its ex-date a spot is already without the dividend. An ex-date that misses a date of the contract by rounding
    lands on it.
    """
    if not isinstance(market, Carry) or not market.cash_dividends:
        return {}
    age = as_tensor("age", market.age).flatten()[0].item()
    dates = [contract.life, *chain(*map(contract.dates, contract.schedules(contract.life)))]
    paid: dict[float, list[float]] = {}
    for asset, own in enumerate(one_an_asset(market.cash_dividends, n_assets)):
        for time, amount in zip(own.times, own.amounts) if own else ():
            if amount > 0 and 0 < time - age <= contract.life + TODAY:
                ex_date = next(
                    (date for date in [*dates, *paid] if abs(time - age - date) <= TODAY), time - age
                )
                paid.setdefault(ex_date, [0.0] * n_assets)[asset] += amount
    return dict(sorted(paid.items()))
