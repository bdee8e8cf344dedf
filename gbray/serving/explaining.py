"""An explanation that goes on from frames that were judged in turns, and stops when its sender leaves."""

import threading
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from torch.nn.modules.module import register_module_forward_pre_hook

from gbray.data.pixels.scans import Scan
from gbray.models.prediction import Explained
from gbray.serving.batching import Job


def explain_job(job: Job, scan: Scan, region: np.ndarray | None, options: dict[str, Any]) -> Explained:
    thread = threading.current_thread()

    def stop_if_abandoned(*_: Any) -> None:
        # The hook runs before every layer in the process, and another thread warms new champions.
        if job.answer.cancelled() and threading.current_thread() is thread:
            raise CancelledError

    with register_module_forward_pre_hook(stop_if_abandoned):
        return job.model.explain_judged(scan, region, job.judged, options)
