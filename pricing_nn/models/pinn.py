"""The physics-informed model. It never sees a price."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing_nn.contracts import American
from pricing_nn.contracts.european import Call, Put
from pricing_nn.errors import Unsupported
from pricing_nn.models.least_squares import LeastSquares, Residuals
from pricing_nn.models.physics import Physics, PhysicsOptions
from pricing_nn.problem import Problem, stream
from pricing_nn.settings import settings


class PINN(LeastSquares):
    name = "pinn"
    handles = frozenset([American.trait])

    def __init__(
        self,
        problem: Problem,
        network: Mapping[str, Any],
        optimizer: Mapping[str, Any],
        seed: int,
        form: str = "auto",
        **options: Any,
    ) -> None:
        contract = problem.contract
        if contract.is_early and (type(contract.payoff) not in (Call, Put) or form == "plain"):
            raise Unsupported(
                f"model=pinn cannot price asset={contract.product} in this form: it solves only smoothed American "
                "calls and puts. Use model=stopping."
            )
        super().__init__(problem, form, network, optimizer, seed)
        self.physics = Physics(self.surrogate, settings(PhysicsOptions, "model", options))

    def draw(self, size: int, rng: np.random.Generator) -> Residuals:
        return self.physics.draw(size, rng, self.device)

    def held_out(self) -> Residuals:
        size = min(4000, max(stage.batch_size for stage in self.stages))
        return self.physics.draw(size, stream(self.seed, "held out"), self.device)
