"""A user's labels as the reference, where they are not the market's prices."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pricing_nn.engines import reference_price
from pricing_nn.evaluation.points import Scored, default_count, effort_for
from pricing_nn.pricer.labelled_domain import coverage
from pricing_nn.problem import Problem, Trades
from pricing_nn.values import Estimate

AGREEMENT_BP = 1.0  # a third of the rms error at which a run is POOR
STRAY_SHARE = 0.005  # of the labels may differ by more
LEAST_FOR_NOISE = 50  # labels that differ; fewer cannot show that they do so at random
MOST_COMPARED = 2000


@dataclass(frozen=True)
class HeldOut:
    """Priced trades in the problem's money. The test ones come first, then those that choose the weights."""

    trades: Trades
    prices: Tensor
    n_test: int
    n_validation: int

    def _scored(self, rows: slice) -> Scored:
        prices = self.prices[rows]
        return Scored(self.trades[rows], Estimate(prices, torch.zeros_like(prices)))

    @property
    def test(self) -> Scored:
        return self._scored(slice(self.n_test))

    @property
    def validation(self) -> Scored:
        return self._scored(slice(self.n_test, self.n_test + self.n_validation))

    def reach(self, problem: Problem) -> dict[str, Any]:
        """The evidence that keeps a pricer to where these labels lie, and from all that holds only in its market."""
        found = {
            name: coverage(name, input_columns(self.trades, name).flatten(), allowed)
            for name, allowed in problem.ranges.items()
        }
        return {
            "follows_its_market": False,
            "label_spans": {name: span for name, (span, _) in found.items()},
            "label_gaps": {name: gaps for name, (_, gaps) in found.items() if gaps},
        }

    def follows_its_market(self, problem: Problem, seed: int) -> bool:
        """Whether the labels are the engines' prices, but for rounding or the noise of a simulation."""
        count = min(len(self.prices), default_count(problem), MOST_COMPARED)
        trades = self.trades[:count]
        reference = reference_price(trades, effort_for(problem, seed))
        gaps = self.prices[:count] - reference.value
        differs = gaps.abs() > AGREEMENT_BP * trades.basis_point() + reference.error
        if differs.sum() <= STRAY_SHARE * count:
            return True
        return int(differs.sum()) >= LEAST_FOR_NOISE and _is_noise(gaps[differs], trades[differs], problem)


def input_columns(trades: Trades, name: str) -> Tensor:
    """(n, entries): the numbers of one input that can vary."""
    value = trades.values()[name]
    if name == "corr":
        upper = torch.triu_indices(trades.n_assets, trades.n_assets, 1)
        value = value[:, upper[0], upper[1]]
    return value.reshape(len(value), -1).expand(len(trades), -1)


def _is_noise(gaps: Tensor, trades: Trades, problem: Problem) -> bool:
    """Noise has its nearest neighbour's sign half the time, and a difference of model nearly always.

    Among many inputs no label is near another, so neighbours are also sought in moneyness and maturity alone.
    """
    inputs = torch.cat([input_columns(trades, name) for name in problem.ranges], 1)
    summary = torch.stack([trades.moneyness().clamp(max=10), trades.rows(trades.maturity)], 1)
    for coordinates in (inputs, summary):
        scaled = coordinates / coordinates.std(0).clamp(min=1e-9)
        nearest = torch.cdist(scaled, scaled).fill_diagonal_(torch.inf).argmin(1)
        alike = (gaps.sign() == gaps[nearest].sign()).double().mean()
        if alike > 0.5 + 2 / math.sqrt(len(gaps)):  # three standard errors, as many pairs count twice
            return False
    return True
