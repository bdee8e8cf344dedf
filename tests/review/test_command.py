import csv
import hashlib
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import gbray
from gbray.core import storage
from gbray.core.errors import InputError
from gbray.data.loading import load_dataset
from gbray.data.pixels.images import read_image, read_mask
from gbray.data.source import Source
from gbray.models.tasks import TASKS
from gbray.review import store
from gbray.review.reading import Reading
from gbray.review.table import read_readings, readings_csv
from gbray.study.audit import check_data

BOX = {"label": "mass", "box": [20, 30, 70, 80]}
TRIANGLE = [[20, 20], [80, 20], [20, 80]]


class Lab:
    """A model's folder, its feedback store, and phantoms that it has not seen."""

    def __init__(self, model, folder, phantoms):
        self.model, self.folder, self.phantoms, self.seconds = model.with_card(version=1), folder, phantoms, count()
        self.model.save(str(folder / "model"))
        self.data = folder / "data"

    def file(self, number, name=None):
        path = self.data / (name or f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(self.phantoms / f"phantom-{number:03}.png", path))

    def read(self, file, reader="a", **said):
        fields = {"agree": not said.keys() & {"label", "marks"}, "prediction": "", "label": "", "note": ""} | said
        time = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self.seconds))
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        reading = {"time": time, "model": self.model.card.name, "version": 1, "image_sha256": digest, "reader": reader}
        store.save(Reading(**reading | fields), None)

    def collect(self, *overrides, data=None, out="next", **options):
        return gbray.feedback(self.folder / "model", data or self.data, *overrides, out=self.folder / out, **options)

    def samples(self, summary):
        """As the next study loads them, by the names of their files."""
        task, source = TASKS[self.model.card.task], Source(path=summary.manifest)
        if "data.patient=none" in summary.next_study:
            source = source.model_copy(update={"patient": "none"})
        return {Path(sample.name).name: sample for sample in task.load(source).samples}


@pytest.fixture
def lab(trained, manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("GBRAY_FEEDBACK", str(tmp_path / "feedback"))
    return lambda model: Lab(trained(model) if isinstance(model, str) else model, tmp_path, manifest.parent)


@pytest.fixture
def found(trained, manifest):
    """The number of a phantom in which a task's model finds something, and its prediction."""

    def find(task):
        for number in range(48, 60):
            prediction = trained(task).predict(manifest.parent / f"phantom-{number:03}.png")
            if prediction.detections or prediction.regions:
                return number, prediction

    return find


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_an_unlabelled_folder_becomes_a_manifest_of_what_was_read(lab, found):
    lab, (number, prediction) = lab("detect"), found("detect")
    lab.read(lab.file(number, "p1/agreed.png"), prediction=prediction.label)
    lab.read(lab.file(0, "p1/drawn.png"), marks=[BOX])
    lab.read(lab.file(2, "p2/deep/outlined.png"), label="cyst", marks=[{"label": "cyst", "outline": TRIANGLE}])
    lab.read(lab.file(4, "p3/cleared.png"), marks=[])
    lab.file(6, "p3/unread.png")
    lab.read(lab.phantoms / "phantom-008.png")
    (lab.data / "predictions.csv").write_text("image,prediction\np1/agreed.png,cyst\n")
    summary = lab.collect()
    samples = lab.samples(summary)
    said = {name: (one.label, one.patient, one.columns["reader_feedback"]) for name, one in samples.items()}
    assert said == {
        "agreed.png": (prediction.label, "p1", "agreed"),
        "drawn.png": ("mass", "p1", "labelled"),
        "outlined.png": ("cyst", "p2", "labelled"),
        "cleared.png": ("clear", "p3", "labelled"),
    }
    assert len(samples["agreed.png"].marks) == len(prediction.detections)
    assert samples["drawn.png"].marks[0].box == tuple(BOX["box"])
    assert samples["outlined.png"].mask_of().sum() == pytest.approx(60 * 60 / 2, rel=0.03)
    assert summary.readings == {"used": 4, "held back": 0, "superseded": 0, "unmatched": 1}
    assert [Path(row["image"]).name for row in rows_of(f"{summary.out}/left-out.csv")] == ["unread.png"]


@pytest.mark.parametrize("task", ["detect", "segment", "classify", "mil"])
def test_labelled_data_is_kept_whole_and_only_what_was_corrected_changes(lab, edit_manifest, task):
    lab = lab(task)

    def with_columns(row):
        number = int(row["patient"][-3:])
        extra = {"site": f"site {number % 2}", "Age": number + 40, "remark": "+ve", "split": "", "spacing": 0.2}
        extra["split"] = "test" if number < 6 else ""
        return row | extra if task in ("detect", "segment") or row["label"] != "clear" else None

    data, label = edit_manifest(with_columns), "foreground" if task == "segment" else "mass"
    marks = {"marks": [{"label": label, "outline": TRIANGLE}]} if task == "segment" else {}
    lab.read(lab.phantoms / "phantom-000.png", label=label, **marks)
    summary = lab.collect(data=data)
    before = {sample.name: sample for sample in TASKS[task].load(Source(**data)).samples}
    after = lab.samples(summary)
    assert [name for name in before if before[name].key != after[name].key] == ["phantom-000.png"]
    assert (after["phantom-000.png"].label, summary.changes["corrected"], len(after)) == (label, 1, len(before))
    for name, old in before.items():
        new = after[name]
        assert (new.patient, new.site, new.split, new.viewport) == (old.patient, old.site, old.split, old.viewport)
        assert new.columns.items() >= old.columns.items()
        assert task != "segment" or new.stratum == old.stratum
    checked, _ = check_data(summary.manifest, [f"task={task}"], None)
    assert not checked.audit.errors


def test_an_agreed_segmentation_gets_the_models_mask_and_named_classes_keep_their_name(lab, trained, found):
    model, (number, prediction) = trained("segment"), found("segment")
    classes = model.card.classes.model_copy(update={"names": ("nodule",), "positive": "nodule"})
    lab = lab(model.with_card(classes=classes))
    lab.read(lab.file(number))
    lab.read(lab.file(0), marks=[BOX | {"label": "nodule"}])
    lab.read(lab.file(8), label="no region")
    summary = lab.collect()
    samples = lab.samples(summary)
    assert np.array_equal(samples[f"{number}.png"].mask_of("nodule"), prediction.mask > 0)
    assert (samples["8.png"].marks, "0.png" in samples) == ((), False)
    assert "drew a box" in rows_of(f"{summary.out}/held-back.csv")[0]["reason"]
    assert summary.next_study[-1] == "data.patient=none"


def test_readings_that_conflict_or_say_too_little_are_held_back(lab, found):
    lab, (number, prediction) = lab("detect"), found("detect")
    near, far = BOX | {"box": [22, 30, 72, 80]}, BOX | {"box": [90, 30, 140, 80]}
    cases = {
        0: [{"marks": [BOX]}, {"marks": []}],
        1: [{"marks": [BOX]}, {"marks": [far]}],
        2: [{"marks": [BOX]}, {"marks": [near]}],
        3: [{"agree": False, "prediction": "cyst"}],
        4: [{"label": "banana"}],
        5: [{"marks": [BOX | {"box": [100, 30, 170, 80]}]}],
        6: [{"label": "mass", "prediction": "clear"}],
        7: [{"version": 2, "marks": []}],
        number: [{"prediction": prediction.label}, {"agree": False, "prediction": prediction.label}],
    }
    for case, readings in cases.items():
        for said in readings:
            lab.read(lab.file(case), reader="", **said)
    summary = lab.collect()
    assert {name: one.marks[0].box for name, one in lab.samples(summary).items()} == {"2.png": tuple(near["box"])}
    reasons = {int(Path(row["image"]).stem): row["reason"] for row in rows_of(f"{summary.out}/held-back.csv")}
    causes = {0: "different labels", 1: "different findings", 3: "no reader names", 4: "no class 'banana'"}
    causes |= {5: "outside", 6: "no mark says where", 7: "version 2", number: "without a correction"}
    assert {case: cause for case, cause in causes.items() if cause not in reasons[case]} == {}
    assert summary.readings["held back"] == 11


def test_held_back_readings_leave_the_datas_own_label(lab, manifest):
    lab = lab("classify")
    lab.read(lab.phantoms / "phantom-000.png", "a", label="mass")
    lab.read(lab.phantoms / "phantom-000.png", "b", prediction="cyst")
    summary = lab.collect(data=manifest)
    assert (lab.samples(summary)["phantom-000.png"].label, summary.readings["held back"]) == ("cyst", 2)


def test_a_region_of_interest_comes_from_the_reader_or_the_data(lab):
    lab = lab("classify")
    lab.read(lab.file(0), label="mass", marks=[BOX | {"label": "cyst"}])
    lab.read(lab.file(1), prediction="cyst")
    lab.read(lab.file(2), prediction="cyst")
    shutil.copy(lab.phantoms / "phantom-001_mask.png", lab.data / "1_mask.png")
    summary = lab.collect()
    samples = lab.samples(summary)
    assert (samples["0.png"].marks, set(samples)) == (((tuple(BOX["box"]), "mass"),), {"0.png", "1.png"})
    assert np.array_equal(samples["1.png"].mask_of("cyst"), read_mask((lab.data / "1_mask.png").read_bytes()))
    assert "needs a region" in rows_of(f"{summary.out}/held-back.csv")[0]["reason"]


def test_a_clips_readings_land_on_their_frames(lab, found, dicom):
    lab = lab("detect")
    numbers = [8, found("detect")[0], 9, *range(10, 19)]
    pixels = np.array([read_image(lab.file(number).read_bytes()) for number in numbers]).reshape(4, 3, 128, 160)
    shutil.rmtree(lab.data)
    lab.data.mkdir()
    clips = {name: lab.data / name for name in ("agreed", "drawn", "cleared", "disputed")}
    for frames, (name, path) in zip(pixels, clips.items(), strict=True):
        path.write_bytes(dicom(frames, PatientID=name))
    prediction = lab.model.predict(clips["agreed"])
    lab.read(clips["agreed"], prediction=prediction.label)
    lab.read(clips["drawn"], frame=2, marks=[BOX])
    lab.read(clips["drawn"], frame=0, marks=[])
    lab.read(clips["cleared"], label="clear")
    lab.read(clips["disputed"], "a", label="clear")
    lab.read(clips["disputed"], "b", frame=1, marks=[BOX])
    samples = lab.samples(lab.collect())
    assert {name: sample.label for name, sample in samples.items()} == {
        f"agreed#{prediction.frame + 1}": prediction.label,
        "drawn#1": "clear",
        "drawn#3": "mass",
        **{f"cleared#{number}": "clear" for number in (1, 2, 3)},
    }
    assert np.array_equal(samples["drawn#3"].pixels(), pixels[1, 2])
    assert all(name.startswith(sample.patient) for name, sample in samples.items())


def test_correcting_one_frame_of_a_labelled_clip_keeps_its_other_frames(lab, dicom):
    lab = lab("classify")
    frames = np.array([read_image(lab.file(number).read_bytes()) for number in range(3)])
    (lab.data / "clip.dcm").write_bytes(dicom(frames))
    (lab.data / "list.csv").write_text(
        "image,label,patient,x0,y0,x1,y1,Age\nclip.dcm,cyst,p,20,30,70,80,51\n0.png,,q\n"
    )
    lab.read(lab.data / "clip.dcm", frame=1, label="mass")
    rows = rows_of(lab.collect().manifest)
    said = [(row["frame"], row["label"], row["x1"], row["Age"], row["reader_feedback"]) for row in rows]
    assert said == [
        ("1", "cyst", "70.0", "51", ""),
        ("2", "mass", "70.0", "51", "corrected"),
        ("3", "cyst", "70.0", "51", ""),
    ]


def test_patients_whom_a_folder_ties_together_stay_on_one_side(lab, dicom):
    lab = lab("detect")
    tags = {"a/0": "007", "a/1": "7", **{f"{number}/0": f"other {number}" for number in range(6)}}
    for number, (name, tag) in enumerate(tags.items()):
        file = lab.file(number, name)
        file.write_bytes(dicom(read_image(file.read_bytes()), PatientID=tag))
        lab.read(file, marks=[])
    patients = [row["patient"] for row in rows_of(lab.collect().manifest)]
    assert sorted(patients) == ["007", "007", *(f"other {number}" for number in range(6))]


def test_class_folders_without_masks_do_not_become_negatives(lab):
    lab = lab("detect")
    lab.file(0, "cyst/p1/a.png")
    lab.file(8, "clear/p2/b.png")
    lab.read(lab.file(2, "mass/p3/c.png"), marks=[BOX])
    said = {name: (sample.label, sample.patient) for name, sample in lab.samples(lab.collect()).items()}
    assert said == {"b.png": ("clear", "p2"), "c.png": ("mass", "p3")}


def test_a_readers_latest_version_counts_and_its_own_model_gives_the_marks(lab, trained, found, tmp_path, monkeypatch):
    from gbray.tracking import registry
    from gbray.tracking.store import artifact_root, open_client

    lab, (number, prediction) = lab(trained("detect").with_card(name="reviewed")), found("detect")
    client = open_client()
    run_id = client.create_run(client.create_experiment("reviewed", artifact_root())).info.run_id
    blind = lab.model.with_card(calibration=lab.model.card.calibration.at(1.0), shares=(1.0,))
    assert [registry.register(client, run_id, one, "", {}, [], ["no champion"]) for one in (lab.model, blind)] == [1, 2]
    lab.read(lab.file(number), version=2)
    lab.read(lab.file(number), version=1)
    summary = gbray.feedback("reviewed", lab.data, out=tmp_path / "next")
    assert (lab.samples(summary)[f"{number}.png"].label, summary.readings["superseded"]) == (prediction.label, 1)


def test_agreement_is_counted_with_the_model_and_between_readers(lab, manifest):
    from sklearn.metrics import cohen_kappa_score

    lab, random = lab("classify"), np.random.default_rng(0)
    shown = random.choice(["cyst", "mass"], 40)
    labels = {reader: np.where(random.random(40) < 0.7, shown, random.permutation(shown)) for reader in "ab"}
    for reader, own in labels.items():
        for number, (prediction, label) in enumerate(zip(shown, own, strict=True)):
            file = lab.phantoms / f"phantom-{number:03}.png"
            lab.read(file, reader, agree=prediction == label, prediction=prediction, label=label)
    summary = lab.collect(data=manifest)
    everyone, first, _ = summary.with_model
    (pair,) = summary.between_readers
    assert (everyone.readings, everyone.patients, first.agreed) == (80, 20, sum(labels["a"] == shown))
    for measured, sides in ((first, (labels["a"], shown)), (pair, labels.values())):
        assert measured.kappa["value"] == pytest.approx(cohen_kappa_score(*sides))
        assert -1 < measured.kappa["low"] < measured.kappa["value"] < measured.kappa["high"] < 1


def test_a_saved_table_stands_in_for_the_store(lab, tmp_path):
    lab = lab("detect")
    long = [[80 + 40 * np.cos(turn), 60 + 40 * np.sin(turn)] for turn in np.linspace(0, 6.28, 4000)]
    lab.read(lab.file(0), "=a", marks=[{"label": "cyst", "outline": long}], note='-1,\n"Größe"')
    lab.read(lab.file(1), marks=[])
    lab.read(lab.file(2), "", label="clear")
    lab.read(lab.file(2), "", label="clear")
    readings, _ = store.load("detect")
    saved = lab.data / "saved.csv"
    saved.write_bytes(readings_csv(readings))
    assert [one.to_dict() for one in read_readings([str(saved)] * 2, "detect")] == [one.to_dict() for one in readings]
    shutil.rmtree(tmp_path / "feedback")
    assert [row["label"] for row in rows_of(lab.collect(readings=saved).manifest)] == ["cyst", "clear", "clear"]

    with pytest.raises(InputError, match="of 'detect', and not of 'other'"):
        read_readings([str(saved)], "other")
    saved.write_bytes(saved.read_bytes().replace(b"False", b"perhaps"))
    with pytest.raises(InputError, match="row 2: agree"):
        lab.collect(readings=saved)


def test_data_and_results_may_lie_on_s3(lab, s3):
    lab = lab("detect")
    for patient in range(2):
        storage.write(f"{s3}/inbox/p{patient}/a.png", lab.file(patient).read_bytes())
        lab.read(lab.file(patient), marks=[{"label": "cyst", "outline": TRIANGLE}])
    summary = gbray.feedback(lab.folder / "model", f"{s3}/inbox", out=f"{s3}/next")
    assert sorted(one.patient for one in load_dataset(Source(path=summary.manifest)).samples if one.masks) == [
        "p0",
        "p1",
    ]
    with pytest.raises(InputError, match="cannot name images on this machine"):
        gbray.feedback(lab.folder / "model", lab.data, out=f"{s3}/other")


def test_no_file_of_the_users_is_replaced_and_mistakes_are_named(lab, manifest):
    lab = lab("detect")
    file = lab.file(0)
    with pytest.raises(InputError, match="no feedback on 'detect'"):
        lab.collect()
    lab.read(lab.phantoms / "phantom-001.png", marks=[])
    with pytest.raises(InputError, match="None of the 1 reading"):
        lab.collect()
    lab.read(file, marks=[])
    with pytest.raises(InputError, match="among the data's own files"):
        lab.collect(out="data/next")
    storage.write(str(lab.folder / "mine/manifest.csv"), b"mine")
    with pytest.raises(InputError, match=r"no part of an earlier result: manifest\.csv"):
        lab.collect(out="mine")
    edited = Path(lab.collect().manifest)
    check_data(str(edited), ["data.patient=none"], str(lab.folder / "audit"))
    edited.write_text("edited")
    lab.collect()
    assert (edited.parent / "earlier/1/manifest.csv").read_text() == "edited"
    (lab.folder / "list/list.csv").parent.mkdir()
    (lab.folder / "list/list.csv").write_text(f"image,label\n{file},clear\nmissing.png,clear\n")
    with pytest.raises(InputError, match="the image file is missing"):
        lab.collect(data=lab.folder / "list/list.csv")


def test_the_command_needs_no_ray_and_prints_the_next_step(lab, manifest):
    lab = lab("classify")
    lab.read(lab.phantoms / "phantom-000.png", prediction="cyst", label="mass")
    script = "import sys; sys.modules['ray'] = None; from gbray.cli import main; main()"
    line = [sys.executable, "-c", script, "feedback", lab.folder / "model", manifest, "--out", lab.folder / "next"]
    printed = subprocess.check_output(line, text=True)
    assert (
        "0 of 1" in printed and f"gbray run task=classify name=classify data={lab.folder}/next/manifest.csv" in printed
    )
    assert json.loads((lab.folder / "next/summary.json").read_text())["changes"]["corrected"] == 1
