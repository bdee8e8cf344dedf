"""A model's answers on a folder or a manifest."""

import json
import shutil
import stat
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import gbray
from gbray.classify.predictor import ClassPredictor
from gbray.cli import app
from gbray.core.errors import InputError
from gbray.data.phantoms import phantom
from gbray.data.pixels.images import encode_png, read_image, region_boxes
from gbray.data.source import Source
from gbray.inference.batches import find_images, make_batches
from gbray.inference.worker import Worker


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("gbray.inference.batches._FILES_A_BATCH", 4)


@pytest.fixture
def scans(manifest, tmp_path):
    """Ten phantoms with their masks, which make three batches."""
    (folder := tmp_path / "scans").mkdir()
    for file in manifest.parent.glob("phantom-00*.png"):
        shutil.copy(file, folder)
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "answers"


@pytest.fixture
def cli(trained, tmp_path):
    def predict(task, *arguments):
        trained(task).save(str(tmp_path / task))
        return CliRunner().invoke(app, ["predict", str(tmp_path / task), *map(str, arguments)], catch_exceptions=False)

    return predict


def listed(scans, *lines):
    (scans / "list.csv").write_text("\n".join(lines))
    return scans / "list.csv"


def lesions_only(scans):
    for file in scans.glob("phantom-00[89]*"):
        file.unlink()
    return scans


@pytest.mark.parametrize("task", ["detect", "segment", "classify", "mil"])
def test_a_folder_gets_the_answers_that_its_images_get_alone(task, trained, scans, out, read_csv):
    model, threads = trained(task), torch.get_num_threads()
    images = sorted((lesions_only(scans) if model.needs_mask else scans).glob("phantom-???.png"))
    summary = gbray.predict(model, scans, out=out)

    rows = read_csv(out / "predictions.csv")
    assert [row["image"] for row in rows] == [image.name for image in images] == list(summary.predictions)
    for row, image in zip(rows, images, strict=True):
        alone = model.predict(image, scans / f"{image.stem}_mask.png" if model.needs_mask else None)
        assert row["prediction"] == alone.label
        assert {name: float(row[f"p_{name}"]) for name in alone.probabilities} == pytest.approx(
            alone.probabilities, abs=0.005
        )
        assert float(row["uncertainty"]) == pytest.approx(alone.uncertainty, abs=0.01)
        assert all(len(json.loads(row[name])) == len(getattr(alone, name)) for name in model.details)
    assert [row["image"] for row in sorted(rows, key=lambda row: int(row["priority"]))] == summary.priority
    assert not summary.failed and torch.get_num_threads() == threads


def test_bad_files_are_named_with_their_cause_and_the_rest_is_predicted(cli, scans, out, read_csv):
    (scans / "cut.png").write_bytes((scans / "phantom-000.png").read_bytes()[:200])
    (scans / "gone.png").symlink_to(scans / "nowhere.png")
    for name in ("README", "notes.txt", "moving.gif", "sweep.mkv"):
        (scans / name).write_text("no picture")
    shutil.copy(scans / "phantom-000_mask.png", scans / "phantom-000_tumor.png")
    shutil.copy(scans / "phantom-000_mask.png", scans / "stray_mask.png")

    done = cli("detect", scans, "--out", out)
    assert done.exit_code == 2 and len(read_csv(out / "predictions.csv")) == 10
    assert "10 images. 3 files could not be predicted" in done.stdout and "sweep.mkv" in done.stdout
    assert "Error: cut.png: the file is not a whole PNG" in done.stderr and "files are done" in done.stderr
    skipped = {row["file"]: row for row in read_csv(out / "skipped.csv")}
    assert [name for name, row in skipped.items() if row["severity"] == "error"] == [
        "cut.png",
        "gone.png",
        "moving.gif",
    ]
    assert {*skipped} | {f"phantom-00{number}.png" for number in range(10)} == {file.name for file in scans.iterdir()}
    assert "is a mask" in skipped["phantom-000_tumor.png"]["reason"]


def test_a_file_that_fails_in_the_network_costs_its_batch_nothing(trained, scans, out, monkeypatch):
    def preprocess(self, image, region, real=ClassPredictor.preprocess):
        if len(image) == 8:
            raise MemoryError("out of memory")
        return real(self, image, region)

    monkeypatch.setattr(ClassPredictor, "preprocess", preprocess)
    (scans / "phantom-001_mask.png").write_bytes(encode_png(np.zeros((128, 160), bool)))
    (scans / "phantom-002_mask.png").write_bytes(encode_png(np.ones((9, 9), bool)))
    (scans / "phantom-003.png").write_bytes(encode_png(np.arange(64, dtype=np.uint8).reshape(8, 8)))
    (scans / "phantom-003_mask.png").write_bytes(encode_png(np.ones((8, 8), bool)))
    summary = gbray.predict(trained("classify"), lesions_only(scans), out=out)
    causes = [problem.cause for problem in summary.failed]
    assert len(summary.predictions) == 5 and len(causes) == 3
    assert "needs a region" in causes[0] and "differ in size" in causes[1] and "MemoryError" in causes[2]


def test_a_manifest_needs_only_an_image_column(trained, scans, out):
    summary = gbray.predict(trained("detect"), listed(scans, "Image", "phantom-001.png", "PHANTOM-000"), out=out)
    assert list(summary.predictions) == ["phantom-001.png", "phantom-000.png"] and not summary.problems
    with pytest.raises(InputError, match=r"column 'image'\. Add one, or name yours"):
        gbray.predict(trained("detect"), listed(scans, "file", "phantom-001.png"), out=out)
    assert (
        len(gbray.predict(trained("detect"), scans / "list.csv", "data.columns.image=file", out=out).predictions) == 1
    )


def test_a_workbooks_sheet_that_explains_its_columns_is_no_list_of_images(trained, scans, out):
    book = openpyxl.Workbook()
    for row in (["image", "The name of the file"], ["age", "In years"]):
        book.active.append(row)
    cases = book.create_sheet()
    for row in (["image", "age"], ["phantom-000.png", 54]):
        cases.append(row)
    book.save(scans / "cases.xlsx")
    assert list(gbray.predict(trained("detect"), scans / "cases.xlsx", out=out).predictions) == ["phantom-000.png"]


def test_a_manifests_spacing_is_used_and_its_other_cells_stay_text(trained, scans, out, read_csv):
    header = "image,label,mask,split,spacing,prediction"
    rows = ["phantom-000.png,,missing.png,later,0.1,=1+1", "phantom-001.png,cyst,,,,", "missing.png,,,,,"]
    summary = gbray.predict(trained("segment"), listed(scans, header, *rows), out=out, spacing=0.5)
    assert [(problem.name, problem.row) for problem in summary.failed] == [("missing.png", 4)]

    first, second = read_csv(out / "predictions.csv")
    for row, spacing in ((first, 0.1), (second, 0.5)):
        in_pixels = trained("segment").predict(scans / row["image"]).regions[0].diameter
        assert (float(row["diameter"]), row["unit"]) == (pytest.approx(spacing * in_pixels, rel=0.03), "mm")
    assert (first["split"], first["prediction (manifest)"], second["label"]) == ("later", "'=1+1", "cyst")


def test_a_manifests_box_is_a_region_as_its_mask_is(trained, scans, out):
    (box,) = region_boxes(read_image((scans / "phantom-002_mask.png").read_bytes()) > 0)
    shutil.copy(scans / "phantom-002.png", scans / "again.png")
    rows = ["phantom-002.png,phantom-002_mask.png,,,,", "again.png,," + ",".join(map(str, box))]
    summary = gbray.predict(trained("classify"), listed(scans, "image,mask,x0,y0,x1,y1", *rows), out=out)
    by_mask, by_box = summary.predictions.values()
    assert by_box.probabilities == pytest.approx(by_mask.probabilities)


def test_a_model_that_finds_its_region_uses_no_mask(trained, scans, out, read_csv):
    model = replace(trained("classify"), region_model=trained("segment")).with_card(region_classes=("foreground",))
    gbray.predict(model, scans, out=out, masks=True)
    rows = read_csv(out / "predictions.csv")
    assert len(json.loads(rows[0]["regions_of_interest"])) == 1
    assert np.array_equal(Image.open(out / rows[0]["mask_file"]), model.predict(scans / rows[0]["image"]).mask)
    assert (rows[-1]["prediction"], rows[-1]["p_cyst"], rows[-1]["uncertainty"]) == ("no region", "", "1.0")


def test_clips_and_dicom_files_are_predicted_with_their_frames(trained, write_video, dicom, tmp_path, out, read_csv):
    random = np.random.default_rng(3)
    frames = [phantom(label, random)[0] for label in ("clear", "clear", "cyst")]
    scans = write_video(tmp_path / "scans/sweep.mp4", frames).parent
    (scans / "IM0001").write_bytes(dicom(frames[2], PixelSpacing=[0.2, 0.2]))
    (scans / "cine.dcm").write_bytes(dicom(np.stack(frames)))

    summary = gbray.predict(trained("segment"), scans, out=out, pictures=True)
    rows = read_csv(out / "predictions.csv")
    said = [(row["image"], row["frames"], row["best_frame"], row["unit"]) for row in rows]
    assert said == [("IM0001", "1", "", "mm"), ("cine.dcm", "3", "2", "px"), ("sweep.mp4", "3", "2", "px")]
    assert "1 image and 2 clips" in summary.verdict and len(read_csv(out / "frames.csv")) == 6

    named = listed(scans, "image,frame", "sweep.mp4,3", "sweep.mp4,1")
    by_frame = gbray.predict(trained("segment"), named, out=out).predictions
    whole = summary.predictions["sweep.mp4"].frames
    assert {name: one.label for name, one in by_frame.items()} == {
        "sweep.mp4#1": whole[0].label,
        "sweep.mp4#3": whole[2].label,
    }


def test_each_picture_has_a_name_of_its_own_inside_the_results_and_is_private(trained, scans, out, read_csv):
    Image.open(scans / "phantom-001.png").save(scans / "phantom-000.jpg")
    shutil.copy(scans / "phantom-002.png", scans.parent / "above.png")
    manifest = listed(scans, "image", "phantom-000.png", "phantom-000.jpg", "../above.png")
    gbray.predict(trained("detect"), manifest, out=out, pictures=True)
    names = [row["picture_file"] for row in read_csv(out / "predictions.csv")]
    assert names == ["pictures/phantom-000.png", "pictures/phantom-000-2.png", "pictures/above.png"]
    assert len({(out / name).read_bytes() for name in names}) == 3
    assert not any(file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for file in (out, *out.rglob("*")))


def test_no_input_and_no_file_of_the_user_is_replaced(trained, scans, out):
    with pytest.raises(InputError, match="among the data"):
        gbray.predict(trained("segment"), scans, out=scans / "answers")
    (out / "masks").mkdir(parents=True)
    (out / "masks/phantom-004.png").write_text("mine")
    with pytest.raises(InputError, match=r"masks/phantom-004\.png"):
        gbray.predict(trained("segment"), scans, out=out, masks=True)

    gbray.predict(trained("segment"), scans, out=out)
    first = (out / "predictions.csv").read_bytes()
    gbray.predict(trained("segment"), scans, out=out)
    assert not (out / "earlier").exists()
    gbray.predict(trained("detect"), scans, out=out)
    assert (out / "earlier/1/predictions.csv").read_bytes() == first
    assert (out / "masks/phantom-004.png").read_text() == "mine"


def test_when_no_file_can_be_predicted_the_earlier_result_stays(trained, scans, out):
    gbray.predict(trained("detect"), scans, out=out)
    before = (out / "predictions.csv").read_bytes()
    for mask in scans.glob("*_mask.png"):
        mask.unlink()
    with pytest.raises(InputError, match="10 x the model needs a region of interest"):
        gbray.predict(trained("classify"), scans, out=out)
    assert (out / "predictions.csv").read_bytes() == before and (out / "failed/problems.csv").exists()


def test_images_still_get_lines_of_json_and_a_folder_needs_no_out(cli, scans, home):
    lines = cli("detect", scans / "phantom-000.png", scans / "phantom-001.png").stdout.splitlines()
    assert [0 <= json.loads(line)["uncertainty"] <= 1 for line in lines] == [True, True]
    assert f"Predictions: {home}/predictions/" in cli("detect", scans).stdout
    assert "it is a folder" in cli("detect", scans, scans).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["{scans}", "--masks"], "draws no outlines"),
        (["{scans}", "--explain", "maps"], "--explain is for single images"),
        (["{scans}", "--spacing", "0"], "spacing: give the millimetres"),
        (["{scans}/phantom-000.png", "--pictures"], "is one file"),
        (["{scans}/phantom-000.png", "{scans}/phantom-001.png", "--pictures"], "not a list of images"),
        (["{scans}/nowhere", "--pictures"], "neither a folder"),
    ],
)
def test_what_cannot_be_done_is_refused_before_any_work(cli, scans, arguments, words):
    with pytest.raises(InputError, match=words):
        cli("classify", *(word.format(scans=scans) for word in arguments))


def test_a_batch_can_carry_its_files_to_a_worker_that_cannot_see_them(trained, write_video, scans):
    write_video(scans / "a.mp4", [read_image((scans / "phantom-000.png").read_bytes())] * 2)
    shutil.copy(scans / "phantom-000_mask.png", scans / "a_mask.png")
    source = Source(path=str(lesions_only(scans)))
    batches = [batch.with_contents() for batch in make_batches(find_images(source, with_regions=True), source)]
    shutil.rmtree(scans)
    outcomes = map(Worker(trained("classify"), None, ()), batches)
    assert [(len(outcome.answers), outcome.problems) for outcome in outcomes] == [(1, []), (4, []), (4, [])]
