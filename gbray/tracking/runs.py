"""One run for a study, with a nested run for each trial. Writing the same again changes nothing."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from gbray.core.errors import InputError
from gbray.models.model import Model
from gbray.report.summary import Summary
from gbray.tracking import views
from gbray.tracking.registry import register
from gbray.tracking.store import artifact_root, is_database_server, open_client, retry_during_outage, server_address

_STATUS = {"running": "RUNNING", "finished": "FINISHED", "dropped": "FINISHED", "failed": "FAILED"}


@dataclass(frozen=True)
class TrialStage:
    started: float
    seconds: float
    curves: Sequence[Mapping[str, float]]


@dataclass(frozen=True)
class Trial:
    """What MLflow learns of a chain: validation scores alone, and nothing about any patient."""

    key: str
    name: str
    params: Mapping[str, Any]
    stages: Sequence[TrialStage]
    val: Mapping[str, float]
    state: str
    error: str = ""


class StudyRun:
    @retry_during_outage
    def __init__(self, name: str, key: str, params: Mapping[str, Any]) -> None:
        """Opens the run that has this key, or else a new one."""
        self.client = open_client()
        self.experiment = self._experiment(name)
        found = self._search(f"tags.`gbray.study` = '{key}'")
        run = found[0] if found else self.client.create_run(self.experiment, tags={"gbray.study": key}, run_name=name)
        self.id, self.started = run.info.run_id, run.info.start_time
        self.client.update_run(self.id, "RUNNING")
        self.client.log_batch(self.id, params=_params(params), tags=[RunTag("kind", "study")])
        self._requested: set[str] = set()
        nested = self._search(f"tags.`mlflow.parentRunId` = '{self.id}'")
        self._trials = {
            tags["gbray.trial"]: (
                one.info.run_id,
                (int(tags.get("stages", 0)), int(tags.get("epochs", 0))),
                tags.get("outcome", ""),
            )
            for one in nested
            if "gbray.trial" in (tags := one.data.tags)
        }

    @retry_during_outage
    def offer_view(self, metric: str, varied: Sequence[str]) -> None:
        self.client.set_experiment_tag(self.experiment, views.VIEW_TAG, views.trials_view(metric, varied))

    @property
    def address(self) -> str:
        """Of the sorted trials, on the server or where `gbray ui` puts them."""
        return f"{(server_address() or 'http://127.0.0.1:5000').rstrip('/')}/{views.view_address(self.experiment)}"

    @retry_during_outage
    def log_trial(self, trial: Trial) -> None:
        run_id, logged, state = self._trials.get(trial.key) or (self._create_trial(trial), (0, 0), "")
        reached = len(trial.stages), sum(len(stage.curves) for stage in trial.stages)
        if (logged, state) == (reached, trial.state):
            return
        metrics, epoch, seconds, moment = [], 0, 0.0, self.started
        for number, stage in enumerate(trial.stages, 1):
            moment, seconds = round((stage.started + stage.seconds) * 1000), seconds + stage.seconds
            for point in stage.curves:
                epoch += 1
                if epoch > logged[1]:
                    figures = {**point, "stage": number}
                    metrics += [Metric(f"curves/{name}", value, moment, epoch) for name, value in figures.items()]
        if reached != logged:
            metrics.append(Metric("compute_seconds", seconds, moment, sum(reached)))
        if trial.state == "finished":
            metrics += [Metric(_metric_name(name), value, moment, 0) for name, value in trial.val.items()]
        self.client.log_batch(run_id, metrics, _params(trial.params))
        if trial.state == "running":
            self.client.update_run(run_id, "RUNNING")
        else:
            self.client.set_terminated(run_id, _STATUS[trial.state], moment if trial.stages else None)
        # These tags go last: they tell a resumed study what is already here.
        tags = {"stages": str(reached[0]), "epochs": str(reached[1]), "outcome": trial.state}
        if trial.error:
            tags["error"] = trial.error
        self.client.log_batch(run_id, tags=[RunTag(name, value[:2000]) for name, value in tags.items()])
        self._trials[trial.key] = run_id, reached, trial.state

    @retry_during_outage
    def mark(self, trial_key: str, role: str) -> None:
        self.client.set_tag(self._trials[trial_key][0], "role", role)

    @retry_during_outage
    def register(self, summary: Summary, model: Model, description: str | None = None) -> int:
        """The version's description is the verdict, unless one is given."""
        headline = {f"test_{_allowed(name)}": figure["value"] for name, figure in summary.test.items()}
        headline[f"val_{summary.metric}"] = summary.winner.val
        shown = (f"val_{summary.metric}", f"test_{summary.metric}")
        tags = {"arm": summary.winner.arm} | {name: f"{headline[name]:.3f}" for name in shown if name in headline}
        description = description or summary.verdict
        return register(self.client, self.id, model, description, tags, self._metrics(headline), summary.flaws)

    @retry_during_outage
    def finish(self, summary: Summary, page: str) -> None:
        figures = {"compute_seconds": sum(arm.compute_seconds for arm in summary.arms.values())}
        for name, figure in summary.test.items():
            figures |= {f"intervals/test_{_allowed(name)}_{end}": figure[end] for end in ("low", "high")}
        for title, arm in summary.arms.items():
            own = {f"test_{_allowed(name)}": figure["value"] for name, figure in arm.test.items()}
            own |= {_metric_name(name): value for name, value in arm.val.items()} | {
                "compute_seconds": arm.compute_seconds
            }
            figures |= {f"arms/{title}/{name}": value for name, value in own.items()}
        tags = {"mlflow.note.content": views.description(summary, self.experiment), "winner": summary.winner.arm}
        self.client.log_batch(self.id, self._metrics(figures), tags=[RunTag(*tag) for tag in tags.items()])
        self._log_files({"summary.json": replace(summary, out="").to_json(), "report.html": page})
        self.client.set_terminated(self.id, "FINISHED")

    def abandon(self, status: str) -> None:
        for run_id in (self.id, *(run_id for run_id, _, state in self._trials.values() if state == "running")):
            self.client.set_terminated(run_id, status)

    def _log_files(self, texts: Mapping[str, str]) -> None:
        """The client's own `log_text` remembers a run's location by its id, which a copy of the store has too."""
        location = self.client.get_run(self.id).info.artifact_uri
        with tempfile.TemporaryDirectory() as scratch:
            for name, text in texts.items():
                Path(scratch, name).write_text(text, encoding="utf-8")
            get_artifact_repository(location, tracking_uri=self.client.tracking_uri).log_artifacts(scratch)

    def _metrics(self, figures: Mapping[str, float]) -> list[Metric]:
        """Only what differs from what is there, so that a study that is run again adds no points."""
        known = self.client.get_run(self.id).data.metrics
        return [
            Metric(
                name, value, self.started, len(self.client.get_metric_history(self.id, name)) if name in known else 0
            )
            for name, value in figures.items()
            if known.get(name) != value
        ]

    def _create_trial(self, trial: Trial) -> str:
        if trial.key in self._requested:
            # The server may have made the run before it went away.
            for run in self._search(f"tags.`mlflow.parentRunId` = '{self.id}' and tags.`gbray.trial` = '{trial.key}'"):
                return run.info.run_id
        self._requested.add(trial.key)
        tags = {"mlflow.parentRunId": self.id, "gbray.trial": trial.key, "kind": "trial"}
        started = round(trial.stages[0].started * 1000) if trial.stages else None
        return self.client.create_run(self.experiment, started, tags, trial.name).info.run_id

    def _experiment(self, name: str) -> str:
        try:
            # This tag opens the UI on its training views rather than those for language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(name, artifact_root(), tags)
        except MlflowException as error:
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                raise InputError(f"MLflow refuses the experiment '{name}': {error}") from None
        if experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment '{name}' was deleted. Restore it, or give the study another name=."
            )
        if is_database_server() and experiment.artifact_location.startswith(("file:", "/")):
            raise InputError(
                f"The MLflow experiment '{name}' keeps its models on one machine's disk, where no other machine can "
                "load them. Rename it in MLflow, or give the study another name=."
            )
        return experiment.experiment_id

    def _search(self, condition: str) -> list[Run]:
        page = self.client.search_runs([self.experiment], condition)
        runs = list(page)
        while page.token:
            page = self.client.search_runs([self.experiment], condition, page_token=page.token)
            runs += page
        return runs


def _metric_name(figure: str) -> str:
    """A validation figure's name, or a GAN's."""
    return _allowed(figure) if "/" in figure else f"val_{figure}"


def _allowed(figure: str) -> str:
    """A class's name may hold characters that MLflow refuses."""
    return re.sub(r"[^\w/ -]|(?<=/)/|/$", "_", figure[:130])


def _params(params: Mapping[str, Any]) -> list[Param]:
    return [
        Param(name, (value if isinstance(value, str) else json.dumps(value))[:6000]) for name, value in params.items()
    ]
