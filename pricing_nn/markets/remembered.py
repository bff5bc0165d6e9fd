"""A cache for tables, which is bounded by their bytes as well as their count."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

MOST_BYTES = 2**28
MOST_TABLES = 4096


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)

_tables: OrderedDict[Hashable, Any] = OrderedDict()  # the least lately used first
_lock = Lock()


@torch.inference_mode(False)  # so that a table serves in any mode
@torch.no_grad()
def remembered(make: Callable[[], T], *inputs: Hashable) -> T:
    """`make()`, or what it gave for the same `inputs`. Tensors among them are compared by their contents."""
    key = tuple(_contents(part) if isinstance(part, Tensor) else part for part in inputs)
    with _lock:
        if key in _tables:
            _tables.move_to_end(key)
            return _tables[key]
    table = make()
    with _lock:
        _tables[key] = table
        excess = sum(own.nbytes for own in _tables.values()) - MOST_BYTES
        while excess > 0 or len(_tables) > MOST_TABLES:
            excess -= _tables.popitem(last=False)[1].nbytes
    return table


def _contents(tensor: Tensor) -> Hashable:
    return tensor.shape, tensor.dtype, tensor.device, tensor.detach().cpu().numpy().tobytes()
