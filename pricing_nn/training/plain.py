"""Settings in Python's own types, which are all that a checkpoint may hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor


def plain(value: Any) -> Any:
    """`value` with every NumPy number, array and tensor in it, at any depth, as a number or a list."""
    if isinstance(value, Mapping):
        return {key: plain(entry) for key, entry in value.items()}
    return value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value
