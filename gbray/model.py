"""The model folder and its predictor: `model.json` and `weights.safetensors`, with no pickle."""

import hmac
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from PIL import Image, ImageOps
from pydantic import field_validator
from safetensors import SafetensorError

from gbray import storage
from gbray.contract import Classes, Detection, Predictor, Weights
from gbray.data.copies import fingerprints, matches_any
from gbray.data.dataset import Sample
from gbray.data.images import PIXEL_RULE, as_pixels, read_mask
from gbray.data.loading import read_source
from gbray.errors import InputError, suggest
from gbray.hashing import hash_bytes
from gbray.options import Options, parse
from gbray.tasks import TASKS

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
FORMAT_VERSION = 1

Picture = str | os.PathLike[str] | bytes | np.ndarray | Image.Image
"""A path or `s3://` URI, a file's bytes, an array of grey or RGB values, or a Pillow image."""


class Seen(Options):
    """Who a model learned from, without saying who they are."""

    salt: str
    patients: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()

    def including(self, samples: Sequence[Sample]) -> "Seen":
        patients = {*self.patients, *(self._hash(sample.patient) for sample in samples)}
        pictures = {*self.fingerprints, *(row.tobytes().hex() for row in fingerprints(samples))}
        return Seen(salt=self.salt, patients=tuple(sorted(patients)), fingerprints=tuple(sorted(pictures)))

    def among(self, samples: Sequence[Sample]) -> set[int]:
        """The samples whose patient, or a near copy of whose picture, the model has seen."""
        patients = set(self.patients)
        known = np.array([list(bytes.fromhex(row)) for row in self.fingerprints], np.uint8)
        copies = np.flatnonzero(matches_any(fingerprints(samples), known)).tolist() if len(known) else []
        return {*copies, *(index for index, sample in enumerate(samples) if self._hash(sample.patient) in patients)}

    def _hash(self, patient: str) -> str:
        return hmac.digest(self.salt.encode(), patient.encode(), "sha256")[:12].hex()


class Card(Options):
    format_version: Literal[1] = 1
    name: str
    version: int | None = None
    task: str
    classes: Classes
    pixel_rule: Literal["bits-in-use"] = PIXEL_RULE
    settings: dict[str, Any]
    """The task's own: architecture, preprocessing and threshold."""
    checksum: str = ""
    seen: Seen

    @field_validator("task")
    @classmethod
    def _check_task(cls, task: str) -> str:
        if task not in TASKS:
            raise ValueError(f"there is no task '{task}'. {suggest(task, TASKS)}")
        return task


@dataclass(frozen=True)
class Prediction:
    model: str
    version: int | None
    label: str
    probabilities: dict[str, float]
    unfamiliar: bool | None
    """None when the model has no measure of what is familiar."""
    detections: list[Detection] | None

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "detections" or value is not None}


@dataclass(frozen=True)
class Model:
    card: Card
    weights: Weights

    @classmethod
    def load(cls, folder: str) -> "Model":
        try:
            fields = json.loads(read_source(f"{folder}/{CARD_FILE}"))
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(f"it has format {fields['format_version']}, which needs a newer gbray.")
            card = parse(Card, fields, CARD_FILE)
            content = read_source(f"{folder}/{WEIGHTS_FILE}")
            if hash_bytes(content) != card.checksum:
                raise InputError(f"{WEIGHTS_FILE} is damaged, or belongs to another model.")
            return cls(card, Weights(card.settings, safetensors.numpy.load(content)))
        except InputError as error:
            raise InputError(f"Cannot load the model in {folder}: {error}") from None
        except (ValueError, KeyError, TypeError, SafetensorError):
            raise InputError(f"Cannot load the model in {folder}: {CARD_FILE} is damaged.") from None

    def save(self, folder: str) -> None:
        content = safetensors.numpy.save(dict(self.weights.arrays))
        card = self.card.model_copy(update={"checksum": hash_bytes(content)})
        storage.write(f"{folder}/{WEIGHTS_FILE}", content)
        storage.write(f"{folder}/{CARD_FILE}", card.model_dump_json(indent=1).encode())

    def registered_as(self, name: str, version: int) -> "Model":
        return replace(self, card=self.card.model_copy(update={"name": name, "version": version}))

    def predict(self, image: Picture, mask: Picture | None = None) -> Prediction:
        """`mask` marks the region of interest, for a model that was trained on one."""
        return self.predict_many([image], [mask])[0]

    def predict_many(self, images: Sequence[Picture], masks: Sequence[Picture | None] = ()) -> list[Prediction]:
        pixels = [self.predictor.read(_plain(image)) for image in images]
        regions = [_region(mask, image) for mask, image in zip(masks or [None] * len(images), pixels, strict=True)]
        return [
            Prediction(
                self.card.name, self.card.version, verdict.label, verdict.probabilities, None, verdict.detections
            )
            for verdict in self.predictor.predict(pixels, regions)
        ]

    @cached_property
    def predictor(self) -> Predictor:
        return TASKS[self.card.task].predictor(self.card.classes, self.weights)


def _plain(picture: Picture) -> bytes | np.ndarray:
    if isinstance(picture, Image.Image):
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright if upright.mode.startswith(("I", "F")) else upright.convert("RGB"))
    return picture if isinstance(picture, bytes | np.ndarray) else read_source(os.fspath(picture))


def _region(mask: Picture | None, image: np.ndarray) -> np.ndarray | None:
    if mask is None:
        return None
    given = _plain(mask)
    region = read_mask(given) if isinstance(given, bytes) else np.atleast_3d(as_pixels(given)).max(2) > 0
    if region.shape != image.shape[:2]:
        raise InputError("the mask and the image differ in size; export them at the same size")
    if not region.any():
        raise InputError("the mask marks no region")
    return region
