"""One Lightning module a training method."""

from collections.abc import Mapping
from typing import Any

from pricing_nn.errors import Unsupported, choose
from pricing_nn.models.hybrid import Hybrid
from pricing_nn.models.model import Model
from pricing_nn.models.pinn import PINN
from pricing_nn.models.regression import Regression
from pricing_nn.models.sizes import check_default_labels
from pricing_nn.models.stopping import Stopping
from pricing_nn.models.supervised import Supervised
from pricing_nn.problem import Problem

MODELS: dict[str, Any] = {model.name: model for model in (Supervised, PINN, Hybrid, Regression, Stopping)}


def build_model(
    problem: Problem,
    model: Mapping[str, Any],
    network: Mapping[str, Any],
    optimizer: Mapping[str, Any],
    seed: int,
) -> Model:
    """Refuses a problem that the model cannot handle before any work."""
    options = {key: value for key, value in model.items() if value is not None}
    method, contract = choose("model", options.pop("name"), MODELS), problem.contract
    if beyond := contract.traits - method.handles:
        able = " or ".join(
            f"model={name}" for name, other in MODELS.items() if contract.traits <= other.handles
        )
        why, advice = " and ".join(sorted(beyond)), f"Use {able}" if able else "No model can"
        raise Unsupported(
            f"model={method.name} cannot price asset={contract.product}, which {why}. {advice}."
        )
    if method in (Supervised, Hybrid) and "n_labels" not in options:
        check_default_labels(problem, method.name)
    return method(problem, network, optimizer, seed, **options)


__all__ = ["MODELS", "Model", "build_model"]
