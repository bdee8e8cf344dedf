"""A study's own run, with its results and its registered model. Writing the same again changes nothing."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlflow.entities import Metric
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from gbray.core.errors import InputError
from gbray.models.model import Model
from gbray.report.subgroups.record import shareable
from gbray.report.summary.study import Summary
from gbray.tracking import views
from gbray.tracking.entities import allowed, as_params, as_tags, as_text, val_name
from gbray.tracking.registry import Listing, register
from gbray.tracking.store import artifact_root, is_database_server, open_client, retry_during_outage, search_runs
from gbray.tracking.trials import TrialRuns

_DESCRIPTION = "mlflow.note.content"


class StudyRun:
    @retry_during_outage
    def __init__(self, name: str, key: str, params: Mapping[str, Any]) -> None:
        """Opens the run that has this key, or else a new one."""
        self.client, self.name = open_client(), name
        self.experiment = self._experiment(name)
        found = search_runs(self.client, self.experiment, f"tags.`gbray.study` = '{key}'")
        run = found[0] if found else self.client.create_run(self.experiment, tags={"gbray.study": key}, run_name=name)
        self.id, self.started = run.info.run_id, run.info.start_time
        self.view = views.TrialsView(self.experiment, self.id)
        self.client.update_run(self.id, "RUNNING")
        tags = {"kind": "study", _DESCRIPTION: run.data.tags.get(_DESCRIPTION, self.view.link)}
        self.client.log_batch(self.id, params=as_params(params), tags=as_tags(tags))
        self.trials = TrialRuns(self.client, self.experiment, self.id)
        self._winner = Listing(name, {})

    @retry_during_outage
    def offer_view(self, metric: str, varied: Sequence[str]) -> None:
        content = self.view.content(self.name, self.started, metric, varied)
        self.client.set_experiment_tag(self.experiment, self.view.tag, content)

    def describe_winner(self, name: str, params: Mapping[str, str]) -> None:
        """What `register` says of the model's training, which the model itself does not hold."""
        self._winner = Listing(name, params)

    @retry_during_outage
    def register(self, summary: Summary, model: Model, description: str | None = None) -> int:
        """The version's description is the verdict, unless one is given."""
        headline = {f"test_{allowed(name)}": figure["value"] for name, figure in summary.test.items()}
        headline[f"val_{summary.metric}"] = summary.winner.val
        shown = (f"val_{summary.metric}", f"test_{summary.metric}")
        tags = {"arm": summary.winner.arm} | {name: f"{headline[name]:.3f}" for name in shown if name in headline}
        description, metrics = description or summary.verdict, self._metrics(headline)
        # Two studies' winners can go by one name, so the start of the run's id follows it.
        listing = Listing(f"{self._winner.name} ({self.id[:6]})", {**self._winner.params, **_decision_params(model)})
        version = register(self.client, self.id, model, description, tags, metrics, summary.flaws, listing)
        self._log_winners_params(listing.params, version)
        return version

    @retry_during_outage
    def finish(self, summary: Summary, page: str) -> None:
        figures = {"compute_seconds": sum(arm.compute_seconds for arm in summary.arms.values())}
        for name, figure in summary.test.items():
            figures |= {f"intervals/test_{allowed(name)}_{end}": figure[end] for end in ("low", "high")}
            if "/" not in name:
                # MLflow compares versions in rows sorted by name, with capitals first.
                figures[f"Test/{allowed(name)}"] = figure["value"]
        for title, arm in summary.arms.items():
            own = {f"test_{allowed(name)}": figure["value"] for name, figure in arm.test.items()}
            own |= {val_name(name): value for name, value in arm.val.items()}
            own["compute_seconds"] = arm.compute_seconds
            figures |= {f"arms/{title}/{name}": value for name, value in own.items()}
        tags = {_DESCRIPTION: views.description(summary, self.view), "winner": summary.winner.arm}
        self.client.log_batch(self.id, self._metrics(figures), tags=as_tags(tags))
        shared = replace(summary, out="", subgroups=shareable(summary.subgroups))
        self._log_files({"summary.json": shared.to_json(), "report.html": page})
        # A time limit can end a study before a trial has stored anything.
        self.trials.end_unfinished("dropped", "FINISHED")
        self.client.set_terminated(self.id, "FINISHED")

    def abandon(self, status: str) -> None:
        self.client.set_terminated(self.id, status)
        self.trials.end_unfinished("stopped", status)

    def _log_winners_params(self, params: Mapping[str, str], version: int) -> None:
        """MLflow compares versions by their runs' parameters.

        Those cannot change, yet a study can have a second winner, as when a trial that had failed succeeds.
        """
        known = self.client.get_run(self.id).data.params
        is_another = any(known.get(f"winner.{name}", as_text(one)) != as_text(one) for name, one in params.items())
        prefix = f"winner_of_version_{version}" if is_another else "winner"
        named = {f"{prefix}.{name}": value for name, value in params.items()}
        self.client.log_batch(self.id, params=as_params({name: named[name] for name in named.keys() - known.keys()}))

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


def _decision_params(model: Model) -> dict[str, str]:
    threshold = model.card.calibration.threshold
    return {"members": str(len(model.members)), "threshold": "none" if threshold is None else f"{threshold:.4g}"}
