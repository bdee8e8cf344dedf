"""Stages as plain Ray tasks, for methods that take seconds on a core. They share their features in the object store."""

from typing import Any

import numpy as np
import ray

from gbray.core.errors import StudyFailedError
from gbray.core.hashing import hash_values
from gbray.runtime import cluster
from gbray.runtime.cluster import Broadcast
from gbray.runtime.dispatch import Assignment, Dispatcher
from gbray.runtime.executor import attempt
from gbray.runtime.faults import LOST_WORKER, Failure
from gbray.runtime.resources import Share, own_share
from gbray.study.store.stages import Description, Record
from gbray.study.worker import StageWorker
from gbray.tasks.contract import Weights

_CHUNKS_A_WORKER = 3
_SECONDS_BETWEEN_TICKS = 0.5


def run_folds(dispatcher: Dispatcher, worker: StageWorker) -> None:
    """The `Executor` for stages that fit no network."""
    share, broadcast, running = dispatcher.share, Broadcast(worker), dict[ray.ObjectRef, str]()
    features: dict[str, Any] = {}
    try:
        while not dispatcher.schedule.is_over:
            while assignment := dispatcher.take():
                stage = assignment.stage
                described = stage.description.key if stage.description else ""
                if stage.description and described not in features:
                    features[described] = ray.put(_features(dispatcher, worker, broadcast, stage.description))
                fold = _fold.options(name=assignment.config["name"], num_cpus=share.cpus, num_gpus=share.gpus)
                running[fold.remote(assignment, broadcast, features.get(described, ()))] = stage.key
            for done in ray.wait(list(running), timeout=_SECONDS_BETWEEN_TICKS)[0]:
                try:
                    failure = ray.get(done)
                except ray.exceptions.RayError:
                    failure = LOST_WORKER
                dispatcher.finish(running.pop(done), failure)
            dispatcher.tick()
    finally:
        if cluster.is_callers():
            for task in running:
                ray.cancel(task, force=True)


def _features(
    dispatcher: Dispatcher, worker: StageWorker, broadcast: Broadcast[StageWorker], description: Description
) -> list[np.ndarray]:
    """Every sample's fold-free features, computed in parallel unless they are stored."""
    content = [(sample.digest, [box for box, _ in sample.marks]) for sample in worker.dataset.samples]
    key, share = hash_values(description.key, worker.code, content), dispatcher.share
    if not dispatcher.schedule.plan.collect(key):
        chunks = np.array_split(np.arange(len(content)), min(len(content), _CHUNKS_A_WORKER * share.at_once))
        describe = _describe.options(num_cpus=share.cpus, num_gpus=share.gpus)
        try:
            parts = ray.get([describe.remote(broadcast, description, chunk.tolist(), share) for chunk in chunks])
        except ray.exceptions.RayError as error:
            raise StudyFailedError(f"The patch features could not be computed: {error}") from None
        arrays = {str(index): array for index, array in enumerate(array for part in parts for array in part)}
        worker.store.commit(key, Record(0, 0), Weights({}, arrays))
        dispatcher.schedule.plan.collect(key)
    stored = worker.store.weights(key).arrays
    return [stored[str(index)] for index in range(len(content))]


@ray.remote(max_calls=0)
def _describe(
    broadcast: Broadcast[StageWorker], description: Description, indices: list[int], share: Share
) -> list[np.ndarray]:
    worker = broadcast.open()
    with own_share(worker.task, share.threads):
        return worker.task.describe(
            description.params, worker.initial[description.initial], worker.dataset.take(indices)
        )


@ray.remote(max_retries=0, max_calls=0)
def _fold(assignment: Assignment, broadcast: Broadcast[StageWorker], features: list[np.ndarray]) -> Failure | None:
    return attempt(assignment, broadcast, lambda figures: None, features)
