import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import sync_playwright

from gbray.tracking import registry
from gbray.tracking.store import artifact_root, open_client

from .reader import HOST, Reader

GBRAY = Path(sys.executable).with_name("gbray")
KEY = "test-key"


@pytest.fixture(scope="package")
def service(trained, serving, free_port, tmp_path_factory):
    """`gbray serve` with a key and under strace, on an MLflow server of its own, with a champion of each task."""
    home, tracking_port, port = tmp_path_factory.mktemp("service"), free_port(), free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBRAY_HOME", str(home))
        client = open_client()
        run_id = client.create_run(client.create_experiment("served", artifact_root())).info.run_id

    def register(model):
        return registry.register(client, run_id, model, "", {}, [])

    for task in ("detect", "segment", "classify", "mil"):
        register(trained(task))
    raw = replace(trained("classify"), region_model=trained("segment"))
    register(raw.with_card(name="raw", region_classes=("foreground",)))
    client.create_registered_model("another tool's")
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect", "-o", home / "trace"]
    environment = {"GBRAY_HOME": str(home), "MLFLOW_TRACKING_URI": f"http://127.0.0.1:{tracking_port}"}
    with ExitStack() as tracking, requests.Session() as session, (home / "log").open("w") as log:
        tracking.enter_context(serving([GBRAY, "ui", "--port", tracking_port], tracking_port, GBRAY_HOME=str(home)))
        requests.get(f"{environment['MLFLOW_TRACKING_URI']}/health", timeout=120)
        server = subprocess.Popen(
            [*(trace if shutil.which("strace") else ()), GBRAY, "serve", "--port", str(port)],
            env=os.environ | environment | {"GBRAY_API_KEY": KEY},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
        try:
            assert server.stdout.readline().startswith("Serving at"), (home / "log").read_text()
            session.headers["Authorization"] = f"Bearer {KEY}"
            url = f"http://127.0.0.1:{port}"

            def post(name, action, image, mask=None, headers=None, **fields):
                files = {
                    field: ("smith.png", file) for field, file in (("image", image), ("mask", mask)) if file is not None
                }
                headers = {**session.headers, **(headers or {})}
                return requests.post(
                    f"{url}/v1/models/{name}/{action}", fields, files=files, headers=headers, timeout=120
                )

            yield SimpleNamespace(**locals(), key=KEY)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
            server.wait()


@pytest.fixture(scope="package")
def scan(manifest):
    """A cyst that the models were not trained on, and its mask."""
    return [(manifest.parent / name).read_bytes() for name in ("phantom-050.png", "phantom-050_mask.png")]


@pytest.fixture(scope="module")
def chromium():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    quiet = ["--disable-quic", "--disable-gpu", f"--host-resolver-rules=MAP {HOST} 127.0.0.1, MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)


@pytest.fixture
def visit(chromium, service):
    """Opens the review page with a model chosen. The readings that are saved there are removed afterwards."""
    readers, earlier = [], set(service.home.glob("feedback/**/*.json"))

    def open_page(model, **device):
        readers.append(Reader(chromium.new_context(**device).new_page(), service))
        readers[-1].page.select_option("#model", model)
        return readers[-1]

    yield open_page
    for reader in readers:
        reader.page.context.close()
    for file in set(service.home.glob("feedback/**/*.json")) - earlier:
        file.unlink()
    for reader in readers:
        assert reader.errors == []
        assert all(request.url.removeprefix("blob:").startswith(reader.url) for request in reader.requests)


@pytest.fixture(scope="package")
def files(manifest):
    """Of subjects that the models were not trained on."""
    names = {"cyst": "050", "mass": "052", "clear": "058"}
    found = {label: manifest.parent / f"phantom-{number}.png" for label, number in names.items()}
    return found | {f"{label} mask": file.with_stem(f"{file.stem}_mask") for label, file in found.items()}
