"""Bytes kept on the local disk rather than in memory."""

import os
import tempfile
import uuid
import weakref
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np

from gbray.core.errors import InputError


class Spool:
    """A temporary file without a name, so nothing is left of it however the process ends.

    It pickles as one array. Ray sends such an array to a node once, lets the node's workers read it in place, and
    keeps it on disk if it exceeds the object store.
    """

    def __init__(self) -> None:
        self.token, self.size, self._lock = uuid.uuid4().hex, 0, Lock()
        self._file = tempfile.TemporaryFile(prefix="gbray-")  # noqa: SIM115 (it lives as long as the spool)
        weakref.finalize(self, self._file.close)

    def add(self, content: bytes | memoryview) -> "Spooled":
        with self._lock:
            try:
                length = self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise SpoolError(
                    f"Cannot keep the images in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a larger disk."
                ) from None
            self.size += length
            return Spooled(self, self.token, self.size - length, length)

    def read(self, start: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, start)

    def mapped(self) -> np.ndarray:
        """All of its bytes, read from the disk as they are needed. They outlive the spool."""
        return np.asarray(np.memmap(self._file, np.uint8, "r"))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Received, (self.mapped(),)


class SpoolError(InputError):
    """The machine's fault, and not that of the file being read."""


@dataclass(frozen=True)
class _Received:
    content: np.ndarray

    def read(self, start: int, length: int) -> bytes:
        return self.content[start : start + length].tobytes()


@dataclass(frozen=True)
class Spooled:
    """A part of a spool. It equals its own copy after pickling, so a worker's caches outlast a stage."""

    spool: Spool | _Received = field(compare=False, repr=False)
    token: str
    start: int
    length: int

    def __bytes__(self) -> bytes:
        return self.spool.read(self.start, self.length)
