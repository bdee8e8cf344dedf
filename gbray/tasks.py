"""The tasks, by the name that a study file gives them."""

from typing import Any

from gbray.contract import Task
from gbray.detect.task import DetectTask

TASKS: dict[str, Task[Any]] = {
    "detect": DetectTask(),
}
