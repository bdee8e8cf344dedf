"""A trained model, and the one way from a file to its answer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.core.hashing import hash_values
from gbray.core.options import parse
from gbray.data.files import read_source
from gbray.data.pixels.images import as_pixels, read_mask, without_specks
from gbray.data.pixels.scans import Scan
from gbray.explain import ExplainOptions
from gbray.models.folder import Card, folder_files, read_folder
from gbray.models.prediction import Explained, FrameCall, Prediction
from gbray.models.tasks import TASKS
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.outputs import Output
from gbray.tasks.predictor import Predictor
from gbray.tasks.task import Task
from gbray.tasks.weights import Weights

_BATCH = 32

Picture = str | os.PathLike[str] | bytes | np.ndarray | Image.Image
"""A path or `s3://` URI, a file's bytes, an array of grey or RGB values, or a Pillow image."""


Judged = tuple[Output, bool | None]
"""A frame's calibrated output, and whether it is unfamiliar."""


@dataclass(frozen=True)
class Model:
    card: Card
    members: tuple[Weights, ...] = field(repr=False)

    @classmethod
    def load(cls, folder: str) -> "Model":
        return cls(*read_folder(folder))

    def save(self, folder: str) -> None:
        for name, content in folder_files(self.card, self.members).items():
            storage.write(f"{folder}/{name}", content)

    @property
    def key(self) -> str:
        """A hash of its members."""
        return hash_values([member.key for member in self.members], self.card.shares)

    def with_card(self, **changes: Any) -> "Model":
        return replace(self, card=self.card.model_copy(update=changes))

    def read(self, image: Picture) -> Scan:
        """The frames as this model sees them."""
        return self.predictor.read(_plain(image), self.card.pixel_scale)

    def predict(self, image: Picture, mask: Picture | None = None) -> Prediction:
        """`mask` marks the region of interest, for a model that was trained on one."""
        return self.predict_many([image], [mask])[0]

    def predict_many(self, images: Sequence[Picture], masks: Sequence[Picture | None] = ()) -> list[Prediction]:
        cases = [self.open(image, mask) for image, mask in zip(images, masks or [None] * len(images), strict=True)]
        judged = self.judge(cases)
        return [self.answer(scan, list(islice(judged, len(scan.frames)))) for scan, _ in cases]

    def explain(self, image: Picture, mask: Picture | None = None, **options: Any) -> Explained:
        """The prediction, with maps of what speaks for it. The options are those of `ExplainOptions`."""
        scan, region = self.open(image, mask)
        return self.explain_judged(scan, region, list(self.judge([(scan, region)])), options)

    @property
    def task(self) -> Task:
        return TASKS[self.card.task]

    @cached_property
    def predictor(self) -> Predictor:
        members = [self.task.predictor(self.card.classes, member) for member in self.members]
        return members[0] if len(members) == 1 else Ensemble(members, self.card.shares)

    def open(self, image: Picture, mask: Picture | None) -> tuple[Scan, np.ndarray | None]:
        """The first of a prediction's three steps, which the service takes in turns."""
        scan = self.read(image)
        region = None if mask is None else _region(mask, scan)
        self.predictor.check_region(region)
        return scan, region

    def judge(self, cases: Sequence[tuple[Scan, np.ndarray | None]]) -> Iterator[Judged]:
        """Every frame of the opened cases."""
        frames = ((scan.viewport.cut(frame), region) for scan, region in cases for frame in scan.frames)
        familiarity = self.card.familiarity
        while batch := list(islice(frames, _BATCH)):
            images, regions = zip(*batch, strict=True)
            outputs = [raw.calibrated(self.card.calibration) for raw in self.predictor.predict(images, regions)]
            looks = np.array([self.predictor.appearance(image) for image in images])
            yield from zip(outputs, familiarity.flags(looks).tolist() if familiarity else repeat(None), strict=False)

    def answer(self, scan: Scan, judged: Sequence[Judged]) -> Prediction:
        def call(output: Output, unfamiliar: bool | None) -> FrameCall:
            moved = output.moved(*scan.viewport.window[:2])
            details = {name: getattr(moved, name) for name in output.details}
            return FrameCall(output.label, output.probabilities, unfamiliar, **details)

        name, version = self.card.name, self.card.version
        if len(judged) == 1:
            return Prediction(**vars(call(*judged[0])), model=name, version=version)
        outputs, flags = zip(*judged, strict=True)
        output, frame = outputs[0].of_clip(outputs)
        whole = call(output, None if None in flags else 2 * sum(flags) > len(flags))
        frames = [call(*pair) for pair in judged]
        return Prediction(**vars(whole), model=name, version=version, frames=frames, frame=frame)

    def explain_judged(
        self, scan: Scan, region: np.ndarray | None, judged: Sequence[Judged], options: Mapping[str, Any]
    ) -> Explained:
        asked, names = parse(ExplainOptions, options), self.card.classes.names
        if asked.label is not None and asked.label not in names:
            raise InputError(f"label: the model has no class '{asked.label}' to explain. {suggest(asked.label, names)}")
        if (asked.frame or 0) >= len(scan.frames):
            raise InputError(f"frame: the file's frames are numbered 0 to {len(scan.frames) - 1}")
        outputs = [output for output, _ in judged]
        whole, best = outputs[0].of_clip(outputs)
        index = best if asked.frame is None else asked.frame
        asked, pixels = asked.model_copy(update={"label": asked.label or whole.label_to_explain}), scan.frames[index]
        whole_model = self.predictor if isinstance(self.predictor, Ensemble) else Ensemble([self.predictor])
        found = self.predictor.explain(scan.viewport.cut(pixels), region, outputs[index], asked, whole_model)
        explanations = [explanation.moved(*scan.viewport.window[:2]) for explanation in found]
        return Explained(
            self.answer(scan, judged), explanations, asked.alpha, index if len(judged) > 1 else None, pixels
        )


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
    if not scan.viewport.cut(region).any():
        raise InputError("the mask marks no region of the picture")
    return without_specks(scan.viewport.cut(region))
