"""Stages as plain Ray tasks, for methods that take seconds on a core. They share their features in the object store."""

import os
from dataclasses import replace

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from gbray.contract import Weights
from gbray.errors import StudyFailedError
from gbray.hashing import hash_values
from gbray.study.resources import Share, hide_unassigned_gpus
from gbray.study.schedule import LOST_WORKER, Failure, Schedule
from gbray.study.stages import Description, Record, Stage, code_key
from gbray.study.worker import Workbench, run_stage
from gbray.tasks import TASKS

_CHUNKS_A_WORKER = 3


def run_folds(schedule: Schedule, bench: Workbench, share: Share) -> None:
    shared, running = ray.put(bench), dict[ray.ObjectRef, str]()
    fold = _fold.options(num_cpus=share.cpus, num_gpus=share.gpus)
    while not schedule.is_over:
        while len(running) < share.at_once and (stage := schedule.take()):
            if stage.description and stage.description.key not in bench.features:
                features = {stage.description.key: _features(bench, shared, stage.description, share)}
                bench = replace(bench, features={**bench.features, **features})
                shared = ray.put(bench)
            running[fold.remote(stage, shared, share)] = stage.key
        (done,), _ = ray.wait(list(running))
        try:
            failure = ray.get(done)
        except ray.exceptions.RayError:
            failure = LOST_WORKER
        schedule.finish(running.pop(done), failure)


def _features(bench: Workbench, shared: ray.ObjectRef, description: Description, share: Share) -> list[np.ndarray]:
    """Every sample's fold-free features, computed in parallel unless they are stored."""
    content = [(sample.digest, [box for box, _ in sample.marks]) for sample in bench.dataset.samples]
    key = hash_values(description.key, code_key(bench.task), content)
    if not bench.store.record(key):
        chunks = np.array_split(np.arange(len(content)), min(len(content), _CHUNKS_A_WORKER * share.at_once))
        describe = _describe.options(num_cpus=share.cpus, num_gpus=share.gpus)
        try:
            parts = ray.get([describe.remote(shared, description, chunk.tolist(), share) for chunk in chunks])
        except ray.exceptions.RayError as error:
            raise StudyFailedError(f"The patch features could not be computed: {error}") from None
        arrays = {str(index): array for index, array in enumerate(array for part in parts for array in part)}
        bench.store.commit(key, Record(0, 0), Weights({}, arrays))
    stored = bench.store.weights(key).arrays
    return [stored[str(index)] for index in range(len(content))]


@ray.remote(max_calls=0)
def _describe(bench: Workbench, description: Description, indices: list[int], share: Share) -> list[np.ndarray]:
    with _own_share(share):
        samples = bench.dataset.take(indices)
        return TASKS[bench.task].describe(description.params, bench.initial[description.initial], samples)


@ray.remote(max_retries=0, max_calls=0)
def _fold(stage: Stage, bench: Workbench, share: Share) -> Failure | None:
    try:
        with _own_share(share):
            run_stage(stage, bench, lambda figures: None)
    except Exception as error:
        return Failure.of(error)
    return None


def _own_share(share: Share) -> threadpool_limits:
    os.environ["OMP_NUM_THREADS"] = str(share.threads)
    hide_unassigned_gpus()
    return threadpool_limits(share.threads)
