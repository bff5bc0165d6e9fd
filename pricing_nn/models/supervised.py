"""The supervised model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing_nn.contracts import PATH_DEPENDENT
from pricing_nn.models.labels import label_source
from pricing_nn.models.least_squares import LeastSquares
from pricing_nn.models.smile_labels import smile_labels
from pricing_nn.problem import Problem
from pricing_nn.surrogates.gated import Residuals
from pricing_nn.surrogates.rough_smile import RoughSmileSurrogate


class Supervised(LeastSquares):
    name = "mlp"
    handles = frozenset([PATH_DEPENDENT])

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        form: str = "auto",
        **options: Any,
    ) -> None:
        noisy = options.get("labels", "payoffs" if problem.contract.traits else "engine") == "payoffs"
        super().__init__(problem, form, network, optimizer, seed, noisy)
        if isinstance(self.surrogate, RoughSmileSurrogate):
            self.labels = smile_labels(self.surrogate, options, seed)
        else:
            self.labels = label_source(self.surrogate, options, seed)

    def draw(self, size: int, rng: np.random.Generator) -> Residuals:
        return self.labels.draw(size, rng, self.device)

    def held_out(self) -> Residuals:
        return self.labels.held_out(self.device)
