"""From a model's `Graph` to ONNX."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants

from gbray.core.errors import InputError
from gbray.tasks.graph import Graph

OPSET = 18
_MOST_BYTES = 2_100_000_000
"""Protocol Buffers end at 2 GiB."""


def to_onnx(graph: Graph) -> onnx.ModelProto:
    if sum(tensor.nbytes for tensor in graph.parameters()) > _MOST_BYTES:
        raise InputError("This model cannot be exported: its weights pass the 2 GB that one ONNX file holds.")
    model = _traced(graph)
    passes.InlinePass()(model)
    fold_constants(model)
    passes.RemoveUnusedNodesPass()(model)
    passes.DeduplicateHashedInitializersPass()(model)
    passes.NameFixPass()(model)
    # The exporter notes each node's stack trace, with this machine's paths.
    passes.ClearMetadataAndDocStringPass()(model)
    words = graph.inputs | graph.outputs
    for value in (*model.graph.inputs, *model.graph.outputs):
        value.doc_string = words[str(value.name)]
    return ir.to_proto(model)


def _traced(graph: Graph) -> ir.Model:
    options: dict[str, Any] = {"input_names": list(graph.inputs), "output_names": list(graph.outputs)}
    # The exporter's optimiser takes minutes for an ensemble, and ONNX Runtime has one of its own.
    options |= {"opset_version": OPSET, "optimize": False, "verbose": False}
    with torch.no_grad(), _quietly():
        try:
            program = torch.onnx.export(graph.eval(), graph.example(), **options)
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"This model cannot be exported: torch cannot write its network as ONNX. {cause}"
            ) from error
    assert program
    return program.model


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's remarks are about its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
