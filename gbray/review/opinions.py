"""What a reading says is in its picture, and whether several readers say the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from gbray.core.errors import InputError
from gbray.data.source import Entry
from gbray.evaluation.detection import box_iou
from gbray.models.model import Model
from gbray.models.prediction import Prediction
from gbray.review.checks import checked, finds_regions, labels_of
from gbray.review.reading import Reading, Shape
from gbray.tasks.outputs import Masks
from gbray.tasks.outputs.regions import Part, union

_SAME_MARK_IOU = 0.5


@dataclass(frozen=True)
class Opinion:
    reading: Reading
    """With its prediction, if that can be known."""
    frame: int | None
    """A finding in a whole clip lies on the frame where the model showed it."""
    label: str
    """Empty if the reader names no class."""
    marks: tuple[Entry, ...]
    """The reader's own, or else those of the model that the reader let stand."""

    @property
    def is_drawn(self) -> bool:
        return bool(self.reading.marks)


@dataclass(frozen=True)
class _PartMask:
    part: Part

    def region(self, shape: tuple[int, int]) -> np.ndarray:
        return union([self.part], shape)


def is_segmenter(model: Model) -> bool:
    return model.task.scoring.output is Masks


def opinion_of(reading: Reading, model: Model, image: bytes) -> Opinion:
    """The service keeps no boxes or outlines of a prediction, so the `model` predicts again where they are needed."""
    card, finds = model.card, finds_regions(model.card)
    lacks_marks = finds and reading.marks is None and reading.named_label != card.classes.negative
    # The region of interest that the model was given is not known.
    lacks_prediction = not reading.prediction and not model.predictor.needs_region
    predicted = _predict(model, image, reading.frame) if lacks_marks or lacks_prediction else None
    if predicted and not reading.prediction:
        reading = reading.model_copy(update={"prediction": predicted.label})
        if reading.agree:
            checked(reading, card, None)
    label, frame, marks = reading.named_label, reading.frame, tuple(map(_drawn, reading.marks or ()))
    if finds and reading.marks is not None and not label:
        label = max(reading.marks, key=_area).label if reading.marks else str(card.classes.negative)
    if predicted and lacks_marks and label and predicted.label == reading.prediction != card.classes.negative:
        marks, frame = _left_standing(predicted, reading), predicted.frame if frame is None else frame
    return Opinion(reading, frame, label if label in labels_of(card) else "", marks)


def settle(opinions: Sequence[Opinion], finds: bool) -> Opinion:
    """The opinion that stands for all those of one frame, given the oldest first. No reader is outvoted."""
    labelled = [one for one in opinions if one.label]
    labels = sorted({one.label for one in labelled})
    if not labels:
        raise InputError("no reader names a class")
    if len(labels) > 1:
        raise InputError(f"the readers give different labels: {', '.join(labels)}")
    drawn = [one for one in labelled if one.is_drawn]
    objections = [one for one in opinions if _objects_to(one, labels[0])]
    if 0 < len(objections) < len(opinions) and not (finds and drawn):
        raise InputError(f"one reader accepts '{labels[0]}', and another disagrees without a correction")
    marked = [one for one in labelled if one.marks]
    if finds and not all(_mark_the_same(one.marks, other.marks) for one, other in combinations(marked, 2)):
        raise InputError("the readers mark different findings")
    return (drawn or marked or labelled)[-1]


def _predict(model: Model, image: bytes, frame: int | None) -> Prediction:
    scan, _ = model.open(image, None)
    if frame is not None:
        scan = replace(scan, frames=[scan.frames[frame]])
    return model.answer(scan, None, list(model.judge([(scan, None)])))


def _drawn(mark: Shape) -> Entry:
    outlines = (tuple(np.ravel(mark.outline).tolist()),) if mark.outline else ()
    return Entry("", mark.label, box=mark.bounds, outlines=outlines)


def _left_standing(predicted: Prediction, reading: Reading) -> tuple[Entry, ...]:
    """The model's marks, if the reader agrees, or corrects nothing but their one class."""
    if predicted.outlined and predicted.has_mask:
        found = tuple(map(_outlined, predicted.outlined.output.parts))
    else:
        found = tuple(_boxed(one.label, one.box) for one in predicted.detections or ())
    if reading.agree:
        return found
    if reading.label != reading.prediction and len({mark.label for mark in found}) == 1:
        return tuple(replace(mark, label=reading.label) for mark in found)
    return ()


def _outlined(part: Part) -> Entry:
    rows, columns = part.place
    return replace(_boxed(part.label, [columns.start, rows.start, columns.stop, rows.stop]), packed=_PartMask(part))


def _boxed(label: str, box: Sequence[float]) -> Entry:
    x0, y0, x1, y1 = box
    return Entry("", label, box=(x0, y0, x1, y1), may_overhang=True)


def _area(mark: Shape) -> float:
    x0, y0, x1, y1 = mark.bounds
    return (x1 - x0) * (y1 - y0)


def _objects_to(opinion: Opinion, label: str) -> bool:
    reading = opinion.reading
    offers_nothing = opinion.label in ("", reading.prediction) and not opinion.is_drawn
    return not reading.agree and offers_nothing and reading.prediction in ("", label)


def _mark_the_same(first: Sequence[Entry], second: Sequence[Entry]) -> bool:
    """Whether each mark of either has one of its class in the same place in the other."""
    overlaps = box_iou(np.array([mark.box for mark in first]), np.array([mark.box for mark in second]))
    same_class = np.equal.outer([mark.label for mark in first], [mark.label for mark in second])
    matches = same_class & (overlaps >= _SAME_MARK_IOU)
    return bool(matches.any(0).all() and matches.any(1).all())
