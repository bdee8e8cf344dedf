"""A study's nested runs, one for each trial. Writing the same again changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Run

from gbray.tracking.entities import as_params, as_tags, val_name
from gbray.tracking.store import retry_during_outage, search_runs

_STATUS = {"running": "RUNNING", "finished": "FINISHED", "dropped": "FINISHED", "failed": "FAILED"}
_LONGEST_ERROR = 2000
# MLflow's client cuts a request at 1,000 entries, and an epoch must be stored whole or not at all.
_MOST_POINTS_IN_A_REQUEST = 600
_IN_EVERY_EPOCH = "curves/stage"


@dataclass(frozen=True)
class Epoch:
    number: int
    """From 1, through all of the trial's stages."""
    stage: int
    time: float
    figures: Mapping[str, float]


@dataclass(frozen=True)
class Trial:
    """What MLflow learns of a chain: validation scores alone, and nothing about any patient."""

    key: str
    name: str
    params: Mapping[str, Any]
    state: str
    started: float
    updated: float
    """When its last stored stage or rung ended."""
    epochs: Sequence[Epoch] = ()
    """Those that are stored, then those of the stage that is under way."""
    stored: tuple[int, int] = (0, 0)
    """How many of its stages and epochs are stored."""
    seconds: float = 0
    val: Mapping[str, float] = field(default_factory=dict)
    error: str = ""


@dataclass
class _Logged:
    """What MLflow has of a trial."""

    id: str
    status: str
    outcome: str
    stored: tuple[int, int]
    epochs: set[int] | None
    """None where only MLflow can tell: in a resumed study, or after a request has failed."""

    @classmethod
    def of(cls, run: Run) -> "_Logged":
        tags = run.data.tags
        stored = int(tags.get("stages", 0)), int(tags.get("epochs", 0))
        return cls(run.info.run_id, run.info.status, tags.get("outcome", ""), stored, None)


class TrialRuns:
    def __init__(self, client: MlflowClient, experiment: str, study_run: str) -> None:
        self.client, self.experiment, self.study_run = client, experiment, study_run
        self._requested: set[str] = set()
        self._nested = f"tags.`mlflow.parentRunId` = '{study_run}'"
        runs = search_runs(client, experiment, self._nested)
        self._logged = {run.data.tags["gbray.trial"]: _Logged.of(run) for run in runs if "gbray.trial" in run.data.tags}

    @retry_during_outage
    def log(self, trial: Trial) -> None:
        if trial.key not in self._logged:
            self._logged[trial.key] = self._create(trial)
        logged, status = self._logged[trial.key], _STATUS[trial.state]
        has_moved_on = (logged.outcome, logged.stored) != (trial.state, trial.stored)
        if has_moved_on or trial.state == "running":
            self._log_news(trial, logged, has_moved_on)
        if logged.status != status:
            self._set_status(logged, status, trial.updated if trial.stored[0] else None)

    @retry_during_outage
    def mark(self, trial_key: str, role: str) -> None:
        self.client.set_tag(self._logged[trial_key].id, "role", role)

    def end_unfinished(self, outcome: str, status: str) -> None:
        for logged in list(self._logged.values()):
            has_ended = logged.outcome in ("finished", "dropped", "failed")
            if not has_ended and (logged.outcome, logged.status) != (outcome, status):
                self._set_status(logged, status)
                self.client.set_tag(logged.id, "outcome", outcome)
                logged.outcome = outcome

    def _log_news(self, trial: Trial, logged: _Logged, has_moved_on: bool) -> None:
        known = self._epochs_of(logged)
        new = [epoch for epoch in trial.epochs if epoch.number not in known]
        if not (new or has_moved_on):
            return
        *earlier, last = _in_requests(new)
        logged.epochs = None
        for points in earlier:
            self.client.log_batch(logged.id, points)
        if has_moved_on:
            # The tags tell a resumed study what is already here, and MLflow stores them after all else.
            tags = {"stages": str(trial.stored[0]), "epochs": str(trial.stored[1]), "outcome": trial.state}
            if trial.error:
                tags["error"] = trial.error[:_LONGEST_ERROR]
            self.client.log_batch(logged.id, last + _totals(trial, logged), as_params(trial.params), as_tags(tags))
        else:
            self.client.log_batch(logged.id, last)
        logged.epochs = known | {epoch.number for epoch in new}
        logged.outcome, logged.stored = trial.state, trial.stored

    def _epochs_of(self, logged: _Logged) -> set[int]:
        if logged.epochs is None:
            logged.epochs = {point.step for point in self.client.get_metric_history(logged.id, _IN_EVERY_EPOCH)}
        return logged.epochs

    def _set_status(self, logged: _Logged, status: str, ended: float | None = None) -> None:
        if status == "RUNNING":
            self.client.update_run(logged.id, status)
        else:
            self.client.set_terminated(logged.id, status, _milliseconds(ended) if ended else None)
        logged.status = status

    def _create(self, trial: Trial) -> _Logged:
        if trial.key in self._requested:
            # The server may have made the run before it went away.
            same = f"{self._nested} and tags.`gbray.trial` = '{trial.key}'"
            for run in search_runs(self.client, self.experiment, same):
                return _Logged.of(run)
        self._requested.add(trial.key)
        tags = {"mlflow.parentRunId": self.study_run, "gbray.trial": trial.key, "kind": "trial"}
        run = self.client.create_run(self.experiment, _milliseconds(trial.started), tags, trial.name)
        return _Logged(run.info.run_id, run.info.status, "", (0, 0), set())


def _in_requests(epochs: Sequence[Epoch]) -> list[list[Metric]]:
    """At least one, which may be empty."""
    requests: list[list[Metric]] = [[]]
    for epoch in epochs:
        if len(requests[-1]) >= _MOST_POINTS_IN_A_REQUEST:
            requests.append([])
        figures = {f"curves/{name}": value for name, value in epoch.figures.items()} | {_IN_EVERY_EPOCH: epoch.stage}
        moment = _milliseconds(epoch.time)
        requests[-1] += [Metric(name, value, moment, epoch.number) for name, value in figures.items()]
    return requests


def _totals(trial: Trial, logged: _Logged) -> list[Metric]:
    """Their time comes from the store, so MLflow recognises a repeated one and keeps it once."""
    moment, totals = _milliseconds(trial.updated), []
    if trial.stored != logged.stored:
        totals.append(Metric("compute_seconds", trial.seconds, moment, sum(trial.stored)))
    if trial.state == "finished":
        totals += [Metric(val_name(name), value, moment, 0) for name, value in trial.val.items()]
    return totals


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
