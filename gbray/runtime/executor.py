"""What the two ways of running stages on Ray, Tune trials and plain tasks, have in common."""

from collections.abc import Callable, Sequence

import numpy as np

from gbray.runtime.cluster import Broadcast
from gbray.runtime.dispatch import Assignment, Dispatcher
from gbray.runtime.faults import Failure
from gbray.runtime.resources import own_share
from gbray.study.worker import Report, StageWorker, is_finished, run_stage

Executor = Callable[[Dispatcher, StageWorker], object]
"""Until the schedule is over: takes assignments from the dispatcher, has a worker `attempt` each, tells the dispatcher
how that ended, and lets it tick."""


def attempt(
    assignment: Assignment, broadcast: Broadcast[StageWorker], report: Report, features: Sequence[np.ndarray] = ()
) -> Failure | None:
    """Runs on a worker. A failure is returned, not raised, so that the worker and its imports serve the next stage."""
    try:
        worker = broadcast.open()
        if is_finished(assignment.stage, worker):
            return None
        if assignment.share.workers > 1:
            from gbray.runtime.parallel import run_parallel

            run_parallel(assignment.stage, broadcast, assignment.share)
        else:
            with own_share(worker.task, assignment.threads):
                run_stage(assignment.stage, worker, report, features=features)
    except Exception as error:
        return Failure.of(error)
    return None
