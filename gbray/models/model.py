"""A trained model, and the one way from a file to its answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, repeat
from os import PathLike
from typing import Any, NamedTuple, overload

import numpy as np
from PIL import Image
from torch import Tensor

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.core.hashing import hash_values
from gbray.core.notebook import as_html
from gbray.core.options import parse
from gbray.data.dataset import Sample
from gbray.data.pixels.crop import cropped
from gbray.data.pixels.images import as_region, read_mask, without_specks
from gbray.data.pixels.scans import Scan
from gbray.explain import ExplainOptions
from gbray.models.finding import found_region, parts_of
from gbray.models.folder import Card, Contents, folder_files, read_folder
from gbray.models.pictures import Picture, as_content, is_batch
from gbray.models.prediction import Explained, FrameCall, Outlined, Prediction, Shown
from gbray.models.seen import Seen
from gbray.models.tasks import TASKS
from gbray.tasks.ensemble import Ensemble
from gbray.tasks.outputs import Output, Ungraded
from gbray.tasks.predictor import Predictor
from gbray.tasks.readings import counted
from gbray.tasks.task import Task
from gbray.tasks.weights import Weights

_BATCH = 32


class Judged(NamedTuple):
    """Of one frame."""

    output: Output
    """Calibrated."""
    unfamiliar: bool | None
    finding: Output | None = None
    """What the region model said, where the caller gave no mask."""


@dataclass(frozen=True, repr=False)
class Model:
    card: Card
    members: tuple[Weights, ...]
    region_model: "Model | None" = None
    """The segmenter or detector that finds its region of interest."""

    def __repr__(self) -> str:
        classes, members = ", ".join(self.card.classes.names), counted(len(self.members), "member")
        return f"<Model {self.title}: {self.card.task} ({classes}), {members}>"

    def _repr_html_(self) -> str:
        card = self.card
        rows = [["task", card.task], ["classes", ", ".join(card.classes.names)], ["members", str(len(self.members))]]
        if card.calibration.threshold is not None:
            rows.append(["threshold", f"{card.calibration.threshold:.3f}"])
        if self.predictor.needs_region:
            rows.append(["region of interest", "it finds its own" if self.region_model else "it needs a mask"])
        if card.test and (figure := card.test.figures.get(metric := self.task.scoring.metric)):
            tested = "cross-validated" if card.test.cross_validated else "tested"
            rows.append([metric, f"{figure['value']:.3f}, {tested} on {counted(card.test.images, 'image')}"])
            rows.append(["95% interval", f"{figure['low']:.3f} to {figure['high']:.3f}"])
        return as_html(f"Model {self.title}", rows)

    @property
    def title(self) -> str:
        return f"'{self.card.name}'" + (f" version {self.card.version}" if self.card.version else "")

    @classmethod
    def load(cls, folder: str) -> "Model":
        return cls.of(read_folder(folder))

    @classmethod
    def of(cls, contents: Contents) -> "Model":
        return cls(contents.card, contents.members, contents.region_model and cls.of(contents.region_model))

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

    @property
    def details(self) -> tuple[str, ...]:
        """The attributes that hold its predictions' findings."""
        return ("regions_of_interest",) if self.region_model else self.task.scoring.output.details

    @property
    def draws_outlines(self) -> bool:
        return (self.region_model or self).predictor.draws_outlines

    def with_card(self, **changes: Any) -> "Model":
        return replace(self, card=self.card.model_copy(update=changes))

    def read(self, image: Picture) -> Scan:
        """The frames as this model sees them."""
        return self.predictor.read(as_content(image, self.predictor.takes_images), self.card.pixel_scale)

    @overload
    def predict(self, image: np.ndarray | Tensor, mask: Any = None, spacing: Any = None) -> Any: ...

    @overload
    def predict(  # type: ignore[overload-overlap]
        self,
        image: str | PathLike[str] | bytes | Image.Image,
        mask: Picture | None = None,
        spacing: float | None = None,
    ) -> Prediction: ...

    @overload
    def predict(self, image: Iterable[Picture], mask: Any = None, spacing: Any = None) -> list[Prediction]: ...

    def predict(self, image: Any, mask: Any = None, spacing: Any = None) -> Prediction | list[Prediction]:
        """One prediction for an image, and a list for a list of images or a tensor of (n, channels, height, width).

        `mask` marks the region of interest, for a model that was trained on one. `spacing` is a pixel's width in
        millimetres, for a file that does not state it. With several images, each is one for all, or a list.
        """
        if not is_batch(image):
            return self.predict_many([image], [mask], [spacing])[0]
        images = list(image)
        masks = _for_each(images, "masks", mask, is_batch(mask))
        spacings = _for_each(images, "spacings", spacing, np.ndim(spacing) > 0)
        return self.predict_many(images, masks, spacings)

    def predict_many(
        self, images: Sequence[Picture], masks: Sequence[Picture | None] = (), spacings: Sequence[float | None] = ()
    ) -> list[Prediction]:
        nothing, cases = [None] * len(images), []
        for index, given in enumerate(zip(images, masks or nothing, spacings or nothing, strict=True)):
            try:
                cases.append(self.open(*given))
            except InputError as error:
                if len(images) == 1:
                    raise
                raise InputError(f"the image at index {index}: {error}") from None
        return self.predict_opened(cases)

    def predict_opened(self, cases: Sequence[tuple[Scan, np.ndarray | None]]) -> list[Prediction]:
        """These predictions keep their image, so that they can be drawn."""
        judged, predictions = self.judge(cases), []
        for scan, region in cases:
            prediction = self.answer(scan, region, list(islice(judged, len(scan.frames))))
            predictions.append(self._with_image(prediction, scan, region))
        return predictions

    def explain(
        self, image: Picture, mask: Picture | None = None, spacing: float | None = None, **options: Any
    ) -> Explained:
        """The prediction, with maps of what speaks for it. The options are those of `ExplainOptions`."""
        scan, region = self.open(image, mask, spacing)
        explained = self.explain_judged(scan, region, list(self.judge([(scan, region)])), options)
        return replace(explained, prediction=self._with_image(explained.prediction, scan, region))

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
        scan = self.view(self.read(image), spacing)
        region = None if mask is None else _region(mask, scan)
        if region is not None:
            self.predictor.check_size_of(region)
        elif not self.region_model:
            self.predictor.check_region(region)
        return scan, region

    def view(self, scan: Scan, spacing: float | None, frames: int | None = None) -> Scan:
        """With this model's crop, and ready to have so many of its frames judged, or all."""
        scan.check_use(frames)
        scan = cropped(scan, self.card.crop)
        return replace(scan, viewport=scan.viewport.with_spacing(spacing))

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

    def _with_image(self, prediction: Prediction, scan: Scan, region: np.ndarray | None) -> Prediction:
        if not self.predictor.takes_images:
            return prediction
        used = scan.viewport.paste(region) >= 0.5 if region is not None and self.predictor.reads_regions else None
        return replace(prediction, shown=Shown(scan.frames[prediction.frame or 0], used))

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


def _for_each(images: Sequence[Picture], noun: str, given: Any, is_list: bool) -> list[Any]:
    values = list(given) if is_list else [given] * len(images)
    if len(values) != len(images):
        raise InputError(f"the images and the {noun} differ in number: {len(images)} and {len(values)}")
    return values


def _region(mask: Picture, scan: Scan) -> np.ndarray:
    given = as_content(mask)
    region = read_mask(given) if isinstance(given, bytes) else as_region(given)
    if region.shape != scan.frames[0].shape[:2]:
        raise InputError("the mask and the image differ in size; export them at the same size")
    if not scan.viewport.cut(region).any():
        raise InputError("the mask marks no region of the picture")
    return without_specks(scan.viewport.cut(region))
