"""Spreading the batches over this machine's cores, or over a cluster."""

import os
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from gbray.core import storage
from gbray.inference.batches import Batch
from gbray.inference.worker import Outcome, Worker

# More would mostly wait for Python's lock.
_MOST_THREADS = 8


def run_batches(worker: Worker, batches: Sequence[Batch]) -> Generator[Outcome, None, None]:
    """Each batch's outcome, in their order."""
    if not os.environ.get("RAY_ADDRESS"):
        return _in_threads(worker, batches)
    from gbray.runtime.ray_data import map_items

    is_on_s3 = storage.is_s3(batches[0].reader.listing.root)
    return map_items(worker.copy(), batches, None if is_on_s3 else Batch.with_contents)


def _in_threads(worker: Worker, batches: Sequence[Batch]) -> Generator[Outcome, None, None]:
    """Each core takes whole batches. That beats sharing each operation, and decoding needs no pool of its own."""
    cores, own = torch.get_num_threads(), threading.local()
    threads = min(cores, len(batches), _MOST_THREADS)

    def start() -> None:
        torch.set_num_threads(cores // threads)
        own.worker = worker.copy()

    pool = ThreadPoolExecutor(threads, initializer=start)
    try:
        yield from pool.map(lambda batch: own.worker(batch), batches)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
