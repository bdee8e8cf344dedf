"""A model as MLflow's pyfunc: a table of image files in, a table of predictions out."""

import base64
from typing import Any

import pandas as pd
from mlflow.models import ModelSignature
from mlflow.types.schema import Array, ColSpec, DataType, Map, Object, Property, Schema

from gbray.models.model import Model

_BATCH = 32


def signature(model: Model) -> ModelSignature:
    inputs = [ColSpec(DataType.binary, "image"), ColSpec(DataType.binary, "mask", required=False)]
    outputs = [ColSpec(DataType.string, "label"), ColSpec(Map(DataType.double), "probabilities")]
    outputs.append(ColSpec(DataType.boolean, "unfamiliar", required=False))
    if "detections" in model.task.scoring.output.details:
        parts: dict[str, Any] = {"box": Array(DataType.double), "label": DataType.string, "score": DataType.double}
        outputs.append(ColSpec(Array(Object([Property(name, kind) for name, kind in parts.items()])), "detections"))
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))


class _Pyfunc:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, table: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        images = [_content(cell) or b"" for cell in table["image"]]
        masks = [_content(cell) for cell in table.get("mask", [None] * len(table))]
        rows = [
            prediction.to_dict()
            for start in range(0, len(images), _BATCH)
            for prediction in self.model.predict_many(images[start : start + _BATCH], masks[start : start + _BATCH])
        ]
        return pd.DataFrame(rows, table.index, signature(self.model).outputs.input_names())


def _content(cell: object) -> bytes | None:
    """Text is base64, never a path: a caller must not be able to make a server read its files."""
    if isinstance(cell, str):
        return base64.b64decode(cell)
    return bytes(cell) if isinstance(cell, bytes | bytearray) else None


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(Model.load(folder))
