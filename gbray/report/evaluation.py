"""`gbray evaluate`: a frozen model on another site's data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from gbray.core import storage
from gbray.core.errors import InputError, suggest
from gbray.core.hashing import hash_values
from gbray.core.options import Options, parse
from gbray.data.audit.copies import link_patients
from gbray.data.audit.findings import audit
from gbray.data.dataset import DataError, Dataset, Problem, Sample
from gbray.data.source import Source
from gbray.data.tables import folded, to_csv
from gbray.models.finding import with_found_region
from gbray.models.model import Model
from gbray.report.errors import MOST_ERRORS, show_error
from gbray.report.files import count_table, shared_plots, shared_tables
from gbray.report.out import check_evaluation_out, naming_problems, write_evaluation
from gbray.report.page import figure_files, render
from gbray.report.summary import Evaluation
from gbray.report.testing import Case, Scorer, unfamiliar_share
from gbray.tasks.classes import Classes
from gbray.tasks.outputs import Ungraded

_PICTURE = "the model has learned from this picture, or from a near copy"
_ID = "the model has learned from a patient with this id (set same_ids=false if these are other people)"
_NO_REGION = "the model needs a region of interest; add a mask"
_RELATED = "the model has learned from another picture of this patient"


class EvaluateOptions(Options):
    data: Source
    labels: dict[str, str] = Field(default_factory=dict)
    """The model's name for each class that this data calls otherwise."""
    same_ids: bool = True
    """Whether an id that the model has seen means the same person here."""


def evaluate_model(model: Model, document: Mapping[str, Any], out: str | None) -> Evaluation:
    options = parse(EvaluateOptions, document)
    key = hash_values(model.key, model.card.calibration.model_dump(), options.model_dump())[:12]
    out = storage.resolve(out or str(storage.home() / "evaluations" / key))
    check_evaluation_out(out, options.data)
    with naming_problems(out):
        return _evaluate(model, options, out)


def _evaluate(model: Model, options: EvaluateOptions, out: str) -> Evaluation:
    card, task = model.card, model.task
    scale = options.data.pixel_scale or card.pixel_scale
    loaded = task.load(options.data.model_copy(update={"pixel_scale": scale, "crop": options.data.crop or card.crop}))
    if model.predictor.takes_images != (loaded.samples[0].features is None):
        raise InputError(f"This model takes {'images' if model.predictor.takes_images else 'a table of features'}.")
    dataset = _relabelled(loaded, card.classes, options.labels)
    seen = _seen(model, dataset, options.same_ids)
    tested = [index for index in range(len(dataset.samples)) if index not in seen]
    if not tested:
        raise InputError(f"No image is left to test on: {'; '.join(sorted(set(seen.values())))}.")
    cases, scorer = _cases(model, dataset, tested), Scorer(task.scoring(card.classes), dataset, tested)
    summary = Evaluation(
        name=card.name,
        version=card.version,
        task=card.task,
        out=out,
        metric=task.scoring.metric,
        positive=card.classes.positive,
        split_by="patient" if dataset.has_patients else "image",
        test=scorer.figures(cases),
        confusion=scorer.confusion(cases),
        unfamiliar=unfamiliar_share(cases),
        sites=scorer.by_site(cases),
        remarks=scorer.remarks,
        unit=scorer.scoring.unit(dataset.samples),
        size_errors=scorer.size_errors(cases),
        region=scorer.regions(cases) if model.region_model else None,
        images=len(tested),
        left_out=len(seen),
    )
    write_evaluation(out, _report(model, scorer, summary, cases, seen))
    return summary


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


def _seen(model: Model, dataset: Dataset, same_ids: bool) -> dict[int, str]:
    """Why each sample that is no fair test is not."""
    samples, reasons = dataset.samples, dict[int, str]()
    for seen in model.seen:
        reasons |= dict.fromkeys(seen.patients_among(samples) if same_ids and dataset.has_patients else (), _ID)
        reasons |= dict.fromkeys(seen.pictures_among(samples), _PICTURE)
    groups = link_patients(samples)
    return dict.fromkeys(np.flatnonzero(np.isin(groups, groups[list(reasons)])).tolist(), _RELATED) | reasons


def _cases(model: Model, dataset: Dataset, tested: list[int]) -> list[Case]:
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


def _report(
    model: Model, scorer: Scorer, summary: Evaluation, cases: list[Case], seen: dict[int, str]
) -> dict[str, bytes]:
    dataset, charts = scorer.dataset, scorer.charts(cases)
    files, checked = figure_files(shared_plots(summary, charts)), audit(dataset)
    left_out = sorted((dataset.samples[index].name, reason) for index, reason in seen.items())
    worst = scorer.worst(cases, MOST_ERRORS) if model.predictor.takes_images else []
    page = render(
        "evaluation.html",
        files,
        private=True,
        summary=summary,
        counts=count_table(dataset, {"tested": [case.index for case in cases], "left out": list(seen)}),
        audit=checked,
        left_out={reason: [name for name, own in left_out if own == reason] for reason in sorted(set(seen.values()))},
        errors=[show_error(model, dataset.samples[case.index], case.output) for case in worst],
    )
    files |= {"left-out.csv": to_csv(["image", "reason"], left_out), "audit.csv": checked.table()}
    files |= {"predictions.csv": scorer.table([], [((), cases)]), "report.html": page.encode()}
    return files | shared_tables(summary, charts)
