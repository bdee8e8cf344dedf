"""An explanation that goes on from frames that were judged in turns, and stops when its sender leaves."""

import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from torch.nn.modules.module import register_module_forward_pre_hook

from gbray.data.pixels.scans import Scan
from gbray.models.model import Model
from gbray.models.prediction import Explained
from gbray.serving.batching import Job
from gbray.tasks.contract import Verdict


def explain_job(job: Job, scan: Scan, region: np.ndarray | None, options: dict[str, Any]) -> Explained:
    thread = threading.current_thread()

    def stop_if_abandoned(*_: Any) -> None:
        # The hook runs before every layer in the process, and another thread warms new champions.
        if job.answer.cancelled() and threading.current_thread() is thread:
            raise CancelledError

    with register_module_forward_pre_hook(stop_if_abandoned):
        return _JudgedModel(job, scan, region).explain(job.image, job.mask, **options)


class _JudgedModel(Model):
    """The job's model, with the first two steps of `explain` already taken."""

    def __init__(self, job: Job, scan: Scan, region: np.ndarray | None) -> None:
        vars(self).update(vars(job.model))
        self._case, self._judged = (scan, region), job.judged

    def _open(self, *_: Any, **__: Any) -> tuple[Scan, np.ndarray | None]:
        return self._case

    def _judge(self, *_: Any, **__: Any) -> Iterator[tuple[Verdict, bool | None]]:
        return iter(self._judged)
