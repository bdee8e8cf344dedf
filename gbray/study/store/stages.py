"""Stages, and the store that keeps each finished one under the hash of all that decided it."""

import json
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import safetensors.numpy

from gbray.core import storage
from gbray.core.errors import DamagedStageError
from gbray.core.hashing import hash_bytes, hash_values
from gbray.data.dataset import Sample
from gbray.tasks.trainer import Step
from gbray.tasks.weights import Weights

RECORD = "record.json"
FEATURES = "features"
_CHECKPOINTS = ("checkpoint-0", "checkpoint-1")
_SECONDS_BEFORE_EACH_LOOK = (0, 1, 3)


@dataclass(frozen=True)
class FeatureSet:
    """What is computed once for each view of a sample, and shared by all trials, folds, seeds and later studies."""

    params: dict[str, Any]
    views: int
    test_views: int
    backbone: str
    code: str

    @cached_property
    def key(self) -> str:
        """Without the number of views, so that asking for more computes only the new ones."""
        return hash_values(self.params, self.backbone, self.code)

    def key_of(self, sample: Sample, view: int) -> str:
        return hash_values(self.key, sample.unlabelled_key, view)


@dataclass(frozen=True)
class Stage:
    """Trains on `train` and `val`, runs its parent's model on `test`, or `extracts` features.

    All of these index the data set.
    """

    key: str
    step: Step
    seed: int = 0
    initial: str = ""
    parent: str | None = None
    train: tuple[int, ...] = ()
    val: tuple[int, ...] = ()
    test: tuple[int, ...] = ()
    extracts: tuple[tuple[int, int], ...] = ()
    """Pairs of a sample and a view."""
    settled: dict[str, Any] = field(default_factory=dict)
    features: FeatureSet | None = None
    feature_stages: tuple[str, ...] = ()
    """The keys of the stages that hold its `features`."""
    rung_of: str | None = None
    pause_after: int | None = None
    deadline: float | None = None
    """Under a time limit, the time by which it and its test should be over."""
    images_to_test: int = 0
    hurried_key: str | None = None
    """What it is stored under if the deadline changes its result."""

    def rung(self, share: float) -> "Stage":
        """This stage's first epochs. A rung stores their curves, and leaves the whole stage a checkpoint."""
        epochs = max(1, round(share * self.step.epochs))
        return replace(self, key=hash_values(self.key, epochs), rung_of=self.key, pause_after=epochs)

    @property
    def name(self) -> str:
        return f"{self.step.name} to epoch {self.pause_after}" if self.rung_of else self.step.name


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
    verdicts: list[Any] = field(default_factory=list)
    """Its outputs on held-out images, as they store themselves."""
    node: str = ""
    """The name of the machine that finished it."""
    resumed: bool = False
    """Whether it went on from where an attempt was interrupted."""
    hurried: bool = False
    """Whether a time limit shortened its training."""


@dataclass(frozen=True)
class Checkpoint:
    number: int
    """Counts a stage's checkpoints, over all its attempts."""
    seconds: float
    content: bytes
    ends_rung: bool = False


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

    def list_features(self, feature_set: str, key: str, items: list[str]) -> None:
        """Tell later studies what a stage of features holds."""
        storage.write(f"{self.root}/{FEATURES}/{feature_set}/{key}.json", json.dumps(items).encode())

    def features_held(self, feature_set: str) -> dict[str, list[str]]:
        """By finished stage, the keys of the samples' views in it."""
        folder, held = f"{self.root}/{FEATURES}/{feature_set}", {}
        for name in storage.list_files(folder):
            with suppress(FileNotFoundError, ValueError):
                if self._entry(key := name.removesuffix(".json")):
                    held[key] = json.loads(storage.read(f"{folder}/{name}"))
        return held

    def drop_checkpoints(self, key: str) -> None:
        for name in _CHECKPOINTS:
            storage.remove(self._uri(key, name))

    def save_checkpoint(self, key: str, checkpoint: Checkpoint) -> None:
        """Two files take turns, so that a half-written one leaves the one before it."""
        body = f"{checkpoint.number} {checkpoint.seconds} {checkpoint.ends_rung:d}\n".encode() + checkpoint.content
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
                    number, seconds, ends_rung = header.split()
                    found.append(Checkpoint(int(number), float(seconds), content, ends_rung == b"1"))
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
