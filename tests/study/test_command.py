"""One detector study through the `gbray` command: killed, resumed under strace, then used."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pandas as pd
import pytest
import requests
import yaml

import gbray
from gbray.data.pixels.images import read_image
from gbray.tracking.store import open_client, tracking_uri

GBRAY = Path(sys.executable).with_name("gbray")


@pytest.fixture(scope="module")
def study(manifest, tiny_detector, command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    arms = {"short": {"curriculum": ["zoom2", {"view": "full", "epochs": 25}]}}
    arms |= {"long": {"curriculum": ["zoom2", "zoom3", "full"]}, "broken": {"lr": 1e30}}
    document = {"name": "killed", "task": "detect", "data": str(manifest), "params": tiny_detector, "arms": arms}
    (folder / "study.yaml").write_text(yaml.safe_dump(document | {"storage": "store"}, sort_keys=False))
    arguments = ["run", str(folder / "study.yaml"), "--out", str(folder / "out")]
    sources = {file: file.read_bytes() for file in manifest.parent.iterdir()}

    first = subprocess.Popen([GBRAY, *arguments], stderr=subprocess.PIPE, text=True, start_new_session=True)
    assert any(line.startswith("Finished") for line in first.stderr)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    finished = {file: file.read_bytes() for file in folder.glob("store/stages/*/record.json")}

    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=bind,connect,listen,sendto",
        "-o",
        str(folder / "trace"),
    ]
    # Without the tests' own offline switch, so that the trace shows what gbray does by itself.
    done = command("gbray", *arguments, prefix=trace if shutil.which("strace") else (), HF_HUB_OFFLINE="0")
    assert done.returncode == 0, done.stderr
    summary = json.loads((folder / "out/summary.json").read_text())
    return SimpleNamespace(**locals(), out=folder / "out")


def runs_of(name):
    client = open_client()
    return client.search_runs([client.get_experiment_by_name(name).experiment_id])


def test_a_killed_study_resumes_in_its_run_and_repeats_no_stage(study):
    assert study.finished
    assert all(file.read_bytes() == content for file, content in study.finished.items())
    stages = study.summary["stages"]
    assert stages == {"run": 4 - len(study.finished), "reused": 1 + len(study.finished), "failed": 1}
    runs = {run.info.run_name: run for run in runs_of("killed")}
    assert len(runs_of("killed")) == 4
    assert (runs["killed"].info.run_id, runs["killed"].info.status) == (study.summary["run_id"], "FINISHED")
    curve = open_client().get_metric_history(runs["long, seed 0"].info.run_id, "curves/train_loss")
    assert sorted(point.step for point in curve) == [1, 2, 3, 4, 5, 6]


def test_running_a_finished_study_again_changes_nothing(study):
    settings = yaml.safe_load((study.folder / "study.yaml").read_text())
    del settings["arms"]["broken"]
    settings |= {"name": "again", "storage": study.folder / "store"}
    first, second = (gbray.run(**settings) for _ in range(2))
    assert first == second
    assert first.stages["run"] == 0
    assert not Path(first.out, "earlier").exists()
    assert len(open_client().search_model_versions("name = 'again'")) == 1
    assert len(open_client().get_metric_history(first.run_id, "test_map50")) == 1


def test_a_second_study_in_one_folder_keeps_the_first_and_none_of_its_figures(study, tmp_path):
    settings = yaml.safe_load((study.folder / "study.yaml").read_text()) | {"storage": study.folder / "store"}
    out = shutil.copytree(study.out, tmp_path / "out")
    gbray.run(**settings | {"name": "second", "arms": {"short": settings["arms"]["short"]}}, out=out)
    assert json.loads((out / "earlier/1/summary.json").read_text()) == study.summary
    for name in ("figures/training-long.png", "failures.txt"):
        assert (out / "earlier/1" / name).exists() and not (out / name).exists()
    assert not [path for path in out.rglob("*") if path.is_file() and path.stat().st_mode & 0o077]


def test_a_failing_trial_is_reported_and_does_not_end_the_study(study):
    assert study.summary["winner"]["arm"] == "short"
    assert study.summary["test"]["map50"]["value"] > 0.5
    assert study.summary["arms"]["broken"]["failed"] == 1
    assert (study.out / "failures.txt").read_text().count("Traceback") == 2
    (broken,) = (run for run in runs_of("killed") if run.data.params.get("arm") == "broken")
    assert broken.info.status == "FAILED"
    assert "not finite" in broken.data.tags["error"]


def test_an_embedded_run_stays_on_loopback(study):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    trace = (study.folder / "trace").read_text()
    found = re.findall(r'(\w+)\(.*?port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace)
    assert {"bind", "connect"} <= {call for call, _, _ in found}
    assert {entry for entry in found if not re.fullmatch(r"(::ffff:)?127\.[\d.]+|::1", entry[2])} == set()


def test_mlflow_logs_and_models_hold_no_pixels_names_or_ids(study, home, manifest):
    stored = [file for file in (*home.glob("mlflow.db*"), *home.glob("artifacts/**/*")) if file.is_file()]
    stored = [file for file in stored if "code" not in file.parts] + list((study.out / "model").iterdir())
    assert {file.suffix for file in stored} <= {"", ".db", ".json", ".html", ".safetensors", ".yaml", ".txt"}
    contents = [file.read_bytes() for file in stored] + [(study.done.stdout + study.done.stderr).encode()]
    image = (manifest.parent / "phantom-000.png").read_bytes()
    secrets = [b"phantom-0", b"subject-0", bytes(manifest.parent), image[60:90]]
    secrets.append(read_image(image)[64, :32].tobytes())
    assert not [secret for secret in secrets for content in contents if secret in content]
    assert b"subject-0" in (study.out / "split.csv").read_bytes()
    assert all(file.read_bytes() == content for file, content in study.sources.items())
    assert len(list(manifest.parent.iterdir())) == len(study.sources)


def test_trial_runs_show_parameters_and_validation_scores_alone(study):
    trials = [run for run in runs_of("killed") if run.data.tags["kind"] == "trial"]
    (winner,) = (run for run in trials if run.data.tags.get("role") == "winner")
    assert not [name for run in trials for name in run.data.metrics if "test" in name]
    assert winner.data.metrics["val_map50"] == study.summary["winner"]["val"]
    assert winner.data.params["curriculum"] == "zoom2 > full epochs=25"
    assert winner.data.params["model"] == "tiny-yolo.yaml"
    assert winner.data.metrics["compute_seconds"] > 0


def test_the_study_the_command_python_and_pyfunc_agree(study, manifest, read_csv, command, monkeypatch):
    rows = [row for row in read_csv(study.out / "predictions.csv") if row["headline"] == "1"]
    images = [manifest.parent / row["image"] for row in rows]
    done = command("gbray", "predict", "killed", *images, manifest)
    assert (done.returncode, "not a whole PNG" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    table = mlflow.pyfunc.load_model("models:/killed@champion").predict(
        pd.DataFrame({"image": [image.read_bytes() for image in images]})
    )
    model = gbray.load(study.out / "model")
    for row, image, line, served in zip(rows, images, done.stdout.splitlines(), table.to_dict("records"), strict=True):
        for said in (json.loads(line), model.predict(image).to_dict(), served):
            assert said["label"] == row["prediction"]
            assert said["probabilities"]["cyst"] == pytest.approx(float(row["p_cyst"]), abs=1e-4)
            expected = [pytest.approx(found["box"], abs=0.05) for found in json.loads(row["detections"])]
            assert [found["box"] for found in said["detections"]] == expected
    assert json.loads(line).keys() >= {"model", "version", "unfamiliar"}


def test_a_second_winner_is_only_a_candidate_until_it_is_promoted(study, command):
    settings = yaml.safe_load((study.folder / "study.yaml").read_text()) | {"storage": study.folder / "store"}
    for arm in ("short", "long"):
        gbray.run(**settings | {"name": "two", "arms": {arm: settings["arms"][arm]}})
    assert [gbray.load(name).card.version for name in ("two", "two@candidate", "two/2")] == [1, 2, 2]
    assert command("gbray", "promote", "two", 2).returncode == 0
    assert gbray.load("two").card.version == 2
    for reference, message in (("tow", "Did you mean 'two'"), ("two/9", "It has: 1, 2"), ("two@best", "no alias")):
        with pytest.raises(gbray.InputError, match=message):
            gbray.load(reference)


def test_a_damaged_model_folder_is_refused(study, tmp_path):
    shutil.copytree(study.out / "model", tmp_path / "model")
    weights = tmp_path / "model/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"oops")
    with pytest.raises(gbray.InputError, match="damaged"):
        gbray.load(tmp_path / "model")


def test_the_ui_serves_the_store_and_a_study_can_log_through_it(study, serving, free_port, monkeypatch):
    port = free_port()
    settings = yaml.safe_load((study.folder / "study.yaml").read_text()) | {"storage": study.folder / "store"}
    with serving([GBRAY, "ui", "--port", port], port):
        assert requests.get(f"http://127.0.0.1:{port}/", timeout=60).ok
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        summary = gbray.run(**settings | {"name": "served", "arms": {"short": settings["arms"]["short"]}})
        assert gbray.load("served").key == gbray.load("killed").key
        assert summary.test == study.summary["test"]
    with pytest.raises(gbray.InputError, match="does not answer"):
        gbray.load("served")


def test_bad_input_exits_2_and_names_files_only_in_out(command, edit_manifest, tmp_path):
    data = edit_manifest(lambda row: row | {"image": "smith.png"} if row["image"] == "phantom-003.png" else row)
    done = command(
        "gbray", "run", "task=detect", f"data={data['path']}", f"data.root={data['root']}", "--out", tmp_path / "out"
    )
    assert done.returncode == 2
    assert "1 x the image file is missing" in done.stderr
    assert "smith" not in done.stderr and "Traceback" not in done.stderr
    assert "smith.png,5," in (tmp_path / "out/problems.csv").read_text()


def test_one_program_runs_two_studies_in_turn(command, tmp_path):
    (tmp_path / "bags.csv").write_text(
        "".join(f"{bag % 2},{bag},{bag % 2 + bag / 50},{bag % 7}\n" for bag in range(20))
    )
    study = f"gbray.run('task=mil', 'data={tmp_path}/bags.csv', 'split.test=0.2', seeds=[seed]).stages['run']"
    done = command("python", "-c", f"import gbray; print([{study} for seed in (0, 1)])")
    assert done.stdout == "[2, 2]\n", done.stderr
