"""Starting a server for a benchmark, and putting it under load."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import cycle

import aiohttp
import numpy as np
import requests

import gbray
from benchmarks.common import BIN, ROOT, plain_environment
from benchmarks.models import model_folder
from gbray.tracking import registry
from gbray.tracking.store import artifact_root, open_client


def register(*names):
    """Make the benchmarks' models the champions of the store in use."""
    client = open_client()
    run_id = client.create_run(client.create_experiment("served", artifact_root())).info.run_id
    for name in names:
        registry.register(client, run_id, gbray.load(model_folder(name)).with_card(name=name), "", {}, [])


@contextmanager
def server(command, health, **environment):
    """Its address and process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    environment = plain_environment() | environment | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    quiet = {"stdout": subprocess.PIPE if health == "/healthz" else subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*command, "--port", str(port)], env=environment, cwd=ROOT, process_group=0, **quiet)
    try:
        while not answers(f"http://127.0.0.1:{port}{health}"):
            if process.poll() is not None:
                sys.exit(f"{command[0]} did not start")
            time.sleep(0.3)
        if health == "/healthz":
            process.stdout.readline()  # gbray prints its address once every deployment is warm.
        yield f"http://127.0.0.1:{port}", process.pid
    finally:
        os.killpg(process.pid, signal.SIGKILL)


def answers(url):
    try:
        return requests.get(url, timeout=60).ok
    except requests.ConnectionError:
        return False


async def load(url, bodies, callers, seconds):
    """Requests a second, and the 95th percentile of their milliseconds."""
    times, turns, started = [], cycle(bodies), time.perf_counter()

    async def call(session):
        while (sent := time.perf_counter()) < started + seconds:
            body, kind = next(turns)
            async with session.post(url, data=body, headers={"Content-Type": kind}) as response:
                await response.read()
            times.append(time.perf_counter() - sent)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(call(session) for _ in range(callers)))
    return len(times) / (time.perf_counter() - started), 1000 * np.percentile(times, 95)
