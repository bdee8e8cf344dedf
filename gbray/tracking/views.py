"""What makes choosing a model in MLflow's UI easy: its table of runs shows no score until it is told to."""

import json
from collections.abc import Sequence

from gbray.report.summary import Summary

VIEW_TAG = "mlflow.sharedViewState.trials"


def trials_view(metric: str, varied: Sequence[str]) -> str:
    """The trials, best on validation first, with the parameters that differ between them."""
    columns = [f"metrics.`val_{metric}`", "metrics.`compute_seconds`", "tags.`role`", "tags.`outcome`"]
    columns += [f"params.`{name}`" for name in ("arm", "seed", *varied)]
    order = {"orderByKey": f"metrics.`val_{metric}`", "orderByAsc": False}
    return json.dumps({"searchFilter": "tags.kind = 'trial'", "selectedColumns": columns} | order)


def view_address(experiment: str) -> str:
    """Relative to the UI's own address."""
    return f"#/experiments/{experiment}/runs?viewStateShareKey=trials&workflowType=machine_learning"


def description(summary: Summary, experiment: str) -> str:
    """Markdown for the study's run, within the limit of a tag's length."""
    rows = summary.table()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)) for row in rows)
    links = f"[Compare the trials]({view_address(experiment)})"
    return f"{summary.verdict}\n\n{links}\n\n```\n{table[:7000]}\n```"
