"""Whether a reading makes sense for its model and its image."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gbray.core.errors import InputError, suggest
from gbray.data.tables import folded
from gbray.review.reading import Extent, Reading, Shape

if TYPE_CHECKING:
    from gbray.models.folder import Card

_ROUNDING_PIXELS = 0.5


def finds_regions(card: "Card") -> bool:
    """Whether the model is a detector or a segmenter, whose label follows from what it marks."""
    return card.classes.negative is not None


def labels_of(card: "Card") -> list[str]:
    """Every label that an image can have."""
    return [*card.classes.names, *filter(None, [card.classes.negative])]


def checked(reading: Reading, card: "Card", extent: Extent | None) -> Reading:
    """The reading with the model's own spelling of each class. Without an `extent`, the image is not known."""
    reading = _with_known_classes(reading, card)
    _check_consistent(reading, card)
    for mark in reading.marks or ():
        _check_inside(mark, extent)
    if not extent:
        return reading
    if (reading.frame or 0) >= extent.frames:
        raise InputError(f"frame: the file's frames are numbered 0 to {extent.frames - 1}")
    if extent.frames > 1 and reading.frame is None and reading.marks and finds_regions(card):
        raise InputError("frame: marks on a clip need the number of their frame")
    return reading.model_copy(update={"frame": None}) if extent.frames == 1 else reading


def _with_known_classes(reading: Reading, card: "Card") -> Reading:
    from gbray.tasks.outputs import NO_REGION

    labels = labels_of(card)
    answers = [*labels, NO_REGION] if card.region_classes else labels
    prediction = reading.prediction and _class_named(reading.prediction, answers, "prediction")
    label = reading.label and _class_named(reading.label, answers if reading.agree else labels, "label")
    marked = [*card.classes.names, *card.region_classes]
    marks = reading.marks and [
        mark.model_copy(update={"label": _class_named(mark.label, marked, "marks")}) for mark in reading.marks
    ]
    return reading.model_copy(update={"prediction": prediction, "label": label, "marks": marks})


def _class_named(given: str, names: Iterable[str], field: str) -> str:
    known = {folded(name): name for name in names}
    if folded(given) not in known:
        raise InputError(f"{field}: the model has no class '{given}'. {suggest(given, known.values())}")
    return known[folded(given)]


def _check_consistent(reading: Reading, card: "Card") -> None:
    label, prediction = reading.named_label, reading.prediction
    if reading.agree and prediction and label != prediction:
        raise InputError(f"label: the reading agrees with '{prediction}', but its label is '{label}'")
    # A reader may accept the class of a finding, and disagree with its place.
    has_place = reading.marks is not None or (finds_regions(card) and label != card.classes.negative)
    if not reading.agree and label and label == prediction and not has_place:
        raise InputError(f"label: the reading disagrees with '{prediction}', but gives that very label")
    if finds_regions(card) and label and reading.marks is not None:
        marked = {mark.label for mark in reading.marks}
        if label == card.classes.negative and marked:
            raise InputError(f"marks: an image that is '{label}' has none; remove them, or change the label")
        if label != card.classes.negative and label not in marked:
            raise InputError(f"marks: none is of the class '{label}'; mark one, or change the label")


def _check_inside(mark: Shape, extent: Extent | None) -> None:
    x0, y0, x1, y1 = mark.bounds
    overhangs = [-x0, -y0, *([x1 - extent.width, y1 - extent.height] if extent else [])]
    if max(overhangs) > _ROUNDING_PIXELS:
        size = f" of {extent.width} x {extent.height} pixels" if extent else ""
        raise InputError(f"marks: one reaches outside the image{size}")
