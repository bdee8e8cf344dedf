"""Spreading the batches over this machine's cores, or over a cluster."""

import os
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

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
    cores, idle = torch.get_num_threads(), SimpleQueue[Worker]()
    threads = min(cores, len(batches), _MOST_THREADS)
    for number in range(threads):
        idle.put(worker.copy() if number else worker)

    def run(batch: Batch) -> Outcome:
        own = idle.get()
        try:
            return own(batch)
        finally:
            idle.put(own)

    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(cores // threads,))
    try:
        yield from pool.map(run, batches)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
