"""Turns, batches and abandoned work, with real models and without Ray."""

import asyncio
import tracemalloc
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import numpy as np
import pytest

from gbray.core.errors import InputError
from gbray.data.pixels.images import encode_png
from gbray.serving import batching
from gbray.serving.batching import Batcher, Job
from gbray.serving.explaining import explain_job


def predict(job, scan, region):
    return job.model.answer(scan, region, job.judged)


def run_together(jobs):
    """Each job's answer or error, and the size of each batch. All are queued before the first batch starts."""
    sizes, queued = [], Event()

    async def run(worker):
        worker.submit(queued.wait)
        batcher = Batcher(worker, batch_frames=16, turn_frames=4, on_batch=sizes.append)
        calls = [asyncio.create_task(batcher.run(job)) for job in jobs]
        await asyncio.sleep(0)
        queued.set()
        return await asyncio.gather(*calls, return_exceptions=True)

    with ThreadPoolExecutor(1) as worker:
        return asyncio.run(run(worker)), sizes


def watched(model, watch):
    """A copy of the model that shows `watch` each batch of images before it predicts."""
    copy = replace(model)
    original = copy.predictor.predict

    def watched_predict(images, regions):
        watch(images)
        return original(images, regions)

    copy.predictor.predict = watched_predict
    return copy


@pytest.fixture
def clip(phantoms, dicom):
    return dicom(np.stack([sample.pixels() for sample in phantoms.samples[:18]]), region=(8, 4, 150, 120))


def test_more_clips_than_stay_open_each_get_the_prediction_of_the_whole_clip(trained, clip):
    model = trained("detect")
    expected = model.predict(clip)
    answers, _ = run_together([Job(model, clip, None, predict) for _ in range(batching.MOST_OPEN_CLIPS + 2)])
    for answer in answers:
        assert (answer.label, answer.frame) == (expected.label, expected.frame)
        for frame, wanted in zip(answer.frames, expected.frames, strict=True):
            assert frame.probabilities == pytest.approx(wanted.probabilities, abs=1e-4)


def test_a_still_waits_for_one_turn_of_a_clip_and_an_abandoned_clip_gets_no_more(trained, clip, scan):
    model = trained("detect")
    long, waiting = Job(model, clip, None, predict), Job(model, scan[0], None, predict)
    waiting.answer.cancel()
    still = Job(model, scan[0], None, lambda *_: long.answer.cancel())
    _, sizes = run_together([long, waiting, still])
    assert [len(job.judged) for job in (long, waiting, still)] == [4, 0, 1]
    assert sizes == [2]


def test_a_failure_in_any_step_reaches_only_its_own_request(trained, scan):
    def refuse_odd_size(images):
        if any(image.shape == (9, 9) for image in images):
            raise MemoryError

    model, odd = watched(trained("detect"), refuse_odd_size), encode_png(np.zeros((9, 9), np.uint8))
    sound = [Job(one, scan[0], None, predict) for one in (model, trained("detect"))]
    faulty = [Job(model, b"text", None, predict), Job(model, odd, None, predict)]
    faulty.append(Job(model, scan[0], None, lambda *_: 1 / 0))
    answers, _ = run_together([*faulty, *sound])
    for answer, kind in zip(answers, (InputError, MemoryError, ZeroDivisionError), strict=False):
        assert isinstance(answer, kind)
    assert [answer.label for answer in answers[3:]] == ["cyst", "cyst"]


def test_small_images_fill_a_batch_and_large_ones_are_decoded_a_few_at_a_time(trained, scan, dicom, monkeypatch):
    model = trained("detect")
    assert run_together([Job(model, scan[0], None, predict) for _ in range(20)])[1] == [16, 4]

    monkeypatch.setattr(batching, "BATCH_PIXELS", 10**6)
    pixels = np.zeros((1000, 1000), np.uint8)
    images = [encode_png(pixels)] * 16
    tracemalloc.start()
    answers, _ = run_together([Job(model, image, None, predict) for image in images])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [answer.model for answer in answers] == ["detect"] * 16
    assert peak < 5 * pixels.nbytes

    counts = []
    counting = watched(model, lambda images: counts.append(len(images)))
    run_together([Job(counting, dicom(np.stack([pixels] * 3)), None, predict)])
    assert counts == [1, 1, 1]


def test_an_explanation_in_turns_is_the_models_own(trained, clip):
    model, options = trained("detect"), {"method": "gradcam"}
    (explained,), _ = run_together([Job(model, clip, None, lambda *case: explain_job(*case, options))])
    expected = model.explain(clip, **options)
    assert explained.frame == expected.frame and expected.heat.any()
    assert explained.heat == pytest.approx(expected.heat, abs=1e-3)


def test_an_explanation_stops_midway_when_its_sender_leaves(trained, scan):
    model, passes = trained("classify"), []
    case = model.open(*scan)
    job = Job(model, *scan, predict, judged=list(model.judge([case])))

    def leave(*_):
        passes.append(job.answer.cancel())

    with model.predictor.network.register_forward_hook(leave), pytest.raises(CancelledError):
        explain_job(job, *case, {"method": "lime"})
    assert passes == [True]
    assert model.predict(*scan).label == "cyst"
