"""The files for platforms that cannot be started here, each against its own schema or tool."""

import json
import shutil
import subprocess
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import ray
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.serve.schema import ServeDeploySchema

from .machines import REPOSITORY

CLUSTER = REPOSITORY / "cluster"
KUBERAY = {"ray-cluster": None, "ray-job": "rayClusterSpec", "ray-service": "rayClusterConfig"}


def tool(*line, **options):
    if not shutil.which(line[0]):
        pytest.skip(f"{line[0]} is not installed")
    done = subprocess.run(line, capture_output=True, text=True, cwd=REPOSITORY, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(path):
    return yaml.safe_load((CLUSTER / path).read_text())


def test_the_scripts_pass_shellcheck():
    tool("shellcheck", "--external-sources", *CLUSTER.rglob("*.sh"), ".ci/run")


def test_the_dockerfile_passes_hadolint():
    tool("hadolint", CLUSTER / "docker/Dockerfile")


def test_the_unit_passes_systemds_check(tmp_path):
    tool("systemd-analyze", "verify", shutil.copy(CLUSTER / "machines/gbray@.service", tmp_path / "gbray@head.service"))


def test_compose_accepts_its_file_and_publishes_on_loopback_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("GBRAY_CONFIG", str(tmp_path))
    tool(CLUSTER / "configure.sh", "head", "mlflow")
    line = ["docker-compose", "--file", CLUSTER / "docker/compose.yaml", "--profile", "gpu", "config", "--format=json"]
    services = json.loads(tool(*line))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [name for name in services if "POSTGRES_PASSWORD" in services[name]["environment"]] == ["mlflow", "postgres"]
    assert len(services["gpu-worker"]["environment"]["RAY_AUTH_TOKEN"]) == 64


@pytest.mark.parametrize("name", KUBERAY)
def test_kuberays_pods_are_valid_and_rays_autoscaler_finds_gpu_workers(name):
    spec = load(f"kuberay/{name}.yaml")["spec"]
    spec = spec.get(KUBERAY[name], spec)
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | group["template"]
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
    assert (spec["rayVersion"], spec["authOptions"]["mode"]) == (ray.__version__, "token")
    read = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "gbray", "namespace": "lab"}, "spec": spec})
    head, workers = read["available_node_types"][read["head_node_type"]], read["available_node_types"]["gpu"]
    assert (head["resources"]["CPU"], workers["resources"]["GPU"]) == (0, 1)
    assert workers["max_workers"] > workers["min_workers"]


def test_the_ray_service_holds_the_application_that_serve_deploy_gets():
    inside = ServeDeploySchema(**yaml.safe_load(load("kuberay/ray-service.yaml")["spec"]["serveConfigV2"]))
    (own,), (deployed,) = inside.applications, ServeDeploySchema(**load("../serve/config.yaml")).applications
    assert (own.import_path, own.deployment_names) == (deployed.import_path, deployed.deployment_names)


def test_the_aws_file_meets_rays_schema():
    schema = Path(ray.__file__).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(load("aws/cluster.yaml"), json.loads(schema.read_text()))
