"""Prices to learn from, split into a training and a held-out part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pricing_nn.engines import Effort, reference_price
from pricing_nn.models.least_squares import Residuals
from pricing_nn.models.targets import misses
from pricing_nn.parameters import check_count, check_number
from pricing_nn.problem import Trades, sample, stream
from pricing_nn.surrogates import Gated, PlainSurrogate


@dataclass(frozen=True)
class LabelOptions:
    n_labels: int = 50_000
    holdout: float = 0.1  # the share that is kept for validation
    label_tolerance: float = 0.5  # bp: the standard error of a simulated label

    def __post_init__(self) -> None:
        check_count("model.n_labels", self.n_labels, low=2, high=10**7)
        check_number("model.holdout", self.holdout, high=1, strict=True)
        check_number("model.label_tolerance", self.label_tolerance)


class Labels:
    def __init__(self, surrogate: Gated, options: LabelOptions, seed: int) -> None:
        self.surrogate, self.options, self.seed = surrogate, options, seed
        self.n_held_out = min(max(1, round(options.holdout * options.n_labels)), options.n_labels - 1)

    @cached_property
    def data(self) -> tuple[Trades, Tensor]:
        """The trades and their prices. The held-out ones come first."""
        surrogate, n, rng = self.surrogate, self.options.n_labels, stream(self.seed, "labels")
        plain = isinstance(surrogate, PlainSurrogate)
        trades = sample(surrogate.problem, n, rng) if plain else surrogate.training_points(n, rng)
        # Each block has its own scrambles, so that the labels' errors average out.
        efforts = (
            Effort(self.options.label_tolerance, 2**15, int(seed)) for seed in rng.integers(2**62, size=n)
        )
        return trades, torch.cat([reference_price(t, e).value for t, e in zip(trades.chunks(2048), efforts)])

    def _misses(self, rows: Tensor, device: torch.device, weight: float) -> Residuals:
        trades, prices = self.data
        return misses("labels", self.surrogate, trades[rows].to(device), prices[rows].to(device), weight)

    def draw(
        self, size: int, rng: np.random.Generator, device: torch.device, weight: float = 1.0
    ) -> Residuals:
        available = self.options.n_labels - self.n_held_out
        rows = torch.from_numpy(rng.choice(available, min(size, available), replace=False))
        return self._misses(self.n_held_out + rows, device, weight)

    def held_out(self, device: torch.device, weight: float = 1.0) -> Residuals:
        return self._misses(torch.arange(self.n_held_out), device, weight)
