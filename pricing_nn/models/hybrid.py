"""The PDE residual and labelled prices together."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing_nn.models.labels import LabelOptions, label_source
from pricing_nn.models.pinn import PINN
from pricing_nn.problem import Problem
from pricing_nn.settings import check_number
from pricing_nn.surrogates.gated import Residuals


class Hybrid(PINN):
    name = "hybrid"
    handles = frozenset()

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        label_weight: float = 1.0,
        **options: Any,
    ) -> None:
        own = {key: options.pop(key) for key in list(options) if key in LabelOptions.__dataclass_fields__}
        super().__init__(problem, network, optimizer, seed, **options)
        check_number("model.label_weight", label_weight, strict=True)
        self.label_weight = label_weight
        self.labels = None if own.get("n_labels") == 0 else label_source(self.surrogate, own, seed)

    def draw(self, size: int, rng: np.random.Generator) -> Residuals:
        if self.labels is None:
            return super().draw(size, rng)
        labelled = min(size // 2, self.labels.options.n_labels or size)
        return super().draw(size - labelled, rng) + self.labels.draw(
            labelled, rng, self.device, self.label_weight
        )

    def held_out(self) -> Residuals:
        return super().held_out() + (
            self.labels.held_out(self.device, self.label_weight) if self.labels else []
        )
