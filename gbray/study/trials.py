"""Stages as Ray Tune trials, each queued as its parent ends."""

import io
import logging
import os
import tempfile
from contextlib import redirect_stdout
from dataclasses import astuple
from typing import Any
from unittest import mock

from ray import tune
from ray.tune.search import Searcher

from gbray.study.resources import Share, use_own_share
from gbray.study.schedule import LOST_WORKER, Failure, Schedule
from gbray.study.stages import Stage
from gbray.study.worker import Workbench, run_stage

_TUNE_SETTINGS = {
    # The stage store is the study's state, so Tune's own logs, snapshots and graceful stop would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
}


def run_trials(schedule: Schedule, bench: Workbench, share: Share) -> None:
    trial = tune.with_parameters(_trial, bench=bench, share=share)
    for name in ("ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    settings = _TUNE_SETTINGS | {"TUNE_MAX_PENDING_TRIALS_PG": str(share.at_once)}
    with (
        tempfile.TemporaryDirectory(prefix="gbray-tune-") as scratch,
        mock.patch.dict(os.environ, settings),
        redirect_stdout(io.StringIO()),  # Tune prints some trials' ends at any verbosity.
    ):
        searcher = _PlanSearcher(schedule, share.at_once)
        tune.Tuner(
            tune.with_resources(trial, share.of_trial),
            tune_config=tune.TuneConfig(
                search_alg=searcher, num_samples=-1, reuse_actors=True, trial_dirname_creator=lambda one: one.trial_id
            ),
            run_config=tune.RunConfig(name="gbray", storage_path=scratch, verbose=0),
        ).fit()
    if searcher.error:
        raise searcher.error


def _trial(config: dict[str, Stage], bench: Workbench, share: Share) -> None:
    stage = config["stage"]
    try:
        if bench.store.record(stage.key):
            return  # Another study finished it while it was queued.
        if share.workers > 1:
            from gbray.study.parallel import run_parallel

            run_parallel(stage, bench, share)
        else:
            use_own_share(share)
            run_stage(stage, bench, lambda figures: tune.report({"figures": figures}))
    except Exception as error:
        tune.report({"failure": astuple(Failure.of(error))})
        # Returning keeps the actor, with its imports, for the next stage. After a CUDA error it is of no more use.
        if "CUDA error" in str(error):
            raise


class _PlanSearcher(Searcher):
    def __init__(self, schedule: Schedule, at_once: int) -> None:
        super().__init__()
        self.schedule, self.at_once = schedule, at_once
        self.keys: dict[str, str] = {}
        self.failures: dict[str, Failure] = {}
        self.error: Exception | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its configuration for a restore that gbray never asks for.
        return Searcher, ()

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the plan is replayed from the stage store."""

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        if self.error or self.schedule.is_over:
            return Searcher.FINISHED
        stage = self.schedule.take() if len(self.keys) < self.at_once else None
        if stage is None:
            return None
        self.keys[trial_id] = stage.key
        return {"stage": stage}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "failure" in result:
            self.failures[trial_id] = Failure(*result["failure"])
        figures = {name.removeprefix("figures/"): value for name, value in result.items() if "figures/" in name}
        if figures:
            self._guarded(self.schedule.report, self.keys[trial_id], figures)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        failure = self.failures.pop(trial_id, LOST_WORKER if error else None)
        self._guarded(self.schedule.finish, self.keys.pop(trial_id), failure)

    def _guarded(self, call: Any, *arguments: Any) -> None:
        """Tune would wrap an error, or blame it on the trial. Running stages finish, then it is raised as it is."""
        try:
            call(*arguments)
        except Exception as error:
            self.error = self.error or error
