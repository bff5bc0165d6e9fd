"""Paths under local volatility, through a table of their steps.

Shapes: n is trades or scenarios (or 1), d assets, k steps. `times` are (n or 1, k + 1), in float64.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pricing_nn.kernels import kernel
from pricing_nn.markets.dupire import MovedSurface
from pricing_nn.markets.local_steps import step_terms
from pricing_nn.markets.remembered import remembered
from pricing_nn.markets.smile_table import even_reach, k_at, place_of

N_CELLS = 128  # across the log spots of one step
_NODES_AT_ONCE = 2**14  # to bound the memory


@dataclass(frozen=True)
class StepTable:
    """The steps of y = log X, where a spot is S = (F - D) X + D. `LocalVol.table` makes it.

    Begin with y = 0, of shape (n, d, paths); call `step` for each step, and `spots` where they are wanted.
    """

    cells: (
        Tensor  # (k, 6, distinct rows x d x nodes): the `step_terms` on a node, and their rises to the next
    )
    first_cell: Tensor  # (n, d, 1)
    reach: Tensor  # (k, n, d, 1)
    offset: Tensor  # (k, n, d, 1)
    pure_forward: Tensor  # (k + 1, n, d, 1): F - D
    floor: Tensor  # (k + 1, n, d, 1): D

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values())

    def step(self, index: int, y: Tensor, z: Tensor) -> Tensor:
        """y (n, d, paths) after the step `index`, from normals z (n or 1, d, paths) that are already correlated."""
        return _step(self.cells[index], self.first_cell, self.reach[index], self.offset[index], y, z)

    def spots(self, index: int, y: Tensor) -> Tensor:
        """(n, d, paths), at the time `index`."""
        return torch.addcmul(self.floor[index], self.pure_forward[index], y.exp())

    def paths(self, shocks: Tensor, kept: list[int]) -> Tensor:
        """The spots (kept, n, d, paths), from correlated normals (k, n or 1, d, paths)."""
        y = shocks.new_zeros(*self.first_cell.shape[:2], shocks.shape[3])
        places = {column: place for place, column in enumerate(kept)}
        found = y.new_empty(len(kept), *y.shape)
        for index in range(len(shocks) + 1):
            if index in places:
                found[places[index]] = self.spots(index, y)
            if index < len(shocks):
                y = self.step(index, y, shocks[index])
        return found


@kernel
def _step(cells: Tensor, first_cell: Tensor, reach: Tensor, offset: Tensor, y: Tensor, z: Tensor) -> Tensor:
    place = (place_of(y + offset, reach) + 1) * (N_CELLS / 2)
    left = place.floor()
    share = place - left
    cell = (left.int() + first_cell).flatten()
    a, b, c, a_rise, b_rise, c_rise = (row.index_select(0, cell).view(y.shape) for row in cells)
    bend = torch.addcmul(c, c_rise, share)
    slope = torch.addcmul(b, b_rise, share).addcmul(bend, z)
    return torch.addcmul(a, a_rise, share).addcmul(slope, z) + y


def distinct_rows(assets: Sequence[MovedSurface], times: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """A trade for each row that the table needs, and each trade's row (n,)."""
    parts = [times, *(part for asset in assets for part in asset.inputs() if isinstance(part, Tensor))]
    keys = torch.cat([part.reshape(len(part), -1).expand(n, -1) for part in parts], 1)
    if (keys == keys[0]).all():
        row = torch.zeros(n, dtype=torch.long, device=keys.device)
        return row[:1], row
    distinct, row = keys.unique(dim=0, return_inverse=True)
    return row.new_empty(len(distinct)).scatter_(0, row, torch.arange(n, device=row.device)), row


def _reach(asset: MovedSurface, times: Tensor) -> Tensor:
    return even_reach(asset.surface.smiles, times[:, 1:].clamp(min=1e-12))


def _node_terms(asset: MovedSurface, times: Tensor, dtype: torch.dtype) -> Tensor:
    """(3, n, k, nodes). They are remembered apart from the table, since a bump moves one asset of several."""

    def make() -> Tensor:
        places = torch.linspace(-1, 1, N_CELLS + 1).to(times).clamp(-1 + 1 / N_CELLS, 1 - 1 / N_CELLS)
        return step_terms(asset, times, k_at(places, _reach(asset, times)[..., None])).to(dtype)

    return remembered(make, times, dtype, *asset.inputs())


def step_table(assets: Sequence[MovedSurface], times: Tensor, n: int, dtype: torch.dtype) -> StepTable:
    leaders, row = distinct_rows(assets, times, n)
    blocks = leaders.split(max(1, _NODES_AT_ONCE // (N_CELLS * times.shape[1])))

    def on_nodes(asset: MovedSurface) -> Tensor:
        return torch.cat([_node_terms(asset[rows], times.expand(n, -1)[rows], dtype) for rows in blocks], 1)

    def by_time(columns: Sequence[Tensor]) -> Tensor:
        """d of (n or 1, k) -> (k, n, d, 1)."""
        return torch.stack([own.expand(n, -1).T for own in columns], 2)[..., None].to(dtype).contiguous()

    terms = torch.stack(list(map(on_nodes, assets)), 2)
    cells = torch.cat([terms, terms.diff(append=terms[..., -1:])])
    first_row = row[:, None] * len(assets) + torch.arange(len(assets), device=row.device)
    middle = (times[:, 1:] + times[:, :-1]) / 2
    return StepTable(
        cells.permute(3, 0, 1, 2, 4).flatten(2).contiguous(),
        (first_row * (N_CELLS + 1)).int()[..., None],
        by_time([_reach(asset, times) for asset in assets]),
        by_time([asset.held_offset(middle) for asset in assets]),
        *map(by_time, zip(*(asset.parts(times) for asset in assets))),
    )


def paths_without_table(asset: MovedSurface, times: Tensor, shocks: Tensor, kept: list[int]) -> Tensor:
    """One asset's `StepTable.paths`, (kept, n, paths), for trades with fewer paths than a table has nodes."""
    offsets = asset.held_offset((times[:, 1:] + times[:, :-1]) / 2)
    y = [times.new_zeros(len(asset.spot), shocks.shape[2])]
    for index, z in enumerate(shocks):
        place = y[-1] + offsets[:, index, None]
        a, b, c = step_terms(asset, times[:, index : index + 2], place[:, None])[:, :, 0]
        y.append(y[-1] + a + z * (b + z * c))
    pure_forward, floor = (part.T[..., None] for part in asset.parts(times[:, kept]))
    return floor + pure_forward * torch.stack([y[column] for column in kept]).exp()
