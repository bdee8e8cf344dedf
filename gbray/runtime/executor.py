"""What the two ways of running work on Ray, Tune trials and plain tasks, have in common."""

from collections.abc import Callable

from gbray.runtime.cluster import Broadcast, own_share
from gbray.runtime.dispatch import Assignment, Dispatcher
from gbray.runtime.faults import Failure
from gbray.runtime.work import Report, Worker

Executor = Callable[[Dispatcher, Worker], object]
"""Until the queue is over: takes assignments from the dispatcher, has a worker `attempt` each, tells the dispatcher how
that ended, and lets it tick."""

EXECUTORS = {"trials": "gbray.runtime.tune_trials:run_trials", "tasks": "gbray.runtime.ray_tasks:run_tasks"}
"""By name, as Tune takes seconds to import."""


def attempt(assignment: Assignment, broadcast: Broadcast[Worker], report: Report) -> Failure | None:
    """Runs on a worker. A failure is returned, not raised, so that the worker and its imports serve the next stage."""
    try:
        worker = broadcast.open()
        if worker.is_finished(assignment.work.key):
            return None
        if assignment.share.workers > 1:
            from gbray.runtime.parallel import run_parallel

            run_parallel(assignment.work, broadcast, assignment.share)
        else:
            with own_share(worker.warm_up, assignment.threads):
                worker.run(assignment.work.payload, report)
    except Exception as error:
        return Failure.of(error)
    return None
