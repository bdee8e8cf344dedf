"""Clips on the review page."""

import base64

import numpy as np
import pytest
from playwright.sync_api import expect

from gbray.data.pixels.images import read_image
from gbray.serving import previews


@pytest.fixture
def sweep(files, dicom):
    return dicom(np.array([read_image(files[label].read_bytes()) for label in ("clear", "cyst", "mass", "clear")]))


@pytest.fixture
def reader(visit, sweep):
    reader = visit("detect")
    reader.open(("sweep.dcm", sweep))
    reader.sees("#faithfulness", "With the marked areas hidden")
    return reader


def test_the_clip_and_each_frame_have_a_verdict_and_a_step_uploads_nothing(reader, service, sweep):
    expected, uploads = service.post("detect", "predict", sweep).json(), reader.uploads()
    reader.sees("#frame-scope", f"Frame {expected['frame'] + 1}")
    reader.press(*["ArrowLeft"] * 3)
    for number, frame in enumerate(expected["frames"], 1):
        reader.sees("#frame-scope", f"Frame {number}")
        assert reader.page.inner_text("#frame-label") == frame["label"]
        assert (reader.page.inner_text("#scope"), reader.page.inner_text("#label")) == ("Whole clip", expected["label"])
        reader.press("ArrowRight")
    reader.sees("#strip-legend", f"{expected['frames'][0]['label']} on 2 frames")
    reader.page.click("#strip", position={"x": 3, "y": 3})
    reader.sees("#frame-scope", "Frame 1")
    assert reader.uploads() == uploads


def test_a_positive_frame_is_not_hidden_by_the_clips_verdict(visit, service, sweep):
    reader, answer = visit("detect"), service.post("detect", "predict", sweep).json()
    found = {"label": "mass", "score": 0.84, "box": [10, 10, 50, 50]}
    answer["frames"][3] |= {"label": "mass", "detections": [found]}
    for call in (answer, *answer["frames"][:3]):
        call |= {"label": "cyst", "detections": [found | {"label": "cyst", "score": 0.85}]}
    reader.page.route("**/predict", lambda route: route.fulfill(json=answer))
    reader.open(("sweep.dcm", sweep))
    reader.sees("#cautions", "also finds 'mass', on 1 frame. See frame 4.")
    reader.page.fill("#frame", "3")
    reader.sees("#frame-verdict", "Frame 4\nmass 84%")
    reader.sees("#verdict", "Whole clip\ncyst 85%")


def test_a_slow_map_is_drawn_on_its_own_frame_alone(reader):
    reader.page.fill("#frame", "3")
    reader.sees("#frame-scope", "Frame 4")
    plain, release = reader.picture(), reader.hold("explain")
    reader.page.fill("#frame", "1")
    reader.page.select_option("#method", "gradcam")
    reader.sees("#faithfulness", "Making the map")
    reader.page.fill("#frame", "3")
    with reader.page.expect_response("**/explain") as answer:
        release()
    assert answer.value.json()["frame"] == 1
    reader.page.fill("#frame", "1")
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.page.fill("#frame", "3")
    reader.sees("#frame-scope", "Frame 4")
    assert reader.picture() == plain


def test_while_a_frame_loads_the_one_on_screen_keeps_its_own_verdict_and_boxes(visit, dicom, files):
    clear, cyst = (read_image(files[label].read_bytes()) for label in ("clear", "cyst"))
    clip, reader = dicom(np.array([cyst, clear])), visit("detect")
    run = previews.run_of_frames(clip, 0)
    first_alone = run | {"pictures": run["pictures"][:1]}
    reader.page.route("**/frames", lambda route: route.fulfill(json=first_alone), times=1)
    reader.open(("long.dcm", clip))
    reader.sees("#faithfulness", "With the marked areas hidden")
    reader.hold("frames")
    reader.page.fill("#frame", "1")
    reader.page.select_option("#method", "gradcam")
    reader.sees("#status", "Loading frame 2")
    reader.sees("#frame-verdict", "Frame 1")
    reader.sees("#frame-label", "cyst")
    expect(reader.page.locator("#detections li").first).to_contain_text("cyst")


def test_the_clip_and_each_frame_have_a_reading(reader):
    reader.page.click("#agree")
    reader.sees("#recorded", "is recorded")
    reader.page.fill("#frame", "3")
    reader.sees("#frame-scope", "Frame 4")
    reader.drag((20, 20), (60, 50))
    expect(reader.page.locator("#extent")).to_have_value("frame")
    reader.page.click("#disagree")
    reader.sees("#recorded", "Your disagreement")
    clip, frame = reader.stored("detect")
    assert (clip["frame"], clip["prediction"]) == (None, reader.page.inner_text("#label"))
    assert (frame["frame"], frame["prediction"]) == (3, reader.page.inner_text("#frame-label"))
    assert frame["marks"][0]["box"] == pytest.approx([20, 20, 60, 50], abs=1)


def test_a_long_clip_comes_in_runs_and_a_still_loses_nothing(dicom, scan):
    clip = dicom(np.arange(520).astype(np.uint8)[:, None, None] * np.ones((8, 8), np.uint8))
    run = previews.run_of_frames(clip, 510)
    assert (run["frames"], run["start"], len(run["pictures"])) == (520, 500, 20)
    assert read_image(base64.b64decode(run["pictures"][10])).mean() == pytest.approx(510 % 256, abs=1)
    (still,) = previews.run_of_frames(scan[0], 0)["pictures"]
    assert np.array_equal(read_image(base64.b64decode(still)), read_image(scan[0]))
