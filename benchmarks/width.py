"""Every command, Python call and HTTP route, for each task, on a small and a large input that no default was tuned on.

The small image is a phantom of 160 x 128 pixels. The large is a colour PNG of 1,600 x 1,280.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import requests

import gbray
from benchmarks.common import BIN, meets, parse_arguments, plain_environment
from benchmarks.models import model_folder
from benchmarks.service import register, server
from gbray.data.phantoms import phantom, write_phantoms
from gbray.data.pixels.images import as_rgb, encode_png

MODELS = {"detector": ("benign", "malignant"), "classifier": ("other", "atresia"), "mil": ("low", "high")}
SIZES = {"small": 1, "large": 10}


def seconds(call, *arguments, repeats=3, **options):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        call(*arguments, **options)
        times.append(time.perf_counter() - started)
    return median(times)


def command(*line, status=0, repeats=1):
    def run():
        done = subprocess.run([BIN / "gbray", *line], env=plain_environment(), capture_output=True, text=True)
        if done.returncode != status:
            sys.exit(done.stderr)

    return seconds(run, repeats=repeats)


def show(title, figures):
    print(f"{title:42}" + "".join(f"{figure:12.3f}" for figure in figures), flush=True)


def write_inputs(folder):
    files = {}
    for size, scale in SIZES.items():
        pixels, mask = phantom("mass", np.random.default_rng(0), 160 * scale, 128 * scale)
        files[size] = folder / f"{size}.png", folder / f"{size}-mask.png"
        tinted = cv2.multiply(as_rgb(pixels), (1, 0.9, 0.8, 0)) if scale > 1 else pixels
        for file, picture in zip(files[size], (tinted, mask), strict=True):
            file.write_bytes(encode_png(picture))
    return files


def time_commands(folder, files):
    image, mask = files["small"]
    for count in (1, 100):
        show(
            f"gbray predict, {count} small",
            (command("predict", model_folder(name), *[image] * count, "--mask", mask) for name in MODELS),
        )
    image, mask = files["large"]
    show(
        "gbray predict NAME --explain, large",
        (command("predict", name, image, "--mask", mask, "--explain", folder / "maps") for name in MODELS),
    )
    manifest = write_phantoms(folder / "phantoms", 100)
    manifest.write_text("".join(line for line in manifest.read_text().splitlines(True) if ",clear," not in line))
    renames = {name: [f"labels.cyst={classes[0]}", f"labels.mass={classes[1]}"] for name, classes in MODELS.items()}
    show(
        "gbray evaluate, 160 small",
        (command("evaluate", model_folder(name), manifest, *renames[name]) for name in MODELS),
    )
    for line in (["check", manifest], ["promote", "mil", "1"], ["store"]):
        show(f"gbray {line[0]}", [command(*line)])


def time_python(files):
    models = [gbray.load(model_folder(name)) for name in MODELS]
    for method in ("predict", "explain"):
        for size, pair in files.items():
            show(f"Model.{method}, {size}", (seconds(getattr(model, method), *pair) for model in models))


def time_routes(files):
    started = time.perf_counter()
    with server([BIN / "gbray", "serve"], "/healthz") as (url, _), requests.Session() as session:
        show("gbray serve, until it answers", [time.perf_counter() - started])
        session.hooks["response"] = [lambda response, **_: response.raise_for_status()]
        for route, fields in {"predict": {}, "explain": {}, "feedback": {"agree": "true"}}.items():
            for size, (image, mask) in files.items():
                form = {"data": fields, "files": {"image": image.read_bytes(), "mask": mask.read_bytes()}}
                show(
                    f"POST {route}, {size}",
                    (seconds(session.post, f"{url}/v1/models/{name}/{route}", **form) for name in MODELS),
                )
        show("POST preview, large", [seconds(session.post, f"{url}/v1/preview", **{"files": form["files"]})])
        for path in ("/", "/docs", "/healthz", "/metrics", "/v1/models", "/v1/models/mil/feedback"):
            show(f"GET {path}", [seconds(session.get, url + path)])


def main():
    short = parse_arguments(__doc__).short
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"GBRAY_HOME": scratch, "MLFLOW_TRACKING_URI": "", "GBRAY_API_KEY": ""}
        quick = {"gbray --help": command("--help", repeats=5)}
        for task in ("detect", "classify", "mil"):
            quick[f"A refused {task} study"] = command(
                "run", f"task={task}", "data=x", "params.epoch=1", status=2, repeats=5
            )
        met = [meets(f"{title}, {taken:.2f} s: 0.5 s over that", 0.5 / taken, 1) for title, taken in quick.items()]
        if not short:
            register(*MODELS)
            files = write_inputs(Path(scratch))
            print(f"{'Seconds':42}" + "".join(f"{name:>12}" for name in MODELS))
            time_commands(Path(scratch), files)
            time_python(files)
            time_routes(files)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
