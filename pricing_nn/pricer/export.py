"""One ONNX file that takes raw trades and returns their prices, and whether each is in the domain."""

import copy
import io
import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from pricing_nn.contracts.barrier import is_continuous_barrier
from pricing_nn.errors import InvalidInput, Unsupported, missing_extra
from pricing_nn.networks import OwnNetwork
from pricing_nn.pricer.pricer import Pricer
from pricing_nn.problem import sample, stream

TOLERANCE_BP = 0.05


class _Graph(nn.Module):
    """Its inputs are every range and every fixed amount of money, (n, ...), with no asset axis for one asset."""

    def __init__(self, pricer: Pricer) -> None:
        super().__init__()
        self.pricer, self.surrogate, problem = pricer, pricer.surrogate, pricer.problem
        own = [name for name in problem.fixed if name == "maturity" or self.pricer.problem.kinds[name].money]
        self.names = sorted([*problem.ranges, *own], key=lambda name: (name != "spot", name != "maturity"))

    def forward(self, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        domain, single = self.pricer.domain, self.pricer.problem.n_assets == 1
        given = {
            name: value[:, None] if single and self.pricer.problem.kinds[name].asset_axes else value
            for name, value in inputs.items()
        }
        outside = torch.stack([rows for _, rows in domain.breaches(domain.rescale(given)[0])]).any(0)
        return torch.where(outside, torch.nan, self.pricer.value(domain.complete(given))), ~outside

    def examples(self) -> tuple[dict[str, Tensor], Tensor]:
        """Trades at the edges, at and near expiry, at other scales and past the domain; and their basis points."""
        problem, rng = self.pricer.problem, stream(0, "export")
        n = max(60, min(3000, 2**20 // self.surrogate.row_size))
        trades, turn = sample(problem, n, rng, edges=True), torch.arange(n)
        shortest, longest = problem.ends("maturity")
        near = shortest + (longest - shortest) * 10 ** torch.from_numpy(rng.uniform(-12, -2, n))
        trades = trades.with_values(maturity=torch.where(turn % 5 == 0, near, trades.maturity))
        for name, span in self.pricer.label_spans.items():  # such a pricer covers only what its labels reach
            value = trades.values()[name].clamp(*span)
            if name == "corr":
                value.diagonal(0, 1, 2).fill_(1)
            trades = trades.with_values(**{name: value})
        scale = torch.from_numpy(
            10 ** rng.uniform(-3, 6, n) if self.pricer.domain.degree is not None else np.ones(n)
        )
        values = {
            name: trades.rows(value, *value.shape[1:])
            for name, value in trades.values().items()
            if name in self.names
        }
        values |= {
            name: value * scale.view(-1, *[1] * (value.ndim - 1))
            for name, value in values.items()
            if self.pricer.problem.kinds[name].money
        }
        unit = trades.with_values(**values).basis_point()
        for k, name in enumerate(self.names):
            values[name] = values[name].clone()
            values[name][7 * k + 1] = values[name][7 * k + 1] * 9 + 1
            values[name][7 * k + 2] = torch.nan
        return {
            name: values[name].squeeze(1)
            if problem.n_assets == 1 and self.pricer.problem.kinds[name].asset_axes
            else values[name]
            for name in self.names
        }, unit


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
        and not is_continuous_barrier(payoff)
        and pricer.problem.ends("maturity")[0] == 0
    ):
        raise Unsupported(
            f"This {pricer.problem.contract.product} pricer reads a path at a maturity of 0, so it cannot be "
            "exported. Train it with asset.min_maturity above 0."
        )


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """Without its advice to its own developers, and the whole graph that it prints when it fails."""
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(disabled)


def _translate(graph: _Graph, examples: dict[str, Tensor]) -> bytes:
    batch = torch.export.Dim("batch", max=2**40)  # torch 2.7 cannot slice an axis that has no bound
    with _quiet_exporter():
        program = torch.onnx.export(
            graph,
            (),
            kwargs={"inputs": {name: value[:37].clone() for name, value in examples.items()}},
            input_names=graph.names,
            output_names=["price", "in_domain"],
            dynamic_shapes={"inputs": {name: {0: batch} for name in graph.names}},
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # each holds the source lines and paths that it was traced from
        del node.metadata_props[:]
    model.doc_string = json.dumps(
        {"domain": graph.pricer.problem.describe(), "errors": graph.pricer.evidence.get("metrics")}
    )
    return model.SerializeToString()


def _run(content: bytes, examples: dict[str, Tensor]) -> list[np.ndarray]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(content, options)
    return session.run(None, {name: value.numpy() for name, value in examples.items()})


def _runnable(graph: _Graph, examples: dict[str, Tensor]) -> tuple[bytes, list[np.ndarray]]:
    """The file and its outputs. onnxruntime has many operators, such as GELU's erf, only in float32."""
    content = _translate(graph, examples)
    try:
        return content, _run(content, examples)
    except Exception:
        if not isinstance(graph.surrogate.network, OwnNetwork):
            raise
    single = copy.copy(graph.pricer)
    single.surrogate = copy.deepcopy(graph.surrogate)
    single.surrogate.network.float()
    content = _translate(_Graph(single).eval(), examples)
    return content, _run(content, examples)


def to_onnx(pricer: Pricer) -> tuple[bytes, dict[str, tuple[int, ...]], float]:
    """The file, its inputs' shapes after the batch axis, and its largest difference from the pricer in bp."""
    _check_exportable(pricer)
    graph = _Graph(pricer).eval()
    examples, unit = graph.examples()
    try:
        content, (price, inside) = _runnable(graph, examples)
    except Exception as error:  # a user's payoff may do anything, and onnxruntime's errors share no base
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise Unsupported(
            f"This {pricer.problem.contract.product} pricer cannot be written in ONNX ({cause:.160}). "
            "Use it from Python."
        ) from error
    expected, covered = graph(examples)
    worst = ((torch.from_numpy(price) - expected) / unit)[covered].abs().max().item()
    if not (worst <= TOLERANCE_BP and np.array_equal(inside, covered.numpy())):
        raise Unsupported(
            f"The exported graph differs from the pricer, by up to {worst:.3g} bp. Nothing was written."
        )
    return content, {name: tuple(value.shape[1:]) for name, value in examples.items()}, worst
