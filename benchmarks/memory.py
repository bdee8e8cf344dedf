"""Memory over 10,000 requests, over a study of 200 trials, and in a study of more data than any process holds.

Memory is that which the system cannot reclaim or share, so it leaves out mapped files and Ray's object store.
"""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
from urllib3 import encode_multipart_formdata

from benchmarks.common import BIN, meets, parse_arguments
from benchmarks.models import images_of
from benchmarks.service import load, register, server
from gbray.data.phantoms import phantom, write_phantoms

TINY = ["task=classify", "params.model=paper-cnn", "params.image_size=96", "params.crop=false", "params.epochs=1"]
MOST_GROWTH = 0.1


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
    register("paper-cnn")
    bodies = [encode_multipart_formdata({"image": ("a", path.read_bytes())}) for path in images_of("paper-cnn", 64)]
    with server([BIN / "gbray", "serve"], "/healthz") as (url, pid):
        sent, early = 0, None
        while sent < count:
            sent += 2 * asyncio.run(load(f"{url}/v1/models/paper-cnn/predict", bodies, 16, 2))[0]
            early = early or (sent >= count / 5 and sum(megabytes(pid)))
        return is_flat(f"{count:,} requests", early, sum(megabytes(pid)))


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
        met = [requests_stay_flat(2000 if short else 10_000), trials_stay_flat(Path(scratch), 40 if short else 200)]
        met += [] if short else [large_data_trains(Path(scratch), 400)]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
