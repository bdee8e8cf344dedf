"""The cluster is safe as its scripts start it, and a wrong setup is named before anything trains."""

import shutil
import subprocess

import pytest
import requests

from gbray.core import storage
from gbray.tracking.store import open_client

from .lab import BUCKET
from .machines import HOME, REPOSITORY
from .studies import PHANTOMS


def test_every_service_asks_for_its_secret(lab):
    assert lab.services.listening() == {5000, 8333}
    assert 8265 not in lab.head.listening()
    addresses = [f"{lab.settings['MLFLOW_TRACKING_URI']}/api/2.0/mlflow/registered-models/search"]
    addresses += [
        f"{lab.settings['AWS_ENDPOINT_URL']}/gbray/data/phantoms/manifest.csv",
        "http://127.0.0.1:8265/api/jobs/",
    ]
    assert [requests.get(address, timeout=60).status_code for address in addresses] == [401, 403, 401]
    assert "would lock you out" in lab.services.run(REPOSITORY / "cluster/configure.sh", "head", status=2)
    assert {file.stat().st_mode & 0o777 for file in lab.services.home.glob(".config/gbray/*")} == {0o600}


def test_no_secret_reaches_a_log_a_command_line_or_mlflow(lab, undisturbed):
    secrets = [value for value in (lab.settings | lab.private).values() if len(value) == 64]
    assert len(secrets) == 6
    dump = ["sh", "-c", "PATH=$PATH:$(echo /usr/lib/postgresql/*/bin | tr ' ' :) pg_dump -h 127.0.0.1 -U mlflow mlflow"]
    database = lab.services.start(*dump, PGPASSWORD=lab.private["POSTGRES_PASSWORD"]).finish()
    assert "undisturbed" in database and "subject-0" not in database and "phantom-0" not in database
    texts = [database, str(lab.ask_ray("jobs/")), subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)]
    logs = [*lab.head.logs.iterdir(), *lab.head.disk.parent.glob("*/tmp/ray/session_2*/logs/*.*")]
    texts += [file.read_text(errors="replace") for file in logs if file.is_file()]
    artifacts = storage.list_files(f"{BUCKET}/mlflow")
    texts += [
        storage.read(f"{BUCKET}/mlflow/{name}").decode(errors="replace") for name in artifacts if "/code/" not in name
    ]
    assert not [secret for secret in secrets for text in texts if secret in text]


def test_the_runtime_env_uploads_study_files_alone(lab, manifest):
    shutil.copytree(manifest.parent, lab.laptop.home / "jobs/scans")
    shutil.copy(manifest, lab.laptop.home / "jobs")
    listing = lab.submit_command("find", ".", "-type", "f").finish()
    uploaded = [line for line in listing.splitlines() if line.startswith("./")]
    assert "./yolo-curriculum.yaml" in uploaded and all(name.endswith(".yaml") for name in uploaded)


@pytest.mark.parametrize(
    ("variables", "overrides", "message"),
    [
        (["MLFLOW_TRACKING_URI=http://services:5001"], [], "does not answer"),
        (["MLFLOW_TRACKING_PASSWORD=mistyped"], [], "refuses the login"),
        (["AWS_ENDPOINT_URL=http://services:8334"], [], "S3 does not answer"),
        (["AWS_SECRET_ACCESS_KEY=mistyped"], [], "Check the bucket, AWS_ENDPOINT_URL and the keys"),
        ([], [f"storage={HOME}/store"], "worker-1 (10.77.0.12) cannot see the study's storage"),
        ([], ["resources.workers=3"], "can never give more than 2"),
    ],
)
def test_a_wrong_setup_is_named_before_the_data_is_read(lab, variables, overrides, message):
    study = ["gbray", "run", "name=refused", "task=detect", f"data={PHANTOMS}/absent.csv", *overrides]
    log = lab.submit_command("env", *variables, *study).finish(status=1)
    assert message in log and "Traceback" not in log
    assert open_client().get_experiment_by_name("refused") is None
