"""Finds the rows of a batch that can share work."""

from collections.abc import Iterable

import torch
from torch import Tensor


def distinct(columns: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Groups the rows that agree in every column (n,): one row of each group (g,), and each row's group (n,)."""
    table = torch.stack(list(columns))
    group = torch.zeros_like(table[0], dtype=torch.long)
    for column in table[(table != table[:, :1]).any(1)]:
        values, place = column.unique(return_inverse=True)
        group = (group * len(values) + place).unique(return_inverse=True)[1]
    rows = torch.arange(len(group), device=group.device)
    return rows.new_zeros(int(group.max()) + 1).scatter_reduce(0, group, rows, "amax"), group
