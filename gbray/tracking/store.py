"""Which MLflow store is in use, and its UI."""

import fcntl
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import urlsplit

from gbray import storage
from gbray.errors import InputError

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SECONDS_TO_ANSWER = 5


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{storage.home()}/mlflow.db"


def server_address() -> str | None:
    """The server's address without any password, or None when the store is a database opened directly."""
    parts = urlsplit(tracking_uri())
    return (
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}" if parts.scheme.startswith("http") else None
    )


def artifact_root() -> str | None:
    """None leaves the choice to the server. A database's own default would be the working directory."""
    return None if server_address() else (storage.home() / "artifacts").as_uri()


def open_client() -> "MlflowClient":
    import requests
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        if address := server_address():
            # MLflow's client would retry a dead server for minutes.
            requests.get(f"{address.rstrip('/')}/health", timeout=_SECONDS_TO_ANSWER)
        with _alone():
            client = MlflowClient(tracking_uri(), tracking_uri())
            client.search_registered_models(max_results=1)
    except requests.exceptions.SSLError:
        # Certificates may be set up for MLflow's client alone.
        return MlflowClient(tracking_uri(), tracking_uri())
    except requests.RequestException:
        raise InputError(
            f"The MLflow server at {server_address()} does not answer. Check MLFLOW_TRACKING_URI."
        ) from None
    except (MlflowException, OSError) as error:
        raise InputError(f"Cannot open the MLflow store: {error}") from None
    return client


def run_ui(port: int) -> NoReturn:
    """Become MLflow's server for the local store, on loopback."""
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            raise InputError(f"Port {port} is in use. Choose another with --port.")
    open_client()
    # The store goes by a variable, so that no database password shows in `ps`.
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", str(artifact_root())]
    settings = {"MLFLOW_BACKEND_STORE_URI": tracking_uri(), "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    settings["MLFLOW_ENABLE_AI_GATEWAY"] = "false"
    os.execve(sys.executable, command, os.environ | settings)


@contextmanager
def _alone() -> Iterator[None]:
    """Two commands that both create the database's tables would leave it half made."""
    storage.home().mkdir(parents=True, exist_ok=True)
    with (storage.home() / ".mlflow.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
