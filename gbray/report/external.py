"""A frozen model meets new data, in `gbray evaluate` and in `gbray compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from gbray.core.errors import InputError, suggest
from gbray.core.options import Options
from gbray.data.audit.copies import link_patients
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.data.source import Source
from gbray.data.subgroups import Headings
from gbray.data.tables import folded, to_csv
from gbray.models.finding import with_found_region
from gbray.models.model import Model
from gbray.report.testing import Case
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Ungraded

_PICTURE = "{} has learned from this picture, or from a near copy"
_ID = "{} has learned from a patient with this id (set same_ids=false if these are other people)"
_RELATED = "{} has learned from another picture of this patient"
_NO_REGION = "the model needs a region of interest; add a mask"


class EvaluateOptions(Options):
    data: Source
    labels: dict[str, str] = Field(default_factory=dict)
    """The model's name for each class that this data calls otherwise."""
    same_ids: bool = True
    """Whether an id that the model has seen means the same person here."""
    subgroups: Headings = ()


def source_for(model: Model, source: Source) -> Source:
    """With the model's own crop and scale, unless the user sets others."""
    card = model.card
    return source.model_copy(
        update={"pixel_scale": source.pixel_scale or card.pixel_scale, "crop": source.crop or card.crop}
    )


def load_for(model: Model, options: EvaluateOptions) -> Dataset:
    """The data as this model reads it, with its names for the classes."""
    loaded = model.task.load(source_for(model, options.data))
    if model.predictor.takes_images != (loaded.samples[0].features is None):
        raise InputError(f"This model takes {'images' if model.predictor.takes_images else 'a table of features'}.")
    return _relabelled(loaded, model.card.classes, options.labels)


def unfair_tests(model: Model, dataset: Dataset, same_ids: bool, title: str = "the model") -> dict[int, str]:
    """Why each sample that is no fair test is not."""
    samples, reasons = dataset.samples, dict[int, str]()
    for seen in model.seen:
        reasons |= dict.fromkeys(seen.patients_among(samples) if same_ids and dataset.has_patients else (), _ID)
        reasons |= dict.fromkeys(seen.pictures_among(samples), _PICTURE)
    groups = link_patients(samples)
    related = dict.fromkeys(np.flatnonzero(np.isin(groups, groups[list(reasons)])).tolist(), _RELATED)
    return {index: reason.format(title) for index, reason in (related | reasons).items()}


def fair_tests(dataset: Dataset, unfair: Mapping[int, str]) -> list[int]:
    tested = [index for index in range(len(dataset.samples)) if index not in unfair]
    if not tested:
        raise InputError(f"No image is left to test on: {'; '.join(sorted(set(unfair.values())))}.")
    return tested


def names_by_reason(left_out: Mapping[str, str]) -> dict[str, list[str]]:
    """From the reason for each image's name."""
    reasons = sorted(set(left_out.values()))
    return {reason: sorted(name for name, own in left_out.items() if own == reason) for reason in reasons}


def left_out_table(left_out: Mapping[str, str]) -> bytes:
    return to_csv(["image", "reason"], sorted(left_out.items()))


def predict_cases(model: Model, dataset: Dataset, tested: Sequence[int]) -> list[Case]:
    samples, predictor, card = dataset.take(tested), model.predictor, model.card
    problems = model.task.scoring(card.classes).contradictions(samples)
    if model.needs_mask:
        problems += [Problem(_NO_REGION, sample.name) for sample in samples if not sample.marks]
    if problems:
        raise DataError(problems)
    flags = (
        card.familiarity.flags(predictor.appearances(samples)).tolist() if card.familiarity else [None] * len(samples)
    )
    located: Sequence[Sample | None] = samples
    if model.region_model:
        findings = model.region_model.outputs_of(samples)
        located = [with_found_region(*pair, card.region_classes) for pair in zip(samples, findings, strict=True)]
    raw = iter(predictor.predict_samples([sample for sample in located if sample]))
    marked = [sample for sample in samples if sample.marks] if model.region_model else []
    drawn, cases = dict(zip(marked, predictor.predict_samples(marked), strict=True)), []
    for index, sample, found, flag in zip(tested, samples, located, flags, strict=True):
        case = Case.of(index, next(raw) if found else Ungraded.among(card.classes), card.calibration, flag)
        if sample in drawn:
            case = case.beside(Case.of(index, drawn[sample], card.calibration, flag), sample, found)
        cases.append(case)
    return cases


def _relabelled(dataset: Dataset, classes: Classes, renames: Mapping[str, str]) -> Dataset:
    """Classes are matched by name. For a detector, any label without lesions is the negative class."""
    known = {folded(name): name for name in (*classes.names, classes.negative) if name}
    own = {folded(label) for one in dataset.samples for label in (one.label, *(mark.label for mark in one.marks))}
    for theirs, ours in renames.items():
        if folded(theirs) not in own:
            raise InputError(f"labels.{theirs}: the data has no such class. {suggest(theirs, own)}")
        if folded(ours) not in known:
            raise InputError(f"labels.{theirs}: the model has no class '{ours}'. {suggest(ours, known.values())}")
    names = known | {folded(theirs): known[folded(ours)] for theirs, ours in renames.items()}

    def name_of(label: str, fallback: str | None = None) -> str:
        if name := names.get(folded(label), fallback):
            return name
        raise InputError(
            f"The model has no class '{label}'. Say which of {', '.join(known.values())} it is with "
            f"labels.{label}=NAME, or take those images out of the data."
        )

    def renamed(sample: Sample) -> Sample:
        label = name_of(sample.label, None if sample.marks else classes.negative)
        return replace(sample.with_classes(name_of), label=label)

    return replace(dataset, samples=tuple(map(renamed, dataset.samples)))
