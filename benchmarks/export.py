"""Exports in a venv without torch or gbray, against `gbray predict`, on 200 real images.

Give model folders that were trained on breast ultrasound, or let it train a default model of each task.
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


def real_images(count: int) -> list[Path]:
    """Those with a mask, evenly spread."""
    folder = data_folder("breast-lesions-usg") / "BrEaST-Lesions_USG-images_and_masks"
    images = [path for path in sorted(folder.glob("case???.png")) if mask_of(path).exists()]
    return [images[step * len(images) // count] for step in range(count)]


def mask_of(image: Path) -> Path:
    return image.with_stem(f"{image.stem}_tumor")


def bare_python(export: Path) -> Path:
    """Of a venv with the export's requirements alone."""
    python = OWN / "venv/bin/python"
    if not python.exists():
        venv.create(OWN / "venv", with_pip=True)
    subprocess.run([python, "-I", "-m", "pip", "install", "-qr", export / "requirements.txt"], check=True)
    for absent in ("torch", "gbray"):
        if not subprocess.run([python, "-I", "-c", f"import {absent}"], capture_output=True).returncode:
            sys.exit(f"The venv has {absent}.")
    return python


def timed(*command: Any) -> tuple[list[dict[str, Any]], float]:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=plain_environment("cpu"), stdout=subprocess.PIPE, check=True)
    return list(map(json.loads, done.stdout.splitlines())), time.perf_counter() - start


def with_own_masks(python: Path, export: Path, folder: Path, images: list[Path]) -> list[tuple[Any, Any]]:
    """A command takes one mask for all its images, so here each side's model is called from Python."""
    pairs = json.dumps([[str(image), str(mask_of(image))] for image in images])
    loop = "\nfor image, mask in json.loads(sys.argv[2]): print(json.dumps(predict(image, mask)))"
    ours = "import json, sys, gbray; model = gbray.load(sys.argv[1]); predict = lambda *a: model.predict(*a).to_dict()"
    theirs = "import json, runpy, sys; predict = runpy.run_path(sys.argv[1])['load']().predict"
    expected, _ = timed(BIN / "python", "-c", ours + loop, folder, pairs)
    found, _ = timed(python, "-I", "-c", theirs + loop, export / "predict.py", pairs)
    return list(zip(expected, found, strict=True))


def agrees(folder: Path, images: list[Path]) -> bool:
    model, export = gbray.load(folder), OWN / "out"
    shutil.rmtree(export, ignore_errors=True)
    start = time.perf_counter()
    gbray.export(folder, export)
    seconds, megabytes = time.perf_counter() - start, (export / "model.onnx").stat().st_size / 1e6
    print(f"\n{model.card.task}, {len(model.members)} members: {megabytes:.0f} MB, exported in {seconds:.0f} s")

    python, mask = bare_python(export), ["--mask", mask_of(images[0])] if model.needs_mask else []
    # With one mask, only one image is sure to have its size.
    given = [images[0]] * len(images) if mask else images
    commands = {
        "gbray predict": [BIN / "gbray", "predict", folder],
        "predict.py": [python, "-I", export / "predict.py"],
    }
    answers = []
    for name, command in commands.items():
        (_, first), (lines, whole) = timed(*command, given[0], *mask), timed(*command, *given, *mask)
        print(f"{name}: {first:.1f} s for one image, and {whole:.1f} s for {len(given)}")
        answers.append(lines)
    pairs = with_own_masks(python, export, folder, images) if mask else list(zip(*answers, strict=True))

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
    folders = arguments.models or map(model_folder, ("detector", "outliner", "lesion-classifier"))
    images = real_images(SHORT_IMAGES if arguments.short else IMAGES)
    results = [agrees(folder.resolve(), images) for folder in folders]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
