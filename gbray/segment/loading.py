"""A data set as a segmenter takes it: the classes are those of the regions, and sizes have one unit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.tasks.outputs import NO_REGION
from gbray.tasks.trainer import INNER_FOLDS

FOREGROUND = "foreground"

_NARROWEST_MILLIMETRES = 10
_FEWEST_NEGATIVES = 10
_ALWAYS_A_REGION = (
    "Images without a region: {}. From so few, a model learns that there always is one, so it cannot tell whether an "
    "image is normal. Add such images if it must."
)
_UNMARKED = "the image has no region, though others of its label have, and counts as a negative; check its mask"
_JOINED = (
    "the image has masks with different labels, and they are learned as one class; to tell them apart, "
    "give it one mask with a value for each, and set data.mask_classes"
)
_NO_SPACING = "the image has no spacing, though others have, so all sizes are in pixels; add a 'spacing' column"
_NARROW = (
    "By its spacing, a typical image is {:.1f} mm wide. If the spacing column is in centimetres, "
    "set data.spacing_unit=cm."
)


def load_regions(source: Source) -> Dataset:
    try:
        return as_regions(load_dataset(source))
    except DataError as error:
        raise DataError(error.problems, error.usable and as_regions(error.usable)) from None


def as_regions(dataset: Dataset) -> Dataset:
    """An image's own label, such as a diagnosis, goes on to balance the split and does nothing else."""
    samples = list(dataset.samples)
    marked = {sample.label for sample in samples if sample.marks}
    remarks = [
        Problem(_UNMARKED, one.name, None, "warning") for one in samples if not one.marks and one.label in marked
    ]
    if not dataset.names_regions:
        remarks += [Problem(_JOINED, sample.name, None, "warning") for sample in samples if len(sample.masks) > 1]
        samples = [sample.with_classes(lambda _: FOREGROUND) for sample in samples]
    joined = _rare_diagnoses(samples)
    samples = [replace(one, label=_largest_class(one), stratum=joined.get(one.label, one.label)) for one in samples]
    if samples and (negatives := sum(not sample.marks for sample in samples)) < _FEWEST_NEGATIVES:
        remarks.append(Problem(_ALWAYS_A_REGION.format(negatives), severity="warning"))
    unmeasured = [sample for sample in samples if not sample.viewport.spacing]
    if 0 < len(unmeasured) < len(samples):
        remarks += [Problem(_NO_SPACING, sample.name, None, "warning") for sample in unmeasured]
        samples = [replace(sample, viewport=replace(sample.viewport, spacing=None)) for sample in samples]
    elif samples and not unmeasured:
        remarks += _implausible_spacing(samples)
    return replace(dataset, samples=tuple(samples), remarks=(*dataset.remarks, *remarks))


def _rare_diagnoses(samples: Sequence[Sample]) -> dict[str, str]:
    """Each with the commonest, which it joins. Alone it would all go to training, and leave fewer inner folds."""
    classes = {label for sample in samples for _, label in sample.marks}
    patients = Counter(label for label, _ in sorted({(one.label, one.patient) for one in samples if one.marks}))
    rare = [label for label in patients if patients[label] < INNER_FOLDS and label not in classes]
    return {label: max(patients, key=patients.__getitem__) for label in rare}


def _largest_class(sample: Sample) -> str:
    if len(sample.masks) > 1:
        return max(sample.masks, key=lambda label: sample.mask_of(label).sum())
    return next((label for _, label in sample.marks), NO_REGION)


def _implausible_spacing(samples: Sequence[Sample]) -> list[Problem]:
    width = median(sample.viewport.size[0] * sample.viewport.seen_pixel for sample in samples)
    return [Problem(_NARROW.format(width), severity="warning")] if width < _NARROWEST_MILLIMETRES else []
