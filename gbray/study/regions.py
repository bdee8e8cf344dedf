"""The regions of interest that a study's region model finds in its test images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gbray.core.errors import InputError, suggest
from gbray.data.dataset import Dataset, Problem, Sample
from gbray.models.finding import with_found_region
from gbray.models.model import Model
from gbray.study.config.spec import Study
from gbray.tasks.outputs import Output
from gbray.tracking.locate import load_model

TestSet = tuple[int, ...]

_NOT_TRAINED_ON = "the image has no mask, and the region model supplies none, so nothing is trained on it"


@dataclass(frozen=True)
class FoundRegions:
    """A test image is graded as a copy of itself that has the found region for its mask."""

    models: dict[TestSet, Model]
    """The empty test set is that of the refit on all the data."""
    classes: tuple[str, ...]
    drawn: frozenset[int]
    """The samples that came with a region of their own."""
    copies: tuple[Sample, ...]
    places: dict[TestSet, dict[int, int]]
    """By sample, where its copy stands if all copies follow the data set's samples. It has none without a region."""

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        models: dict[TestSet, Model],
        classes: tuple[str, ...],
        findings: Mapping[TestSet, Sequence[Output]],
    ) -> "FoundRegions":
        copies, places = list[Sample](), {test: dict[int, int]() for test in models}
        for test, own in findings.items():
            for index, finding in zip(test, own, strict=True):
                if copy := with_found_region(dataset.samples[index], finding, classes):
                    places[test][index] = len(dataset.samples) + len(copies)
                    # Where a patient's images make one bag, the copies must not join the originals.
                    copies.append(replace(copy, patient=f"{copy.patient}\0found"))
            if test and not places[test]:
                raise InputError(
                    f"params.region: the model finds no region in any of a test set's {len(test)} images. "
                    "It needs to have learned from images like these, and for long enough."
                )
        drawn = frozenset(index for index, sample in enumerate(dataset.samples) if sample.marks)
        return cls(models, classes, drawn, tuple(copies), places)

    def to_test(self, test: TestSet) -> tuple[int, ...]:
        """The copies, and then the samples with regions of their own, which show what finding them costs."""
        return (*self.places[test].values(), *(index for index in test if index in self.drawn))


def load_region_model(study: Study) -> tuple[Model | None, tuple[str, ...]]:
    """The one that the study names, with the classes that make up the region."""
    reference, wanted = study.region.region, study.region.region_classes
    if not isinstance(reference, str) or study.region_study:
        return None, ()
    model = load_model(reference)
    details, names = model.task.scoring.output.details, model.card.classes.names
    if not details:
        raise InputError(f"params.region: it needs a segmenter or a detector, and this is a {model.card.task} model.")
    for name in (name for name in wanted if name not in names):
        raise InputError(f"params.region_classes: the region model has no class '{name}'. {suggest(name, names)}")
    # A detector's classes are kinds of lesion, but a segmenter's may be an organ and a tool.
    if not wanted and len(names) > 1 and "regions" in details:
        raise InputError(
            f"params.region: the model outlines {', '.join(names)}. Say which of them to grade, as in "
            f"params.region_classes=[{names[0]}]."
        )
    return model, wanted or names


def ask_region_model(
    model: Model, classes: tuple[str, ...], dataset: Dataset, tests: Sequence[TestSet]
) -> tuple[Dataset, FoundRegions]:
    """The data set with a found region for each sample that lacks its own, and the test sets' regions."""
    bare = [index for index, sample in enumerate(dataset.samples) if not sample.marks]
    asked = sorted({*bare, *(index for test in tests for index in test)})
    findings = dict(zip(asked, model.outputs_of(dataset.take(asked)), strict=True))
    by_test = {test: [findings[index] for index in test] for test in tests}
    found = FoundRegions.of(dataset, dict.fromkeys([*tests, ()], model), classes, by_test)
    samples = list(dataset.samples)
    for index in bare:
        samples[index] = with_found_region(samples[index], findings[index], classes) or samples[index]
    return replace(dataset, samples=tuple(samples)), found


def without_regions(dataset: Dataset) -> list[Problem]:
    return [Problem(_NOT_TRAINED_ON, sample.name, None, "warning") for sample in dataset.samples if not sample.marks]


def too_few_regions(dataset: Dataset) -> list[Problem]:
    """Where the images without one leave a class too few patients to learn from."""
    images = Counter(sample.label for sample in dataset.samples)
    bare = Counter(sample.label for sample in dataset.samples if not sample.marks)
    label = max(bare, key=lambda name: bare[name] / images[name])
    cause = (
        f"params.region: only images with a region are trained on, and {bare[label]} of the {images[label]} that are "
        f"labelled '{label}' have none. Give them masks. If they show nothing to mark, leave them out or use "
        "task=detect."
    )
    return [Problem(cause)]
