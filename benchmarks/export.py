"""Exports in a venv without torch or gbray, against `gbray predict`, on 200 real images.

A classifier gets gallbladder crops, and must need no mask. The others get breast ultrasound. Without any MODEL, it
trains a default model of each task.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import Any

import gbray
from benchmarks.common import BIN, BUILD, data_folder, meets, plain_environment
from benchmarks.models import model_folder
from gbray.models.export.checking import TOLERANCE, differences, probability_gap

IMAGES, SHORT_IMAGES = 200, 20
OWN = BUILD / "export"


def real_images(task: str, count: int) -> list[Path]:
    """Evenly spread."""
    if task == "classify":
        images = sorted(data_folder("gallbladder-ultrasound").rglob("*.jpg"))
    else:
        images = sorted(data_folder("breast-lesions-usg").glob("*/case???.png"))
    return [images[step * len(images) // count] for step in range(count)]


def bare_python(export: Path) -> Path:
    """Of a venv with the export's requirements alone."""
    python = OWN / "venv/bin/python"
    if not python.exists():
        venv.create(OWN / "venv", with_pip=True)
    subprocess.run(
        [python, "-I", "-m", "pip", "install", "--no-compile", "-qr", export / "requirements.txt"], check=True
    )
    for absent in ("torch", "gbray"):
        if not subprocess.run([python, "-I", "-c", f"import {absent}"], capture_output=True).returncode:
            sys.exit(f"The venv has {absent}.")
    return python


def timed(*command: Any) -> tuple[list[dict[str, Any]], float]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=plain_environment("cpu"), stdout=subprocess.PIPE, check=True)
    return list(map(json.loads, done.stdout.splitlines())), time.perf_counter() - start


def agrees(folder: Path, count: int) -> bool:
    model = gbray.load(folder)
    export, images = OWN / model.card.task, real_images(model.card.task, count)
    shutil.rmtree(export, ignore_errors=True)
    start = time.perf_counter()
    gbray.export(folder, export)
    seconds, megabytes = time.perf_counter() - start, (export / "model.onnx").stat().st_size / 1e6
    print(f"\n{model.card.task}, {len(model.members)} members: {megabytes:.0f} MB, exported in {seconds:.0f} s")

    python = bare_python(export)
    commands = {
        "gbray predict": [BIN / "gbray", "predict", folder],
        "predict.py": [python, "-I", export / "predict.py"],
    }
    answers = []
    for name, command in commands.items():
        (_, first), (lines, whole) = timed(*command, images[0]), timed(*command, *images)
        print(f"{name}: {first:.1f} s for one image, and {whole:.1f} s for {len(images)}")
        answers.append(lines)
    pairs = list(zip(*answers, strict=True))

    gaps = [probability_gap(*pair) for pair in pairs]
    alike = sum(not any(differences(*pair)) for pair in pairs)
    print(f"Largest difference of a probability: {max(gaps):.6f}. Alike in their findings too: {alike} of {len(pairs)}")
    labels = sum(expected["label"] == found["label"] for expected, found in pairs)
    close = sum(gap <= TOLERANCE for gap in gaps)
    return all([meets("Same label", labels, len(images)), meets(f"Within {TOLERANCE}", close, len(images))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, metavar="MODEL")
    parser.add_argument("--short", action="store_true", help=f"{SHORT_IMAGES} images")
    arguments = parser.parse_args()
    folders = arguments.models or map(model_folder, ("detector", "outliner", "classifier"))
    count = SHORT_IMAGES if arguments.short else IMAGES
    results = [agrees(folder.resolve(), count) for folder in folders]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
