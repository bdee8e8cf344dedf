"""What the deployments do with their models."""

import asyncio
import base64
import ctypes
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np
import ray
from fastapi.concurrency import run_in_threadpool
from ray.serve import metrics

from gbray.core.errors import InputError
from gbray.core.hashing import hash_bytes
from gbray.data.pixels.scans import Scan
from gbray.review.reading import Extent
from gbray.runtime.ray_private import listen_on_own_address
from gbray.serving import previews
from gbray.serving.batching import Batcher, Job
from gbray.serving.champions import Champions, UnavailableModelError, UnknownModelError

if TYPE_CHECKING:
    from gbray.models.folder import Card
    from gbray.models.model import Model

_LARGEST_BATCH = 16
# An explanation costs as much as dozens of frames, so among those a clip gets longer turns.
_PREDICTION_TURN_FRAMES, _EXPLANATION_TURN_FRAMES = 4, 32
_MOST_PREDICTIONS, _MOST_READINGS = 96, 32
_EXPLANATIONS_NICENESS = 12
_COUNTED_BY: Any = ("model", "version", "label", "unfamiliar")
_PRINTABLE = bytes(range(32, 127))
_LONGEST_TAG = 255
_LULL_SECONDS, _MOST_SECONDS_UNTRIMMED = 5, 60
_STATUS = {InputError: 422, UnknownModelError: 404, UnavailableModelError: 503}


@dataclass(frozen=True)
class Upload:
    name: str
    """The model's."""
    image: bytes = field(repr=False)
    mask: bytes | None = field(default=None, repr=False)
    spacing: float | None = None


@dataclass(frozen=True)
class Refusal:
    """Returned rather than raised, which would fill Ray's logs with tracebacks of users' mistakes."""

    status: int
    detail: str


QUEUE_IS_FULL = Refusal(503, "the queue is full; try again shortly")


class _Replica:
    def __init__(self, niceness: int, spared_cores: int) -> None:
        listen_on_own_address()
        # A thread's priority passes to those that it starts, torch's among them.
        self._worker = ThreadPoolExecutor(1, initializer=_prepare_thread, initargs=(niceness, _own_cores(spared_cores)))
        self.champions = Champions(self._warm)
        self.champions.follow()
        self._last_request = time.monotonic()
        threading.Thread(target=self._return_free_memory, daemon=True).start()

    def _warm(self, model: "Model", image: np.ndarray) -> None:
        """Beyond the one prediction that every new version must pass."""

    async def _run(self, batcher: Batcher, upload: Upload, finish: Callable[..., Any]) -> Any:
        self._last_request = time.monotonic()
        return await batcher.run(
            Job(self.champions.get(upload.name), upload.image, upload.mask, finish, upload.spacing)
        )

    def _return_free_memory(self) -> None:
        """glibc keeps freed memory for reuse, so a replica would stay as large as its largest request made it."""
        trimmed = time.monotonic()
        while True:
            time.sleep(_LULL_SECONDS)
            now = time.monotonic()
            # Seldom under load, as the next batch has to fault all its pages in again.
            if now - self._last_request > _LULL_SECONDS or now - trimmed > _MOST_SECONDS_UNTRIMMED:
                ctypes.CDLL(None).malloc_trim(0)
                trimmed = now


class Predictions(_Replica):
    def __init__(self) -> None:
        super().__init__(niceness=0, spared_cores=0)
        self._predicting, self._reading = asyncio.Semaphore(_MOST_PREDICTIONS), asyncio.Semaphore(_MOST_READINGS)
        self._count = metrics.Counter("gbray_predictions", "Predictions that were answered.", _COUNTED_BY)
        sizes = metrics.Histogram("gbray_batch_size", "Requests in a batch.", [1, 2, 4, 8, _LARGEST_BATCH])
        self._batcher = Batcher(self._worker, _LARGEST_BATCH, _PREDICTION_TURN_FRAMES, sizes.observe)
        # One thread, so that previews and feedback hold one picture's pixels at a time.
        self._reader = ThreadPoolExecutor(1)

    async def predict(self, upload: Upload, as_png: bool) -> dict[str, Any] | Refusal:
        def finish(job: Job, scan: Scan, region: np.ndarray | None) -> dict[str, Any]:
            prediction = job.model.answer(scan, region, job.judged)
            answer = prediction.to_dict()
            if as_png and prediction.has_mask:
                answer["mask"] = prediction.mask_png()
            self._count.inc(tags={tag: _tag_value(str(answer[tag])) for tag in _COUNTED_BY})
            return answer

        if self._predicting.locked():
            return QUEUE_IS_FULL
        async with self._predicting:
            return await _or_refusal(self._run(self._batcher, upload, finish))

    def models(self) -> dict[str, Any]:
        problems = self.champions.problems
        served = [
            _description(model) | {"purpose": self.champions.purposes.get(name, "")}
            for name, model in sorted(self.champions.models.items())
        ]
        return {"models": served, "problems": [{"name": name, "detail": problems[name]} for name in sorted(problems)]}

    async def preview(self, image: bytes, frame: int) -> tuple[bytes, int] | Refusal:
        """The frame as PNG, and the number of frames."""
        return await self._read(lambda: previews.one_frame(image, frame))

    async def frames(self, image: bytes, frame: int) -> dict[str, Any] | Refusal:
        return await self._read(lambda: previews.run_of_frames(image, frame))

    async def card(self, name: str, version: int | None) -> "Card | Refusal":
        return await _or_refusal(run_in_threadpool(self.champions.card, name, version))

    async def extent(self, upload: Upload) -> Extent | Refusal:
        """The image's size, if the model can read it."""

        def read() -> Extent:
            scan = self.champions.get(upload.name).read(upload.image)
            width, height = scan.viewport.frame
            return Extent(width=width, height=height, frames=len(scan.frames))

        return await self._read(read)

    async def _read(self, work: Callable[[], Any]) -> Any:
        if self._reading.locked():
            return QUEUE_IS_FULL
        async with self._reading:
            return await _or_refusal(asyncio.wrap_future(self._reader.submit(work)))


class Explanations(_Replica):
    def __init__(self) -> None:
        super().__init__(_EXPLANATIONS_NICENESS, spared_cores=1)
        self._batcher = Batcher(self._worker, batch_frames=1, turn_frames=_EXPLANATION_TURN_FRAMES)

    async def explain(self, upload: Upload, options: dict[str, Any], as_png: bool) -> dict[str, Any] | Refusal:
        from gbray.serving.explaining import explain_job

        def finish(job: Job, scan: Scan, region: np.ndarray | None) -> dict[str, Any]:
            explained = explain_job(job, scan, region, options)
            png = explained.png()
            return explained.to_dict() | {"overlay": png if as_png else base64.b64encode(png).decode()}

        return await _or_refusal(self._run(self._batcher, upload, finish))

    def _warm(self, model: "Model", image: np.ndarray) -> None:
        self._worker.submit(model.explain_seen, image, image > 0, method="gradcam").result()


def _own_cores(spared: int) -> int:
    """A replica that reserves no CPUs may use all of the machine's but the spared ones."""
    reserved = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
    return math.ceil(reserved) or max(1, len(os.sched_getaffinity(0)) - spared)


def _prepare_thread(niceness: int, threads: int) -> None:
    import torch

    os.nice(niceness)
    torch.get_num_threads()  # Its first call in a thread would undo the next line.
    torch.set_num_threads(threads)


async def _or_refusal(work: Awaitable[Any]) -> Any:
    try:
        return await work
    except tuple(_STATUS) as error:
        # The traceback would keep the upload and its pixels until the next garbage collection.
        error.__traceback__ = error.__context__ = None
        return Refusal(next(status for kind, status in _STATUS.items() if isinstance(error, kind)), str(error))


def _tag_value(text: str) -> str:
    """Ray's metrics take only printable ASCII of a limited length. The hash keeps long names apart."""
    encoded = quote(text, safe=_PRINTABLE)
    if len(encoded) <= _LONGEST_TAG:
        return encoded
    return f"{encoded[: _LONGEST_TAG - 9]}-{hash_bytes(encoded.encode())[:8]}"


def _description(model: "Model") -> dict[str, Any]:
    card, predictor = model.card, model.predictor
    return {
        "name": card.name,
        "version": card.version,
        "task": card.task,
        "classes": list(card.classes.names),
        "positive": card.classes.positive,
        "negative": card.classes.negative,
        "threshold": card.calibration.threshold,
        "needs_mask": model.needs_mask,
        "finds_region": model.region_model is not None,
        "takes_images": predictor.takes_images,
        "learned_images": len(card.seen.fingerprints),
        "learned_in_colour": card.familiarity.is_of_colour if card.familiarity and predictor.takes_images else None,
    }
