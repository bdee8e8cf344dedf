import csv
import io
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import pydicom
import pytest

# No test may reach a developer's own store, cluster or cloud account, or a model hub.
for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_", "RAY_", "GBRAY_"))]:
    if name != "GBRAY_TEST_DATA":
        del os.environ[name]
os.environ.update(HF_HUB_OFFLINE="1", AWS_EC2_METADATA_DISABLED="true")

import gbray.tracking  # noqa: E402, F401  (turns MLflow's telemetry off before any test imports it)
from gbray.core import storage  # noqa: E402
from gbray.data.loading import load_dataset  # noqa: E402
from gbray.data.phantoms import write_phantoms  # noqa: E402
from gbray.data.source import Source  # noqa: E402
from gbray.models.folder import Card  # noqa: E402
from gbray.models.model import Model  # noqa: E402
from gbray.models.seen import Seen  # noqa: E402
from gbray.models.tasks import TASKS  # noqa: E402
from gbray.segment.loading import as_regions  # noqa: E402
from gbray.tasks.trainer import Job  # noqa: E402

BIN = Path(sys.executable).parent
MILD = {"mosaic": 0, "scale": 0.3, "rotate": 0, "stretch": 0, "gamma": 0, "brightness": 0.3}
TINY_YOLO = Path(__file__).with_name("tiny-yolo.yaml")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """One MLflow store for all tests, as making its tables takes seconds. Studies differ by name."""
    os.environ["GBRAY_HOME"] = str(tmp_path_factory.mktemp("home"))
    return storage.home()


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """60 phantoms of 30 subjects."""
    return write_phantoms(tmp_path_factory.mktemp("phantoms"), 30)


@pytest.fixture(scope="session")
def phantoms(manifest):
    return load_dataset(Source(path=str(manifest)))


@pytest.fixture(scope="session")
def tiny_detector():
    return {"model": str(TINY_YOLO), "image_size": 64, "epochs": 2, "batch_size": 8, "lr": 0.01, "augment": MILD}


@pytest.fixture(scope="session")
def tiny_segmenter():
    return {"model": "test_resnet", "weights": "none", "image_size": 96, "epochs": 12, "batch_size": 8, "lr": 0.01}


@pytest.fixture(scope="session")
def fit_model():
    """A model that is named after its task, fitted without Ray on the first 24 subjects."""

    def fit(name, recipe, dataset):
        task = TASKS[name]
        dataset = as_regions(dataset) if name == "segment" else dataset
        params = task.trainer.adapt(task.trainer.params_type(**recipe), dataset)
        classes = task.scoring.find_classes(dataset, None if name == "segment" else "mass")
        train = [sample for sample in dataset.samples if sample.patient < "subject-024"]
        initial, weights = task.trainer.initial(task.trainer.origin(params)), None
        for step in task.trainer.steps(params):
            weights = task.trainer.fit(Job(step, 0, classes, train, [], initial, weights)).weights
        seen = Seen(salt="salt").including(train)
        return Model(Card(name=name, task=name, classes=classes, seen=seen), (weights,))

    return fit


@pytest.fixture(scope="session")
def trained(fit_model, phantoms, tiny_detector, tiny_segmenter):
    """For each task, a small model of the phantoms."""
    classifier = {
        "model": "paper-cnn",
        "image_size": 96,
        "epochs": 30,
        "lr": 0.003,
        "batch_size": 8,
        "equalize": "none",
    }
    recipes = {
        "detect": tiny_detector | {"epochs": 30},
        "segment": tiny_segmenter | {"epochs": 60, "image_size": 160},
        "classify": classifier | {"average_weights": False},
        "mil": {"features": "paper", "patch_size": 16},
    }

    @cache
    def fit(name):
        samples = [sample for sample in phantoms.samples if sample.marks or name in ("detect", "segment")]
        return fit_model(name, recipes[name], replace(phantoms, samples=tuple(samples)))

    return fit


@pytest.fixture(scope="session")
def dicom():
    """The bytes of an ultrasound file. `region` holds the first and last column and row of its picture."""

    def export(pixels, photometric="MONOCHROME2", region=None, syntax=None, **tags):
        file, buffer = pydicom.Dataset(), io.BytesIO()
        file.SOPClassUID = pydicom.uid.UltrasoundImageStorage
        file.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
        if region:
            corners = (f"RegionLocation{name}" for name in ("MinX0", "MinY0", "MaxX1", "MaxY1"))
            file.SequenceOfUltrasoundRegions = [declared := pydicom.Dataset()]
            declared.update(dict(zip(corners, region, strict=True)) | {"RegionSpatialFormat": 1})
        if syntax:
            file.compress(syntax)
        file.update(tags)
        file.save_as(buffer, enforce_file_format=True)
        return buffer.getvalue()

    return export


@pytest.fixture(scope="session")
def write_video():
    def write(path, frames):
        path.parent.mkdir(parents=True, exist_ok=True)
        video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 10, frames[0].shape[::-1], False)
        for frame in frames:
            video.write(frame)
        video.release()
        return path

    return write


@pytest.fixture(scope="session")
def real_data():
    if "GBRAY_TEST_DATA" not in os.environ:
        pytest.skip("GBRAY_TEST_DATA is not set")
    return Path(os.environ["GBRAY_TEST_DATA"])


@pytest.fixture(scope="session")
def read_csv():
    return lambda path: list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def edit_manifest(manifest, read_csv, tmp_path):
    """A data block for the phantoms with each row passed through `change`, which may drop it by returning None."""

    def edit(change, name="edited.csv"):
        rows = [row for row in map(change, read_csv(manifest)) if row]
        with (tmp_path / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return {"path": str(tmp_path / name), "root": str(manifest.parent)}

    return edit


@pytest.fixture(scope="session")
def command():
    """Runs an installed command, such as gbray, as a user would."""

    def run(program, *arguments, prefix=(), **environment):
        line = [*prefix, str(BIN / program), *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, env=os.environ | environment, timeout=400)

    return run


@pytest.fixture(scope="session")
def free_port():
    """Below the ports that the system hands out, one of which Ray could take before the server binds it."""
    ports = iter(random.sample(range(20_000, 30_000), 10_000))

    def find():
        for port in ports:
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port

    return find


@pytest.fixture(scope="session")
def serving():
    """Starts a server, waits for its ports, and ends it with its children afterwards."""

    def is_open(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    @contextmanager
    def serve(line, *ports, **environment):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = subprocess.Popen(list(map(str, line)), env=os.environ | environment, start_new_session=True, **quiet)
        try:
            deadline = time.monotonic() + 120
            while not all(map(is_open, ports)):
                assert server.poll() is None and time.monotonic() < deadline, f"{line[0]} did not start"
                time.sleep(0.2)
            yield
        finally:
            os.killpg(server.pid, 9)
            server.wait()

    return serve


@pytest.fixture(scope="session")
def s3(tmp_path_factory, free_port, serving):
    """The URI of a bucket on a real S3 server."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed")
    port = free_port()
    line = ["weed", "server", f"-dir={tmp_path_factory.mktemp('s3')}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    line += [f"-s3.port={port}", "-master.volumeSizeLimitMB=64", "-master.telemetry=false", "-volume.minFreeSpace=0"]
    line += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    line += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_DEFAULT_REGION": "us-east-1"}
    os.environ.update(keys, AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}")
    with serving(line, port):
        import boto3

        boto3.client("s3").create_bucket(Bucket="lab")
        yield "s3://lab"
