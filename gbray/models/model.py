"""A trained model, and the one way from a file to its answer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.core.hashing import hash_values
from gbray.core.options import parse
from gbray.data.dataset import Sample
from gbray.data.files import read_source
from gbray.data.pixels.crop import cropped
from gbray.data.pixels.images import as_region, read_mask, without_specks
from gbray.data.pixels.scans import Scan
from gbray.explain import ExplainOptions
from gbray.models.finding import found_region, parts_of
from gbray.models.folder import Card, Contents, folder_files, read_folder
from gbray.models.prediction import Explained, FrameCall, Outlined, Prediction
from gbray.models.seen import Seen
from gbray.models.tasks import TASKS
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.outputs import Output, Ungraded
from gbray.tasks.predictor import Predictor
from gbray.tasks.task import Task
from gbray.tasks.weights import Weights

_BATCH = 32

Picture = str | os.PathLike[str] | bytes | np.ndarray | Image.Image
"""A path or `s3://` URI, a file's bytes, an array of grey or RGB values, or a Pillow image."""


class Judged(NamedTuple):
    """Of one frame."""

    output: Output
    """Calibrated."""
    unfamiliar: bool | None
    finding: Output | None = None
    """What the region model said, where the caller gave no mask."""


@dataclass(frozen=True)
class Model:
    card: Card
    members: tuple[Weights, ...] = field(repr=False)
    region_model: "Model | None" = field(default=None, repr=False)
    """The segmenter or detector that finds its region of interest."""

    @classmethod
    def load(cls, folder: str) -> "Model":
        return cls._of(read_folder(folder))

    @classmethod
    def _of(cls, contents: Contents) -> "Model":
        return cls(contents.card, contents.members, contents.region_model and cls._of(contents.region_model))

    def save(self, folder: str) -> None:
        for name, content in folder_files(self.contents).items():
            storage.write(f"{folder}/{name}", content)

    @property
    def contents(self) -> Contents:
        return Contents(self.card, self.members, self.region_model.contents if self.region_model else None)

    @property
    def key(self) -> str:
        """A hash of its members, and of any region model and crop."""
        finder = [self.region_model.key, self.card.region_classes] if self.region_model else []
        return hash_values(
            [member.key for member in self.members], self.card.shares, *finder, *filter(None, [self.card.crop])
        )

    @property
    def seen(self) -> list[Seen]:
        """What it has learned from, and what its region model has."""
        return [self.card.seen, *(self.region_model.seen if self.region_model else ())]

    @property
    def needs_mask(self) -> bool:
        return self.predictor.needs_region and not self.region_model

    def with_card(self, **changes: Any) -> "Model":
        return replace(self, card=self.card.model_copy(update=changes))

    def read(self, image: Picture) -> Scan:
        """The frames as this model sees them."""
        return self.predictor.read(_plain(image), self.card.pixel_scale)

    def predict(self, image: Picture, mask: Picture | None = None, spacing: float | None = None) -> Prediction:
        """`mask` marks the region of interest, for a model that was trained on one.

        `spacing` is a pixel's width in millimetres, for a file that does not state it.
        """
        return self.predict_many([image], [mask], [spacing])[0]

    def predict_many(
        self, images: Sequence[Picture], masks: Sequence[Picture | None] = (), spacings: Sequence[float | None] = ()
    ) -> list[Prediction]:
        nothing = [None] * len(images)
        cases = [self.open(*given) for given in zip(images, masks or nothing, spacings or nothing, strict=True)]
        judged = self.judge(cases)
        return [self.answer(scan, region, list(islice(judged, len(scan.frames)))) for scan, region in cases]

    def explain(
        self, image: Picture, mask: Picture | None = None, spacing: float | None = None, **options: Any
    ) -> Explained:
        """The prediction, with maps of what speaks for it. The options are those of `ExplainOptions`."""
        scan, region = self.open(image, mask, spacing)
        return self.explain_judged(scan, region, list(self.judge([(scan, region)])), options)

    def explain_seen(self, pixels: np.ndarray, region: np.ndarray | None, **options: Any) -> Explained:
        """Of a picture that has been read and cropped already."""
        scan = Scan.of(pixels)
        return self.explain_judged(scan, region, list(self.judge([(scan, region)])), options)

    @property
    def task(self) -> Task:
        return TASKS[self.card.task]

    @cached_property
    def predictor(self) -> Predictor:
        members = [self.task.predictor(self.card.classes, member) for member in self.members]
        return members[0] if len(members) == 1 else Ensemble(members, self.card.shares)

    def open(
        self, image: Picture, mask: Picture | None, spacing: float | None = None
    ) -> tuple[Scan, np.ndarray | None]:
        """The first of a prediction's three steps, which the service takes in turns."""
        scan = self.read(image)
        scan.check_use()
        scan = cropped(scan, self.card.crop)
        region = None if mask is None else _region(mask, scan)
        if region is not None:
            self.predictor.check_size_of(region)
        elif not self.region_model:
            self.predictor.check_region(region)
        return replace(scan, viewport=scan.viewport.with_spacing(spacing)), region

    def judge(self, cases: Sequence[tuple[Scan, np.ndarray | None]]) -> Iterator[Judged]:
        """Every frame of the opened cases."""
        frames = ((scan.viewport.cut(frame), region) for scan, region in cases for frame in scan.frames)
        familiarity = self.card.familiarity
        while batch := list(islice(frames, _BATCH)):
            images, regions = zip(*batch, strict=True)
            outputs, findings = self._outputs(images, regions)
            looks = np.array([self.predictor.appearance(image) for image in images])
            flags = familiarity.flags(looks).tolist() if familiarity else repeat(None)
            yield from map(Judged, outputs, flags, findings)

    def outputs_of(self, samples: Sequence[Sample]) -> list[Output]:
        """Calibrated, and with the regions that the samples have."""
        return [raw.calibrated(self.card.calibration) for raw in self.predictor.predict_samples(samples)]

    def answer(self, scan: Scan, region: np.ndarray | None, judged: Sequence[Judged]) -> Prediction:
        viewport, card = scan.viewport, self.card

        def call(one: Judged) -> FrameCall:
            placed = one.output.placed(viewport)
            details = {name: getattr(placed, name) for name in placed.details}
            if one.finding:
                parts = parts_of(one.finding.placed(viewport), card.region_classes)
                details["regions_of_interest"] = [part.measured(viewport) for part in parts]
            uncertainty = round(placed.uncertainty, 4)
            return FrameCall(placed.label, placed.probabilities, one.unfamiliar, uncertainty=uncertainty, **details)

        whole, frames, frame = judged[0], None, None
        if len(judged) > 1:
            whole, frame = self._judge_clip(scan, region, judged)
            frames = list(map(call, judged))
        outlined = (whole.finding or whole.output).placed(viewport)
        return Prediction(
            **vars(call(whole)),
            model=card.name,
            version=card.version,
            frames=frames,
            frame=frame,
            outlined=Outlined(outlined, card.region_classes or card.classes.names),
        )

    def explain_judged(
        self, scan: Scan, region: np.ndarray | None, judged: Sequence[Judged], options: Mapping[str, Any]
    ) -> Explained:
        asked, names = parse(ExplainOptions, options), self.card.classes.names
        if asked.label is not None and asked.label not in names:
            raise InputError(f"label: the model has no class '{asked.label}' to explain. {suggest(asked.label, names)}")
        if (asked.frame or 0) >= len(scan.frames):
            raise InputError(f"frame: the file's frames are numbered 0 to {len(scan.frames) - 1}")
        prediction = self.answer(scan, region, judged)
        index = (prediction.frame or 0) if asked.frame is None else asked.frame
        (output, _, finding), pixels, found = judged[index], scan.frames[index], []
        if not isinstance(output, Ungraded):
            if output.label_to_explain and not asked.label:
                asked = asked.model_copy(update={"label": prediction.label})
            region = found_region(finding, self.card.region_classes) if finding else region
            whole_model = self.predictor if isinstance(self.predictor, Ensemble) else Ensemble([self.predictor])
            found = self.predictor.explain(scan.viewport.cut(pixels), region, output, asked, whole_model)
        explanations = [explanation.placed(scan.viewport) for explanation in found]
        return Explained(prediction, explanations, asked.alpha, index if len(judged) > 1 else None, pixels)

    def _judge_clip(self, scan: Scan, region: np.ndarray | None, judged: Sequence[Judged]) -> tuple[Judged, int]:
        """Its verdict, and the frame that speaks most for it."""
        outputs, flags, findings = zip(*judged, strict=True)
        output, frame = self.task.scoring.output.of_clip(outputs)
        if (count := self.predictor.frames_a_clip) and not isinstance(output, Ungraded):
            graded = [index for index, one in enumerate(outputs) if not isinstance(one, Ungraded)]
            taken = [index for index in scan.spaced(count) if index in graded] or [frame]
            images = [scan.viewport.cut(scan.frames[index]) for index in taken]
            found = (findings[index] for index in taken)
            regions = [found_region(one, self.card.region_classes) if one else region for one in found]
            output = self.predictor.predict_clip(images, regions).calibrated(self.card.calibration)
            frame = max(graded, key=lambda index: outputs[index].probabilities[output.label])
        return Judged(output, None if None in flags else 2 * sum(flags) > len(flags), findings[frame]), frame

    def _outputs(
        self, images: Sequence[np.ndarray], given: Sequence[np.ndarray | None]
    ) -> tuple[list[Output], list[Output | None]]:
        """Each image's calibrated output, and what the region model found where no region was given."""
        regions, findings = list(given), dict[int, Output]()
        if self.region_model and (bare := [row for row, region in enumerate(given) if region is None]):
            found, _ = self.region_model._outputs([images[row] for row in bare], [None] * len(bare))
            findings = dict(zip(bare, found, strict=True))
            for row, finding in findings.items():
                regions[row] = found_region(finding, self.card.region_classes)
        rows = [row for row, region in enumerate(regions) if region is not None or row not in findings]
        raw = self.predictor.predict([images[row] for row in rows], [regions[row] for row in rows]) if rows else []
        outputs: list[Output] = [Ungraded.among(self.card.classes)] * len(images)
        for row, output in zip(rows, raw, strict=True):
            outputs[row] = output.calibrated(self.card.calibration)
        return outputs, [findings.get(row) for row in range(len(images))]


def _plain(picture: Picture) -> bytes | np.ndarray:
    if isinstance(picture, Image.Image):
        upright = ImageOps.exif_transpose(picture)
        return np.asarray(upright if upright.mode.startswith(("I", "F")) else upright.convert("RGB"))
    return picture if isinstance(picture, bytes | np.ndarray) else read_source(os.fspath(picture))


def _region(mask: Picture, scan: Scan) -> np.ndarray:
    given = _plain(mask)
    region = read_mask(given) if isinstance(given, bytes) else as_region(given)
    if region.shape != scan.frames[0].shape[:2]:
        raise InputError("the mask and the image differ in size; export them at the same size")
    if not scan.viewport.cut(region).any():
        raise InputError("the mask marks no region of the picture")
    return without_specks(scan.viewport.cut(region))
