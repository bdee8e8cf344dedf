"""From `ray job submit` on a laptop to an explanation over HTTP."""

import json
import os
import shutil
from collections import Counter

import pytest
import requests
import yaml

import gbray
from gbray.core import storage
from gbray.data.tables import to_csv
from gbray.tracking.registry import promote

from .lab import BUCKET, WORKERS
from .machines import ADDRESSES, REPOSITORY, until
from .studies import CLASSIFIER, DETECTOR, PHANTOMS, SEARCH, finished_on, runs_of

PADDING = 400_000
IMAGES = "BrEaST-Lesions_USG-images_and_masks"
BREAST = [f"data={BUCKET}/data/breast", "positive=mass"]


@pytest.fixture(scope="module")
def detector(cluster, manifest, read_csv):
    """The study file of a public data set, on phantoms that are laid out like it and padded to a telling size."""
    rows = read_csv(manifest)
    for row in rows:
        for name, padding in ((row["image"], PADDING), (row["mask"], 0)):
            content = (manifest.parent / name).read_bytes() + os.urandom(padding)
            storage.write(f"{BUCKET}/data/breast/{IMAGES}/{name}", content)
    columns = {"Image_filename": "image", "Mask_tumor_filename": "mask", "Classification": "label", "CaseID": "patient"}
    table = to_csv(list(columns), [[row[name] for name in columns.values()] for row in rows])
    storage.write(f"{BUCKET}/data/breast/cases.csv", table)

    arms = {
        "short": {"curriculum": ["zoom2", {"view": "full", "epochs": 25}]},
        "long": {"curriculum": ["zoom2", "zoom3", "full"]},
        "diverging": {"lr": 1e30},
        "huge": {"image_size": 4096, "batch_size": 64},
    }
    overrides = [*BREAST, "seeds=2", f"params={DETECTOR}", f"arms={arms}"]
    cluster.bring_up()
    before = [cluster.machines[name].bytes_received for name in WORKERS]
    log = cluster.submit("breast-lesions-usg.yaml", *overrides, "--out", f"{BUCKET}/results/breast-lesions").finish()
    received = [cluster.machines[name].bytes_received - count for name, count in zip(WORKERS, before, strict=True)]
    return {"log": log, "copies": [count / (PADDING * len(rows)) for count in received]}


@pytest.fixture(scope="module")
def classifier(cluster):
    """Submitted while an endless study holds every GPU, which is stopped afterwards."""
    cluster.bring_up()
    wide = {"params": CLASSIFIER | {"epochs": 1}, "search": {"lr": {"loguniform": [1e-4, 1e-2]}}, "trials": 2000}
    endless = cluster.submit(SEARCH | {"name": "endless", "task": "classify"} | wide)
    endless.while_running(lambda: set(finished_on(endless.output).values()) == set(WORKERS), "trials on both workers")
    params = CLASSIFIER | {"synthetic": 0.5, "gan": {"epochs": 2, "image_size": 16, "width": 4}}
    cluster.submit({"name": "classifier", "task": "classify", "data": PHANTOMS, "params": params}).finish()
    assert endless.is_running
    return {"endless": cluster.stop(endless)}


@pytest.fixture(scope="module")
def bags(cluster, manifest, read_csv):
    """Two studies at once, with the same stages."""
    cluster.bring_up()
    rows = [row for row in read_csv(manifest) if row["label"] != "clear"]
    storage.write(f"{BUCKET}/data/lesions.csv", to_csv(list(rows[0]), [list(row.values()) for row in rows]))
    study = {"task": "mil", "data": {"path": f"{BUCKET}/data/lesions.csv", "root": PHANTOMS}, "split": {"folds": 2}}
    study |= {"params": {"features": "test_resnet", "weights": "none", "patch_size": 16}, "resources": {"cpus": 3}}
    return [job.finish() for job in [cluster.submit(study | {"name": name}) for name in ("bags", "same-bags")]]


def test_trials_run_on_both_workers(undisturbed):
    assert set(finished_on(undisturbed["log"]).values()) == set(WORKERS)


def test_a_chain_goes_on_at_another_node_than_its_first_stage_ran_on(lab, detector):
    """Ray may keep a whole chain on one node, so another job takes that node's GPU."""
    first = finished_on(detector["log"])["short, seed 0", "zoom2"]
    (other,) = set(WORKERS) - {first}
    place = ["--entrypoint-num-gpus=1", "--entrypoint-resources", json.dumps({f"node:{ADDRESSES[first]}": 0.001})]
    hold = "echo GPU $CUDA_VISIBLE_DEVICES is held; sleep 600"
    lab.submit_command("sh", "-c", hold, options=place).wait_for("GPU 0 is held")
    params = DETECTOR | {"curriculum": ["zoom2", "zoom4", "full"]}
    out = f"{BUCKET}/results/crossing"
    log = lab.submit("breast-lesions-usg.yaml", *BREAST, "name=crossing", f"params={params}", "--out", out).finish()
    assert {step: node for (_, step), node in finished_on(log).items()} == {"zoom4": other, "full": other}
    assert lab.summary("crossing")["stages"] == {"run": 2, "reused": 1, "failed": 0}


def test_each_worker_receives_the_data_set_once(detector):
    assert all(1 <= copies < 1.5 for copies in detector["copies"])


def test_trials_that_diverge_or_run_out_of_memory_fail_and_cannot_win(cluster, detector):
    summary = cluster.summary("breast-lesions")
    assert summary["winner"]["arm"] == "short" and summary["test"]["map50"]["value"] > 0.5
    assert [summary["arms"][arm]["failed"] for arm in ("diverging", "huge")] == [2, 2]
    errors = {
        run.info.run_name: run.data.tags["error"] for run in runs_of("breast-lesions") if run.info.status == "FAILED"
    }
    assert len(errors) == 4
    assert "not finite" in errors["diverging, seed 0"] and "out of memory" in errors["huge, seed 0"]


def test_trials_are_packed_by_their_gpu_fractions_and_stay_off_the_head(undisturbed):
    assert "Up to 4 at once, each with 1 CPUs and 0.5 GPUs" in undisturbed["log"]
    assert {resources["GPU"] for placed in undisturbed["placements"] for _, resources in placed} == {0.5}
    counts = [Counter(address for address, _ in placed) for placed in undisturbed["placements"]]
    full = Counter({ADDRESSES[name]: 2 for name in WORKERS})
    assert full in counts and all(count <= full for count in counts)


def test_a_study_gets_its_share_of_a_full_cluster_and_a_stopped_one_resumes(lab, classifier):
    def study_run():
        (run,) = (run for run in runs_of("endless") if run.data.tags["kind"] == "study")
        return run.info

    stopped, done = study_run(), finished_on(classifier["endless"])
    assert stopped.status == "KILLED"
    again = lab.submit("endless.yaml")
    again.wait_for("Finished")
    assert not finished_on(again.output).keys() & done.keys()
    assert (study_run().run_id, study_run().status) == (stopped.run_id, "RUNNING")


def test_two_studies_share_the_same_stages(cluster, bags):
    assert not any("Attempt failed" in log for log in bags)
    assert cluster.summary("bags")["test"] == cluster.summary("same-bags")["test"]
    assert gbray.load("bags@candidate").key == gbray.load("same-bags@candidate").key
    claims = f"{BUCKET}/store/claims/bags"
    keys = {key for name in storage.list_files(claims) for key in json.loads(storage.read(f"{claims}/{name}"))}
    files = [name for name in storage.list_files(f"{BUCKET}/store/stages") if "safetensors" in name]
    stored = Counter(name.partition("/")[0] for name in files)
    assert max(stored[key] for key in keys) == 1


def test_one_model_trains_data_parallel_on_both_workers(lab):
    study = {"name": "parallel", "task": "classify", "data": PHANTOMS, "params": CLASSIFIER}
    log = lab.submit(study | {"resources": {"workers": 2}}).finish()
    assert "2 workers, each with 2.7 CPUs and 1 GPUs" in log and "Attempt failed" not in log
    assert lab.summary("parallel")["stages"] == {"run": 1, "reused": 0, "failed": 0}


def deployed_state(lab):
    return lab.ask_ray("serve/applications/")["applications"]["gbray"]


def test_a_deployment_that_other_machines_could_reach_is_refused_without_a_key(lab):
    config = yaml.safe_load((REPOSITORY / "serve/config.yaml").read_text())
    config["http_options"]["host"] = ADDRESSES["head"]
    (application,) = config["applications"]
    application["runtime_env"]["env_vars"]["GBRAY_API_KEY"] = ""
    (lab.laptop.home / "keyless.yaml").write_text(yaml.safe_dump(config))
    lab.on_laptop("serve", "deploy", "keyless.yaml").finish()
    try:
        until(lambda: deployed_state(lab)["status"] in ("DEPLOY_FAILED", "RUNNING"), "the verdict", pause=2)
        assert "needs a key" in deployed_state(lab)["deployments"]["Predictions"]["message"]
    finally:
        lab.on_laptop("serve", "shutdown", "--yes").finish()


def test_a_deployed_server_explains_the_model_of_each_task(lab, detector, classifier, bags, manifest):
    # Trained so briefly, a model may be at chance, and is then no champion until it is promoted.
    for name in ("breast-lesions", "classifier", "bags"):
        promote(name, 1)
    shutil.copy(REPOSITORY / "serve/config.yaml", lab.laptop.home)
    lab.on_laptop("serve", "deploy", "config.yaml").finish()
    key = {"Authorization": f"Bearer {lab.settings['GBRAY_API_KEY']}"}
    files = {"image": "phantom-002.png", "mask": "phantom-002_mask.png"}
    files = {field: (manifest.parent / name).read_bytes() for field, name in files.items()}

    def is_deployed():
        state = deployed_state(lab)
        assert "FAILED" not in state["status"], state["message"]
        return state["status"] == "RUNNING"

    try:
        until(is_deployed, "the application", pause=2)
        for name in ("breast-lesions", "classifier", "bags"):
            address = f"http://127.0.0.1:8000/v1/models/{name}/explain"
            answer = requests.post(address, files=files, headers=key, timeout=300)
            assert answer.ok, answer.text
            explained, own = answer.json(), gbray.load(name).predict(files["image"], files["mask"])
            assert explained["prediction"]["probabilities"] == pytest.approx(own.probabilities, abs=1e-3)
            assert explained["overlay"] and explained["explanations"]
            assert all(one.keys() >= {"regions", "faithfulness"} for one in explained["explanations"])
        assert requests.post(address, files=files, timeout=60).status_code == 401
        address = address.replace("/explain", "/feedback")
        assert requests.post(address, {"agree": "true"}, files=files, headers=key, timeout=60).status_code == 201
        assert len(storage.list_files(f"{BUCKET}/store/feedback")) == 1
    finally:
        lab.on_laptop("serve", "shutdown", "--yes").finish()
