"""The physics-informed model. It never sees a price."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing_nn.contracts import PATH_DEPENDENT, American
from pricing_nn.errors import Unsupported
from pricing_nn.models.least_squares import LeastSquares
from pricing_nn.models.physics import Physics, PhysicsOptions
from pricing_nn.problem import Problem, stream
from pricing_nn.settings import settings
from pricing_nn.surrogates.gated import Residuals


class PINN(LeastSquares):
    name = "pinn"
    handles = frozenset([American.trait, PATH_DEPENDENT])

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        form: str = "auto",
        **options: Any,
    ) -> None:
        if problem.contract.traits and form == "plain":
            raise Unsupported(
                f"model.form=plain cannot solve asset={problem.contract.product}. Use model.form=smoothed."
            )
        super().__init__(problem, form, network, optimizer, seed)
        self.physics = Physics(self.surrogate, settings(PhysicsOptions, "model", options))

    def draw(self, size: int, rng: np.random.Generator) -> Residuals:
        return self.physics.draw(size, rng, self.device)

    def held_out(self) -> Residuals:
        size = min(4000, max(stage.batch_size for stage in self.stages))
        return self.physics.draw(size, stream(self.seed, "held out"), self.device)
