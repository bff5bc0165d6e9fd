"""All of a book's underlyings and exchange rates together, under the pricing measure of the totals' currency.

Each trade keeps its own market. Those of one underlying share its Brownian motion W, and so share its paths
wherever their dynamics agree.

A trade in a foreign currency has its market under that currency's measure. With X the exchange rate, v its
volatility and rho its correlation with W, that measure has the density M = X / (the forward of X), and under it
W - integral of rho v dt is the Brownian motion (Girsanov). So such a trade is given that motion.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.exposures.assets import Asset, LocalAsset, asset_of, needed_times, one_asset
from pricing_nn.exposures.drivers import Drivers, Exchange
from pricing_nn.exposures.motions import REPLICATES, Motions
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.exposures.trades import Held
from pricing_nn.markets.curves import root

_MOST_LOCAL_STEPS = 300_000  # of all the assets with a smile: their tables take 6 kB a step


def times_of_markets(drivers: Drivers, horizon: float) -> Iterator[np.ndarray]:
    """Where the steps must end for the markets' sake."""
    for held in drivers.held:
        for place in range(held.trade.n_assets):
            yield needed_times(one_asset(held.trade.market, place), horizon)
    for exchange in drivers.exchanges.values():
        jumps = np.array(exchange.vols.breakpoints)
        yield jumps[jumps < horizon]


@dataclass(frozen=True)
class Scene:
    """The market at the end of one step. Each tensor is (paths,)."""

    step: int
    growths: list[Tensor]  # of each asset
    densities: dict[str, Tensor]  # M, by foreign currency


class _Currency:
    def __init__(self, exchange: Exchange, drivers: Drivers, times: Tensor) -> None:
        self.driver = drivers.names.index(exchange.driver)
        # Each step's standard deviation, which is negative where the driver is the inverse rate's.
        self.widths = (exchange.sign * root(exchange.vols.total(times, 2).diff())).tolist()
        self.forward_growth = (
            (exchange.rates.total(times) - exchange.foreign_rates.total(times)).exp().tolist()
        )


class JointMarket:
    """assets: each distinct one of any trade.
    places: by row, the places of its assets among those.
    """

    def __init__(self, drivers: Drivers, timeline: Timeline, seed: int, device: torch.device) -> None:
        self.drivers = drivers
        self.assets: list[Asset] = []
        self.places: dict[int, list[int]] = {}
        self._owners: list[tuple[int, str]] = []  # each asset's driver and currency
        self._known: dict[Hashable, int] = {}
        self._spots = {held.row: held.trade.spot.to(device) for held in drivers.held}
        for held in drivers.held:
            self._add(held, timeline, device)
        n_local = sum(isinstance(asset, LocalAsset) for asset in self.assets)
        if n_local * len(timeline.walked) > _MOST_LOCAL_STEPS:
            raise InvalidInput(
                f"The book has {n_local:,} underlyings with a smile, on {len(timeline.walked):,} steps. The limit "
                f"is {_MOST_LOCAL_STEPS:,} in all. Split it, or end the dates sooner."
            )
        times = torch.from_numpy(timeline.walked)
        self._currencies = {name: _Currency(own, drivers, times) for name, own in drivers.exchanges.items()}
        self._corr = torch.from_numpy(drivers.corr).to(device)
        self._motions = Motions(timeline.walked, self._corr, seed)

    def _add(self, held: Held, timeline: Timeline, device: torch.device) -> None:
        trade = held.trade.to(device)
        self.places[held.row] = []
        for place, name in enumerate(held.names):
            asset = asset_of(one_asset(trade.market, place), trade.spot[:, [place]], timeline)
            owner = (self.drivers.names.index(name), held.currency)
            known = self._known.setdefault((owner, asset.signature()), len(self.assets))
            if known == len(self.assets):
                self.assets.append(asset)
                self._owners.append(owner)
            self.places[held.row].append(known)

    def with_several_dynamics(self) -> list[str]:
        """The underlyings that trades in one currency give different paths."""
        counts = Counter(self._owners)
        return list(
            dict.fromkeys(self.drivers.names[driver] for (driver, _), count in counts.items() if count > 1)
        )

    def scenes(self, count: int) -> Iterator[Scene]:
        """From today on, for the next `count` paths of each replicate."""
        zeros = self._corr.new_zeros(REPLICATES * count)
        states = [zeros] * len(self.assets)
        densities = dict.fromkeys(self._currencies, zeros + 1)
        yield Scene(0, [zeros + 1] * len(self.assets), densities)
        for step, normals in enumerate(self._motions.normals(count), 1):
            densities = dict(densities)
            shifted = {}
            for name, currency in self._currencies.items():
                width = currency.widths[step - 1]
                densities[name] = densities[name] * (width * normals[currency.driver] - width**2 / 2).exp()
                shifted[name] = normals - width * self._corr[currency.driver, :, None]
            moved = [
                asset.step(step, state, shifted.get(currency, normals)[driver])
                for asset, state, (driver, currency) in zip(self.assets, states, self._owners)
            ]
            states = [state for state, _ in moved]
            yield Scene(step, [growth for _, growth in moved], densities)

    def spots(self, scene: Scene, held: Held) -> Tensor:
        """(paths, d), in the trade's own units."""
        growths = torch.stack([scene.growths[place] for place in self.places[held.row]])
        return growths.mul_(self._spots[held.row].T).T  # with the paths fastest in memory

    def exchange(self, scene: Scene, held: Held) -> tuple[Tensor | float, Tensor | float]:
        """The exchange rate of the trade's currency over today's, and the density M."""
        if held.currency not in self._currencies:
            return 1.0, 1.0
        density = scene.densities[held.currency]
        return density * self._currencies[held.currency].forward_growth[scene.step], density
