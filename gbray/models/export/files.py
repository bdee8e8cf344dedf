"""The files of an export."""

import json
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

import onnx

from gbray.core.errors import InputError
from gbray.models.export.bundle import SCRIPT, STEPS, script_files
from gbray.models.export.tracing import to_onnx
from gbray.models.model import Model
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.graph import Graph

_MODEL, _REGION_MODEL = "model.onnx", "region.onnx"
DESCRIPTION, _REQUIREMENTS = "description.json", "requirements.txt"
FILES = (_MODEL, _REGION_MODEL, DESCRIPTION, _REQUIREMENTS, SCRIPT, STEPS)


def export_files(model: Model) -> dict[str, bytes]:
    """By name."""
    description, files = _exported(model, _MODEL)
    files[DESCRIPTION] = json.dumps({"format_version": 1} | description, indent=1).encode()
    # A server has none of the graphics libraries that OpenCV's usual package needs.
    pins = {"numpy": "numpy", "onnxruntime": "onnxruntime", "opencv-python-headless": "opencv-python"}
    files[_REQUIREMENTS] = "".join(f"{name}=={version(own)}\n" for name, own in pins.items()).encode()
    return files | script_files()


def _exported(model: Model, file: str) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The description, and the ONNX of the model and of any region model."""
    card, graph = model.card, _graph_of(model)
    proto = to_onnx(graph)
    inputs, outputs = (dict(map(_described, values)) for values in (proto.graph.input, proto.graph.output))
    for name, preparation in graph.pictures.items():
        inputs[name]["preparation"] = preparation._asdict()
    region_model, files = _exported(model.region_model, _REGION_MODEL) if model.region_model else (None, {})
    description = {
        "file": file,
        "model": card.name,
        "version": card.version,
        "task": card.task,
        "classes": card.classes.model_dump(include={"names", "positive", "negative"}),
        "threshold": card.calibration.threshold,
        "crop": card.crop,
        "smallest_region": model.predictor.smallest_region if model.predictor.reads_regions else 0,
        "inputs": inputs,
        "outputs": outputs,
        "region_classes": card.region_classes,
        "region_model": region_model,
        "familiarity": card.familiarity and card.familiarity.model_dump(),
    }
    return description, files | {file: proto.SerializeToString()}


def _graph_of(model: Model) -> Graph:
    card, path = model.card, model.task.graph_path
    if path is None:
        raise InputError(
            f"'{card.name}' cannot be exported: task {card.task} cuts, describes and judges patches with Python code, "
            "which has no ONNX form. Use the model with gbray predict, gbray serve or MLflow's pyfunc."
        )
    # Predictors of its own, as tracing swaps a network's tensors for stand-ins.
    members = [model.task.predictor(card.classes, member) for member in model.members]
    return resolve_name(path)(Ensemble(members, card.shares), card.calibration)


def _described(value: onnx.ValueInfoProto) -> tuple[str, dict[str, Any]]:
    """A size that depends on the image is None."""
    tensor = value.type.tensor_type
    kind = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    shape = [side.dim_value or None for side in tensor.shape.dim]
    return value.name, {"type": kind, "shape": shape, "holds": value.doc_string}
