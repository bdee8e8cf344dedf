"""All that gbray needs of Ray and cannot get from its public API.

tests/study/test_ray.py tries what a study uses, and tests/serving the rest. Serve is imported only where it is needed.
"""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import ray
from ray._common.network_utils import build_address
from ray._private import ray_constants, services, state, utils
from ray.experimental import internal_kv

Address = tuple[str, int]


def on_loopback() -> AbstractContextManager[None]:
    """Ray would swap 127.0.0.1 for the network's address. It reads the variable that prevents this only on import."""
    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False)


def without_uv_upload() -> AbstractContextManager[None]:
    """Under `uv run`, `ray.init` would upload the working directory, patient images and all."""
    return _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False)


@contextmanager
def without_sigterm_handlers() -> Iterator[None]:
    """`ray.init` would install one that exits at once, and a native one that dumps the stack as after a crash."""
    with (
        _replaced(utils, "set_sigterm_handler", lambda handler: None),
        _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


def in_own_process_group(started: list[int]) -> AbstractContextManager[None]:
    """Adds the id of each process that Ray starts to `started`, and keeps the driver's signals from them.

    A hang-up or SIGTERM often goes to a whole group, and a driver that loses Ray's head hangs for a minute and aborts.
    """

    def start(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        process = subprocess.Popen(command, process_group=started[0] if started else 0, **options)
        started.append(process.pid)
        return process

    return _replaced(services, "ConsolePopen", start)


def autoscaler_groups() -> list[tuple[dict[str, float], int]]:
    """The resources of each kind of node that the autoscaler may start, and how many: negative for no limit."""
    config = state.state.get_cluster_config()
    return [(dict(group.resources), group.max_count) for group in config.node_group_configs] if config else []


def share_value(key: str, value: bytes) -> None:
    """Keep a value on the head, where every job can read it."""
    internal_kv._internal_kv_put(key, value)


def shared_values(prefix: str) -> dict[str, bytes]:
    values = {key.decode(): internal_kv._internal_kv_get(key) for key in internal_kv._internal_kv_list(prefix)}
    return {key: value for key, value in values.items() if value}


def remove_value(key: str) -> None:
    internal_kv._internal_kv_del(key)


def proxy_host() -> str:
    """The address that Serve's HTTP proxies bind, however they were started."""
    from ray.serve.context import _get_global_client

    client = _get_global_client()
    return (client and client.http_config.host) or "0.0.0.0"


def listen_on_own_address() -> None:
    """After its constructor, a replica would open a port on all interfaces, even when Ray stays on loopback."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)


def answer_directly_at(address: Address) -> None:
    """With Serve's direct ingress, a replica would take the proxy's host and some port of a range."""
    from ray.serve._private import http_util, replica

    def start(app: Any, options: Any, **settings: Any) -> Any:
        options = options.model_copy(update=dict(zip(("host", "port"), address, strict=True)))
        settings["enable_so_reuseport"] = True
        return http_util.start_asgi_http_server(app, options, **settings)

    # The last server's connections may linger on the port. Serve's own option would also share it with a running one.
    http_util.set_socket_reuse_port = _reuse_address  # type: ignore[assignment]
    replica.start_asgi_http_server = start  # type: ignore[assignment]


def _reuse_address(listener: socket.socket) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)


def grpc_carries(size: int) -> bool:
    """Serve's default limit is 4 MiB, and only a variable that is set before a replica starts can raise it."""
    from ray.serve._private import constants

    return size <= constants.RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH


def node_metrics() -> bytes:
    """From Ray's Prometheus exporter on this node."""
    import requests
    from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled

    here = ray.get_runtime_context().get_node_id()
    (node,) = (node for node in ray.nodes() if node["NodeID"] == here)
    url = f"http://{build_address(node['NodeManagerAddress'], node['MetricsExportPort'])}/metrics"
    with requests.Session() as session:
        session.trust_env = False  # A proxy would not find this node.
        answer = session.get(url, headers=get_auth_headers_if_auth_enabled({}), timeout=10)
    answer.raise_for_status()
    return answer.content


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
