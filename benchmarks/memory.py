"""Memory over 10,000 requests, after very large images, over a study of 200 trials, and in a study of more data than
any process holds.

Memory is that which the system cannot reclaim or share, so it leaves out mapped files and Ray's object store.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
import requests
from urllib3 import encode_multipart_formdata

from benchmarks.common import BIN, meets, parse_arguments
from benchmarks.models import images_of
from benchmarks.service import load, register, server
from gbray.data.phantoms import phantom, write_phantoms

TINY = ["task=classify", "params.model=paper-cnn", "params.image_size=96", "params.crop=false", "params.epochs=1"]
MOST_GROWTH = 0.1
SETTLING_SECONDS = 12


def megabytes(pid):
    """Of the process, and of each one below it."""
    sizes = []
    for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
        with suppress(OSError, TypeError):
            sizes.append(int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000)
    return sizes


def is_flat(title, early, late):
    print(f"{title}: {early:.0f} MB after the first fifth, {late:.0f} MB at the end")
    return meets("  Early over late", early / late, 1 - MOST_GROWTH)


def requests_stay_flat(count):
    bodies = [encode_multipart_formdata({"image": ("a", path.read_bytes())}) for path in images_of("paper-cnn", 64)]
    with server([BIN / "gbray", "serve"], "/healthz") as (url, pid):
        sent, early = 0, None
        while sent < count:
            sent += 2 * asyncio.run(load(f"{url}/v1/models/paper-cnn/predict", bodies, 16, 2))[0]
            early = early or (sent >= count / 5 and sum(megabytes(pid)))
        return is_flat(f"{count:,} requests", early, sum(megabytes(pid)))


def large_images_leave_no_growth():
    """Eight small files of 8000 x 7900 pixels at once, on each route that decodes them."""
    pixels = np.zeros((7900, 8000, 3), np.uint8)
    pixels[2000:5000, 2000:5000] = (200, 90, 30)
    files = {"image": cv2.imencode(".png", pixels, [cv2.IMWRITE_PNG_COMPRESSION, 9])[1].tobytes()}
    model, met = "models/paper-cnn", []
    routes = [f"{model}/predict", "preview", f"{model}/feedback?agree=true", f"{model}/explain?method=gradcam"]
    with server([BIN / "gbray", "serve"], "/healthz") as (url, pid), ThreadPoolExecutor(8) as pool:
        before = sum(megabytes(pid))
        for route in routes:
            calls = [pool.submit(requests.post, f"{url}/v1/{route}", files=files, timeout=600) for _ in range(8)]
            peak = before
            while not all(call.done() for call in calls):
                peak = max(peak, sum(megabytes(pid)))
                time.sleep(0.1)
            for call in calls:
                call.result().raise_for_status()
            time.sleep(SETTLING_SECONDS)
            after = sum(megabytes(pid))
            print(f"Eight large images to {route}: {before:.0f} MB before, {peak:.0f} at most, {after:.0f} after")
            met.append(meets("  Before over after", before / after, 1 - MOST_GROWTH))
    return all(met)


def trials_stay_flat(folder, count):
    search = ["search.lr={loguniform: [1e-4, 1e-2]}", f"trials={count}", f"data={write_phantoms(folder / 'small', 20)}"]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BIN / "gbray", "run", *TINY, *search], **streams) as study:
        sizes = [sum(megabytes(study.pid)) for line in study.stderr if line.startswith("Finished")]
    return is_flat(f"{len(sizes)} trials", sizes[count // 5], sizes[-1]) and not study.returncode


def large_data_trains(folder, count):
    random, total, peak = np.random.default_rng(0), 0, 0
    for number in range(count):
        file = folder / "large" / (label := ("cyst", "mass")[number % 2]) / f"{number}.bmp"
        file.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(file), cv2.resize(phantom(label, random)[0], (3200, 2560)))
        total += file.stat().st_size / 10**6
    line = [BIN / "gbray", "run", *TINY, f"data={folder}/large", "data.patient=none"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as study:
        while study.poll() is None:
            peak = max(peak, *megabytes(study.pid), 0)
            time.sleep(0.5)
    print(f"{total:.0f} MB of images train with at most {peak:.0f} MB in any process")
    return meets("  Data over memory", total / peak, 1) and not study.returncode


def main():
    short = parse_arguments(__doc__).short
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"GBRAY_HOME": scratch, "MLFLOW_TRACKING_URI": "", "GBRAY_API_KEY": ""}
        register("paper-cnn")
        met = [requests_stay_flat(2000 if short else 10_000), large_images_leave_no_growth()]
        met.append(trials_stay_flat(Path(scratch), 40 if short else 200))
        met += [] if short else [large_data_trains(Path(scratch), 400)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
