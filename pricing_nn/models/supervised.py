"""The supervised model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing_nn.models.labels import LabelOptions, Labels
from pricing_nn.models.least_squares import LeastSquares, Residuals
from pricing_nn.parameters import settings
from pricing_nn.problem import Problem


class Supervised(LeastSquares):
    name = "mlp"

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        form: str = "auto",
        **options: Any,
    ) -> None:
        super().__init__(problem, form, network, optimizer, seed)
        self.labels = Labels(self.surrogate, settings(LabelOptions, "model", options), seed)

    def draw(self, size: int, rng: np.random.Generator) -> Residuals:
        return self.labels.draw(size, rng, self.device)

    def held_out(self) -> Residuals:
        return self.labels.held_out(self.device)
