"""Work as plain Ray tasks, for methods that take seconds on a core."""

import ray

from gbray.runtime import cluster
from gbray.runtime.cluster import Broadcast
from gbray.runtime.dispatch import Assignment, Dispatcher
from gbray.runtime.executor import attempt
from gbray.runtime.faults import LOST_WORKER, Failure
from gbray.runtime.work import Worker

_SECONDS_BETWEEN_TICKS = 0.5


def run_tasks(dispatcher: Dispatcher, worker: Worker) -> None:
    """An `Executor`."""
    share, broadcast, running = dispatcher.share, Broadcast(worker), dict[ray.ObjectRef, str]()
    try:
        while dispatcher.queue.wanted:
            while assignment := dispatcher.take():
                work = assignment.work
                gpus = share.gpus or (share.gpus_on_request if work.wants_gpu else 0)
                task = _on_a_borrowed_gpu if gpus > share.gpus else _on_a_kept_process
                task = task.options(name=work.config["name"], num_cpus=share.cpus, num_gpus=gpus)
                running[task.remote(assignment, broadcast)] = work.key
            for done in ray.wait(list(running), timeout=_SECONDS_BETWEEN_TICKS)[0]:
                try:
                    failure = ray.get(done)
                except ray.exceptions.RayError:
                    failure = LOST_WORKER
                dispatcher.finish(running.pop(done), failure)
            dispatcher.tick()
    finally:
        if cluster.is_callers():
            for reference in running:
                ray.cancel(reference, force=True)


def _task(assignment: Assignment, broadcast: Broadcast[Worker]) -> Failure | None:
    return attempt(assignment, broadcast, lambda figures: None)


_on_a_kept_process = ray.remote(max_retries=0, max_calls=0)(_task)
# Only a process that ends gives the card's memory back.
_on_a_borrowed_gpu = ray.remote(max_retries=0, max_calls=1)(_task)
