"""Stages as Ray Tune trials, each queued as its parent ends."""

import io
import json
import logging
import tempfile
import time
from contextlib import nullcontext, redirect_stdout
from dataclasses import astuple
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from gbray.core import environment, signals
from gbray.runtime import cluster
from gbray.runtime.cluster import Broadcast, Mailbox
from gbray.runtime.dispatch import Assignment, Dispatcher
from gbray.runtime.executor import attempt
from gbray.runtime.faults import LOST_WORKER, Failure
from gbray.runtime.work import Report, Worker, as_result

_SECONDS_BETWEEN_REPORTS = 1
_SECONDS_A_WORKER_MAY_IDLE = 120
_TUNE_SETTINGS = {
    # The stage store is the study's state, so Tune's own logs, snapshots and graceful stop would only cost time.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    # A stage that tests a model or trains a GAN has no validation score.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # A trial that is stopped, as at a time limit, has nothing to save.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",
    # The dispatcher sets the limit.
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
}


def run_trials(dispatcher: Dispatcher, worker: Worker) -> tune.ResultGrid:
    """An `Executor`."""
    mailbox = Mailbox[Assignment]()
    searcher = _PlanSearcher(dispatcher, mailbox)
    trainable = tune.with_parameters(stage_trial, mailbox=mailbox, broadcast=Broadcast(worker))
    settings = tune.TuneConfig(
        metric=worker.metric,
        mode="max",
        search_alg=searcher,
        scheduler=_WarmWorkers(searcher),
        num_samples=-1,
        reuse_actors=True,
        trial_name_creator=lambda trial: trial.config["name"],
        trial_dirname_creator=lambda trial: trial.trial_id,
    )
    for name in ("ray.tune", "ray.train"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with (
        # Tune ends its actors after an error but not after a signal, and the caller's Ray would keep them training.
        signals.deferred() if cluster.is_callers() else nullcontext(),
        tempfile.TemporaryDirectory(prefix="gbray-tune-") as scratch,
        environment.variables(_TUNE_SETTINGS),
        redirect_stdout(io.StringIO()),  # Tune prints some trials' ends at any verbosity.
    ):
        results = tune.Tuner(
            tune.with_resources(trainable, dispatcher.share.of_trial),
            tune_config=settings,
            run_config=tune.RunConfig(name="gbray", storage_path=scratch, verbose=0, callbacks=[_Clock(searcher)]),
        ).fit()
    if searcher.error:
        raise searcher.error
    return results


def stage_trial(config: dict[str, Any], mailbox: Mailbox[Assignment], broadcast: Broadcast[Worker]) -> None:
    """What it prints is its actor's log in Ray's dashboard."""
    print(f"Trial {config['name']} starts: {json.dumps(config)}", flush=True)
    failure = attempt(mailbox.take(config["key"]), broadcast, _sparing_report(config["name"]))
    if failure:
        print(f"Trial {config['name']} failed: {failure.cause}", flush=True)
        # After a CUDA error the process is of no more use, so the trial ends in an error, and its actor with it.
        is_fatal = "CUDA error" in failure.traceback
        tune.report({"failure": astuple(failure), "ended": not is_fatal})
        if is_fatal:
            raise RuntimeError(failure.cause)
    else:
        worker = broadcast.open()
        score = worker.score(config["key"])
        figures = {} if score is None else {worker.metric: score}
        print(f"Trial {config['name']} finished: {json.dumps(figures)}", flush=True)
        tune.report(figures | {"ended": True})


def _sparing_report(name: str) -> Report:
    """A trial stands still until the driver has taken its report, so those of short epochs are sent together."""
    last, unsent = -float("inf"), list[dict[str, float]]()

    def report(figures: dict[str, float]) -> None:
        nonlocal last, unsent
        unsent.append(figures)
        if time.monotonic() - last > _SECONDS_BETWEEN_REPORTS:
            print(f"Trial {name}: {json.dumps(figures, default=float)}", flush=True)
            tune.report(as_result(unsent))
            last, unsent = time.monotonic(), []

    return report


class _PlanSearcher(Searcher):
    """Suggests the stages that the plan wants, and tells the dispatcher what became of them."""

    def __init__(self, dispatcher: Dispatcher, mailbox: Mailbox[Assignment]) -> None:
        super().__init__()
        self.dispatcher, self.queue, self.mailbox = dispatcher, dispatcher.queue, mailbox
        self.keys: dict[str, str] = {}
        self.failures: dict[str, Failure] = {}
        self.error: Exception | None = None
        self.is_paused = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Tune pickles its configuration for a restore that gbray never asks for.
        return Searcher, ()

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save: the plan is replayed from the stage store."""

    def set_search_properties(self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any) -> bool:
        return True

    def suggest(self, trial_id: str) -> Any:
        if self.error or not self.queue.wanted:
            return Searcher.FINISHED
        assignment = None if self.is_paused else self.dispatcher.take()
        if assignment is None:
            return None
        self.keys[trial_id] = assignment.work.key
        self.mailbox.put(assignment.work.key, assignment)
        return assignment.work.config

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "failure" in result:
            self.failures[trial_id] = Failure(*result["failure"])
        if result.get("ended"):
            self.on_trial_complete(trial_id)
        else:
            for figures in result.get("reports", ()):
                self.queue.report(self.keys[trial_id], figures)

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        if trial_id not in self.keys:
            return
        failure = self.failures.pop(trial_id, LOST_WORKER if error else None)
        try:
            self.dispatcher.finish(self.keys.pop(trial_id), failure)
        except Exception as stopped:
            # Raised here, Tune would wrap it or blame it on the trial.
            self.error = self.error or stopped


class _WarmWorkers(FIFOScheduler):
    """Keeps a trial that has ended open until another needs its actor.

    Tune keeps only one idle actor, so after each cut of a cohort all the others would import their libraries anew.
    """

    def __init__(self, searcher: _PlanSearcher) -> None:
        super().__init__()
        self.searcher, self.dispatcher = searcher, searcher.dispatcher
        self.idle: dict[Trial, float] = {}
        """The trials that have ended, and when."""
        self.waiting: list[Trial] = []
        """The trials that have no actor yet."""

    def __reduce__(self) -> tuple[Any, ...]:
        return FIFOScheduler, ()

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self.waiting.append(trial)
        # Tune hands over one actor in each of its steps, and would start a new one for a second trial.
        self.searcher.is_paused = bool(self.idle)

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        if not result.get("ended"):
            return self.CONTINUE
        self.idle[trial] = time.monotonic()
        return self.NOOP

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        self.searcher.is_paused = False
        self.waiting = [trial for trial in self.waiting if trial.status == Trial.PENDING]
        if self.waiting and self.idle:
            tune_controller.stop_trial(self.idle.popitem()[0])
            return self.waiting.pop()
        for trial, since in list(self.idle.items()):
            if not self._is_worth_keeping(since):
                del self.idle[trial]
                tune_controller.stop_trial(trial)
        return None

    def _is_worth_keeping(self, since: float) -> bool:
        queue = self.dispatcher.queue
        is_within_share = len(self.idle) + len(queue.running) <= self.dispatcher.limit
        # Nothing tells of an idle actor's death, so a lost node costs them all.
        is_fresh = since > max(time.monotonic() - _SECONDS_A_WORKER_MAY_IDLE, self.dispatcher.last_death)
        return is_within_share and is_fresh and bool(queue.wanted)


class _Clock(tune.Callback):
    """Tune calls this several times a second."""

    def __init__(self, searcher: _PlanSearcher) -> None:
        self.searcher = searcher

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if self.searcher.error:
            raise self.searcher.error
        if signals.is_stopping() and cluster.is_callers():
            raise InterruptedError
        self.searcher.dispatcher.tick()
