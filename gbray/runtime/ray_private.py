"""All that a study needs of Ray and cannot get from its public API. tests/study/test_ray.py tries each."""

import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ray._private import ray_constants, services, state, utils
from ray.experimental import internal_kv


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


@contextmanager
def _replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
