"""Which MLflow store is in use, and how it is reached."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar
from urllib.parse import urlsplit

from gbray.core import environment, signals, storage
from gbray.core.errors import InputError
from gbray.core.storage.outages import OutageError, outlast
from gbray.tracking.relocation import relocate

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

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
    """Where whoever can open the store can load its files too. None for a server, which chooses for itself."""
    if database := _sqlite_file():
        return database.with_name("artifacts").as_uri()
    if is_database_server() and storage.is_s3(storage.default_root()):
        return f"{storage.default_root()}/artifacts"
    return None


def is_database_server() -> bool:
    """Such as PostgreSQL, which many machines can open and which keeps no files."""
    return not server_address() and not _sqlite_file()


def check_tracking() -> None:
    """Refuses a store that cannot take a study's model."""
    if is_database_server() and not artifact_root():
        raise InputError(
            "MLFLOW_TRACKING_URI names neither an MLflow server nor an SQLite file, so models would stay on this "
            "machine's disk, where no other machine could load them. Set GBRAY_STORAGE to an s3:// prefix, or start "
            "`mlflow server` on that database and give its http:// address."
        )
    if server_address():
        open_client()


def _sqlite_file() -> Path | None:
    scheme, _, location = tracking_uri().partition(":///")
    return Path(storage.resolve(location.partition("?")[0])) if scheme.startswith("sqlite") else None


def open_client() -> "MlflowClient":
    import requests
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    @retry_during_outage
    def connect() -> MlflowClient:
        if address := server_address():
            # MLflow's client would retry a dead server for minutes. Certificates may be set up for that client alone.
            with suppress(requests.exceptions.SSLError):
                requests.get(f"{address.rstrip('/')}/health", timeout=_SECONDS_TO_ANSWER)
        # Two commands that both create the database's tables would leave it half made.
        with signals.deferred(), storage.locked("mlflow"):
            client = MlflowClient(tracking_uri(), tracking_uri())
            client.search_registered_models(max_results=1)
            if database := _sqlite_file():
                relocate(database)
        return client

    storage.close_store(str(storage.home()))
    storage.close_store(storage.default_root())
    try:
        return connect()
    except OutageError as error:
        raise InputError(f"{error} Check MLFLOW_TRACKING_URI.") from None
    except (MlflowException, OSError, sqlite3.Error) as error:
        if isinstance(error, MlflowException) and error.get_http_status_code() in (401, 403):
            raise InputError(
                f"The MLflow server at {server_address()} refuses the login. "
                "Check MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD."
            ) from None
        password = urlsplit(tracking_uri()).password
        cause = str(error).replace(password, "***") if password else error
        raise InputError(f"Cannot open the MLflow store: {cause}") from None


def search_runs(client: "MlflowClient", experiment: str, condition: str) -> list["Run"]:
    """Of all pages."""
    page = client.search_runs([experiment], condition)
    runs = list(page)
    while page.token:
        page = client.search_runs([experiment], condition, page_token=page.token)
        runs += page
    return runs


def retry_during_outage(call: Callable[P, T]) -> Callable[P, T]:
    """Makes a call to MLflow, which must be safe to repeat, outlast an outage of the server."""

    @wraps(call)
    def retried(*arguments: P.args, **options: P.kwargs) -> T:
        def attempt() -> T:
            try:
                return call(*arguments, **options)
            except Exception as error:
                if state := server_address() and _outage(error):
                    raise OutageError("MLflow", f"The MLflow server at {server_address()} {state}.") from None
                raise

        return outlast(attempt)

    return retried


def single_requests() -> AbstractContextManager[None]:
    """MLflow's client repeats a request whose answer was lost, and so can create a run twice. gbray repeats instead."""
    return environment.variables({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"})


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
