"""A pricer as a module of users' inputs, and the trades on which its export is checked."""

import numpy as np
import torch
from torch import Tensor, nn

from pricing_nn.parameters import by_row
from pricing_nn.pricer.pricer import Pricer
from pricing_nn.problem import Trades, sample, stream
from pricing_nn.problem.live.blocks import draw_block
from pricing_nn.problem.live.domain import LiveDomain

OUTPUTS = ["price", "in_domain"]
_SPOILERS = (torch.nan, torch.inf, -torch.inf)
_BLOCK = 16  # live trades that share a day


class Graph(nn.Module):
    """Its inputs are every range and every fixed amount of money, (n, ...), with no asset axis for one asset."""

    def __init__(self, pricer: Pricer) -> None:
        super().__init__()
        self.pricer = pricer
        self.surrogate = pricer.surrogate  # so that the exporter finds its weights
        names = [*pricer.problem.ranges, *self._fixed_inputs()]
        self.names = sorted(names, key=lambda name: (name != "spot", name != "maturity"))  # the problem's own

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        domain = self.pricer.domain
        values = self._values(inputs)
        outside = torch.stack([rows for _, rows in domain.breaches(domain.rescale(values)[0])]).any(0)
        return torch.where(outside, torch.nan, self.pricer.value(domain.complete(values))), ~outside

    def inputs(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """From the problem's numbers, in the same order."""
        inputs: dict[str, Tensor] = {}
        for name in self.names:
            value = values[name].flatten() if self._lacks_asset_axis(name) else values[name]
            inputs |= self.pricer.domain.as_keywords({name: value})
        return inputs

    def examples(self) -> tuple[dict[str, Tensor], Tensor]:
        """The inputs of awkward trades, some of which are past the domain; and their basis points."""
        n = max(8 * len(self.names) + 60, min(3000, 2**20 // self.surrogate.row_size))
        trades = self._awkward_trades(n, stream(0, "export"))
        values = {
            name: trades.rows(value, *value.shape[1:]).clone() for name, value in trades.values().items()
        }
        inputs = self.inputs(values)
        for k, value in enumerate(inputs.values()):
            value[8 * k + 1] = value[8 * k + 1] * 9 + 1
            for row, spoiler in enumerate(_SPOILERS, 8 * k + 2):
                value[row] = spoiler
        return inputs, trades.basis_point()

    def _fixed_inputs(self) -> list[str]:
        problem = self.pricer.problem
        return [name for name in problem.fixed if name == "maturity" or problem.kinds[name].money]

    def _lacks_asset_axis(self, name: str) -> bool:
        return self.pricer.problem.n_assets == 1 and self.pricer.problem.kinds[name].asset_axes > 0

    def _values(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """The inverse of `inputs`."""
        return {
            word: value[:, None] if self._lacks_asset_axis(name) else value
            for name, (word, value) in zip(self.names, inputs.items())
        }

    def _awkward_trades(self, n: int, rng: np.random.Generator) -> Trades:
        """At the edges, at and near expiry, and in other units of money."""
        problem = self.pricer.problem
        trades = sample(problem, n, rng, edges=True)
        shortest, longest = problem.ends("maturity")
        near = shortest + (longest - shortest) * 10 ** torch.from_numpy(rng.uniform(-12, -2, n))
        trades = trades.with_values(maturity=torch.where(torch.arange(n) % 5 == 0, near, trades.maturity))
        for name, span in self.pricer.label_spans.items():  # such a pricer covers only what its labels reach
            value = trades.values()[name].clamp(*span)
            if name == "corr":
                value.diagonal(0, 1, 2).fill_(1)
            trades = trades.with_values(**{name: value})
        if self.pricer.domain.degree is None:
            return trades
        scale = torch.from_numpy(10 ** rng.uniform(-3, 6, n))
        amounts = {name: value for name, value in trades.values().items() if problem.kinds[name].money}
        return trades.with_values(**{name: value * by_row(scale, value) for name, value in amounts.items()})


class LiveGraph(Graph):
    """Of one trade, so its fixed levels are no inputs. The day is `elapsed`."""

    @property
    def domain(self) -> LiveDomain:
        assert isinstance(self.pricer.domain, LiveDomain)
        return self.pricer.domain

    def _fixed_inputs(self) -> list[str]:
        return []

    def _values(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        return self.domain.from_keywords(super()._values(inputs))

    def _awkward_trades(self, n: int, rng: np.random.Generator) -> Trades:
        """Near its levels on the eves of its dates, and on those dates themselves."""
        problem = self.domain.problem
        blocks = [draw_block(problem, rng, "hard", _BLOCK).trades() for _ in range(n // _BLOCK + 1)]
        values = {name: torch.cat([block.values()[name] for block in blocks]) for name in self.names}
        events = rng.choice([0.0, *problem.legs.events(problem.contract)], len(values["maturity"][::5]))
        values["maturity"][::5] = problem.life - torch.from_numpy(events)
        return problem.bind(values)


def graph_of(pricer: Pricer) -> Graph:
    return LiveGraph(pricer) if isinstance(pricer.domain, LiveDomain) else Graph(pricer)
