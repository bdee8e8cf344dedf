"""A concluded study's last step: its files, its registered model and its figures in MLflow."""

from dataclasses import replace

from gbray import storage
from gbray.data.tables import to_csv
from gbray.errors import StudyFailedError
from gbray.report.page import render
from gbray.report.summary import Summary
from gbray.study.logbook import Logbook
from gbray.study.plan import Plan
from gbray.study.results import Results


def publish(plan: Plan, stages: dict[str, int], logbook: Logbook, out: str) -> Summary:
    if plan.outcome is None:
        raise StudyFailedError("Ray stopped before the study was complete. Run the same command to resume.")
    results = Results(plan, plan.outcome)
    model, summary = results.model(), results.summary(logbook.run.id, out, stages)
    version = logbook.run.register(summary, model)
    summary = replace(summary, model_uri=f"models:/{summary.name}/{version}")
    page = render(summary, results.evidence())
    model.registered_as(summary.name, version).save(f"{out}/model")
    files = {"split.csv": results.split_table(), "predictions.csv": results.prediction_table()}
    files |= {"arms.csv": to_csv(*summary.figure_table())} | results.illustrations()
    for name, content in (files | {"report.html": page.encode(), "summary.json": summary.to_json().encode()}).items():
        storage.write(f"{out}/{name}", content)
    logbook.mark_choices(plan.outcome)
    logbook.run.finish(summary, page)
    return summary
