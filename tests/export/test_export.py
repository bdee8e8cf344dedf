"""Exports, run by a Python that can import nothing but NumPy, OpenCV and ONNX Runtime."""

import json
import shutil
import subprocess
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import gbray
from gbray.data.pixels.crop import Margins
from gbray.data.pixels.images import encode_png, read_image
from gbray.detect.graph import fused
from gbray.evaluation.calibration import Calibration
from gbray.evaluation.detection import fuse_boxes
from gbray.evaluation.familiarity import fit_familiarity
from gbray.models.export.checking import differences
from gbray.segment.loading import as_regions
from gbray.tasks.graph import Graph
from gbray.tasks.trainer import Job

ALONE = """
import runpy, sys
from importlib.metadata import packages_distributions
sys.modules.update(dict.fromkeys({*packages_distributions(), "gbray"} - {"numpy", "cv2", "onnxruntime", *sys.modules}))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
CALIBRATION = Calibration(slope=0.6, intercept=0.4, threshold=0.3)


def run_script(folder, *arguments, prefix=()):
    line = [*prefix, sys.executable, "-I", "-c", ALONE, folder / "predict.py", *arguments]
    return subprocess.run(list(map(str, line)), capture_output=True, text=True)


def check_agrees(model, folder, images, mask=None, spacing=None):
    options = [*(["--mask", mask] if mask else []), *(["--spacing", spacing] if spacing else [])]
    done = run_script(folder, *images, *options)
    assert done.returncode == 0, done.stderr
    answers = list(map(json.loads, done.stdout.splitlines()))
    for image, found in zip(images, answers, strict=True):
        expected = {"image": str(image)} | model.predict(image, mask, spacing).to_dict()
        assert list(found) == list(expected) and not list(differences(expected, found))
        assert found["uncertainty"] == pytest.approx(expected["uncertainty"], abs=0.01)
    return answers


def exported(model, folder):
    model.save(str(folder / "model"))
    gbray.export(folder / "model", folder / "out")
    return folder / "out"


def with_head(model, samples):
    """Beside its own network, a head on a frozen ViT that sees a picture of another size."""
    trainer = model.task.trainer
    params = trainer.params_type(model="test_vit", freeze="all", weights="none", image_size=96, views=1, epochs=4)
    (step,), initial = trainer.steps(params), trainer.initial(trainer.origin(params))
    features = trainer.extract(trainer.features(step).params, initial.backbone, [(one, 0) for one in samples])
    train = [replace(one, view_features=(own,)) for one, own in zip(samples, features, strict=True)]
    head = trainer.fit(Job(step, 0, model.card.classes, train, [], initial)).weights
    members = (*model.members, replace(head, backbone=initial.backbone))
    return replace(model, members=members).with_card(shares=(3, 1), calibration=CALIBRATION)


@pytest.fixture(scope="module")
def images(manifest):
    return [manifest.parent / f"phantom-{number:03}.png" for number in range(48, 60)]


@pytest.fixture(scope="module")
def classifier(trained, phantoms, tmp_path_factory):
    """A single network, and its export."""
    model = trained("classify")
    looks = model.predictor.appearances(phantoms.samples)
    model = model.with_card(calibration=CALIBRATION, familiarity=fit_familiarity(looks[:40], looks[40:], range(40)))
    return model, exported(model, tmp_path_factory.mktemp("classifier"))


def test_an_ensemble_of_detectors_with_margins_gives_the_same_boxes_and_outlines(trained, phantoms, images, tmp_path):
    model = with_head(trained("detect"), phantoms.samples).with_card(crop=Margins(7, 0.05, 0, 3))
    answers = check_agrees(model, exported(model, tmp_path), images)
    assert any(found["outline"] for answer in answers for found in answer["detections"])


def test_a_classifier_finds_its_region_on_the_scanned_area_with_an_ensemble(trained, phantoms, images, tmp_path):
    finder = with_head(trained("segment"), as_regions(phantoms).samples)
    model = with_head(trained("classify"), [sample for sample in phantoms.samples if sample.marks])
    model = replace(model, region_model=finder).with_card(region_classes=("foreground",), crop="auto")
    screens = [tmp_path / image.name for image in images]
    for image, screen in zip(images, screens, strict=True):
        screen.write_bytes(encode_png(np.pad(read_image(image.read_bytes()), ((30, 11), (50, 20)))))
    out = exported(model, tmp_path)
    answers = check_agrees(model, out, screens, spacing=0.2)
    assert {answer["label"] for answer in answers} == {"cyst", "mass", "no region"}
    assert {region["unit"] for answer in answers for region in answer["regions_of_interest"]} == {"mm"}
    (given,) = check_agrees(model, out, images[2:3], str(images[2]).replace(".png", "_mask.png"))
    assert "regions_of_interest" not in given


def test_a_single_segmenter_gives_the_same_regions(trained, images, tmp_path):
    answers = check_agrees(trained("segment"), exported(trained("segment"), tmp_path), images)
    assert {len(answer["regions"]) for answer in answers} >= {0, 1}


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_model_of_format_1_exports(task, tmp_path):
    for file in (Path(__file__).parents[1] / "format1").glob("*.tar.xz"):
        with tarfile.open(file) as archive:
            archive.extractall(tmp_path, filter="data")
    gbray.export(tmp_path / task / "model", tmp_path / "out")
    model = gbray.load(tmp_path / task / "model")
    mask = tmp_path / "scans/0_mask.png" if model.needs_mask else None
    check_agrees(model, tmp_path / "out", [tmp_path / "scans/0.png"], mask)


def test_a_detector_of_the_native_scale_refuses_an_image_that_passes_its_picture(trained, images, tmp_path):
    (member,) = trained("detect").members
    model = replace(trained("detect"), members=(replace(member, settings=member.settings | {"resize": "native"}),))
    done = run_script(exported(model, tmp_path), images[0])
    assert done.returncode == 2 and "at most 64 x 64 pixels" in done.stderr


def test_boxes_are_fused_as_in_an_ensemble():
    random, shares = np.random.default_rng(0), [0.5, 0.3, 0.2]
    corners = random.uniform(0, 30, (3, 40, 2))
    scores = np.sort(random.uniform(-0.3, 1, (3, 40, 1)), 1)[:, ::-1].clip(0)
    members = np.concatenate([corners, corners + 25, scores, random.integers(0, 2, (3, 40, 1))], 2)
    expected = fuse_boxes([rows[rows[:, 4] > 0] for rows in members], shares)
    found = fused(torch.tensor(members), shares).numpy()
    assert len(expected) < (scores > 0).sum()
    assert found[found[:, 4] > 0] == pytest.approx(expected, abs=1e-4)


def test_the_script_goes_on_past_what_it_refuses(classifier, images, dicom, tmp_path):
    (model, out), image, mask = classifier, images[2], str(images[2]).replace(".png", "_mask.png")
    (tmp_path / "white.png").write_bytes(encode_png(np.full((128, 160), 255, np.uint8)))
    answers = check_agrees(model, out, [image, tmp_path / "white.png"], mask)
    assert [answer["unfamiliar"] for answer in answers] == [False, True]
    (tmp_path / "scan.dcm").write_bytes(dicom(read_image(image.read_bytes())))
    done = run_script(out, tmp_path / "scan.dcm", tmp_path / "missing.png", image, "--mask", mask)
    assert done.returncode == 2 and json.loads(done.stdout)["image"] == str(image)
    assert "scan.dcm: the file is DICOM" in done.stderr and "missing.png: Cannot read" in done.stderr
    assert "give --mask" in run_script(out, image).stderr
    (tmp_path / "dot.png").write_bytes(encode_png(np.pad(np.full((4, 4), 255, np.uint8), [(62, 62), (78, 78)])))
    assert "too small to grade" in run_script(out, image, "--mask", tmp_path / "dot.png").stderr


def test_the_description_names_what_goes_in_and_out_and_nothing_private(classifier):
    model, out = classifier
    description = json.loads((out / "description.json").read_text())
    ((picture,), (output,)) = description["inputs"].values(), description["outputs"].values()
    assert (picture["type"], picture["shape"], output["shape"]) == ("uint8", [96, 96, 3], [2])
    assert "region of interest" in picture["holds"] and description["threshold"] == 0.3
    content = b"".join(file.read_bytes() for file in out.iterdir() if file.is_file())
    places = Path(gbray.__file__).parents[1], Path(torch.__file__).parent, out.parent
    for secret in (*places, *model.card.seen.patients, *model.card.seen.fingerprints):
        assert str(secret).encode() not in content


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_the_script_opens_no_connection_and_leaves_no_device_id(classifier, images, tmp_path):
    # ONNX Runtime keeps quiet by itself where the environment says that a test is running.
    prefix = ["strace", "-f", "-e", "trace=connect,sendto", "-o", tmp_path / "calls", "env", "-i", f"HOME={tmp_path}"]
    done = run_script(classifier[1], images[2], "--mask", str(images[2]).replace(".png", "_mask.png"), prefix=prefix)
    assert done.returncode == 0, done.stderr
    assert "AF_INET" not in (tmp_path / "calls").read_text()
    assert [file.name for file in tmp_path.iterdir()] == ["calls"]


def test_an_export_that_answers_otherwise_is_not_written(classifier, tmp_path, monkeypatch):
    monkeypatch.setattr(Graph, "calibrated", lambda self, raw, positive: raw * 0.99)
    with pytest.raises(gbray.ExportFailedError, match="nothing was written"):
        exported(classifier[0], tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_users_file_is_never_replaced(classifier, tmp_path):
    (tmp_path / "predict.py").write_text("mine")
    with pytest.raises(gbray.InputError, match=r"would replace files .* predict\.py"):
        gbray.export(classifier[1].parent / "model", tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_command_exports_again_and_keeps_an_edited_script(classifier, command, tmp_path):
    out = shutil.copytree(classifier[1], tmp_path / "out")
    (out / "predict.py").write_text("edited")
    done = command("gbray", "export", classifier[1].parent / "model", "--out", out)
    assert done.returncode == 0 and "predict.py IMAGE --mask FILE" in done.stdout, done.stderr
    assert (out / "earlier/1/predict.py").read_text() == "edited" != (out / "predict.py").read_text()


def test_a_mil_model_says_that_it_cannot_be_exported(trained, tmp_path):
    with pytest.raises(gbray.InputError, match="'mil' cannot be exported"):
        exported(trained("mil"), tmp_path)
    assert not (tmp_path / "out").exists()
