"""Connecting to Ray, or starting a private one that stays on loopback."""

import logging
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar
from unittest import mock

import ray
from ray._private import ray_constants
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gbray.errors import InputError
from gbray.training.allocator import ALLOCATOR_SETTINGS

T = TypeVar("T")

# Ray loads its token once in a process, so a second study must find the same one.
_TOKEN = secrets.token_hex(32)
_EMBEDDED_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}


@contextmanager
def connected() -> Iterator[None]:
    """Use the Ray that the caller has initialised, or the one at RAY_ADDRESS, or else an embedded one."""
    if ray.is_initialized():
        yield
        return
    variables = {name: value for name, value in ALLOCATOR_SETTINGS.items() if name not in os.environ}
    try:
        if os.environ.get("RAY_ADDRESS"):
            _join(variables)
            yield
        else:
            with _embedded(variables):
                yield
    finally:
        ray.shutdown()


class Shipment(Generic[T]):
    """A large value for the workers. It crosses the network once for each node, and is unpacked once in a process."""

    def __init__(self, value: T) -> None:
        self._reference = ray.put(value)

    def open(self) -> T:
        return _unpacked(self._reference)


def ask_workers(question: Callable[[], T], seconds: float = 10) -> dict[str, T | None]:
    """Each other node's answer, by its name and address. None where it does not answer in time."""
    here, asked = ray.get_runtime_context().get_node_id(), {}
    ask = ray.remote(num_cpus=0, max_retries=0)(question)
    for node in ray.nodes():
        if node["Alive"] and node["NodeID"] != here and node["Resources"].get("CPU"):
            place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            name = f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            asked[name] = ask.options(scheduling_strategy=place).remote()
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=seconds)
    answers: dict[str, T | None] = dict.fromkeys(asked)
    for name, answer in asked.items():
        with suppress(ray.exceptions.RayError):
            answers[name] = ray.get(answer, timeout=0)
    return answers


@lru_cache(maxsize=1)
def _unpacked(reference: ray.ObjectRef) -> Any:
    return ray.get(reference)


def _join(variables: dict[str, str]) -> None:
    try:
        _init(None, variables)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"Cannot join the Ray cluster at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}") from None


@contextmanager
def _embedded(variables: dict[str, str]) -> Iterator[None]:
    os.environ.setdefault("RAY_AUTH_TOKEN", _TOKEN)
    with (
        tempfile.TemporaryDirectory(prefix="gbray-ray-") as private_home,
        mock.patch.dict(os.environ, _EMBEDDED_SETTINGS),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        # Ray's head asks cloud metadata addresses where it runs, unless it finds this file in its home.
        Path(private_home, "ray_bootstrap_config.yaml").write_text("{}")
        variables |= {"HOME": str(Path.home())}
        user_base = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
        with mock.patch.dict(os.environ, HOME=private_home, PYTHONUSERBASE=user_base):
            _init("local", variables, include_dashboard=False)
        yield


def _init(address: str | None, variables: dict[str, str], include_dashboard: bool | None = None) -> None:
    # Under `uv run`, Ray would upload the working directory, patient images and all.
    with mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        ray.init(
            address,
            runtime_env={"env_vars": variables},
            include_dashboard=include_dashboard,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
