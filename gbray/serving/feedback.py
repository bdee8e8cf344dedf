"""Readers' agreement and disagreement. Each entry is a file of its own, so replicas need no lock, on S3 either."""

import hashlib
import json
import logging
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, Field, ValidationError

from gbray.core import storage
from gbray.core.options import Options
from gbray.core.storage.outages import OutageError
from gbray.data.tables import to_csv

_FORMAT_VERSION = 1
_COLUMNS = ("time", "model", "version", "image_sha256", "agree", "prediction", "label", "note")
_LONGEST_TEXT = 5000
_logger = logging.getLogger("ray.serve")


class Feedback(Options):
    agree: bool
    version: int | None = Field(None, ge=1, description="That made the prediction. By default the champion.")
    prediction: str = Field("", max_length=_LONGEST_TEXT, description="The label that the reader was shown.")
    label: str = Field("", max_length=_LONGEST_TEXT, description="The label that the reader would give.")
    note: str = Field("", max_length=_LONGEST_TEXT)


class _Entry(BaseModel):
    format_version: Literal[1]
    time: str
    model: str
    version: int
    image_sha256: str
    agree: bool
    prediction: str
    label: str
    note: str


@dataclass(frozen=True)
class Export:
    csv: bytes
    """The oldest entry first, with the byte order mark by which spreadsheets tell UTF-8."""
    skipped: list[str]
    """The names of the files that hold no readable entry."""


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
    storage.close_to_others(_folder(model))
    storage.write(f"{_folder(model)}/{name}", json.dumps({"format_version": _FORMAT_VERSION} | entry).encode())
    return entry


def export(model: str) -> Export:
    storage.close_to_others(_folder(model))
    folder = _folder(model)
    names = [name for name in storage.list_files(folder) if name.endswith(".json") and name[0] != "."]
    with ThreadPoolExecutor() as pool:
        entries = list(pool.map(_read_entry, [f"{folder}/{name}" for name in names]))
    rows = [[getattr(entry, column) for column in _COLUMNS] for entry in entries if entry]
    skipped = [name for name, entry in zip(names, entries, strict=True) if not entry]
    return Export("\ufeff".encode() + to_csv(_COLUMNS, rows), skipped)


def _read_entry(file: str) -> _Entry | None:
    try:
        return _Entry.model_validate_json(storage.read(file))
    except OutageError:
        raise
    except OSError as error:
        cause = f"it cannot be read ({error.strerror or error}); check its permissions"
    except ValidationError:
        cause = "it is empty, damaged or from a newer gbray; restore it or remove it"
    _logger.warning("The feedback export leaves out %s: %s.", file, cause)
    return None


def _folder(model: str) -> str:
    root = storage.resolve(os.environ.get("GBRAY_FEEDBACK") or f"{storage.default_root()}/feedback")
    # No name can lead out of the folder, and none is too long for a file system.
    return f"{root}/{quote(model, safe='')[:100].replace('.', '_')}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"
