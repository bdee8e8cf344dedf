"""The stored readings. Each is a file that is written whole, so replicas need no lock, on S3 either."""

import hashlib
import logging
import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple
from urllib.parse import quote

from pydantic import ValidationError

from gbray.core import storage
from gbray.core.hashing import hash_values
from gbray.core.storage.outages import OutageError
from gbray.review.reading import Extent, Reading

_logger = logging.getLogger(__name__)


class _Entry(Reading, frozen=True):
    format_version: Literal[1, 2]
    extent: Extent | None = None


class Stored(NamedTuple):
    readings: list[Reading]
    """The oldest first."""
    skipped: list[str]
    """The names of the files that hold no readable entry."""


def save(reading: Reading, extent: Extent | None) -> None:
    """It replaces its reader's earlier one by taking that file's name, so no clock decides which is current.

    Nothing tells anonymous readers apart, so each of their readings is kept.
    """
    name = hash_values(reading.reader_key, reading.frame, reading.version) if reading.reader else uuid.uuid4().hex
    entry, folder = _Entry(format_version=2, extent=extent, **dict(reading)), folder_of(reading.model)
    storage.close_to_others(folder)
    storage.write(f"{folder}/{reading.image_sha256}/{name}.json", entry.model_dump_json().encode())


def known_extent(model: str, image_sha256: str) -> Extent | None:
    """From an earlier reading that came with the image itself."""
    folder = f"{folder_of(model)}/{image_sha256}"
    entries = (_read_entry(f"{folder}/{name}") for name in _entry_names(folder))
    return next((entry.extent for entry in entries if entry and entry.extent), None)


def load(model: str) -> Stored:
    folder = folder_of(model)
    storage.close_to_others(folder)
    names = _entry_names(folder)
    with ThreadPoolExecutor() as pool:
        entries = list(pool.map(_read_entry, [f"{folder}/{name}" for name in names]))
    skipped = [name for name, entry in zip(names, entries, strict=True) if not entry]
    return Stored(sorted(filter(None, entries), key=lambda entry: entry.time.timestamp()), skipped)


def folder_of(model: str) -> str:
    root = storage.resolve(os.environ.get("GBRAY_FEEDBACK") or f"{storage.default_root()}/feedback")
    # No name can lead out of the folder, and none is too long for a file system.
    return f"{root}/{quote(model, safe='')[:100].replace('.', '_')}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"


def _entry_names(folder: str) -> list[str]:
    names = storage.list_files(folder)
    return [name for name in names if name.endswith(".json") and not name.rpartition("/")[2].startswith(".")]


def _read_entry(file: str) -> _Entry | None:
    try:
        return _Entry.model_validate_json(storage.read(file))
    except OutageError:
        raise
    except OSError as error:
        cause = f"it cannot be read ({error.strerror or error}); check its permissions"
    except ValidationError:
        cause = "it is empty, damaged or from a newer gbray; restore it or remove it"
    _logger.warning("The feedback in %s is left out: %s.", file, cause)
    return None
