"""What the two ways of running stages on Ray, Tune trials and plain tasks, have in common."""

from collections.abc import Callable, Sequence

import numpy as np

from gbray.study.cluster import Shipment
from gbray.study.dispatch import Assignment, Dispatcher
from gbray.study.faults import Failure
from gbray.study.resources import own_share
from gbray.study.worker import Report, Workbench, is_finished, run_stage

Executor = Callable[[Dispatcher, Workbench], object]
"""Until the schedule is over: takes assignments from the dispatcher, has a worker `attempt` each, tells the dispatcher
how that ended, and lets it tick."""


def attempt(
    assignment: Assignment, shipment: Shipment[Workbench], report: Report, features: Sequence[np.ndarray] = ()
) -> Failure | None:
    """Runs on a worker. A failure is returned, not raised, so that the worker and its imports serve the next stage."""
    try:
        bench = shipment.open()
        if is_finished(assignment.stage, bench):
            return None
        if assignment.share.workers > 1:
            from gbray.study.parallel import run_parallel

            run_parallel(assignment.stage, shipment, assignment.share)
        else:
            with own_share(bench.task, assignment.threads):
                run_stage(assignment.stage, bench, report, features=features)
    except Exception as error:
        return Failure.of(error)
    return None
