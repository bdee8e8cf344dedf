"""Readers' agreement and disagreement. Each entry is a file of its own, so replicas need no lock, on S3 either."""

import hashlib
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydantic import Field

from gbray import storage
from gbray.data.tables import to_csv
from gbray.options import Options
from gbray.study.inventory import default_root

_FORMAT_VERSION = 1
_COLUMNS = ("time", "model", "version", "image_sha256", "agree", "prediction", "label", "note")


class Feedback(Options):
    agree: bool
    version: int | None = Field(None, ge=1, description="That made the prediction. By default the champion.")
    prediction: str = Field("", max_length=200, description="The label that the reader was shown.")
    label: str = Field("", max_length=200, description="The label that the reader would give.")
    note: str = Field("", max_length=5000)


def record(model: str, champion: int, image: bytes, feedback: Feedback) -> dict[str, Any]:
    """Of the image, only its hash is kept."""
    now = datetime.now(UTC)
    entry: dict[str, Any] = {
        "time": now.isoformat(timespec="seconds"),
        "model": model,
        "image_sha256": hashlib.sha256(image).hexdigest(),
    }
    entry |= feedback.model_dump() | {"version": feedback.version or champion}
    name = f"{now:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.json"
    storage.write(f"{_folder(model)}/{name}", json.dumps({"format_version": _FORMAT_VERSION} | entry).encode())
    return entry


def export(model: str) -> bytes:
    """CSV, the oldest entry first, with the byte order mark by which spreadsheets tell UTF-8."""
    folder = _folder(model)
    files = [f"{folder}/{name}" for name in storage.list_files(folder) if name.endswith(".json") and name[0] != "."]
    with ThreadPoolExecutor() as pool:
        rows = [[entry[column] for column in _COLUMNS] for entry in map(json.loads, pool.map(storage.read, files))]
    return "\ufeff".encode() + to_csv(_COLUMNS, rows)


def _folder(model: str) -> str:
    root = storage.resolve(os.environ.get("GBRAY_FEEDBACK") or f"{default_root()}/feedback")
    # No name can lead out of the folder, and none is too long for a file system.
    return f"{root}/{quote(model, safe='')[:100].replace('.', '_')}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"
