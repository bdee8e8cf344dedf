"""MLflow's UI: starting it for a local store, and where a link finds it."""

import fcntl
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from gbray.core import storage
from gbray.core.errors import InputError
from gbray.core.hashing import hash_values
from gbray.tracking.store import artifact_root, open_client, server_address, tracking_uri
from gbray.tracking.views import TrialsView, study_title

_DEFAULT_PORT = 5000
_STUDIES_LISTED = 5


def ui_address() -> str | None:
    """Of the tracking server, or of a `gbray ui` that is serving this store. None if there is neither."""
    if address := server_address():
        return address.rstrip("/")
    ports = [int(file.name) for file in sorted(_ports_folder().glob("[0-9]*")) if _is_held(file)]
    return local_address(ports[0]) if ports else None


def local_address(port: int = _DEFAULT_PORT) -> str:
    return f"http://127.0.0.1:{port}"


def check_port(port: int) -> None:
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(f"Port {port} is in use. Choose another with --port.")


def latest_studies(address: str) -> list[tuple[str, str]]:
    """Each one's title and the link to its trials, the newest first."""
    client = open_client()
    experiments = {one.experiment_id: one for one in client.search_experiments()}
    studies = []
    for run in client.search_runs(list(experiments), "tags.kind = 'study'", max_results=_STUDIES_LISTED):
        view = TrialsView(run.info.experiment_id, run.info.run_id)
        # A study that an older gbray ran has no view of its own.
        if view.tag in experiments[view.experiment].tags:
            studies.append((study_title(run.info.run_name, run.info.start_time), f"{address}/{view.address}"))
    return studies


def run_ui(port: int) -> NoReturn:
    """Become MLflow's server for the local store, on loopback."""
    artifacts = artifact_root() or (storage.home() / "artifacts").as_uri()
    # The store goes by a variable, so that no database password shows in `ps`.
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", artifacts]
    settings = {"MLFLOW_BACKEND_STORE_URI": tracking_uri(), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    settings["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    with _announced(port):
        os.execve(sys.executable, command, os.environ | settings)


@contextmanager
def _announced(port: int) -> Iterator[None]:
    """The server inherits a lock on a file named after its port. The lock ends with it, however it ends."""
    storage.make_folder(_ports_folder())
    with (_ports_folder() / str(port)).open("w+") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        os.set_inheritable(file.fileno(), True)
        yield


def _is_held(file: Path) -> bool:
    with suppress(OSError), file.open("r+") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _ports_folder() -> Path:
    return storage.home() / "locks" / f"ui-{hash_values(tracking_uri())[:12]}"
