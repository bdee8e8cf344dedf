"""A concluded study's last step: its files, its registered model and its figures in MLflow."""

from dataclasses import replace

from gbray import storage
from gbray.errors import StudyFailedError
from gbray.report.files import count_table, shared_plots, shared_tables
from gbray.report.page import figure_files, render
from gbray.report.summary import Summary
from gbray.study import evidence, writing
from gbray.study.logbook import Logbook
from gbray.study.plan import Plan
from gbray.study.results import Results


def publish(plan: Plan, stages: dict[str, int], logbook: Logbook, out: str) -> Summary:
    if plan.outcome is None:
        raise StudyFailedError("Ray stopped before the study was complete. Run the same command to resume.")
    results = Results(plan, plan.outcome)
    summary = results.summary(logbook.run.id, out, stages)
    card = writing.model_card(results, summary, results.winner)
    version = logbook.run.register(summary, results.winner, writing.as_markdown(card))
    summary = replace(summary, model_uri=f"models:/{summary.name}/{version}")
    results.winner.with_card(version=version).save(f"{out}/model")
    files, shared_page = _report(results, summary, card)
    for name, content in files.items():
        storage.write(f"{out}/{name}", content)
    logbook.mark_choices(plan.outcome)
    logbook.run.finish(summary, shared_page)
    return summary


def _report(results: Results, summary: Summary, card: dict[str, str]) -> tuple[dict[str, bytes], str]:
    """The files for `--out`, and the page without patients' images and names."""
    charts, trainings = results.scorer.charts(results.cases(results.outcome.headline)), evidence.trainings(results)
    plots = shared_plots(summary, charts) | evidence.study_plots(results, summary)
    files = figure_files(plots | {name: figure for name, (_, figure) in trainings.items()})
    split, audit = results.inputs.splits[0], results.inputs.audit
    content = {
        "summary": summary,
        "counts": count_table(results.dataset, {"train": split.train, "val": split.val, "test": split.test}),
        "audit": audit,
        "searched": bool(results.study.search),
        "trainings": {name: caption for name, (caption, _) in trainings.items()},
        "methods": writing.methods(results, summary),
        "card": card,
    }
    shared = render("study.html", files, private=False, errors=[], **content)
    page = render("study.html", files, private=True, errors=evidence.worst_errors(results), **content)
    files |= evidence.illustrations(results) | evidence.study_tables(results, summary) | {"audit.csv": audit.table()}
    files |= {"report.html": page.encode(), "model-card.md": writing.as_markdown(card).encode()}
    return files | shared_tables(summary, charts), shared
