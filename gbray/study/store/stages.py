"""Stages, and the store that keeps each finished one under the hash of all that decided it."""

import json
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import safetensors.numpy

import gbray
from gbray.core import storage
from gbray.core.hashing import hash_bytes, hash_values
from gbray.models.tasks import TASKS
from gbray.tasks.contract import Step, Weights

RECORD = "record.json"
_CHECKPOINTS = ("checkpoint-0", "checkpoint-1")
_SECONDS_BEFORE_EACH_LOOK = (0, 1, 3)
_SHARED_CODE = ("contract.py", "labels.py", "data", "evaluation", "training")


@dataclass(frozen=True)
class Description:
    """What is computed once for each image, for all folds. See `Task.describe`."""

    params: dict[str, Any]
    initial: str

    @property
    def key(self) -> str:
        return hash_values(self.params, self.initial)


@dataclass(frozen=True)
class Stage:
    """Trains on `train` and `val`, or else runs its parent's model on `test`. All three index the data set."""

    key: str
    step: Step
    seed: int
    initial: str = ""
    parent: str | None = None
    train: tuple[int, ...] = ()
    val: tuple[int, ...] = ()
    test: tuple[int, ...] = ()
    settled: dict[str, Any] = field(default_factory=dict)
    description: Description | None = None


@dataclass(frozen=True)
class Record:
    """What a finished stage reports. See `Fitted`."""

    started: float
    seconds: float
    settings: dict[str, Any] = field(default_factory=dict)
    score: float | None = None
    val: dict[str, float] = field(default_factory=dict)
    curves: list[dict[str, float]] = field(default_factory=list)
    settled: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    verdicts: list[dict[str, Any]] = field(default_factory=list)
    node: str = ""
    """The name of the machine that finished it."""
    resumed: bool = False
    """Whether it went on from a checkpoint."""


class DamagedStageError(OSError):
    """A stage that was finished is gone or unreadable, so it has to run again."""


@dataclass(frozen=True)
class Checkpoint:
    number: int
    """Counts a stage's checkpoints, over all its attempts."""
    seconds: float
    content: bytes


@dataclass(frozen=True)
class StageStore:
    """`stages/KEY/record.json` names the attempt that won, and holds checksums of itself and of that one's arrays."""

    root: str

    def record(self, key: str) -> Record | None:
        """None when the stage is not finished. Its arrays are checked only when they are needed."""
        entry = self._entry(key)
        return Record(**entry["record"]) if entry else None

    def arrays_file(self, key: str) -> str | None:
        entry = self._entry(key)
        return entry["attempt"] if entry else None

    def weights(self, key: str) -> Weights:
        """A damaged stage is forgotten, but not at the first look: a store that is starting can hide a sound file."""
        for pause in _SECONDS_BEFORE_EACH_LOOK:
            time.sleep(pause)
            with suppress(FileNotFoundError):
                if entry := self._entry(key):
                    content = storage.read(self._uri(key, entry["attempt"]))
                    if hash_bytes(content) == entry["arrays"]:
                        return Weights(entry["record"]["settings"], safetensors.numpy.load(content))
        storage.remove(self._uri(key, RECORD))
        raise DamagedStageError(f"The stored stage {key} is damaged or was removed.")

    def commit(self, key: str, record: Record, weights: Weights) -> None:
        """Of several attempts the first to commit wins, and the others' results are dropped."""
        content, attempt = safetensors.numpy.save(dict(weights.arrays)), f"{uuid.uuid4().hex}.safetensors"
        entry = {"record": asdict(record), "attempt": attempt, "arrays": hash_bytes(content)}
        sealed = json.dumps({"entry": entry, "checksum": hash_values(entry)}, allow_nan=False)
        storage.write(self._uri(key, attempt), content)
        if not storage.create(self._uri(key, RECORD), sealed.encode()) and self.arrays_file(key) != attempt:
            storage.remove(self._uri(key, attempt))
        self.drop_checkpoints(key)

    def drop_checkpoints(self, key: str) -> None:
        for name in _CHECKPOINTS:
            storage.remove(self._uri(key, name))

    def save_checkpoint(self, key: str, checkpoint: Checkpoint) -> None:
        """Two files take turns, so that a half-written one leaves the one before it."""
        body = f"{checkpoint.number} {checkpoint.seconds}\n".encode() + checkpoint.content
        name = _CHECKPOINTS[checkpoint.number % len(_CHECKPOINTS)]
        storage.write(self._uri(key, name), hash_bytes(body).encode() + b"\n" + body)

    def load_checkpoint(self, key: str) -> Checkpoint | None:
        """The latest whole one."""
        found = []
        for name in _CHECKPOINTS:
            with suppress(FileNotFoundError):
                checksum, _, body = storage.read(self._uri(key, name)).partition(b"\n")
                if checksum == hash_bytes(body).encode():
                    header, _, content = body.partition(b"\n")
                    number, seconds = header.split()
                    found.append(Checkpoint(int(number), float(seconds), content))
        return max(found, key=lambda checkpoint: checkpoint.number, default=None)

    def _entry(self, key: str) -> dict[str, Any] | None:
        try:
            text = storage.read(self._uri(key, RECORD))
        except FileNotFoundError:
            return None
        with suppress(ValueError, KeyError, TypeError):
            sealed = json.loads(text)
            if sealed["checksum"] == hash_values(sealed["entry"]):
                return sealed["entry"]
        # It would keep any other attempt from committing.
        storage.remove(self._uri(key, RECORD))
        return None

    def _uri(self, key: str, name: str) -> str:
        return f"{self.root}/stages/{key}/{name}"


@cache
def code_key(task: str) -> str:
    """A hash of the code that computes a task's stages: gbray's own, and its libraries' versions."""
    parts = [Path(gbray.__file__).with_name(name) for name in (*_SHARED_CODE, task)]
    files = [file for part in parts for file in (sorted(part.rglob("*.py")) if part.is_dir() else [part])]
    # Without the build's label, as in 2.9+cpu, so that a head needs no CUDA.
    versions = [version(name).partition("+")[0] for name in ("numpy", "pillow", *TASKS[task].libraries)]
    return hash_values([hash_bytes(file.read_bytes()) for file in files], cv2.__version__, versions)
