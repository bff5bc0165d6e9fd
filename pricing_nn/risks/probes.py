"""Small moves, up and down, whose central differences give the sensitivities that a book's Greeks lack.

They are valued as scenarios, so they share the book's methods, random numbers and record of what is done. A probe
names an asset by its place in the trade, so their number does not grow with the book's underlyings.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import torch

from pricing_nn.books.book import Block, Book
from pricing_nn.books.moves import Moves
from pricing_nn.books.scenarios import Scenarios
from pricing_nn.books.sheet import alike
from pricing_nn.books.shocks import Shocks
from pricing_nn.books.underlyings import BookUnderlyings, Underlyings, live_blocks, quantos_of
from pricing_nn.contracts.hedges import Forward, Stock
from pricing_nn.markets.buckets import bucket_expiries
from pricing_nn.parameters import eigenvalue_below

MOST_PAIRED = 12  # assets of a trade whose pairs are moved one by one
ALL = -1  # for an asset's place: every pair at once
# Large enough for a simulated payoff that jumps, and small enough for the third derivative not to show.
_SPOT_STEP = 0.01
_VOL_STEP = 0.005
_YIELD_STEP = 0.005
_FX_VOL_STEP = 0.04  # these two only nudge a drift
_FX_CORR_STEP = 0.25
_CORR_STEPS = (0.001, 0.04)


class Probe(NamedTuple):
    moved: str  # a field of `Moves`
    asset: int
    other: int = 0  # the pair's other asset, or the bucket

    def title(self) -> str:
        if self.moved == "corr":
            return "corr" if self.asset == ALL else f"corr of assets {self.asset + 1} and {self.other + 1}"
        number = f"vol of expiry {self.other + 1}" if self.moved == "bucket_vol" else self.moved
        return f"{number} of asset {self.asset + 1}"


def first_places(kind: Underlyings) -> list[int]:
    """One asset for each underlying."""
    return np.unique(kind.owners).tolist()


def pair_mask(kind: Underlyings, probe: Probe) -> np.ndarray:
    """(d, d): the entries of the correlation matrix that a probe moves."""
    owners = kind.owners
    if probe.asset == ALL:
        return owners[:, None] != owners
    mask = (owners[:, None] == probe.asset) & (owners == probe.other)
    return mask | mask.T


def felt_buckets(block: Block, at: np.ndarray, expiries: tuple[float, ...]) -> np.ndarray:
    """(n, buckets): those on which each trade's price may depend."""
    trades = block.trades
    maturity = trades.rows(trades.maturity).numpy()[at, None]
    felt = np.array([-1.0, *expiries[:-1]]) < maturity
    has_carry = getattr(trades.market, "cash_dividends", ()) or any(quantos_of(block))
    if trades.n_assets == 1 and not trades.contract.traits and not has_carry:
        felt[:, :-2] &= maturity <= np.array(expiries[1:-1])
    return felt


class Probes:
    """steps: for each probe, (n, 2): its move up and its move down in each row, or 0 and 0 where it has none.
    They are NaN where the number cannot move either way.
    """

    def __init__(self, book: Book, underlyings: BookUnderlyings) -> None:
        self._book = book
        self.steps: dict[Probe, np.ndarray] = {}
        for block in live_blocks(book):
            for at in alike(np.arange(len(block.rows)), [underlyings.codes[block.rows]]):
                kind = underlyings.kinds[underlyings.codes[block.rows[at[0]]]]
                if type(block.trades.payoff) is not Stock and not kind.is_misnamed:
                    self._add_assets(block, at, kind)
                    self._add_pairs(block, at, kind)

    def _add(self, probe: Probe, rows: np.ndarray, up: float | np.ndarray, down: float | np.ndarray) -> None:
        if len(rows):
            if probe not in self.steps:
                self.steps[probe] = np.zeros((len(self._book.table), 2))
            self.steps[probe][rows, 0] = up
            self.steps[probe][rows, 1] = down

    def _add_assets(self, block: Block, at: np.ndarray, kind: Underlyings) -> None:
        rows = block.rows[at]
        data = self._book.data
        expiries = bucket_expiries(block.trades.market, len(kind.names))
        quantos = quantos_of(block)
        for asset in first_places(kind):
            quanto = quantos[asset]
            if len(kind.places(asset)) > 1:  # its gamma has cross terms
                self._add(Probe("spot", asset), rows, _SPOT_STEP, -_SPOT_STEP)
            if quanto or (data and data.exchanged(kind.names[asset])[0]):
                self._add(Probe("dividend", asset), rows, _YIELD_STEP, -_YIELD_STEP)
            if quanto:
                self._add(
                    Probe("fx_vol", asset), rows, _FX_VOL_STEP, -min(_FX_VOL_STEP, *quanto.fx_vols.values)
                )
                up = min(_FX_CORR_STEP, 1 - quanto.fx_corr)
                self._add(Probe("fx_corr", asset), rows, up, -min(_FX_CORR_STEP, 1 + quanto.fx_corr))
            if len(expiries[asset]) > 1 and (quanto or type(block.trades.payoff) is not Forward):
                felt = felt_buckets(block, at, expiries[asset])
                for bucket, is_probed in enumerate(felt.T & (felt.sum(1) > 1)):
                    self._add(Probe("bucket_vol", asset, bucket), rows[is_probed], _VOL_STEP, -_VOL_STEP)

    def _add_pairs(self, block: Block, at: np.ndarray, kind: Underlyings) -> None:
        assets = first_places(kind)
        if len(assets) < 2 or "corr" not in block.trades.values():
            return
        corr = block.trades[torch.from_numpy(at)].values()["corr"]
        # No move of one pair that is below the least eigenvalue can make the matrix impossible.
        room = torch.linalg.eigvalsh(corr[:, assets][:, :, assets])[:, 0]
        step = (room / 4).clamp(*_CORR_STEPS)
        for pair in combinations(assets, 2) if len(assets) <= MOST_PAIRED else [(ALL, ALL)]:
            probe = Probe("corr", *pair)
            change = step[:, None, None] * torch.from_numpy(pair_mask(kind, probe))
            up, down = (sign * step * ~eigenvalue_below(corr + sign * change, 0) for sign in (1, -1))
            stuck = torch.where(up == down, torch.nan, 0.0)
            self._add(probe, block.rows[at], (up + stuck).numpy(), (down + stuck).numpy())

    def names(self) -> list[str]:
        """Of their scenarios."""
        return [f"{probe.title()}, {side}" for probe in self.steps for side in ("up", "down")]


@dataclass(frozen=True)
class ProbedScenarios(Scenarios):
    """The last of them are the probes, each up and then down."""

    steps: dict[Probe, np.ndarray]

    @property
    def first_probe(self) -> int:
        return len(self.names) - 2 * len(self.steps)

    def on(self, book: Book) -> Shocks:
        return _ProbedShocks(self, book)


class _ProbedShocks(Shocks):
    scenarios: ProbedScenarios

    def moves(self, block: Block, at: np.ndarray, scenario: np.ndarray) -> Moves:
        moves = super().moves(block, at, scenario)
        rows = block.rows[at]
        codes = self.underlyings.codes[rows]
        probes = list(self.scenarios.steps.items())
        probing = np.flatnonzero(scenario >= self.scenarios.first_probe)
        for pairs in alike(probing, [codes[probing], scenario[probing]]):
            number, side = divmod(scenario[pairs[0]] - self.scenarios.first_probe, 2)
            probe, steps = probes[number]
            step = np.nan_to_num(steps[rows[pairs], side])
            if not step.any():
                continue
            kind = self.underlyings.kinds[codes[pairs[0]]]
            if probe.moved == "corr":
                moves.corr[pairs] = step[:, None, None] * pair_mask(kind, probe)
            else:
                getattr(moves, probe.moved)[np.ix_(pairs, kind.places(probe.asset))] = step[:, None]
            if probe.moved == "bucket_vol":
                moves.bucket[pairs[step != 0]] = probe.other
        return moves
