"""Which MLflow store is in use, and its UI."""

import fcntl
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import wraps
from typing import TYPE_CHECKING, NoReturn, ParamSpec, TypeVar
from unittest import mock
from urllib.parse import urlsplit

from gbray import storage
from gbray.errors import InputError
from gbray.storage.outages import OutageError, outlast

if TYPE_CHECKING:
    from mlflow import MlflowClient

P = ParamSpec("P")
T = TypeVar("T")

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

    @patient
    def connect() -> MlflowClient:
        if address := server_address():
            # MLflow's client would retry a dead server for minutes. Certificates may be set up for that client alone.
            with suppress(requests.exceptions.SSLError):
                requests.get(f"{address.rstrip('/')}/health", timeout=_SECONDS_TO_ANSWER)
        with _alone():
            client = MlflowClient(tracking_uri(), tracking_uri())
            client.search_registered_models(max_results=1)
        return client

    try:
        return connect()
    except OutageError as error:
        raise InputError(f"{error} Check MLFLOW_TRACKING_URI.") from None
    except (MlflowException, OSError) as error:
        if isinstance(error, MlflowException) and error.get_http_status_code() in (401, 403):
            raise InputError(
                f"The MLflow server at {server_address()} refuses the login. "
                "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            ) from None
        password = urlsplit(tracking_uri()).password
        cause = str(error).replace(password, "***") if password else error
        raise InputError(f"Cannot open the MLflow store: {cause}") from None


def patient(call: Callable[P, T]) -> Callable[P, T]:
    """Makes a call to MLflow, which must be safe to repeat, outlast an outage of the server."""

    @wraps(call)
    def patient_call(*arguments: P.args, **options: P.kwargs) -> T:
        def attempt() -> T:
            try:
                return call(*arguments, **options)
            except Exception as error:
                if state := server_address() and _outage(error):
                    raise OutageError("MLflow", f"The MLflow server at {server_address()} {state}.") from None
                raise

        return outlast(attempt)

    return patient_call


def single_requests() -> AbstractContextManager[object]:
    """MLflow's client repeats a request whose answer was lost, and so can create a run twice. `patient` repeats."""
    return mock.patch.dict(os.environ, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0")


def _outage(error: BaseException | None) -> str:
    """How the server is failing, if that is the cause. MLflow's own text can hold the address with its password."""
    from requests import exceptions

    while error and not isinstance(error, exceptions.SSLError):
        if isinstance(error, exceptions.ConnectionError | exceptions.Timeout | exceptions.ChunkedEncodingError):
            return "does not answer"
        if isinstance(error, exceptions.RetryError):
            return "answers with errors, as when its database or artifact store is away or full"
        error = error.__cause__ or error.__context__
    return ""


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
