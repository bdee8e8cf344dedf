"""Requests take turns at one thread, in batches of a bounded number of frames and pixels."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gbray.data.pixels.scans import Scan

if TYPE_CHECKING:
    from gbray.models.model import Judged, Model

BATCH_PIXELS = 16_000_000
"""A batch ends with the frame that reaches this."""
MOST_OPEN_CLIPS = 4
"""Further clips are opened anew for each turn, as an open one holds its mask and its unpacked file."""


@dataclass(eq=False, repr=False)
class Job:
    """One request. It keeps its model to the end, even if the champion changes."""

    model: "Model"
    image: bytes
    mask: bytes | None
    finish: Callable[["Job", Scan, np.ndarray | None], Any]
    """Makes the answer, given the scan and its region, once every frame is judged."""
    spacing: float | None = None
    judged: list["Judged"] = field(default_factory=list)
    answer: Future[Any] = field(default_factory=Future)
    """Cancelled when the sender leaves."""


@dataclass(frozen=True, repr=False)
class _Turn:
    job: Job
    scan: Scan
    region: np.ndarray | None
    frames: list[np.ndarray]


class Batcher:
    """A batch is whatever arrived while the last one was computed, so a lone request never waits.

    A batch ends with the request that brings it to `batch_frames`. After `turn_frames`, a clip goes to the back of the
    queue. `on_batch` gets the number of requests in each batch.
    """

    def __init__(
        self, worker: Executor, batch_frames: int, turn_frames: int, on_batch: Callable[[int], None] = lambda _: None
    ) -> None:
        self._worker, self._on_batch = worker, on_batch
        self._batch_frames, self._turn_frames = batch_frames, turn_frames
        self._queue: deque[Job] = deque()
        self._open_clips: dict[Job, tuple[Scan, np.ndarray | None]] = {}

    async def run(self, job: Job) -> Any:
        """The job's answer, or its own error. Cancelling this drops what is left of the job."""
        self._enqueue(job)
        return await asyncio.wrap_future(job.answer)

    def _enqueue(self, job: Job) -> None:
        self._queue.append(job)
        self._worker.submit(self._run_batch)

    def _run_batch(self) -> None:
        turns = self._take_turns()
        by_model = defaultdict(list)
        for turn in turns:
            by_model[id(turn.job.model)].append(turn)
        for own in by_model.values():
            self._judge(own)
        if turns:
            self._on_batch(len(turns))

    def _take_turns(self) -> list[_Turn]:
        turns: list[_Turn] = []
        frames = pixels = 0
        while self._queue and frames < self._batch_frames and pixels < BATCH_PIXELS:
            job = self._queue.popleft()
            case = self._open_clips.pop(job, None)
            if job.answer.cancelled():
                continue
            try:
                scan, region = case or job.model.open(job.image, job.mask, job.spacing)
                decoded = _decode(scan, len(job.judged), self._turn_frames, BATCH_PIXELS - pixels)
            except Exception as error:
                _fail(job, error)
                continue
            turns.append(_Turn(job, scan, region, decoded))
            frames += len(decoded)
            pixels += _pixels(decoded)
        return turns

    def _judge(self, turns: list[_Turn]) -> None:
        """Of one model."""
        cases = [(replace(turn.scan, frames=turn.frames), turn.region) for turn in turns]
        try:
            judged = deque(turns[0].job.model.judge(cases))
        except Exception as error:
            if len(turns) == 1:
                _fail(turns[0].job, error)
                return
        else:
            for turn in turns:
                turn.job.judged += [judged.popleft() for _ in turn.frames]
                self._end_turn(turn)
            return
        # Each goes again by itself, so that only the one at fault fails.
        for turn in turns:
            self._judge([turn])

    def _end_turn(self, turn: _Turn) -> None:
        job = turn.job
        if len(job.judged) < len(turn.scan.frames):
            if len(self._open_clips) < MOST_OPEN_CLIPS:
                self._open_clips[job] = turn.scan, turn.region
            self._enqueue(job)
            return
        try:
            answer = job.finish(job, turn.scan, turn.region)
        except Exception as error:
            _fail(job, error)
        else:
            if job.answer.set_running_or_notify_cancel():
                job.answer.set_result(answer)


def _decode(scan: Scan, start: int, count: int, room: int) -> list[np.ndarray]:
    """The frames of one turn, which ends early once they fill the `room`, in pixels."""
    frames = []
    for index in range(start, min(start + count, len(scan.frames))):
        frames.append(scan.frames[index])
        if _pixels(frames) >= room:
            break
    return frames


def _pixels(frames: list[np.ndarray]) -> int:
    return sum(frame.shape[0] * frame.shape[1] for frame in frames)


def _fail(job: Job, error: Exception) -> None:
    if job.answer.set_running_or_notify_cancel():
        job.answer.set_exception(error)
