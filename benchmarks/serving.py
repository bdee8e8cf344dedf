"""`gbray serve` against `mlflow models serve` with the default classifier's network, and beside explanations.

Callers send their next request as soon as the last is answered, from this process, on the same cores.
"""

import asyncio
import base64
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle

import aiohttp
import numpy as np
import requests
from urllib3 import encode_multipart_formdata

import gbray
from benchmarks.common import CORES, ROOT, meets, parse_arguments
from benchmarks.models import BIN, images_of, model_folder
from gbray.tracking import registry
from gbray.tracking.store import artifact_root, open_client
from gbray.training.allocator import ALLOCATOR_SETTINGS

CALLERS = 16


@contextmanager
def server(command, health, **environment):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    plain = {name: value for name, value in os.environ.items() if name not in ALLOCATOR_SETTINGS}
    environment = plain | environment | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([*command, "--port", str(port)], env=environment, cwd=ROOT, process_group=0, **quiet)
    try:
        while not answers(f"http://127.0.0.1:{port}{health}"):
            if process.poll() is not None:
                sys.exit(f"{command[0]} did not start")
            time.sleep(0.3)
        yield f"http://127.0.0.1:{port}"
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


async def measure(title, url, bodies, seconds, beside=None):
    await load(url, bodies, CALLERS, 2)
    figures = {}
    for callers in (1, CALLERS):
        others = [load(beside, bodies, 2, seconds)] if beside else []
        figures[callers], *explained = await asyncio.gather(load(url, bodies, callers, seconds), *others)
        note = f", with {explained[0][0]:.2f} explanations a second" if explained else ""
        print(
            f"{title}, {callers} at once: {figures[callers][0]:.0f} a second, p95 {figures[callers][1]:.1f} ms{note}",
            flush=True,
        )
    return figures


def ours(files, seconds):
    client = open_client()
    run_id = client.create_run(client.create_experiment("serving", artifact_root())).info.run_id
    registry.register(client, run_id, gbray.load(model_folder("classifier")).with_card(name="m"), "", {}, [])
    bodies = [encode_multipart_formdata({"image": ("image", content)}) for content in files]
    with server([BIN / "gbray", "serve"], "/healthz") as url:
        predict, explain = (f"{url}/v1/models/m/{action}" for action in ("predict", "explain"))
        alone = asyncio.run(measure("gbray", predict, bodies, seconds))
        return alone, asyncio.run(measure("gbray beside explanations", predict, bodies, seconds, explain))


def peers(folder, files, seconds):
    """For each form, the better of one worker on all cores and a worker on each."""
    from benchmarks import serving_peer

    side = serving_peer.save(folder)
    documents = {
        "tensors": [{"inputs": [serving_peer.prepare(one, side).astype(float).round(3).tolist()]} for one in files],
        "files": [{"dataframe_records": [{"image": base64.b64encode(one).decode()}]} for one in files],
    }
    best = {}
    for form, own in documents.items():
        bodies, tried = [(json.dumps(document).encode(), "application/json") for document in own], []
        for workers in (1, CORES):
            command = [BIN / "mlflow", "models", "serve", "-m", f"{folder}/{form}", "--env-manager", "local"]
            with server([*command, "--workers", str(workers)], "/ping", OMP_NUM_THREADS=str(CORES // workers)) as url:
                title = f"MLflow, {form}, {workers} workers"
                tried.append(asyncio.run(measure(title, f"{url}/invocations", bodies, seconds))[CALLERS])
        best[form] = max(tried)
    return best


def main():
    seconds = 3 if parse_arguments(__doc__).short else 8
    files = [path.read_bytes() for path in images_of("classifier", 64)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"GBRAY_HOME": folder, "MLFLOW_TRACKING_URI": "", "GBRAY_API_KEY": ""}
        (alone, beside), theirs = ours(files, seconds), peers(folder, files, seconds)
    met = []
    for form, (rate, p95) in theirs.items():
        met.append(meets(f"Predictions a second, against MLflow with {form}", alone[CALLERS][0] / rate, 2))
        met.append(meets("  Its p95 over ours", p95 / alone[CALLERS][1], 1))
    for callers in alone:
        met.append(
            meets(
                f"p95 alone over p95 beside explanations, {callers} at once",
                alone[callers][1] / beside[callers][1],
                0.5,
            )
        )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
