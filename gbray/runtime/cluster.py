"""Connecting to Ray, or starting a private one that stays on loopback."""

import logging
import os
import pickle
import secrets
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from threadpoolctl import threadpool_limits

from gbray.core import environment, signals
from gbray.core.errors import InputError
from gbray.runtime import ray_private
from gbray.runtime.resources import Node
from gbray.training.allocator import ALLOCATOR_SETTINGS

T = TypeVar("T")

# Ray loads its token once in a process, so a second study must find the same one.
_TOKEN = secrets.token_hex(32)
_EMBEDDED_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # At Ray's niceness of 15, any other busy process would starve the workers.
    "RAY_worker_niceness": "0",
    # Those processes would lack the job's variables, and so never be used.
    "RAY_prestart_worker_first_driver": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
}
# A socket's path holds about 104 bytes, of which Ray's session folder and the socket's name take 70.
_LONGEST_RAY_FOLDER = 32
_MOST_AUTOSCALED_NODES = 1000

_is_own = False


@contextmanager
def connected() -> Iterator[None]:
    """Use the Ray that the caller has initialised, or the one at RAY_ADDRESS, or else an embedded one."""
    global _is_own
    if ray.is_initialized():
        yield
        return
    variables = {name: value for name, value in ALLOCATOR_SETTINGS.items() if name not in os.environ}
    variables |= {name: os.environ[name] for name in environment.limit_spinning() if name in os.environ}
    stack = ExitStack()
    try:
        with signals.deferred():
            _is_own = True
            stack.enter_context(_joined(variables) if os.environ.get("RAY_ADDRESS") else _embedded(variables))
        yield
    finally:
        with signals.deferred():
            _is_own = False
            stack.close()


def is_callers() -> bool:
    """Whether the caller initialised Ray, so that its actors outlive the study."""
    return not _is_own


class Broadcast(Generic[T]):
    """A large value for the workers. It crosses the network once for each node, and is unpacked once in a process."""

    def __init__(self, value: T) -> None:
        self._reference = ray.put(value)

    def open(self) -> T:
        return _unpacked(self._reference)


class Mailbox(Generic[T]):
    """Values that the driver leaves for a worker to take by key, where no argument can carry them.

    Ray's head keeps them. An actor would be killed with the trials when its node runs out of memory.
    """

    def __init__(self) -> None:
        self._prefix = f"gbray/mail/{uuid.uuid4().hex}/"

    def put(self, key: str, value: T) -> None:
        ray_private.share_value(self._prefix + key, pickle.dumps(value))

    def take(self, key: str) -> T:
        content = ray_private.shared_values(self._prefix + key)[self._prefix + key]
        ray_private.remove_value(self._prefix + key)
        return pickle.loads(content)


def possible_nodes() -> list[Node]:
    """The nodes that are up, or all that the autoscaler may start."""
    shapes = [
        resources
        for resources, most in ray_private.autoscaler_groups()
        for _ in range(_MOST_AUTOSCALED_NODES if most < 0 else most)
    ]
    alive = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    choices = [[Node(shape.get("CPU", 0), shape.get("GPU", 0)) for shape in group] for group in (alive, shapes)]
    return max(choices, key=lambda nodes: sum(node.cpus for node in nodes))


@contextmanager
def own_share(warm_up: Callable[[], object], threads: int) -> Iterator[None]:
    """Keeps a worker to its threads and its GPUs. `warm_up` imports the libraries that have threads."""
    if not ray.get_gpu_ids():
        # Ray leaves every card visible to a worker that asked for none.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ["OMP_NUM_THREADS"] = str(threads)
    warm_up()
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)
    with threadpool_limits(threads):
        yield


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


@contextmanager
def _joined(variables: dict[str, str]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            _init(None, variables)
        except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
            address = os.environ["RAY_ADDRESS"]
            raise InputError(f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from None
        yield


@contextmanager
def _embedded(variables: dict[str, str]) -> Iterator[None]:
    os.environ.setdefault("RAY_AUTH_TOKEN", _TOKEN)
    with ExitStack() as stack:
        folder = stack.enter_context(_ray_folder())
        stack.enter_context(environment.variables(_EMBEDDED_SETTINGS | {"RAY_TMPDIR": folder}))
        stack.enter_context(ray_private.on_loopback())
        # Ray's head asks cloud metadata addresses where it runs, unless it finds this file in its home.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        variables |= {"HOME": str(Path.home()), "TMPDIR": folder}
        user_base = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
        started: list[int] = []
        stack.callback(_shut_down, started)
        with (
            environment.variables({"HOME": folder, "PYTHONUSERBASE": user_base}),
            ray_private.in_own_process_group(started),
        ):
            _init("local", variables, include_dashboard=False)
        yield


@contextmanager
def _ray_folder() -> Iterator[str]:
    """For the temporary files of Ray and its workers. If its path is too long for a socket, it gets a short link."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    Path(parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gbray-", dir=Path(parent).absolute()) as folder:
        if len(os.fsencode(folder)) <= _LONGEST_RAY_FOLDER:
            yield folder
            return
        with tempfile.TemporaryDirectory(prefix="gbray-", dir="/tmp") as short:
            link = Path(short, "link")
            link.symlink_to(folder)
            yield str(link)


def _shut_down(started: list[int]) -> None:
    """Ray does not wait for its workers and agents, which would go on writing to its folder."""
    processes = []
    for child in psutil.Process().children():
        if child.pid in started:
            with suppress(psutil.NoSuchProcess):
                processes += [child, *child.children(recursive=True)]
    try:
        ray.shutdown()
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        _await_deaths(processes)


def _await_deaths(processes: list[psutil.Process]) -> None:
    """An orphan stays a zombie until the system reaps it, and writes nothing more."""
    deadline = time.monotonic() + 1
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
    psutil.wait_procs(processes, timeout=0)


def _init(address: str | None, variables: dict[str, str], include_dashboard: bool | None = None) -> None:
    with ray_private.without_uv_upload(), ray_private.without_sigterm_handlers():
        ray.init(
            address,
            runtime_env={"env_vars": variables},
            include_dashboard=include_dashboard,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
