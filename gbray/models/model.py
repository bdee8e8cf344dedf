"""The model folder and its predictor: `model.json` and `weights.safetensors`, with no pickle."""

import hmac
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from PIL import Image, ImageOps
from safetensors import SafetensorError

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.core.hashing import hash_bytes
from gbray.core.options import Options, parse
from gbray.data.audit.copies import fingerprints, matches_any
from gbray.data.dataset import Sample
from gbray.data.files import read_source
from gbray.data.pixels.depth import PER_FILE, Scale
from gbray.data.pixels.images import as_pixels, read_mask, without_specks
from gbray.data.pixels.scans import Scan
from gbray.data.tables import folded
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.familiarity import Familiarity
from gbray.explain import ExplainOptions, move_box
from gbray.models.migrations import FORMAT_VERSION, migrate
from gbray.models.prediction import Explained, FrameCall, Prediction
from gbray.models.tasks import TASKS, TaskName
from gbray.tasks.contract import Classes, Predictor, Verdict, Weights
from gbray.tasks.task import Task

CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
_BATCH = 32

Picture = str | os.PathLike[str] | bytes | np.ndarray | Image.Image
"""A path or `s3://` URI, a file's bytes, an array of grey or RGB values, or a Pillow image."""


class Seen(Options):
    """Who a model learned from, without saying who they are."""

    salt: str
    patients: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()
    bags: tuple[str, ...] = ()
    """Hashes of a table's bags, which have no picture."""

    def including(self, samples: Sequence[Sample]) -> "Seen":
        patients = {*self.patients, *(self._hash(folded(sample.patient)) for sample in samples)}
        pictures = {*self.fingerprints, *(row.tobytes().hex() for row in fingerprints(samples))}
        bags = {*self.bags, *(self._hash(sample.digest) for sample in samples if sample.thumbnail is None)}
        known = {"patients": patients, "fingerprints": pictures, "bags": bags}
        return Seen(salt=self.salt, **{name: tuple(sorted(values)) for name, values in known.items()})

    def among(self, samples: Sequence[Sample]) -> set[int]:
        return self.patients_among(samples) | self.pictures_among(samples)

    def patients_among(self, samples: Sequence[Sample]) -> set[int]:
        patients = set(self.patients)
        return {index for index, sample in enumerate(samples) if self._hash(folded(sample.patient)) in patients}

    def pictures_among(self, samples: Sequence[Sample]) -> set[int]:
        """Near copies too."""
        if bags := set(self.bags):
            return {index for index, sample in enumerate(samples) if self._hash(sample.digest) in bags}
        known = np.array([list(bytes.fromhex(row)) for row in self.fingerprints], np.uint8)
        return set(np.flatnonzero(matches_any(fingerprints(samples), known)).tolist() if len(known) else ())

    def _hash(self, text: str) -> str:
        return hmac.digest(self.salt.encode(), text.encode(errors="replace"), "sha256")[:12].hex()


class Card(Options):
    format_version: Literal[2] = FORMAT_VERSION
    name: str
    version: int | None = None
    task: TaskName
    classes: Classes
    pixel_scale: Scale = PER_FILE
    """How it reads a deep image that declares no depth or window."""
    settings: dict[str, Any]
    """The task's own: architecture and preprocessing."""
    calibration: Calibration = Calibration()
    familiarity: Familiarity | None = None
    checksum: str = ""
    seen: Seen


@dataclass(frozen=True)
class Model:
    card: Card
    weights: Weights

    @classmethod
    def load(cls, folder: str) -> "Model":
        try:
            fields = json.loads(read_source(f"{folder}/{CARD_FILE}"))
            card = parse(Card, migrate(fields), CARD_FILE)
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

    def with_card(self, **changes: Any) -> "Model":
        return replace(self, card=self.card.model_copy(update=changes))

    def read(self, image: Picture) -> Scan:
        """The frames as this model sees them."""
        return self.predictor.read(_plain(image), self.card.pixel_scale)

    def predict(self, image: Picture, mask: Picture | None = None) -> Prediction:
        """`mask` marks the region of interest, for a model that was trained on one."""
        return self.predict_many([image], [mask])[0]

    def predict_many(self, images: Sequence[Picture], masks: Sequence[Picture | None] = ()) -> list[Prediction]:
        cases = [self._open(image, mask) for image, mask in zip(images, masks or [None] * len(images), strict=True)]
        judged = self._judge(cases)
        return [self._prediction(scan, list(islice(judged, len(scan.frames)))) for scan, _ in cases]

    def explain(self, image: Picture, mask: Picture | None = None, **options: Any) -> Explained:
        """The prediction, with maps of what speaks for it. The options are those of `ExplainOptions`."""
        asked, names = parse(ExplainOptions, options), self.card.classes.names
        if asked.label is not None and asked.label not in names:
            raise InputError(f"label: the model has no class '{asked.label}' to explain. {suggest(asked.label, names)}")
        scan, region = self._open(image, mask)
        if (asked.frame or 0) >= len(scan.frames):
            raise InputError(f"frame: the file's frames are numbered 0 to {len(scan.frames) - 1}")
        judged = list(self._judge([(scan, region)]))
        prediction = self._prediction(scan, judged)
        index = (prediction.frame or 0) if asked.frame is None else asked.frame
        pixels, verdict = scan.frames[index], judged[index][0]
        if verdict.detections is None:
            verdict = replace(verdict, label=prediction.label)
        found = self.predictor.explain(scan.cut(pixels), region, verdict, self.card.calibration, asked)
        explanations = [explanation.moved(*scan.window[:2]) for explanation in found]
        return Explained(prediction, explanations, asked.alpha, index if prediction.frames else None, pixels)

    def decide(self, raw: Verdict) -> Verdict:
        return self.task.decide(self.card.classes, self.card.calibration, raw)

    @property
    def task(self) -> Task[Any]:
        return TASKS[self.card.task]

    @cached_property
    def predictor(self) -> Predictor:
        return self.task.predictor(self.card.classes, self.weights)

    def _open(self, image: Picture, mask: Picture | None) -> tuple[Scan, np.ndarray | None]:
        scan = self.read(image)
        region = None if mask is None else _region(mask, scan)
        self.predictor.check_region(region)
        return scan, region

    def _judge(self, cases: Sequence[tuple[Scan, np.ndarray | None]]) -> Iterator[tuple[Verdict, bool | None]]:
        """Each frame's verdict, and whether it is unfamiliar."""
        frames = ((scan.cut(frame), region) for scan, region in cases for frame in scan.frames)
        familiarity = self.card.familiarity
        while batch := list(islice(frames, _BATCH)):
            images, regions = zip(*batch, strict=True)
            verdicts = [self.decide(raw) for raw in self.predictor.predict(images, regions)]
            looks = np.array([self.predictor.appearance(image) for image in images])
            yield from zip(verdicts, familiarity.flags(looks).tolist() if familiarity else repeat(None), strict=False)

    def _prediction(self, scan: Scan, judged: Sequence[tuple[Verdict, bool | None]]) -> Prediction:
        def call(verdict: Verdict, unfamiliar: bool | None) -> FrameCall:
            found = verdict.detections
            moved = found and [replace(one, box=move_box(one.box, *scan.window[:2])) for one in found]
            return FrameCall(verdict.label, verdict.probabilities, unfamiliar, moved)

        name, version = self.card.name, self.card.version
        if len(judged) == 1:
            return Prediction(**vars(call(*judged[0])), model=name, version=version)
        verdicts, flags = zip(*judged, strict=True)
        verdict, frame = self.task.pool(self.card.classes, self.card.calibration, verdicts)
        whole = call(verdict, None if None in flags else 2 * sum(flags) > len(flags))
        frames = [call(*pair) for pair in judged]
        return Prediction(**vars(whole), model=name, version=version, frames=frames, frame=frame)


def _plain(picture: Picture) -> bytes | np.ndarray:
    if isinstance(picture, Image.Image):
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright if upright.mode.startswith(("I", "F")) else upright.convert("RGB"))
    return picture if isinstance(picture, bytes | np.ndarray) else read_source(os.fspath(picture))


def _region(mask: Picture, scan: Scan) -> np.ndarray:
    given = _plain(mask)
    region = read_mask(given) if isinstance(given, bytes) else np.atleast_3d(as_pixels(given)).max(2) > 0
    if region.shape != scan.frames[0].shape[:2]:
        raise InputError("the mask and the image differ in size; export them at the same size")
    if not scan.cut(region).any():
        raise InputError("the mask marks no region of the picture")
    return without_specks(scan.cut(region))
