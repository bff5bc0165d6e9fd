"""A pricer as a module of raw inputs, and the trades on which its export is checked."""

import numpy as np
import torch
from torch import Tensor, nn

from pricing_nn.pricer.pricer import Pricer
from pricing_nn.problem import sample, stream


class Graph(nn.Module):
    """Its inputs are every range and every fixed amount of money, (n, ...), with no asset axis for one asset."""

    def __init__(self, pricer: Pricer) -> None:
        super().__init__()
        self.pricer, self.surrogate, problem = pricer, pricer.surrogate, pricer.problem
        own = [name for name in problem.fixed if name == "maturity" or self.pricer.problem.kinds[name].money]
        self.names = sorted([*problem.ranges, *own], key=lambda name: (name != "spot", name != "maturity"))

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        domain, single = self.pricer.domain, self.pricer.problem.n_assets == 1
        given = {
            name: value[:, None] if single and self.pricer.problem.kinds[name].asset_axes else value
            for name, value in inputs.items()
        }
        outside = torch.stack([rows for _, rows in domain.breaches(domain.rescale(given)[0])]).any(0)
        return torch.where(outside, torch.nan, self.pricer.value(domain.complete(given))), ~outside

    def examples(self) -> tuple[dict[str, Tensor], Tensor]:
        """Trades at the edges, at and near expiry, at other scales and past the domain; and their basis points."""
        problem, rng = self.pricer.problem, stream(0, "export")
        n = max(60, min(3000, 2**20 // self.surrogate.row_size))
        trades, turn = sample(problem, n, rng, edges=True), torch.arange(n)
        shortest, longest = problem.ends("maturity")
        near = shortest + (longest - shortest) * 10 ** torch.from_numpy(rng.uniform(-12, -2, n))
        trades = trades.with_values(maturity=torch.where(turn % 5 == 0, near, trades.maturity))
        for name, span in self.pricer.label_spans.items():  # such a pricer covers only what its labels reach
            value = trades.values()[name].clamp(*span)
            if name == "corr":
                value.diagonal(0, 1, 2).fill_(1)
            trades = trades.with_values(**{name: value})
        scale = torch.from_numpy(
            10 ** rng.uniform(-3, 6, n) if self.pricer.domain.degree is not None else np.ones(n)
        )
        values = {
            name: trades.rows(value, *value.shape[1:])
            for name, value in trades.values().items()
            if name in self.names
        }
        values |= {
            name: value * scale.view(-1, *[1] * (value.ndim - 1))
            for name, value in values.items()
            if self.pricer.problem.kinds[name].money
        }
        unit = trades.with_values(**values).basis_point()
        for k, name in enumerate(self.names):
            values[name] = values[name].clone()
            values[name][2 * k + 1] = values[name][2 * k + 1] * 9 + 1
            values[name][2 * k + 2] = torch.nan
        return {
            name: values[name].squeeze(1)
            if problem.n_assets == 1 and self.pricer.problem.kinds[name].asset_axes
            else values[name]
            for name in self.names
        }, unit
