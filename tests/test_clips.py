"""Video from the files to the answers, and a crop from the data to the stored model."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

import gbray
from gbray.core.errors import InputError
from gbray.data.loading import load_dataset
from gbray.data.phantoms import LESIONS, phantom
from gbray.data.pixels.crop import Margins
from gbray.data.pixels.images import encode_png
from gbray.data.source import Source
from gbray.evaluation import plain
from gbray.tasks.labels import LabelScoring
from gbray.tasks.outputs import Labels


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory, write_video):
    """Twelve patients with two clips each. A cyst shows in two of a clip's six frames."""
    folder, random = tmp_path_factory.mktemp("sweeps"), np.random.default_rng(0)
    for number in range(24):
        label = ("cyst", "clear")[number // 2 % 2]
        frames = [phantom(label if frame in (2, 3) else "clear", random)[0] for frame in range(6)]
        write_video(folder / f"{label}/patient-{number // 2}/{number}.mp4", frames)
    return folder


def test_a_folder_of_videos_gives_their_spaced_frames(sweeps):
    dataset = load_dataset(Source(path=str(sweeps), frames=3))
    assert (len(dataset.samples), len({one.clip for one in dataset.samples})) == (72, 24)
    assert {one.name.partition("#")[2] for one in dataset.samples} == {"2", "4", "6"}
    assert {one.pixels().shape for one in dataset.samples} == {(128, 160)}


def test_a_clip_is_a_bag_of_frames_and_is_predicted_as_it_was_tested(sweeps, read_csv, command, tmp_path):
    params = {"bag": "clip", "features": "paper", "patch_size": 32, "groups": "equal"}
    summary = gbray.run(name="sweeps", task="mil", data=sweeps, params=params, split={"test": 0.3}, out=tmp_path)
    assert summary.winner.params["instance"] == "frame"
    totals = {level: sum(sum(row.values()) for row in rows.values()) for level, rows in summary.confusion.items()}
    assert totals == {"image": 48, "clip": 8, "patient": 4} and "clip_auc" in summary.test
    assert "by clip" in (tmp_path / "report.html").read_text()

    row = read_csv(tmp_path / "predictions.csv")[0]
    answer = json.loads(command("gbray", "predict", "sweeps/1", sweeps / row["image"].partition("#")[0]).stdout)
    assert len(answer["frames"]) == 6
    assert answer["probabilities"]["cyst"] == pytest.approx(float(row["p_cyst"]), abs=1e-4)


def test_a_detector_is_evaluated_by_clip(trained, write_video, tmp_path):
    rows, random = ["image,frame,label,mask,patient"], np.random.default_rng(1)
    for number, label in enumerate(["cyst", "clear"] * 3):
        image, mask = phantom(label, random)
        write_video(tmp_path / f"{number}.mp4", [phantom("clear", random)[0], image])
        (tmp_path / f"{number}.png").write_bytes(encode_png(mask))
        rows += [f"{number}.mp4,1,clear,,p{number}", f"{number}.mp4,2,{label},{number}.png,p{number}"]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    trained("detect").save(str(tmp_path / "model"))
    evaluation = gbray.evaluate(tmp_path / "model", tmp_path / "m.csv", out=tmp_path / "a/out")
    calls = [trained("detect").predict(tmp_path / f"{number}.mp4").label for number in range(6)]
    assert evaluation.confusion["clip"]["cyst"]["cyst"] == calls[::2].count("cyst") > 0
    assert evaluation.test["clip_specificity"]["value"] == pytest.approx(calls[1::2].count("clear") / 3)


def test_a_patient_is_called_by_their_clips_and_not_by_one_odd_frame(phantoms):
    cyst, mass = (next(one for one in phantoms.samples if one.label == label) for label in LESIONS)
    samples = [replace(cyst, file="a.mp4", name=f"a.mp4#{frame}") for frame in range(3)] + [mass]
    classes = LabelScoring.find_classes(replace(phantoms, samples=tuple(samples)), "mass")
    outputs = [Labels(classes, np.array([1 - score, score])) for score in (0.1, 0.2, 0.7, 0.9)]
    figures = plain(LabelScoring(classes, by_clip=True).measure(samples, outputs, np.ones((1, 4))))
    assert [figures[f"{level}accuracy"] for level in ("", "clip_", "patient_")] == [0.75, 1, 1]


def test_a_video_that_is_too_long_to_judge_is_refused(trained, sweeps, monkeypatch):
    monkeypatch.setattr("gbray.data.pixels.scans.most_frames", lambda width, height: 5)
    with pytest.raises(InputError, match="cut it into shorter clips"):
        trained("detect").predict(next(sweeps.rglob("*.mp4")))


def on_screen(pixels, text=""):
    screen = np.pad(pixels, ((40, 12), (30, 14)))
    return cv2.putText(screen, text, (4, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.8, 255, 2)


@pytest.mark.parametrize("crop", ["auto", Margins(30, 40, 14, 12)])
def test_a_models_crop_is_stored_and_its_answers_lie_on_the_whole_frame(trained, crop, tmp_path):
    image, _ = phantom("cyst", np.random.default_rng(5))
    trained("segment").with_card(crop=crop).save(str(tmp_path))
    model, plain_mask = gbray.load(tmp_path), trained("segment").predict(image).mask
    assert model.predict(on_screen(image, "benign")) == model.predict(on_screen(image, "cancer"))
    assert np.mean(model.predict(on_screen(image, "benign")).mask != on_screen(plain_mask)) < 0.003


def test_a_printed_label_is_reported_and_with_a_crop_the_model_falls_to_chance(tmp_path):
    random = np.random.default_rng(0)
    for number in range(360):
        folder = tmp_path / f"data/{('low', 'high')[number % 2]}/patient-{number}"
        folder.mkdir(parents=True)
        (folder / "scan.png").write_bytes(encode_png(on_screen(phantom("mass", random)[0], ("TR2", "TR5")[number % 2])))
    params = {"model": "test_resnet", "weights": "none", "image_size": 96, "epochs": 25, "lr": 0.005, "batch_size": 8}
    params |= {"equalize": "none", "augment": {"flip": 0, "scale": 0, "translate": 0, "rotate": 0}}

    def run(name, *overrides):
        study = {"task": "classify", "params": params, "split": {"test": 0.7, "val": 0.08}, "out": tmp_path / name}
        summary = gbray.run(f"data={tmp_path / 'data'}", *overrides, name=name, **study)
        return summary.test["auc"], "data.crop=auto" in (tmp_path / name / "audit.csv").read_text()

    auc, is_reported = run("printed")
    assert is_reported and auc["value"] > 0.9
    auc, is_reported = run("cropped", "data.crop=auto")
    assert not is_reported and abs(auc["value"] - 0.5) < 0.13
    assert gbray.load("cropped/1").card.crop == "auto"
