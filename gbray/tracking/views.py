"""What makes choosing a model in MLflow's UI easy: its table of runs shows no score until it is told to."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

from gbray.report.summary.study import Summary

_LONGEST_TABLE = 7000


@dataclass(frozen=True)
class TrialsView:
    """One study's own table, as studies of one name share an experiment."""

    experiment: str
    study_run: str

    @property
    def tag(self) -> str:
        """The experiment's tag that holds it."""
        return f"mlflow.sharedViewState.{self._key}"

    @property
    def address(self) -> str:
        """Relative to the UI's own address."""
        return f"#/experiments/{self.experiment}/runs?viewStateShareKey={self._key}&workflowType=machine_learning"

    @property
    def link(self) -> str:
        return f"[Compare the trials]({self.address})"

    def content(self, name: str, started: int, metric: str, varied: Sequence[str]) -> str:
        """The trials, best on validation first, with the parameters that differ between them."""
        score = f"metrics.`val_{metric}`"
        columns = [score, f"metrics.`curves/val_{metric}`", "metrics.`compute_seconds`"]
        columns += ["tags.`role`", "tags.`outcome`"]
        columns += [f"params.`{param}`" for param in ("arm", "seed", *varied)]
        state = {
            "searchFilter": f"tags.`mlflow.parentRunId` = '{self.study_run}'",
            "selectedColumns": columns,
            "orderByKey": score,
            "orderByAsc": False,
        }
        # With a name, the UI lists it among the experiment's views.
        return json.dumps({"name": study_title(name, started), "createdAt": started, "state": json.dumps(state)})

    @property
    def _key(self) -> str:
        return f"trials-{self.study_run}"


def study_title(name: str, started: int) -> str:
    """`started` is in milliseconds."""
    return f"{name}, started {time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(started / 1000))}"


def description(summary: Summary, view: TrialsView) -> str:
    """Markdown for the study's run, within the limit of a tag's length."""
    rows = summary.table()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)) for row in rows)
    return f"{summary.verdict}\n\n{view.link}\n\n```\n{table[:_LONGEST_TABLE]}\n```"
