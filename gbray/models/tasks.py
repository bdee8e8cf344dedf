"""The tasks, by the name that a study file gives them."""

from typing import Annotated, Any

from pydantic import AfterValidator

from gbray.classify.task import ClassifyTask
from gbray.core.errors import suggest
from gbray.detect.task import DetectTask
from gbray.mil.task import MilTask
from gbray.tasks.task import Task

TASKS: dict[str, Task[Any]] = {
    "detect": DetectTask(),
    "classify": ClassifyTask(),
    "mil": MilTask(),
}


def _check_task(task: str) -> str:
    if task not in TASKS:
        raise ValueError(f"there is no task '{task}'. {suggest(task, TASKS)}")
    return task


TaskName = Annotated[str, AfterValidator(_check_task)]
