"""A torch module as an ONNX model that computes the same numbers, and a way to run it."""

import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial

import numpy as np
import torch
from onnx_ir.passes import common as passes
from onnxscript import ir, optimizer
from torch import Tensor, nn

from pricing_nn.pricer.export.operators import TRANSLATIONS

_TRACED_ROWS = 10_007  # a prime, so that the sizes which grow with the batch can be told from the others


def translate(module: nn.Module, examples: dict[str, Tensor], outputs: list[str], description: str) -> bytes:
    """`module` takes one dictionary of tensors like `examples`, and returns one number a row in each output."""
    inputs = {name: value.new_empty(_TRACED_ROWS, *value.shape[1:]) for name, value in examples.items()}
    with _quiet_exporter():
        # Left to trace by itself, torch 2.7's exporter would in the end keep one side of a branch.
        traced = torch.export.export(module.eval(), (inputs,), strict=False)
        program = torch.onnx.export(
            traced,
            input_names=list(inputs),
            output_names=outputs,
            # torch 2.7 passes over a function whose parameters lack the operator's names, but cannot read a partial's.
            custom_translation_table={operator: partial(own) for operator, own in TRANSLATIONS.items()},
            optimize=False,  # it takes x + 1e-10 for x, and so drops the guards against dividing by 0
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        optimizer.inline(program.model)
        _free_the_batch(program.model.graph)
        _simplify(program.model)
    program.model.doc_string = description
    return program.model_proto.SerializeToString()


def _free_the_batch(graph: ir.Graph) -> None:
    """Each size k x _TRACED_ROWS becomes k x the inputs' length.

    Tracing with a symbolic length takes twice as long, and fails on a user's code that calls `len`.
    """
    nodes = list(graph)
    shape = ir.node("Shape", [graph.inputs[0]], {"end": 1})
    length = ir.node("Squeeze", shape.outputs)
    graph.insert_before(nodes[0], [shape, length])
    for node in nodes:
        for value in node.outputs:
            value.shape = None
        constant = ir.convenience.get_const_tensor(node.outputs[0])
        if constant is None or constant.dtype != ir.DataType.INT64:
            continue
        sizes = constant.numpy()
        multiples = np.where(sizes % _TRACED_ROWS == 0, sizes // _TRACED_ROWS, 0)
        if multiples.any():
            per_row = ir.node("Constant", [], {"value": ir.tensor(multiples)})
            fixed = ir.node("Constant", [], {"value": ir.tensor(np.where(multiples, 0, sizes))})
            grown = ir.node("Mul", [*per_row.outputs, *length.outputs])
            total = ir.node("Add", [*grown.outputs, *fixed.outputs])
            graph.insert_after(node, [per_row, fixed, grown, total])
            node.outputs[0].replace_all_uses_with(total.outputs[0])
    for value in graph.inputs:
        assert value.shape is not None
        value.shape = ir.Shape(["batch", *value.shape[1:]])
    for value in graph.outputs:
        value.shape = ir.Shape(["batch"])


def _simplify(model: ir.Model) -> None:
    """By those of the exporter's own steps that change no number."""
    passes.NameFixPass()(model)
    optimizer.fold_constants(model, onnx_shape_inference=True)
    optimizer.remove_unused_nodes(model)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    passes.DeduplicateInitializersPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    _hide_near_identities(model.graph)
    passes.NameFixPass()(model)
    passes.ClearMetadataAndDocStringPass()(
        model
    )  # each node holds the source lines and paths that it came from


def _hide_near_identities(graph: ir.Graph) -> None:
    """onnxruntime drops x * c and x + c if the constant c is 1 or 0 in float32, as 1 - 1e-9 is. So c becomes no constant."""
    size = ir.node("Size", [graph.inputs[0]])
    always = ir.node("Equal", [*size.outputs, *size.outputs])
    graph.insert_before(graph[0], [size, always])
    for value in graph.initializers.values():
        assert value.const_value is not None
        number = value.const_value.numpy()
        if number.size == 1 and number not in (0, 1) and number.astype(np.float32) in (0, 1):
            uses = list(value.uses())
            hidden = ir.node("Where", [*always.outputs, value, value])
            graph.insert_after(always, hidden)
            for node, place in uses:
                node.replace_input_with(place, hidden.outputs[0])


def run(content: bytes, batches: list[dict[str, Tensor]]) -> list[list[np.ndarray]]:
    """The outputs of each batch."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(content, options)
    return [session.run(None, {name: value.numpy() for name, value in batch.items()}) for batch in batches]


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
