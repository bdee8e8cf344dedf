"""The tasks, by the name that a study file gives them."""

from typing import Annotated

from pydantic import AfterValidator

from gbray.classify.task import CLASSIFY
from gbray.core.errors import suggest
from gbray.detect.task import DETECT
from gbray.mil.task import MIL
from gbray.segment.task import SEGMENT
from gbray.tasks.task import Task

TASKS: dict[str, Task] = {
    "detect": DETECT,
    "segment": SEGMENT,
    "classify": CLASSIFY,
    "mil": MIL,
}


def _check_task(task: str) -> str:
    if task not in TASKS:
        raise ValueError(f"there is no task '{task}'. {suggest(task, TASKS)}")
    return task


TaskName = Annotated[str, AfterValidator(_check_task)]
