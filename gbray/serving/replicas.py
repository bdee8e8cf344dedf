"""What the deployments do with their models."""

import asyncio
import base64
import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import ray
from ray import serve
from ray.serve import metrics

from gbray.errors import InputError
from gbray.serving.champions import Champions, UnavailableModelError, UnknownModelError
from gbray.serving.network import listen_on_own_address

if TYPE_CHECKING:
    from gbray.model import Model

_LARGEST_BATCH = 16
_MOST_PREDICTIONS, _MOST_READINGS = 96, 32
_EXPLANATIONS_NICENESS = 12
_COUNTED_BY: Any = ("model", "version", "label", "unfamiliar")
_STATUS = {InputError: 422, UnknownModelError: 404, UnavailableModelError: 503}


@dataclass(frozen=True)
class Upload:
    name: str
    """The model's."""
    image: bytes = field(repr=False)
    mask: bytes | None = field(default=None, repr=False)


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

    def _warm(self, model: "Model", image: np.ndarray) -> None:
        """Beyond the one prediction that every new version must pass."""

    async def _compute(self, work: Callable[[], Any]) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._worker, _or_refusal, work)


class Predictions(_Replica):
    def __init__(self) -> None:
        super().__init__(niceness=0, spared_cores=0)
        self._predicting, self._reading = asyncio.Semaphore(_MOST_PREDICTIONS), asyncio.Semaphore(_MOST_READINGS)
        self._count = metrics.Counter("gbray_predictions", "Predictions that were answered.", _COUNTED_BY)
        self._batch_sizes = metrics.Histogram("gbray_batch_size", "Requests in a batch.", [1, 2, 4, 8, _LARGEST_BATCH])

    async def predict(self, upload: Upload) -> dict[str, Any] | Refusal:
        if self._predicting.locked():
            return QUEUE_IS_FULL
        async with self._predicting:
            return await self._predict_batch(upload)

    @serve.batch(max_batch_size=_LARGEST_BATCH, batch_wait_timeout_s=0)
    async def _predict_batch(self, uploads: list[Upload]) -> list[dict[str, Any] | Refusal]:
        """A batch is whatever arrived while the last one was computed, so a lone request never waits."""
        by_name = defaultdict(list)
        for index, upload in enumerate(uploads):
            by_name[upload.name].append(index)
        answers: dict[int, dict[str, Any] | Refusal] = {}
        for indices in by_name.values():
            answers |= dict(zip(indices, await self._answer([uploads[index] for index in indices]), strict=True))
        self._batch_sizes.observe(len(uploads))
        for answer in (answer for answer in answers.values() if isinstance(answer, dict)):
            self._count.inc(tags={tag: str(answer[tag]) for tag in _COUNTED_BY})
        return [answers[index] for index in range(len(uploads))]

    def models(self) -> dict[str, Any]:
        problems = self.champions.problems
        served = [_description(model) for _, model in sorted(self.champions.models.items())]
        return {"models": served, "problems": [{"name": name, "detail": problems[name]} for name in sorted(problems)]}

    async def preview(self, image: bytes, frame: int) -> tuple[bytes, int] | Refusal:
        """The frame as PNG, and the number of frames."""
        from gbray.data.images import encode_png
        from gbray.data.scans import read_scan

        def draw() -> tuple[bytes, int]:
            frames = read_scan(image).frames
            if frame >= len(frames):
                raise InputError(f"frame: the file's frames are numbered 0 to {len(frames) - 1}")
            return encode_png(frames[frame]), len(frames)

        return await self._read(draw)

    async def check(self, upload: Upload) -> dict[str, Any] | Refusal:
        """The model's description, if it can read the image."""

        def read() -> dict[str, Any]:
            model = self.champions.get(upload.name)
            model.predictor.read(upload.image)
            return _description(model)

        return await self._read(read)

    async def _read(self, work: Callable[[], Any]) -> Any:
        if self._reading.locked():
            return QUEUE_IS_FULL
        async with self._reading:
            return await asyncio.to_thread(_or_refusal, work)

    async def _answer(self, uploads: Sequence[Upload]) -> list[dict[str, Any] | Refusal]:
        def predict() -> list[dict[str, Any]]:
            model = self.champions.get(uploads[0].name)
            found = model.predict_many([one.image for one in uploads], [one.mask for one in uploads])
            return [prediction.to_dict() for prediction in found]

        answers = await self._compute(predict)
        if not isinstance(answers, Refusal):
            return answers
        # One bad upload must not fail the others of its batch.
        return [answers] if len(uploads) == 1 else [(await self._answer([one]))[0] for one in uploads]


class Explanations(_Replica):
    def __init__(self) -> None:
        super().__init__(_EXPLANATIONS_NICENESS, spared_cores=1)

    async def explain(self, upload: Upload, options: dict[str, Any], as_png: bool) -> dict[str, Any] | Refusal:
        def explain() -> dict[str, Any]:
            explained = self.champions.get(upload.name).explain(upload.image, upload.mask, **options)
            png = explained.png()
            return explained.to_dict() | {"overlay": png if as_png else base64.b64encode(png).decode()}

        return await self._compute(explain)

    def _warm(self, model: "Model", image: np.ndarray) -> None:
        self._worker.submit(model.explain, image, image, method="gradcam").result()


def _own_cores(spared: int) -> int:
    """A replica that reserves no CPUs may use all of the machine's but the spared ones."""
    reserved = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
    return math.ceil(reserved) or max(1, len(os.sched_getaffinity(0)) - spared)


def _prepare_thread(niceness: int, threads: int) -> None:
    import torch

    os.nice(niceness)
    torch.get_num_threads()  # Its first call in a thread would undo the next line.
    torch.set_num_threads(threads)


def _or_refusal(work: Callable[[], Any]) -> Any:
    try:
        return work()
    except tuple(_STATUS) as error:
        return Refusal(next(status for kind, status in _STATUS.items() if isinstance(error, kind)), str(error))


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
        "needs_mask": predictor.needs_region,
        "takes_images": predictor.takes_images,
    }
