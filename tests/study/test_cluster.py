"""Studies of every task on a head started with `ray start`, which has a logical GPU."""

import json
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import ray

import gbray
from gbray.core import storage
from gbray.data.pixels.images import encode_png, read_image
from gbray.runtime import cluster
from gbray.study.store.stages import StageStore
from gbray.tracking.store import open_client

RAY = Path(sys.executable).with_name("ray")
RUNTIME_ENV = Path(__file__).parents[2] / "jobs/runtime-env.yaml"
CNN = {"model": "paper-cnn", "image_size": 96, "crop": False, "epochs": 2, "equalize": "none", "precision": "float32"}


@pytest.fixture(scope="module")
def head(serving, free_port, tmp_path_factory, request):
    """The address of its jobs API. RAY_ADDRESS names it while this module's tests run."""
    if shutil.which("weed"):
        request.getfixturevalue("s3")  # First, so that the workers inherit its address.
    port, dashboard, agent, private_home = free_port(), free_port(), free_port(), tmp_path_factory.mktemp("ray-home")
    (private_home / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        for name, value in cluster._EMBEDDED_SETTINGS.items():
            patch.setenv(name, value)
        patch.setattr(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)
        line = [RAY, "start", "--head", "--block", f"--port={port}", f"--dashboard-port={dashboard}"]
        line += ["--num-cpus=2", "--num-gpus=1", f"--temp-dir={scratch}", "--node-ip-address=127.0.0.1"]
        line += [f"--dashboard-agent-listen-port={agent}", f"--ray-client-server-port={free_port()}"]
        path = f"{RAY.parent}{os.pathsep}{os.environ['PATH']}"
        with serving(line, dashboard, agent, HOME=str(private_home), PATH=path):
            patch.setenv("RAY_ADDRESS", f"127.0.0.1:{port}")
            yield f"http://127.0.0.1:{dashboard}"


@pytest.fixture(scope="module")
def joined(head):
    with cluster.connected():
        yield


def with_split(row):
    number = int(row["patient"][-3:])
    return row | {"split": "test" if number < 10 else "val" if number < 15 else "train"}


def test_a_job_runs_a_study_on_the_gpu_and_a_failed_study_fails_its_job(
    head, manifest, tiny_detector, command, tmp_path
):
    jobs = shutil.copytree(manifest.parent, tmp_path / "jobs")
    (jobs / "study.yaml").write_text("task: detect")

    def submit(*overrides):
        study = ["study.yaml", f"data={manifest}", f"params={json.dumps(tiny_detector)}", *overrides]
        arguments = ["job", "submit", "--address", head, "--runtime-env", RUNTIME_ENV, "--working-dir", jobs]
        entry = ["sh", "-c", 'ls -R && exec "$@"', "-", "gbray", "run", *study, "--out", tmp_path]
        return command("ray", *arguments, "--", *entry, RAY_ADDRESS=head)

    done = submit("name=job", "params.curriculum=[zoom2, full]")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 GPUs" in done.stdout and "gbray predict job/1" in done.stdout
    assert "phantom-0" not in done.stdout, "the runtime env uploaded images"
    assert json.loads((tmp_path / "summary.json").read_text())["stages"]["run"] == 2
    failed = submit("name=failing", "params.lr=1e30")
    assert failed.returncode == 1
    assert "No configuration could be trained" in failed.stdout


def test_test_labels_change_neither_the_winner_nor_its_weights(joined, edit_manifest, tiny_detector, tmp_path):
    def swapped(row):
        other = {"cyst": "mass", "mass": "cyst"}.get(row["label"], row["label"])
        return with_split(row) | ({"label": other} if with_split(row)["split"] == "test" else {})

    search = {"search": {"lr": {"loguniform": [0.003, 0.03]}}, "trials": 2, "seeds": 2, "task": "detect"}
    search["params"] = tiny_detector | {"curriculum": ["zoom2", {"view": "full", "epochs": 12}]}
    honest, changed = (
        gbray.run(**search, name=name, data=edit_manifest(change, f"{name}.csv"), storage=tmp_path / name)
        for name, change in (("honest", with_split), ("changed", swapped))
    )
    assert changed.stages["run"] == honest.stages["run"] > 0
    assert changed.winner == honest.winner
    assert gbray.load("changed@candidate").key == gbray.load("honest@candidate").key
    assert changed.test["map50"] != honest.test["map50"]


def test_a_detector_is_cross_validated_refitted_and_fine_tuned(
    joined, edit_manifest, manifest, tiny_detector, read_csv, tmp_path
):
    first = edit_manifest(lambda row: row["patient"] < "subject-015" and row)
    folds = gbray.run(
        task="detect", name="folds", data=first, params=tiny_detector, split={"folds": 2}, out=tmp_path / "a"
    )
    assert folds.cross_validated and folds.stages["run"] == 3
    assert len(read_csv(tmp_path / "a/predictions.csv")) == 30
    assert len(gbray.load("folds@candidate").card.seen.patients) == 15
    client = open_client()
    studies = client.search_runs([client.get_experiment_by_name("folds").experiment_id], "tags.kind = 'study'")
    assert [run.data.metrics["test_map50"] for run in studies] == [folds.test["map50"]["value"]]

    params = {"init": "folds@candidate", "epochs": 1, "lr": 1e-9}
    tuned = gbray.run(task="detect", name="tuned", data=manifest, params=params, out=tmp_path / "b")
    assert tuned.winner.params["image_size"] == 64
    assert {row["split"] for row in read_csv(tmp_path / "b/split.csv") if row["patient"] < "subject-015"} == {"train"}
    before, after = (
        gbray.load(f"{name}@candidate").members[0].arrays["model.1.conv.weight"] for name in ("folds", "tuned")
    )
    assert after == pytest.approx(before, abs=1e-6)
    with pytest.raises(gbray.InputError, match="none is left to test on"):
        gbray.run(task="detect", data=first, params=params)


def test_a_classifier_with_a_gan_is_tested_on_each_sites_real_images(joined, edit_manifest, read_csv, home, tmp_path):
    data = edit_manifest(lambda row: row | {"site": "<b>east" if row["patient"] < "subject-015" else "west"})
    arms = {"real": {}, "mixed": {"synthetic": 0.5, "gan": {"epochs": 2, "image_size": 16, "width": 4}}}
    summary = gbray.run(
        task="classify", name="sites", data=data, params=CNN, arms=arms, split={"by": "site"}, out=tmp_path / "out"
    )
    sites = {row["image"]: row["site"] for row in read_csv(data["path"])}
    rows = [row for row in read_csv(tmp_path / "out/predictions.csv") if row["arm"] == "mixed"]
    assert sorted((row["image"], row["fold"]) for row in rows) == sorted(sites.items())
    assert [sum(sum(row.values()) for row in summary.confusion[level].values()) for level in ("image", "patient")] == [
        60,
        30,
    ]
    assert summary.test.keys() >= {"auc", "specificity", "patient_auc", "patient_f1"}
    assert (tmp_path / "out/gan-samples-mixed.png").exists()
    assert not list(home.glob("artifacts/**/*.png"))
    assert sum(
        gbray.load("sites@candidate").predict(Path(data["root"]) / rows[0]["image"]).probabilities.values()
    ) == pytest.approx(1)


def test_two_ray_train_workers_give_the_update_of_one(joined, manifest, tmp_path):
    params = CNN | {"optimizer": "sgd", "lr": 0.1, "epochs": 1, "batch_size": 13, "average_weights": False}

    def weights(name, workers, **changes):
        settings = {"resources": {"workers": workers, "gpus": 0}, "storage": tmp_path / name}
        gbray.run(task="classify", name=name, data=manifest, params=params | changes, **settings)
        return np.concatenate(
            [array.ravel() for _, array in sorted(gbray.load(f"{name}@candidate").members[0].arrays.items())]
        )

    start, one, two = weights("start", 1, lr=1e-12), weights("one", 1), weights("pair", 2)
    assert np.linalg.norm(one - start) > 0.01
    assert np.linalg.norm(two - one) < 1e-3 * np.linalg.norm(one - start)
    with pytest.raises(gbray.InputError, match="can never give"):
        weights("three", 3)


def test_no_test_patch_reaches_anything_that_mil_fits(joined, edit_manifest, manifest, read_csv, tmp_path):
    """Other pixels and labels for one fold's test patients leave that fold's fitted arrays and choices as they were."""
    params = {
        "features": "paper",
        "patch_size": 16,
        "method": "mi-vbgmm",
        "grid": {"components": [2, 4], "covariance": "diag"},
    }
    rows = [row for row in read_csv(manifest) if row["label"] != "clear"]

    def fitted(name, change):
        data = edit_manifest(lambda row: row in rows and change(row), f"{name}.csv")
        if sides := list(tmp_path.glob("*/studies/bags/sides.json")):
            storage.write(str(tmp_path / name / "studies/bags/sides.json"), sides[0].read_bytes())
        settings = {"params": params, "split": {"folds": 3}, "positive": "mass", "storage": tmp_path / name}
        summary = gbray.run(task="mil", name="bags", data=data, out=tmp_path / f"{name}-out", **settings)
        store = StageStore(str(tmp_path / name))
        weights = [store.weights(folder.name) for folder in (tmp_path / name / "stages").iterdir()]
        return summary, {one.key: one for one in weights if "method" in one.settings}

    summary, before = fitted("before", lambda row: row)
    assert summary.test["accuracy"]["value"] > 0.9
    tested = {row["image"] for row in read_csv(tmp_path / "before-out/predictions.csv") if row["fold"] == "0"}

    def disturbed(row):
        if row["image"] not in tested:
            return row
        (tmp_path / row["image"]).write_bytes(
            encode_png(255 - read_image((manifest.parent / row["image"]).read_bytes()))
        )
        return row | {"image": str(tmp_path / row["image"]), "label": {"cyst": "mass", "mass": "cyst"}[row["label"]]}

    _, after = fitted("after", disturbed)
    (unchanged,) = before.keys() & after.keys()
    assert len(before) == len(after) == 4
    assert before[unchanged].arrays.keys() >= {"palette", "reducer.mean_", "reducer.axes_"}
    assert any(name.startswith("method.") for name in before[unchanged].arrays)
    frame, mask = (manifest.parent / rows[0][column] for column in ("image", "mask"))
    assert gbray.load(tmp_path / "before-out/model").predict(frame, mask).label == rows[0]["label"]


def test_a_study_lives_on_s3(joined, s3, manifest):
    for file in manifest.parent.iterdir():
        storage.write(f"{s3}/set/{file.name}", file.read_bytes())
    summary = gbray.run(task="classify", name="on-s3", data=f"{s3}/set", params=CNN, storage=f"{s3}/store")
    assert json.loads(storage.read(f"{summary.out}/summary.json"))["run_id"] == summary.run_id
    assert gbray.load(f"{summary.out}/model").key == gbray.load("on-s3@candidate").key


def test_a_folder_is_predicted_on_ray_data_as_on_one_machine(
    joined, trained, manifest, read_csv, tmp_path, monkeypatch
):
    scans = shutil.copytree(manifest.parent, tmp_path / "scans")
    (scans / "broken.png").write_bytes(b"no picture")
    on_ray = gbray.predict(trained("segment"), scans, out=tmp_path / "ray", masks=True)
    assert any("_Actor" in actor["ActorClassName"] for actor in ray._private.state.actors().values())

    monkeypatch.delenv("RAY_ADDRESS")
    here = gbray.predict(trained("segment"), scans, out=tmp_path / "here")
    assert list(on_ray.predictions) == list(here.predictions) and on_ray.problems == here.problems
    for name, prediction in here.predictions.items():
        assert on_ray.predictions[name].probabilities == pytest.approx(prediction.probabilities, abs=0.01)
    assert len(list(tmp_path.glob("ray/masks/*.png"))) == len(read_csv(tmp_path / "ray/predictions.csv")) == 60


def test_workers_read_a_folder_on_s3_by_themselves(joined, s3, trained, manifest):
    for file in manifest.parent.glob("phantom-00[0-3]*.png"):
        storage.write(f"{s3}/new-scans/{file.name}", file.read_bytes())
    summary = gbray.predict(trained("classify"), f"{s3}/new-scans", out=f"{s3}/new-answers", pictures=True)
    assert summary.counts == {"cyst": 2, "mass": 2}
    assert read_image(storage.read(f"{s3}/new-answers/pictures/phantom-003.png")).ndim == 3
