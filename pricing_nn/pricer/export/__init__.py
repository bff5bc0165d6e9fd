"""One ONNX file that takes raw trades and returns their prices, and whether each is in the domain."""

import copy
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from pricing_nn.contracts.barrier import is_continuous_barrier
from pricing_nn.errors import InvalidInput, Unsupported, missing_extra
from pricing_nn.networks import OwnNetwork
from pricing_nn.pricer.export.description import description
from pricing_nn.pricer.export.graph import OUTPUTS, Graph, graph_of
from pricing_nn.pricer.pricer import Pricer
from pricing_nn.problem.live.problem import LiveProblem

TOLERANCE_BP = 0.05


def to_onnx(pricer: Pricer) -> tuple[bytes, dict[str, tuple[int, ...]], float]:
    """The file, its inputs' shapes after the batch axis, and its largest difference from the pricer in bp."""
    _check_exportable(pricer)
    graph = graph_of(pricer)
    examples, unit = graph.examples()
    expected, covered = graph(
        examples
    )  # before tracing, which would fill any cache with its stand-ins for tensors
    try:
        content, results = _runnable(graph, examples)
    except Exception as error:  # a user's payoff may do anything, and onnxruntime's errors share no base
        product = pricer.problem.contract.product
        raise Unsupported(f"This {product} pricer cannot be written in ONNX{_reason(error)}") from error
    price, inside = (torch.from_numpy(np.concatenate(parts)) for parts in zip(*results))
    worst = ((price - expected) / unit)[covered].abs().max().item()
    if not (worst <= TOLERANCE_BP and inside.equal(covered)):
        raise Unsupported(
            f"The exported graph differs from the pricer, by up to {worst:.3g} bp. Nothing was written."
        )
    return content, {name: tuple(value.shape[1:]) for name, value in examples.items()}, worst


def _check_exportable(pricer: Pricer) -> None:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InvalidInput(missing_extra("export", "onnx"))
    if not pricer.is_instant:
        raise Unsupported(
            "This pricer needs simulated paths for its prices, so it cannot be exported. Use it from Python."
        )
    payoff = pricer.problem.contract.payoff
    if (
        payoff.path_dependent
        and not isinstance(pricer.problem, LiveProblem)
        and not is_continuous_barrier(payoff)
        and pricer.problem.ends("maturity")[0] == 0
    ):
        raise Unsupported(
            f"This {pricer.problem.contract.product} pricer reads a path at a maturity of 0, so it cannot be "
            "exported. Train it with asset.min_maturity above 0."
        )


def _reason(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        return ", since its code branches on a tensor's value. Write that with torch.where, or use it from Python."
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    return f" ({cause:.160}). Use it from Python."


def _runnable(graph: Graph, examples: dict[str, Tensor]) -> tuple[bytes, list[list[np.ndarray]]]:
    """The file, and its outputs for the first example alone and then for the others.

    onnxruntime has many operators, such as GELU's erf, only in float32. A user's network may fall back on that.
    """
    from pricing_nn.pricer.export.translation import run, translate  # these need the extra

    batches = [{name: value[rows] for name, value in examples.items()} for rows in (slice(1), slice(1, None))]
    content = translate(graph, examples, OUTPUTS, description(graph))
    try:
        return content, run(content, batches)
    except Exception:
        if not isinstance(graph.surrogate.network, OwnNetwork):
            raise
    single = copy.copy(graph.pricer)
    single.surrogate = copy.deepcopy(graph.surrogate)
    single.surrogate.network.float()
    content = translate(Graph(single), examples, OUTPUTS, description(graph))
    return content, run(content, batches)
