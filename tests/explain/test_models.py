"""Explanations of trained models of each task, on the source image's pixels."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gbray import InputError
from gbray.data.phantoms import phantom
from gbray.data.pixels.images import encode_png, read_image
from gbray.data.pixels.scans import Scan
from gbray.data.pixels.viewport import Viewport
from gbray.evaluation.calibration import Calibration


def lesion(label="cyst", seed=1):
    return phantom(label, np.random.default_rng(seed))


def peak(heat):
    return np.unravel_index(heat.argmax(), heat.shape)


def shown_from(model, threshold):
    return replace(model, card=model.card.model_copy(update={"calibration": Calibration(threshold=threshold)}))


@pytest.mark.parametrize("method", ["hybrid", "gradcam", "lime"])
def test_a_detections_map_peaks_in_its_box_with_the_letterbox_undone(trained, method):
    image = np.kron(lesion()[0], np.ones((3, 3), np.uint8))
    explained = shown_from(trained("detect"), 0.3).explain(image, method=method)
    assert explained.overlay.shape == (384, 480, 3)
    assert [one.box for one in explained.explanations] == [one.box for one in explained.prediction.detections] != []
    (y, x), (x0, y0, x1, y1) = peak(explained.explanations[0].heat(image.shape)), explained.explanations[0].box
    assert x0 < x < x1 and y0 < y < y1
    assert explained.explanations[0].faithfulness.drop > explained.explanations[0].faithfulness.random_drop


def test_without_a_detection_the_best_box_is_explained_and_called_none(trained):
    explained = shown_from(trained("detect"), 1).explain(lesion()[0], method="gradcam")
    assert explained.prediction.detections == []
    assert "no detection" in explained.explanations[0].notes[0]


@pytest.mark.parametrize("task", ["classify", "mil"])
def test_any_class_is_explained_inside_the_region_and_by_the_predictions_own_score(trained, task):
    model, (image, mask) = trained(task), lesion("mass")
    card = model.card.model_copy(update={"calibration": Calibration(slope=0.2, intercept=0.5)})
    model, (rows, columns) = replace(model, card=card), np.nonzero(mask)
    window = np.s_[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    for label in (None, "mass", "cyst"):
        explained = model.explain(image, mask, label=label)
        (one,), said = explained.explanations, explained.prediction
        assert one.label == (label or said.label) and said.label == "mass"
        assert one.faithfulness.score == pytest.approx(said.probabilities[one.label], abs=1e-3)
        assert explained.heat[window].sum() == pytest.approx(explained.heat.sum(), rel=1e-5)
        assert label == "cyst" or (
            explained.heat.max() > 0.5 and one.regions[0].weight > 0 and one.faithfulness.drop >= 0
        )
    with pytest.raises(InputError, match="Did you mean 'mass'"):
        model.explain(image, mask, label="mas")
    with pytest.raises(InputError, match="give a mask"):
        model.explain(image)


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_clip_has_its_frames_and_one_verdict_in_the_whole_frames_pixels(trained, task, monkeypatch):
    model = shown_from(trained(task), 0.3)
    (clear, _), (image, mask) = lesion("clear"), lesion()
    alone = [model.explain(one, mask, method="gradcam", label="cyst") for one in (clear, image)]
    clear, image, mask = (np.pad(one, ((30, 5), (50, 7))) for one in (clear, image, mask))
    monkeypatch.setattr(
        model.predictor, "read", lambda *_: Scan([clear, image], Viewport(image.shape[1::-1], (50, 30, 210, 158)))
    )
    explained = model.explain(b"a clip", mask, method="gradcam", label="cyst", frame=1)
    said, (first, second) = explained.prediction, (one.prediction for one in alone)
    assert [frame.label for frame in said.frames] == [first.label, second.label]
    assert explained.heat[30:158, 50:210] == pytest.approx(alone[1].heat, abs=1e-4)
    if task == "detect":
        assert (said.frame, said.label) == (1, second.label)
        assert said.detections[0].box == pytest.approx(np.add(second.detections[0].box, [50, 30] * 2), abs=0.02)
    else:
        mean = (first.probabilities["cyst"] + second.probabilities["cyst"]) / 2
        assert said.probabilities["cyst"] == pytest.approx(mean, abs=1e-5)


def test_the_command_gives_pythons_explanation_and_keeps_namesakes_apart(trained, command, tmp_path):
    model, images = trained("detect"), [tmp_path / folder / "scan.png" for folder in "ab"]
    model.save(str(tmp_path / "model"))
    for seed, path in enumerate(images):
        path.parent.mkdir()
        path.write_bytes(encode_png(lesion(seed=seed)[0]))
    done = command("gbray", "predict", tmp_path / "model", *images, "--explain", tmp_path, "--regions", 2, "--alpha", 1)
    assert done.returncode == 0, done.stderr
    for path, line in zip(images, map(json.loads, done.stdout.splitlines()), strict=True):
        expected = model.explain(path, regions=2, alpha=1)
        assert [one["box"] for one in line["regions"]] == [one.box for one in expected.explanations[0].regions]
        assert line["label"] == expected.prediction.label
        written = read_image((tmp_path / line["overlay"]).read_bytes())
        assert np.abs(written.astype(int) - expected.overlay).max() <= 4
