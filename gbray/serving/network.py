"""Where Ray Serve listens, which it tells and lets us set only through its internals."""

import socket
from typing import Any

import ray
import requests
from ray._common.network_utils import build_address
from ray._common.tls_utils import add_port_to_grpc_server
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.serve._private import constants, http_util, replica
from ray.serve.context import _get_global_client

from gbray.serving.access import MAX_MESSAGE_BYTES

Address = tuple[str, int]


def proxy_host() -> str:
    """The address that Serve's HTTP proxies bind, however they were started."""
    client = _get_global_client()
    return (client and client.http_config.host) or "0.0.0.0"


def listen_on_own_address() -> None:
    """After its constructor, a replica would open a port on all interfaces, even when Ray stays on loopback."""
    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)


def answer_directly_at(address: Address) -> None:
    """With Serve's direct ingress, a replica would take the proxy's host and some port of a range."""

    def start(app: Any, options: Any, **settings: Any) -> Any:
        options = options.model_copy(update=dict(zip(("host", "port"), address, strict=True)))
        settings["enable_so_reuseport"] = True
        return http_util.start_asgi_http_server(app, options, **settings)

    # The last server's connections may linger on the port. Serve's own option would also share it with a running one.
    http_util.set_socket_reuse_port = _reuse_address  # type: ignore[assignment]
    replica.start_asgi_http_server = start  # type: ignore[assignment]


def _reuse_address(listener: socket.socket) -> None:
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)


def grpc_carries_uploads() -> bool:
    """Serve's default limit is 4 MiB, and only a variable that is set before a replica starts can raise it."""
    return constants.RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH >= MAX_MESSAGE_BYTES


def node_metrics() -> bytes:
    """From Ray's Prometheus exporter on this node."""
    here = ray.get_runtime_context().get_node_id()
    (node,) = (node for node in ray.nodes() if node["NodeID"] == here)
    url = f"http://{build_address(node['NodeManagerAddress'], node['MetricsExportPort'])}/metrics"
    with requests.Session() as session:
        session.trust_env = False  # A proxy would not find this node.
        answer = session.get(url, headers=get_auth_headers_if_auth_enabled({}), timeout=10)
    answer.raise_for_status()
    return answer.content
