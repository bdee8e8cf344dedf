"""Stages as plain Ray tasks, for methods that take seconds on a core. They share their features in the object store."""

import os
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from gbray.contract import Weights
from gbray.errors import StudyFailedError
from gbray.hashing import hash_values
from gbray.study.cluster import Shipment
from gbray.study.dispatch import Dispatcher
from gbray.study.faults import LOST_WORKER, Failure
from gbray.study.resources import Share, hide_unassigned_gpus
from gbray.study.stages import Description, Record, Stage
from gbray.study.worker import Workbench, is_finished, run_stage

_CHUNKS_A_WORKER = 3
_SECONDS_BETWEEN_TICKS = 0.5


def run_folds(dispatcher: Dispatcher, bench: Workbench) -> None:
    share, shipment, running = dispatcher.share, Shipment(bench), dict[ray.ObjectRef, str]()
    features: dict[str, Any] = {}
    fold = _fold.options(num_cpus=share.cpus, num_gpus=share.gpus)
    while not dispatcher.schedule.is_over:
        while stage := dispatcher.take():
            described = stage.description.key if stage.description else ""
            if stage.description and described not in features:
                features[described] = ray.put(_features(dispatcher, bench, shipment, stage.description))
            running[fold.remote(stage, shipment, features.get(described, ()), share)] = stage.key
        for done in ray.wait(list(running), timeout=_SECONDS_BETWEEN_TICKS)[0]:
            try:
                failure = ray.get(done)
            except ray.exceptions.RayError:
                failure = LOST_WORKER
            dispatcher.finish(running.pop(done), failure)
        dispatcher.tick()


def _features(
    dispatcher: Dispatcher, bench: Workbench, shipment: Shipment[Workbench], description: Description
) -> list[np.ndarray]:
    """Every sample's fold-free features, computed in parallel unless they are stored."""
    content = [(sample.digest, [box for box, _ in sample.marks]) for sample in bench.dataset.samples]
    key, share = hash_values(description.key, bench.code, content), dispatcher.share
    if not dispatcher.schedule.plan.collect(key):
        chunks = np.array_split(np.arange(len(content)), min(len(content), _CHUNKS_A_WORKER * share.at_once))
        describe = _describe.options(num_cpus=share.cpus, num_gpus=share.gpus)
        try:
            parts = ray.get([describe.remote(shipment, description, chunk.tolist(), share) for chunk in chunks])
        except ray.exceptions.RayError as error:
            raise StudyFailedError(f"The patch features could not be computed: {error}") from None
        arrays = {str(index): array for index, array in enumerate(array for part in parts for array in part)}
        bench.store.commit(key, Record(0, 0), Weights({}, arrays))
        dispatcher.schedule.plan.collect(key)
    stored = bench.store.weights(key).arrays
    return [stored[str(index)] for index in range(len(content))]


@ray.remote(max_calls=0)
def _describe(
    shipment: Shipment[Workbench], description: Description, indices: list[int], share: Share
) -> list[np.ndarray]:
    bench = shipment.open()
    with _own_share(share):
        return bench.task.describe(description.params, bench.initial[description.initial], bench.dataset.take(indices))


@ray.remote(max_retries=0, max_calls=0)
def _fold(stage: Stage, shipment: Shipment[Workbench], features: list[np.ndarray], share: Share) -> Failure | None:
    try:
        if not is_finished(stage, shipment.open()):
            with _own_share(share):
                run_stage(stage, shipment.open(), lambda figures: None, features=features)
    except Exception as error:
        return Failure.of(error)
    return None


def _own_share(share: Share) -> threadpool_limits:
    os.environ["OMP_NUM_THREADS"] = str(share.threads)
    hide_unassigned_gpus()
    return threadpool_limits(share.threads)
