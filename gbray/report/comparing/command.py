"""From two models and a data set to a results folder."""

from collections.abc import Mapping
from typing import Any

from gbray.core import storage
from gbray.core.hashing import hash_values
from gbray.core.options import parse
from gbray.data.audit.findings import audit
from gbray.data.subgroups import check_subgroups, find_groups
from gbray.data.tables import to_csv
from gbray.models.model import Model
from gbray.report.comparing.disagreements import (
    Disagreement,
    count_disagreements,
    disagreement_table,
    find_disagreements,
    show_disagreements,
)
from gbray.report.comparing.measuring import measure_pair
from gbray.report.comparing.pairing import (
    Readings,
    Side,
    answer_both,
    check_comparable,
    identity,
    read_for_both,
    with_names_of,
)
from gbray.report.comparing.summary import DIRECTION, ComparedGroup, ComparedModel, ModelComparison
from gbray.report.external import EvaluateOptions, left_out_table, names_by_reason
from gbray.report.files import count_table
from gbray.report.out import check_evaluation_out, naming_problems, write_evaluation
from gbray.report.pages.page import render
from gbray.report.summary.figures import Figures, figure_table
from gbray.report.testing import unfamiliar_share
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Ungraded
from gbray.tasks.readings import share_of


def compare_models(
    a: Model, b: Model, references: tuple[str, str], document: Mapping[str, Any], out: str | None
) -> ModelComparison:
    """`references` are what the user called the models."""
    options = parse(EvaluateOptions, document)
    check_comparable(a, b)
    b = with_names_of(a, b)
    key = hash_values(identity(a), identity(b), options.model_dump())[:12]
    out = storage.resolve(out or str(storage.home() / "evaluations" / key))
    check_evaluation_out(out, options.data, "comparison")
    with naming_problems(out):
        readings = read_for_both(a, b, options)
        headings = check_subgroups(readings.a, options.subgroups)
        sides = answer_both(a, b, readings)
        found = find_disagreements(*sides)
        summary = _summary(*sides, references, readings, found, headings, out)
        write_evaluation(out, _files(*sides, summary, readings, found), "comparison")
    return summary


def _summary(
    a: Side,
    b: Side,
    references: tuple[str, str],
    readings: Readings,
    found: list[Disagreement],
    headings: list[str],
    out: str,
) -> ModelComparison:
    measured = measure_pair(a, b, readings.tested)
    figures = measured.figures
    return ModelComparison(
        out=out,
        # Only a classifier and a model of bags can differ in this.
        metric=a.scoring.metric if a.scoring.metric == b.scoring.metric else LabelScoring.metric,
        positive=a.scoring.classes.positive,
        unit=a.scoring.unit(a.dataset.samples),
        images=figures.images,
        patients=figures.patients,
        left_out=len(readings.left_out),
        same_model=identity(a.model) == identity(b.model),
        a=_described(a, references[0], figures.a),
        b=_described(b, references[1], figures.b),
        difference=figures.difference,
        findings=measured.findings,
        disagreements=count_disagreements(found),
        subgroups={heading: _groups(a, b, heading) for heading in headings},
        remarks=[*a.scorer(readings.tested).remarks, *_unlike_settings(a, b), *_ungraded("A", a), *_ungraded("B", b)],
    )


def _described(side: Side, reference: str, test: Figures) -> ComparedModel:
    card, cases = side.model.card, list(side.cases.values())
    confusion = side.scorer(list(side.cases)).confusion(cases)
    return ComparedModel(reference, card.name, card.version, card.task, test, confusion, unfamiliar_share(cases))


def _groups(a: Side, b: Side, heading: str) -> dict[str, ComparedGroup]:
    groups = find_groups(a.dataset, heading, list(a.cases))
    return {name: measure_pair(a, b, indices).figures for name, indices in groups.items()}


def _unlike_settings(a: Side, b: Side) -> list[str]:
    ours, theirs, remarks = a.model.card.classes, b.model.card.classes, []
    if ours.positive != theirs.positive:
        remarks.append(f"Both are scored with A's positive class, '{ours.positive}'. B's own is '{theirs.positive}'.")
    if ours.patient_rule != theirs.patient_rule:
        remarks.append(f"Both are scored with A's patient_rule, {ours.patient_rule}. B's own is {theirs.patient_rule}.")
    if a.dataset.crop != b.dataset.crop:
        remarks.append("The models crop the images differently, and each is judged on the part that it sees.")
    if a.model.needs_mask != b.model.needs_mask:
        helped, other = "AB" if a.model.needs_mask else "BA"
        remarks.append(f"Model {helped} was given each image's marked region, which model {other} does without.")
    return remarks


def _ungraded(letter: str, side: Side) -> list[str]:
    count = sum(isinstance(case.raw, Ungraded) for case in side.cases.values())
    images = share_of(count, len(side.cases), "image")
    return [f"Model {letter} found no region of interest in {images}, which count as wrong calls."] if count else []


def _files(
    a: Side, b: Side, summary: ModelComparison, readings: Readings, found: list[Disagreement]
) -> dict[str, bytes]:
    dataset, checked = a.dataset, audit(a.dataset)
    unused = [index for index in range(len(dataset.samples)) if index not in a.cases]
    page = render(
        "comparison.html",
        {},
        private=True,
        summary=summary,
        counts=count_table(dataset, {"tested": readings.tested, "left out": unused}),
        audit=checked,
        left_out=names_by_reason(readings.left_out),
        shown=show_disagreements(a, b, found) if a.model.predictor.takes_images else [],
    )
    figures = {"A": summary.a.test, "B": summary.b.test, DIRECTION: summary.difference}
    files = {
        "summary.json": summary.to_json().encode(),
        "report.html": page.encode(),
        "metrics.csv": to_csv(*figure_table("model", figures)),
        "disagreements.csv": disagreement_table(dataset, found),
        "left-out.csv": left_out_table(readings.left_out),
        "audit.csv": checked.table(),
    }
    for letter, side in (("a", a), ("b", b)):
        files[f"predictions-{letter}.csv"] = side.scorer(readings.tested).table([], [((), list(side.cases.values()))])
    return files
