"""The tasks, by the name that a study file gives them."""

from typing import Any

from gbray.classify.task import ClassifyTask
from gbray.detect.task import DetectTask
from gbray.mil.task import MilTask
from gbray.task import Task

TASKS: dict[str, Task[Any]] = {
    "detect": DetectTask(),
    "classify": ClassifyTask(),
    "mil": MilTask(),
}
