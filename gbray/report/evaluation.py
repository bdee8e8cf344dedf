"""`gbray evaluate`: a frozen model on another site's data."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from gbray.core import storage
from gbray.core.hashing import hash_values
from gbray.core.options import parse
from gbray.data.audit.findings import audit
from gbray.data.subgroups import check_subgroups
from gbray.models.model import Model
from gbray.report.external import (
    EvaluateOptions,
    fair_tests,
    left_out_table,
    load_for,
    names_by_reason,
    predict_cases,
    unfair_tests,
)
from gbray.report.files import count_table, shared_plots, shared_tables
from gbray.report.out import check_evaluation_out, naming_problems, write_evaluation
from gbray.report.pages.errors import MOST_ERRORS, show_error
from gbray.report.pages.page import figure_files, render
from gbray.report.subgroups.measuring import measure_subgroups
from gbray.report.summary.evaluation import Evaluation
from gbray.report.testing import Case, Scorer, unfamiliar_share

_NOTHING_MARKED = (
    "No tested image has a mask or a box, so all count as negatives. If they have masks, name the manifest's column "
    "with data.columns.mask."
)


def evaluate_model(model: Model, document: Mapping[str, Any], out: str | None) -> Evaluation:
    options = parse(EvaluateOptions, document)
    key = hash_values(model.key, model.card.calibration.model_dump(), options.model_dump())[:12]
    out = storage.resolve(out or str(storage.home() / "evaluations" / key))
    check_evaluation_out(out, options.data)
    with naming_problems(out):
        return _evaluate(model, options, out)


def _evaluate(model: Model, options: EvaluateOptions, out: str) -> Evaluation:
    card, task = model.card, model.task
    dataset = load_for(model, options)
    check_subgroups(dataset, options.subgroups)
    seen = unfair_tests(model, dataset, options.same_ids)
    tested = fair_tests(dataset, seen)
    cases, scorer = predict_cases(model, dataset, tested), Scorer(task.scoring(card.classes), dataset, tested)
    present = {name for sample in dataset.take(tested) for name in task.scoring.classes_in(sample)}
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
        remarks=[*scorer.remarks, *([] if present else [_NOTHING_MARKED])],
        unit=scorer.scoring.unit(dataset.samples),
        readings=scorer.readings(cases),
        size_errors=scorer.size_errors(cases),
        region=scorer.regions(cases) if model.region_model else None,
        subgroups=measure_subgroups(scorer, cases, options.subgroups),
        images=len(tested),
        left_out=len(seen),
        data=_name_of(options.data.path),
        own_test=card.test,
        absent=tuple(name for name in card.classes.names if name not in present),
    )
    write_evaluation(out, _report(model, scorer, summary, cases, seen))
    return summary


def _name_of(path: str) -> str:
    """With its folder, as many a data set's file is just `manifest.csv`."""
    place = PurePosixPath(storage.resolve(path))
    return "/".join(place.parts[-2:]) if place.suffix else place.name


def _report(
    model: Model, scorer: Scorer, summary: Evaluation, cases: list[Case], seen: dict[int, str]
) -> dict[str, bytes]:
    dataset, charts = scorer.dataset, scorer.charts(cases)
    files, checked = figure_files(shared_plots(summary, charts)), audit(dataset)
    left_out = {dataset.samples[index].name: reason for index, reason in seen.items()}
    worst = scorer.worst(cases, MOST_ERRORS) if model.predictor.takes_images else []
    page = render(
        "evaluation.html",
        files,
        private=True,
        summary=summary,
        counts=count_table(dataset, {"tested": [case.index for case in cases], "left out": list(seen)}),
        audit=checked,
        left_out=names_by_reason(left_out),
        errors=[show_error(model, dataset.samples[case.index], case.output) for case in worst],
    )
    files |= {"left-out.csv": left_out_table(left_out), "audit.csv": checked.table()}
    files |= {"predictions.csv": scorer.table([], [((), cases)]), "report.html": page.encode()}
    return files | shared_tables(summary, charts)
