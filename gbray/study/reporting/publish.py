"""A concluded study's last step: its files, its registered model and its figures in MLflow."""

from dataclasses import replace

from gbray.core.errors import SetupError, StudyFailedError
from gbray.models.folder import OwnTest, folder_files
from gbray.report.files import count_table, shared_plots, shared_tables, split_table
from gbray.report.out import write_result
from gbray.report.pages.page import figure_files, render
from gbray.report.summary.learning_curve import LearningCurve
from gbray.report.summary.study import Summary
from gbray.study.clock import Clock
from gbray.study.planning.schedule import Schedule
from gbray.study.reporting import figures, writing
from gbray.study.reporting.checklist import checklist
from gbray.study.reporting.learning_curve import curve_files
from gbray.study.reporting.methods import Methods
from gbray.study.reporting.results import Results
from gbray.study.reporting.suspects import find_suspects, suspect_pictures
from gbray.study.tracker import Tracker

FAILURES = "failures.txt"
STOPPED_EARLY = "Ray stopped before the study was complete. Run the same command to resume."


def publish(schedule: Schedule, tracker: Tracker, out: str, clock: Clock, curve: LearningCurve | None) -> Summary:
    plan = schedule.plan
    if plan.outcome is None:
        raise StudyFailedError(STOPPED_EARLY)
    tracker.describe_winner(plan.outcome)
    results = Results(plan, plan.outcome)
    summary = replace(results.summary(tracker.run.id, out, schedule.counts), learning_curve=curve)
    written = Methods(results, summary)
    if written.record.threshold and not written.record.threshold.is_supported:
        summary = replace(summary, remarks=[*summary.remarks, written.threshold()])
    tested = len({index for split in plan.inputs.splits for index in split.test})
    own_test = OwnTest(figures=summary.test, images=tested, cross_validated=summary.cross_validated, unit=summary.unit)
    card, model = writing.model_card(results, summary, results.winner), results.winner.with_card(test=own_test)
    version = tracker.run.register(summary, model, writing.as_description(card))
    summary = replace(summary, model_uri=f"models:/{summary.name}/{version}")
    files, shared_page = _report(results, summary, card, clock)
    model = model.with_card(version=version)
    files |= {f"model/{name}": content for name, content in folder_files(model.contents).items()}
    if schedule.tracebacks:
        files[FAILURES] = failures_text(schedule)
    try:
        write_result(out, "study", files, key=plan.inputs.key)
    except OSError as error:
        raise SetupError(f"Cannot write the results to {out}: {error}") from None
    tracker.mark_choices(plan.outcome)
    tracker.run.finish(summary, shared_page)
    return summary


def failures_text(schedule: Schedule) -> bytes:
    return "\n".join(schedule.tracebacks).encode()


def _report(results: Results, summary: Summary, card: dict[str, str], clock: Clock) -> tuple[dict[str, bytes], str]:
    """The files for `--out`, and the page without patients' images and names."""
    charts, trainings = results.scorer.charts(results.cases(results.outcome.headline)), figures.trainings(results)
    plots = shared_plots(summary, charts) | figures.study_plots(results, summary)
    files = figure_files(plots | {name: figure for name, (_, figure) in trainings.items()})
    files |= curve_files(summary.learning_curve)
    suspects = find_suspects(results)
    (split, *others), audit = results.inputs.splits, results.inputs.audit
    sides = {"train": split.train, "val": split.val, "test": split.test}
    content = {
        "summary": summary,
        "counts": count_table(results.dataset, {"all": range(len(results.dataset.samples))} if others else sides),
        "splits": split_table(results.dataset, results.inputs.splits) if others else [],
        "audit": audit,
        "searched": bool(results.study.search),
        "trainings": {name: caption for name, (caption, _) in trainings.items()},
        "methods": writing.methods(results, summary),
        "card": card,
        "suspects": suspects,
        "pictures": suspect_pictures(results, suspects, clock),
    }
    shared = render("study.html", files, private=False, errors=[], **content)
    page = render("study.html", files, private=True, errors=figures.worst_errors(results, clock), **content)
    files |= figures.illustrations(results) | figures.study_tables(results, summary) | {"audit.csv": audit.table()}
    files |= {"report.html": page.encode(), "model-card.md": writing.as_markdown(card).encode()}
    files["suspects.csv"] = suspects.table()
    files["checklist.md"] = checklist(results, summary, card, suspects, summary.learning_curve).encode()
    return files | shared_tables(summary, charts), shared
