"""`gbray serve`: the service on a private Ray."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from gbray.core import environment, signals
from gbray.core.errors import InputError, StudyFailedError
from gbray.serving.access import MAX_MESSAGE_BYTES, check_exposure
from gbray.tracking.store import open_client

_SETTINGS = {
    "RAY_ADDRESS": "",
    # Idle threads would otherwise spin on the cores that the other deployments need.
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "0",
    # Fewer hops between threads and processes for each request.
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_ENABLE_DIRECT_INGRESS": "1",
    # On a busy machine Serve would kill its slow proxy, which nothing here uses, and fail to start.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "120",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "120",
    # No load balancer has to be told of the end.
    "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "0",
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(MAX_MESSAGE_BYTES),
}


@contextmanager
def serving(host: str, port: int) -> Iterator[None]:
    """Inside, every champion that loads is warm and answers."""
    check_exposure(host)
    _check_address(host, port)
    with signals.deferred():
        open_client()

    from ray import serve

    from gbray.runtime.cluster import connected
    from gbray.serving.app import application

    with environment.variables(_SETTINGS), connected():
        # Serve would announce its proxy's address, and not the service's.
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        logs = {"log_level": "WARNING", "enable_access_log": False}
        try:
            # Serve starts a proxy even where nothing uses it.
            serve.start(http_options={"host": "127.0.0.1", "port": 0}, logging_config=logs)
            serve.run(application((host, port)), name="gbray", logging_config=logs)
        except RuntimeError as error:
            raise StudyFailedError(f"The service did not start: {error}") from None
        try:
            yield
        finally:
            # Ends the replicas gently. `serve.shutdown` would also print its controller's death as an error.
            serve.delete("gbray")


def _check_address(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None
