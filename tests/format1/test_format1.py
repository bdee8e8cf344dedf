"""What gbray 0.1.0 stored opens whole. `write.py` made the archives in /srv/lab, so the store has also been moved."""

import csv
import io
import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from mlflow import MlflowClient

import gbray
from gbray.review import store
from gbray.review.table import readings_csv

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "expected.json").read_text())
VERSIONS = {"detect": 1, "classify": 1, "mil": 2}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    for file in HERE.glob("*.tar.xz"):
        with tarfile.open(file) as archive:
            archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("GBRAY_HOME", str(tmp_path / "home"))
    return tmp_path


def answers(model, lab, expected, masked=True):
    for number, then in expected.items():
        mask = lab / f"scans/{number}_mask.png" if masked else None
        yield model.predict(lab / f"scans/{number}.png", mask).to_dict(), then


def check_same_answers(model, lab, expected):
    for now, then in answers(model, lab, expected):
        assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-4)
        assert (now["label"], now["unfamiliar"]) == (then["label"], then["unfamiliar"])


@pytest.mark.parametrize("task", ["classify", "mil"])
def test_a_model_gives_the_same_probabilities_from_its_folder_and_from_the_registry(lab, task):
    for reference in (lab / task / "model", f"{task}@candidate", f"{task}/{VERSIONS[task]}"):
        model = gbray.load(reference)
        assert model.card.version == VERSIONS[task]
        check_same_answers(model, lab, EXPECTED[task]["answers"])


def test_the_champion_is_still_the_first_version(lab):
    check_same_answers(gbray.load("mil"), lab, EXPECTED["mil"]["first_answers"])


def test_a_detector_finds_the_lesions_that_it_found(lab):
    for reference in (lab / "detect/model", "detect"):
        pairs = answers(gbray.load(reference), lab, EXPECTED["detect"]["answers"], masked=False)
        found = [(now["detections"], then["detections"][0]) for now, then in pairs if then["detections"]]
        assert found
        for detections, best in found:
            assert pytest.approx(best["box"], abs=2) in [one["box"] for one in detections]


def test_a_model_still_knows_whom_it_learned_from(lab, read_csv):
    learned = {row["image"] for row in read_csv(lab / "classify/split.csv") if row["split"] != "test"}
    gbray.evaluate("classify", lab / "scans/all.csv", out=lab / "again")
    assert {row["image"] for row in read_csv(lab / "again/left-out.csv")} == learned


def test_mlflow_has_every_run_with_its_files(lab):
    gbray.load("mil")
    client = MlflowClient(f"sqlite:///{lab}/home/mlflow.db")
    for task in VERSIONS:
        run = client.get_run(EXPECTED[task]["run_id"])
        test = {f"test_{name}": figure["value"] for name, figure in EXPECTED[task]["test"].items()}
        assert test.items() <= run.data.metrics.items()
        assert run.info.artifact_uri == f"{lab.as_uri()}/home/artifacts/{run.info.run_id}/artifacts"
        assert (lab / f"home/artifacts/{run.info.run_id}/artifacts/summary.json").exists()


def test_mlflows_own_loader_gives_the_same_probabilities(lab, command):
    gbray.load("classify")
    program = f"""
import json, mlflow, pandas, pathlib
files = {{"image": "0.png", "mask": "0_mask.png"}}
table = pandas.DataFrame({{column: [pathlib.Path("{lab}/scans", name).read_bytes()] for column, name in files.items()}})
print(json.dumps(mlflow.pyfunc.load_model("models:/classify@champion").predict(table)["probabilities"][0]))
"""
    done = command("python", "-c", program, MLFLOW_TRACKING_URI=f"sqlite:///{lab}/home/mlflow.db")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx(EXPECTED["classify"]["answers"]["0"]["probabilities"], abs=1e-4)


def test_every_stage_is_whole_and_belongs_to_its_study(lab, command):
    before = sorted(lab.glob("home/stages/*/*"))
    lines = command("gbray", "store", "--prune").stdout.splitlines()
    assert f": {len(list(lab.glob('home/stages/*/record.json')))} stages" in lines[0]
    assert {line.split()[0] for line in lines[2:-1]} == VERSIONS.keys()
    assert sorted(lab.glob("home/stages/*/*")) == before


def test_feedback_is_exported_as_before(lab):
    readings, skipped = store.load("classify")
    now, then = (
        list(csv.reader(io.StringIO(text))) for text in (readings_csv(readings).decode(), EXPECTED["feedback"])
    )
    assert ([row[: len(then[0])] for row in now], skipped) == (then, [])


def test_a_study_goes_on_with_its_patients_sides_and_keeps_the_old_result(lab, read_csv):
    def sides(folder):
        return {row["patient"]: row["split"] for row in read_csv(folder / "split.csv")}

    out = lab / "mil"
    old = {file.relative_to(out): file.read_bytes() for file in out.rglob("*") if file.is_file()}
    params = {"features": "paper", "patch_size": 16}
    summary = gbray.run(name="mil", task="mil", data=lab / "scans/all.csv", params=params, split={"test": 0.3}, out=out)
    assert sides(out) == sides(out / "earlier/1")
    assert {name: (out / "earlier/1" / name).read_bytes() for name in old} == old
    assert gbray.load("mil@candidate").card.version == int(summary.model_uri.rpartition("/")[2]) >= 2
    assert gbray.load("mil").card.version == 1


def test_a_model_that_was_out_of_reach_is_found_once_it_is_there(lab):
    (lab / "home/artifacts/models").rename(lab / "away")
    with pytest.raises(gbray.InputError, match="holds no gbray model"):
        gbray.load("mil")
    with closing(sqlite3.connect(lab / "home/mlflow.db")) as database:
        places = database.execute("SELECT artifact_location FROM logged_models").fetchall()
    assert all(place.startswith("file:///srv/lab/") for (place,) in places)
    (lab / "away").rename(lab / "home/artifacts/models")
    check_same_answers(gbray.load("mil"), lab, EXPECTED["mil"]["first_answers"])
