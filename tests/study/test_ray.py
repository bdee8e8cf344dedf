"""Tune's trials, and each private part of Ray that gbray relies on, on one embedded Ray."""

import inspect
import json
import os
import re
import signal
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import ray

from gbray.core import environment
from gbray.detect.task import DETECT
from gbray.runtime import cluster, ray_private
from gbray.runtime.dispatch import Dispatcher
from gbray.runtime.resources import Share
from gbray.runtime.tune_trials import run_trials
from gbray.study.config.document import read_document
from gbray.study.config.spec import parse_study
from gbray.study.inputs import gather_inputs
from gbray.study.planning.schedule import Schedule
from gbray.study.planning.search import SearchPlan
from gbray.study.store.code import code_key
from gbray.study.store.stages import StageStore
from gbray.study.worker import StageWorker


@pytest.fixture(scope="module")
def embedded():
    """SIGTERM's handler from before Ray started."""
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT"):
            patch.setenv(name, "")
            patch.delenv(name)
        environment.limit_spinning.cache_clear()
        with cluster.connected():
            yield handler
    environment.limit_spinning.cache_clear()


@pytest.fixture(scope="module")
def search(embedded, manifest, tiny_detector, tmp_path_factory):
    """Four trials, two at a time, of which the better half go on to a second stage."""
    settings = {"task": "detect", "data": manifest, "storage": tmp_path_factory.mktemp("store"), "trials": 4}
    settings["params"] = tiny_detector | {"epochs": 1, "curriculum": ["zoom2", "full"]}
    settings["search"] = {"lr": {"loguniform": [0.003, 0.03]}}
    inputs = gather_inputs(parse_study(read_document(None, [], settings)))
    plan = SearchPlan(inputs, StageStore(inputs.study.storage))
    initial = inputs.weights_by_key
    task = "detect", DETECT, code_key("detect")
    worker = StageWorker(*task, inputs.dataset, inputs.classes, initial, plan.store, 30)
    share = Share(ray.cluster_resources()["CPU"] / 2, 0, 1, 2)
    with Dispatcher(Schedule(plan, lambda schedule: None), share) as dispatcher:
        return SimpleNamespace(results=run_trials(dispatcher, worker), plan=plan)


def test_each_trial_carries_its_configuration_and_reports_the_metric(search):
    results = {result.config["key"]: result for result in search.results}
    assert results.keys() == search.plan.records.keys() and len(results) == len(search.results)
    for chain in search.plan.chains:
        for stage, record in zip(chain.stages, chain.records, strict=False):
            result = results[stage.key]
            assert result.config == {
                "name": f"default, trial {chain.trial}, seed 0: {stage.step.name}",
                "arm": "default",
                "fold": "",
                "trial": chain.trial,
                "seed": 0,
                "stage": stage.step.name,
                "searched": {"lr": chain.params.lr},
                "key": stage.key,
            }
            assert result.metrics["val_map50"] == record.score
    best = max(record.score for record in search.plan.records.values() if record.score is not None)
    assert search.results.get_best_result().metrics["val_map50"] == best


def test_the_same_workers_serve_all_stages(search):
    assert len({result.metrics["pid"] for result in search.results}) <= 2


def test_each_trial_is_in_its_actors_log(search):
    files = Path(os.environ["RAY_TMPDIR"]).glob("ray/session_latest/logs/worker-*.out")
    logs = "".join(file.read_text() for file in files)
    for result in search.results:
        assert f"Trial {result.config['name']} starts: {json.dumps(result.config)}" in logs
    assert 'finished: {"val_map50": ' in logs and "subject-" not in logs


def test_workers_neither_yield_their_cores_nor_spin_on_them(embedded):
    niceness, spins = ray.get(ray.remote(num_cpus=0)(lambda: (os.nice(0), os.environ.get("GOMP_SPINCOUNT"))).remote())
    assert niceness == os.nice(0)
    assert int(spins) <= 10_000


def test_private_api_keeps_ray_on_loopback(embedded):
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    connections = [one for child in psutil.Process().children() for one in child.net_connections()]
    listening = {one.laddr.ip.removeprefix("::ffff:") for one in connections if one.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}
    # On a machine without a network, the above would hold anyway.
    assert "ENABLE_RAY_CLUSTER" in inspect.getsource(ray._private.services.get_node_ip_address)


def test_private_api_keeps_ray_from_handling_sigterm(embedded):
    assert signal.getsignal(signal.SIGTERM) == embedded == signal.SIG_DFL
    # Python does not know of native handlers, but Linux does.
    (caught,) = re.findall(r"SigCgt:\s*(\w+)", Path("/proc/self/status").read_text())
    assert not int(caught, 16) & 1 << (signal.SIGTERM - 1)


def test_private_api_puts_ray_in_its_own_process_group(embedded):
    heads = [child for child in psutil.Process().children() if child.name() in ("gcs_server", "raylet")]
    assert len(heads) == 2
    assert os.getpgrp() not in {os.getpgid(child.pid) for child in heads}


def test_private_api_keeps_ray_from_uploading_under_uv(monkeypatch):
    uploading = {"working_dir": "."}
    monkeypatch.setattr("ray._private.runtime_env.uv_runtime_env_hook._get_uv_run_cmdline", lambda: ["uv", "run"])
    monkeypatch.setattr("ray._private.runtime_env.uv_runtime_env_hook.hook", lambda given: uploading)
    assert ray._private.worker._maybe_modify_runtime_env({}, False) == uploading
    with ray_private.without_uv_upload():
        assert ray._private.worker._maybe_modify_runtime_env({}, False) == {}


def test_private_api_shares_values(embedded):
    ray_private.share_value("test/a", b"1")
    ray_private.share_value("test/b", b"2")
    ray_private.remove_value("test/a")
    assert ray_private.shared_values("test/") == {"test/b": b"2"}


def test_private_api_reads_the_autoscalers_groups(embedded):
    from ray.core.generated.autoscaler_pb2 import ClusterConfig

    assert ray_private.autoscaler_groups() == []
    head = ray._private.worker.global_worker.gcs_client
    group = {"name": "gpu", "resources": {"CPU": 4, "GPU": 1}, "max_count": 8}
    head.report_cluster_config(ClusterConfig(node_group_configs=[group]).SerializeToString())
    try:
        assert ray_private.autoscaler_groups() == [({"CPU": 4, "GPU": 1}, 8)]
    finally:
        head.report_cluster_config(ClusterConfig().SerializeToString())
