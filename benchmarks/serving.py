"""`gbray serve` against `mlflow models serve` with the classifier's convnext_atto, and beside explanations.

Callers send their next request as soon as the last is answered, from this process, on the same cores.
"""

import asyncio
import base64
import json
import os
import sys
import tempfile

from urllib3 import encode_multipart_formdata

from benchmarks.common import BIN, CORES, meets, parse_arguments
from benchmarks.models import images_of
from benchmarks.service import load, register, server

CALLERS = 16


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
    register("convnext")
    bodies = [encode_multipart_formdata({"image": ("image", content)}) for content in files]
    with server([BIN / "gbray", "serve"], "/healthz") as (url, _):
        predict, explain = (f"{url}/v1/models/convnext/{action}" for action in ("predict", "explain"))
        alone = asyncio.run(measure("gbray", predict, bodies, seconds))
        return alone, asyncio.run(measure("gbray beside explanations", predict, bodies, seconds, explain))


def behind_proxy(files, seconds):
    """It has no target, as the peer has no proxy."""
    bodies = [encode_multipart_formdata({"image": ("image", content)}) for content in files]
    with server([sys.executable, "-m", "benchmarks.serving_proxy"], "/healthz") as (url, _):
        asyncio.run(measure("gbray behind Serve's proxy", f"{url}/v1/models/convnext/predict", bodies, seconds))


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
            with server([*command, "--workers", str(workers)], "/ping", OMP_NUM_THREADS=str(CORES // workers)) as (
                url,
                _,
            ):
                title = f"MLflow, {form}, {workers} workers"
                tried.append(asyncio.run(measure(title, f"{url}/invocations", bodies, seconds))[CALLERS])
        best[form] = max(tried)
    return best


def main():
    seconds = 3 if parse_arguments(__doc__).short else 8
    files = [path.read_bytes() for path in images_of("convnext", 64)]
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"GBRAY_HOME": folder, "MLFLOW_TRACKING_URI": "", "GBRAY_API_KEY": ""}
        (alone, beside), theirs = ours(files, seconds), peers(folder, files, seconds)
        behind_proxy(files, seconds)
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
