"""Users' keyword arrays, as rows and back."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import Kinds, as_tensor
from pricing_nn.values import GREEKS, Array, Estimate, Greeks


class Batch:
    """Keyword arrays whose leading axes broadcast. One-asset products have no asset axis."""

    def __init__(self, given: dict[str, Any], n_assets: int, kinds: Kinds) -> None:
        entries = [x for v in given.values() for x in (v[:n_assets] if isinstance(v, list | tuple) else [v])]
        tensors = [entry for entry in entries if isinstance(entry, Tensor)]
        self.tensors_given = bool(tensors)
        self.device = next((t.device for t in tensors if t.device.type != "cpu"), torch.device("cpu"))
        self.n_assets = n_assets
        self.kinds = kinds
        self.values, leading = {}, {}
        for name, value in given.items():
            value, axes = as_tensor(name, value, self.device), self.kinds[name].asset_axes
            value = (
                value[..., None]
                if axes == 1 and n_assets == 1
                else self.kinds.with_asset_axes(name, value, n_assets)
            )
            self.values[name], leading[name] = value, tuple(value.shape[: value.ndim - axes])
        try:
            self.shape = np.broadcast_shapes(*set(leading.values()))
        except ValueError:
            shapes = ", ".join(f"{name} {shape}" for name, shape in leading.items() if shape)
            raise InvalidInput(
                f"The leading axes do not broadcast: {shapes}. Give them one length."
            ) from None
        self.size = math.prod(self.shape)

    def chunks(self, size: int) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        """Rows of each value, (n or 1, ...). Nothing is broadcast beyond one chunk."""
        for start in range(0, self.size, size):
            rows = slice(start, min(start + size, self.size))
            chunk = {name: self._rows(name, rows) for name in self.values}
            for name in {"spot", "maturity"} & set(chunk):
                chunk[name] = chunk[name].expand(rows.stop - start, *chunk[name].shape[1:])
            yield rows, chunk

    def _rows(self, name: str, rows: slice) -> Tensor:
        value, own = self.values[name], (self.n_assets,) * self.kinds[name].asset_axes
        if value.numel() == math.prod(own):
            return value.reshape(1, *own)
        value = value.expand(*self.shape, *own)
        if len(self.shape) == 1 or value.is_contiguous():
            return value.view(-1, *own)[rows]
        index = torch.arange(rows.start, rows.stop, device=self.device)
        return value[torch.unravel_index(index, self.shape)]

    def empty(self, asset_axes: int = 0) -> Tensor:
        return torch.empty(self.size, *(self.n_assets,) * asset_axes, dtype=torch.float64, device=self.device)

    def result(self, rows: Tensor) -> Array:
        """(size, ...) in the shape and array type that the user gave."""
        shaped = rows.reshape((*self.shape, *(rows.shape[1:] if self.n_assets > 1 else ())))
        return shaped if self.tensors_given else shaped.detach().numpy()[()]

    def estimate(self, parts: Iterator[tuple[slice, Estimate]]) -> Estimate:
        """Joins the chunks' estimates."""
        value, stderr, dof, n_paths = self.empty(), self.empty(), None, 0
        for rows, part in parts:
            value[rows], stderr[rows] = part.value, part.stderr
            dof, n_paths = part.dof or dof, max(part.n_paths or 0, n_paths)
        return Estimate(value, stderr, dof, n_paths or None).map(self.result)

    def greeks(self, parts: Iterator[tuple[slice, Greeks]]) -> Greeks:
        """Joins the chunks' Greeks."""
        known: dict[str, Tensor] = {}
        errors: dict[str, Tensor] = {}
        unknown: dict[str, str] = {}
        if not self.size:
            known = errors = {name: self.empty(axes) for name, axes in GREEKS.items()}
        for rows, part in parts:
            unknown = part.unknown
            for joined, found in ((known, part.known), (errors, part.errors)):
                for name, value in found.items():
                    if name not in joined:
                        joined[name] = self.empty(value.ndim - 1)
                    joined[name][rows] = value
        return Greeks(
            {name: self.result(value) for name, value in known.items()},
            unknown,
            {name: self.result(error) for name, error in errors.items()},
        )
