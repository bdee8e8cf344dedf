"""Stages, and the store that keeps each finished one under the hash of all that decided it."""

import json
import uuid
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cv2
import safetensors.numpy

import gbray
from gbray import storage
from gbray.contract import Step, Weights
from gbray.hashing import hash_bytes, hash_values
from gbray.tasks import TASKS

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


@dataclass(frozen=True)
class StageStore:
    """`stages/KEY/record.json` names the attempt that won, and holds checksums of itself and of that one's arrays."""

    root: str

    def record(self, key: str) -> Record | None:
        """None when the stage is not finished. A damaged one is forgotten, so that it runs again."""
        try:
            entry, _ = self._read(key)
        except FileNotFoundError:
            return None
        return Record(**entry["record"])

    def weights(self, key: str) -> Weights:
        entry, content = self._read(key)
        return Weights(entry["record"]["settings"], safetensors.numpy.load(content))

    def commit(self, key: str, record: Record, weights: Weights) -> None:
        """Of several attempts the first to commit wins, and the others' results are dropped."""
        content, attempt = safetensors.numpy.save(dict(weights.arrays)), f"{uuid.uuid4().hex}.safetensors"
        entry = {"record": asdict(record), "attempt": attempt, "arrays": hash_bytes(content)}
        sealed = json.dumps({"entry": entry, "checksum": hash_values(entry)}, allow_nan=False)
        storage.write(self._uri(key, attempt), content)
        if not storage.create(self._uri(key, "record.json"), sealed.encode()):
            storage.remove(self._uri(key, attempt))
        storage.remove(self._uri(key, "checkpoint"))

    def save_checkpoint(self, key: str, content: bytes) -> None:
        storage.write(self._uri(key, "checkpoint"), hash_bytes(content).encode() + b"\n" + content)

    def load_checkpoint(self, key: str) -> bytes | None:
        try:
            checksum, _, content = storage.read(self._uri(key, "checkpoint")).partition(b"\n")
        except FileNotFoundError:
            return None
        return content if checksum == hash_bytes(content).encode() else None

    def _read(self, key: str) -> tuple[dict[str, Any], bytes]:
        text = storage.read(self._uri(key, "record.json"))
        try:
            sealed = json.loads(text)
            entry = sealed["entry"]
            content = storage.read(self._uri(key, entry["attempt"]))
            if (sealed["checksum"], entry["arrays"]) == (hash_values(entry), hash_bytes(content)):
                return entry, content
        except (ValueError, KeyError, FileNotFoundError):
            pass
        storage.remove(self._uri(key, "record.json"))
        raise FileNotFoundError(f"the stored stage {key} is damaged")

    def _uri(self, key: str, name: str) -> str:
        return f"{self.root}/stages/{key}/{name}"


@cache
def code_key(task: str) -> str:
    """A hash of the code that computes a task's stages: gbray's own, and its libraries' versions."""
    parts = [Path(gbray.__file__).with_name(name) for name in (*_SHARED_CODE, task)]
    files = [file for part in parts for file in (sorted(part.rglob("*.py")) if part.is_dir() else [part])]
    versions = [cv2.__version__, *map(version, ("numpy", "pillow", *TASKS[task].libraries))]
    return hash_values([hash_bytes(file.read_bytes()) for file in files], versions)
