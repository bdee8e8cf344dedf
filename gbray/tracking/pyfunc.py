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
    details = model.details
    outputs += [ColSpec(_findings(name), name, required=not model.region_model) for name in details]
    if details and "detections" not in details:
        inputs.append(ColSpec(DataType.double, "spacing", required=False))
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))


def _findings(name: str) -> Array:
    outline = Property("outline", Array(Array(DataType.double)), required=name != "detections")
    parts = [Property("label", DataType.string), Property("score", DataType.double), outline]
    if name == "detections":
        return Array(Object([*parts, Property("box", Array(DataType.double))]))
    sizes = [Property(size, DataType.double) for size in ("area", "diameter")]
    return Array(Object([*parts, *sizes, Property("unit", DataType.string)]))


class _Pyfunc:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, table: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        images = [_content(cell) or b"" for cell in table["image"]]
        masks = [_content(cell) for cell in table.get("mask", [None] * len(table))]
        spacings = [None if pd.isna(cell) else float(cell) for cell in table.get("spacing", [None] * len(table))]
        batches = (slice(start, start + _BATCH) for start in range(0, len(images), _BATCH))
        rows = [
            prediction.to_dict()
            for batch in batches
            for prediction in self.model.predict_many(images[batch], masks[batch], spacings[batch])
        ]
        return pd.DataFrame(rows, table.index, signature(self.model).outputs.input_names())


def _content(cell: object) -> bytes | None:
    """Text is base64, never a path: a caller must not be able to make a server read its files."""
    if isinstance(cell, str):
        return base64.b64decode(cell)
    return bytes(cell) if isinstance(cell, bytes | bytearray) else None


def _load_pyfunc(folder: str) -> _Pyfunc:
    return _Pyfunc(Model.load(folder))
