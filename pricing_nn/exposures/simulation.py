"""Walks a book through the joint market, a chunk of paths at a time, and adds up what it is worth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pricing_nn.books.bar import Bar
from pricing_nn.exposures.joint import JointMarket, Scene
from pricing_nn.exposures.motions import REPLICATES
from pricing_nn.exposures.positions import Position, Worth
from pricing_nn.exposures.timeline import Timeline
from pricing_nn.exposures.trades import Held
from pricing_nn.problem import stream

# Of the value V: the means of max(V, 0), of min(V, 0) and of V; and the mean of V plus the cash paid, discounted.
MEANS = ("expected_exposure", "expected_negative_exposure", "expected_value", "discounted_total")
_MOST_CHUNK = 2**14  # paths, so that a step's tensors stay in the cache
_MOST_STATE = 2**24  # numbers that a chunk's trades and assets remember


@dataclass(frozen=True)
class Tally:
    """With n positions, whose last row is the netted book; k dates; and r replicates of p paths.

    Amounts are for the holdings, in the currency of the totals. A valuer's error moves a mean by at most its doubt.
    """

    means: np.ndarray  # (n + 1, k, MEANS, r)
    doubts: np.ndarray  # (n + 1, k, MEANS)
    values: np.ndarray  # (k, r, p): of the netted book
    errors: np.ndarray  # likewise
    n_outside: np.ndarray  # (n,): the valuations outside a pricer's domain

    def add(self, row: int, date: int, amounts: Tensor) -> None:
        """`amounts` (4, r x count) are the value, its error, the discounted total and its error."""
        value, error, total, total_error = amounts
        positive = value.relu()
        negative = value - positive
        means = torch.stack([positive, negative, value, total]).view(len(MEANS), REPLICATES, -1).sum(2)
        doubts = torch.stack(
            [(value + error).relu() - positive, (error - value).relu() + negative, error, total_error]
        )
        self.means[row, date] += means.cpu().numpy() / self.values.shape[2]
        self.doubts[row, date] += doubts.sum(1).cpu().numpy() / self.values[0].size


class _Account:
    """One row's position, and the cash that it has paid on each path, discounted to today."""

    def __init__(self, held: Held, position: Position, rate: float, market: JointMarket) -> None:
        self._held = held
        self._position = position
        self._size = held.holding * rate
        self._market = market
        trade = position.trade
        times = trade.spot.new_tensor(position.timeline.walked)
        self._discounts = (-trade.market.accrued(times[None])[0]).exp().cpu().numpy()

    def start(self, n_paths: int, seed: int, first: int) -> None:
        driver = self._market.drivers.names.index(self._held.names[0])
        self._position.start(n_paths, int(stream(seed, "barriers", driver, first).integers(2**32)))
        self._paid = self._position.trade.spot.new_zeros(n_paths)

    def follow(self, scene: Scene) -> None:
        """Through a step that is no exposure date."""
        if scene.step in self._position.steps:
            cash = self._position.pay(scene.step, self._market.spots(scene, self._held))
            self._paid.add_(cash, alpha=self._discounts[scene.step])

    def value(self, scene: Scene) -> tuple[Tensor, int]:
        """On an exposure date: the `amounts` of a tally, and how many paths were outside a pricer's domain."""
        position = self._position
        discount = float(self._discounts[scene.step])
        cash = zeros = torch.zeros_like(self._paid)
        worth = Worth(zeros, zeros)
        if scene.step <= position.last_step:
            spot = self._market.spots(scene, self._held)
            cash = position.pay(scene.step, spot)
            worth = (
                position.worth(scene.step, spot, cash)
                if scene.step < position.last_step
                else Worth(cash, zeros)
            )
        earlier = self._paid
        self._paid = earlier + discount * cash
        total = discount * worth.value + (self._paid if self._held.is_stock else earlier)
        exchange, density = self._market.exchange(scene, self._held)
        size = self._size
        amounts = [
            size * exchange * worth.value,
            abs(size) * exchange * worth.error,
            size * density * total,
            abs(size) * discount * density * worth.error,
        ]
        return torch.stack(amounts), worth.n_outside


@torch.no_grad()
def simulate(
    market: JointMarket,
    positions: Sequence[Position],
    rates: np.ndarray,
    timeline: Timeline,
    n_paths: int,
    seed: int,
    bar: Bar,
) -> Tally:
    """`positions` are those of the market's rows, and `rates` today's exchange rate of each row of the book."""
    accounts = [
        _Account(held, position, float(rates[held.row]), market)
        for held, position in zip(market.drivers.held, positions, strict=True)
    ]
    dates = {step: date for date, step in enumerate(timeline.exposures)}
    each = math.ceil(n_paths / REPLICATES)
    shape = (len(accounts) + 1, len(dates), len(MEANS))
    values = np.zeros((len(dates), REPLICATES, each))
    tally = Tally(
        np.zeros((*shape, REPLICATES)), np.zeros(shape), values, values.copy(), np.zeros(len(accounts), int)
    )
    chunk = min(_MOST_CHUNK, _MOST_STATE // (8 * len(accounts) + 2 * len(market.assets)))
    n_chunks = math.ceil(each / max(1, chunk // REPLICATES))
    with bar.counting(n_chunks * len(dates), "dates"):
        bar.begin("simulating")
        for paths in np.array_split(np.arange(each), n_chunks):
            for account in accounts:
                account.start(REPLICATES * len(paths), seed, int(paths[0]))
            for scene in market.scenes(len(paths)):
                if scene.step in dates:
                    _enter(tally, accounts, scene, dates[scene.step], paths)
                    bar.advance(1)
                else:
                    for account in accounts:
                        account.follow(scene)
    return tally


def _enter(tally: Tally, accounts: list[_Account], scene: Scene, date: int, paths: np.ndarray) -> None:
    netted = scene.growths[0].new_zeros(4, 1)
    for row, account in enumerate(accounts):
        amounts, n_outside = account.value(scene)
        tally.add(row, date, amounts)
        tally.n_outside[row] += n_outside
        netted = netted + amounts
    tally.add(len(accounts), date, netted)
    tally.values[date][:, paths], tally.errors[date][:, paths] = (
        netted[:2].view(2, REPLICATES, -1).cpu().numpy()
    )
