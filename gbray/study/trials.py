"""Stages as Ray Tune trials, each queued as its parent ends."""

import io
import logging
import os
import tempfile
import time
from collections.abc import Generator
from contextlib import redirect_stdout
from dataclasses import astuple
from typing import Any
from unittest import mock

from ray import tune
from ray.tune.search import Searcher
from ray.tune.utils.object_cache import _ObjectCache

from gbray.study.cluster import Shipment
from gbray.study.dispatch import Dispatcher
from gbray.study.faults import LOST_WORKER, Failure
from gbray.study.resources import Share, hide_unassigned_gpus, use_own_share
from gbray.study.worker import Report, Workbench, is_finished, run_stage

_SECONDS_BETWEEN_REPORTS = 1
_SECONDS_AN_ACTOR_MAY_IDLE = 30
_TUNE_SETTINGS = {
    # The stage store is the study's state, so Tune's own logs, snapshots and graceful stop would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # The dispatcher sets the limit.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
}


def run_trials(dispatcher: Dispatcher, bench: Workbench) -> None:
    trial = tune.with_parameters(_trial, shipment=Shipment(bench), share=dispatcher.share)
    for name in ("ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with (
        tempfile.TemporaryDirectory(prefix="gbray-tune-") as scratch,
        mock.patch.dict(os.environ, _TUNE_SETTINGS),
        mock.patch("ray.tune.execution.tune_controller._ObjectCache", lambda **_: _IdleActors(dispatcher)),
        redirect_stdout(io.StringIO()),  # Tune prints some trials' ends at any verbosity.
    ):
        searcher = _PlanSearcher(dispatcher)
        tune.Tuner(
            tune.with_resources(trial, dispatcher.share.of_trial),
            tune_config=tune.TuneConfig(
                search_alg=searcher, num_samples=-1, reuse_actors=True, trial_dirname_creator=lambda one: one.trial_id
            ),
            run_config=tune.RunConfig(name="gbray", storage_path=scratch, verbose=0, callbacks=[_Clock(searcher)]),
        ).fit()
    if searcher.error:
        raise searcher.error


def _trial(config: dict[str, Any], shipment: Shipment[Workbench], share: Share) -> None:
    stage = config["stage"]
    if stage is None:
        hide_unassigned_gpus()
        shipment.open().task.warm_up()
        return
    try:
        if is_finished(stage, shipment.open()):
            return
        if share.workers > 1:
            from gbray.study.parallel import run_parallel

            run_parallel(stage, shipment, share)
        else:
            use_own_share(config["threads"])
            run_stage(stage, shipment.open(), _sparing_report())
    except Exception as error:
        tune.report({"failure": astuple(Failure.of(error))})
        # Returning keeps the actor, with its imports, for the next stage. After a CUDA error it is of no more use.
        if "CUDA error" in str(error):
            raise


def _sparing_report() -> Report:
    """A trial stands still until the driver has taken its report, so short epochs do not each send one."""
    last = -float("inf")

    def report(figures: dict[str, float]) -> None:
        nonlocal last
        if time.monotonic() - last > _SECONDS_BETWEEN_REPORTS:
            tune.report({"figures": figures})
            last = time.monotonic()

    return report


class _PlanSearcher(Searcher):
    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher, self.schedule = dispatcher, dispatcher.schedule
        self.keys: dict[str, str] = {}
        self.failures: dict[str, Failure] = {}
        self.error: Exception | None = None
        # While a stage that many trials share runs alone, the actors for its successors can do their imports.
        plan = self.schedule.plan
        self.spares = min(dispatcher.limit, plan.width()) - len(plan.wanted) if dispatcher.share.workers == 1 else 0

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
        stage = self.dispatcher.take()
        if stage is None:
            self.spares -= 1
            return {"stage": None} if self.spares >= 0 else None
        self.keys[trial_id] = stage.key
        return {"stage": stage, "threads": self.dispatcher.threads_for(stage)}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "failure" in result:
            self.failures[trial_id] = Failure(*result["failure"])
        figures = {name.removeprefix("figures/"): value for name, value in result.items() if "figures/" in name}
        if figures:
            self.schedule.report(self.keys[trial_id], figures)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if trial_id not in self.keys:
            return
        failure = self.failures.pop(trial_id, LOST_WORKER if error else None)
        try:
            self.dispatcher.finish(self.keys.pop(trial_id), failure)
        except Exception as stopped:
            # Raised here, Tune would wrap it or blame it on the trial.
            self.error = self.error or stopped


class _IdleActors(_ObjectCache):
    """Tune keeps one idle actor, so after each cut of a cohort all the others would import their libraries anew."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__()
        self.dispatcher, self.since = dispatcher, dict[Any, float]()

    def cache_object(self, key: Any, obj: Any) -> bool:
        self._cached_objects[key].append(obj)
        self._num_cached_objects += 1
        self.since[obj] = time.monotonic()
        return True

    def flush_cached_objects(self, force_all: bool = False) -> Generator[Any, None, None]:
        spare = max(0, self.dispatcher.limit - len(self.dispatcher.schedule.running))
        for key, actors in self._cached_objects.items():
            while actors and (
                force_all
                or len(actors) > self._max_num_objects[key] + spare
                or time.monotonic() - self.since[actors[0]] > _SECONDS_AN_ACTOR_MAY_IDLE
            ):
                yield self.pop_cached_object(key)


class _Clock(tune.Callback):
    """Tune calls this several times a second."""

    def __init__(self, searcher: _PlanSearcher) -> None:
        self.searcher = searcher

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.searcher.error:
            raise self.searcher.error
        self.searcher.dispatcher.tick()
