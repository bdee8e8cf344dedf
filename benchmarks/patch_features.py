"""Time all 707 features against pyradiomics' 43 statistics on real patches, and check that those 43 agree.

    GBRAY_TEST_DATA=FOLDER python -m benchmarks.patch_features [--short]
    python -m benchmarks.patch_features --write-fixture

Both sides are timed in CPU seconds on one thread, after a first call. pyradiomics 3.0.1 needs NumPy 1, so the first
run builds it in .venv-radiomics, which takes a C compiler.
"""

import argparse
import csv
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from gbray.mil.features import FEATURE_NAMES, fit_palette, palette_features, patch_features
from gbray.mil.patches import cut_patches, patch_corners

ROOT = Path(__file__).resolve().parents[1]
PEER_ENVIRONMENT = ROOT / ".venv-radiomics"
PEER_VERSION = "3.0.1"
STATISTICS_TEST = ROOT / "tests/mil/test_features_statistics.py"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

TARGET_SHARE = 0.2
TOLERANCE = 1e-5


def peer_python() -> Path:
    """The Python that has pyradiomics, built when it is missing."""
    python = PEER_ENVIRONMENT / "bin/python"
    probe = f"import radiomics, sys; sys.exit(radiomics.__version__.lstrip('v') != '{PEER_VERSION}')"
    if python.exists() and subprocess.run([python, "-c", probe], capture_output=True).returncode == 0:
        return python
    print(f"Building pyradiomics {PEER_VERSION} in {PEER_ENVIRONMENT.name}", flush=True)
    install = [str(python), "-m", "pip", "install", "--quiet"]
    needs = ["numpy<2", "setuptools", "wheel", "six", "SimpleITK", "PyWavelets", "pykwalify"]
    subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
    subprocess.run([*install, *needs], check=True)
    subprocess.run([*install, "--no-build-isolation", "--no-deps", f"pyradiomics=={PEER_VERSION}"], check=True)
    return python


def run_peer(patches: np.ndarray) -> tuple[dict[str, list[float]], float]:
    """pyradiomics' values by feature name, and its CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "patches.npy"
        np.save(path, patches)
        command = [peer_python(), Path(__file__).with_name("patch_features_peer.py"), path]
        result = json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))
    return result["values"], result["seconds"]


def frame_patches(folder: Path, row: dict[str, str]) -> np.ndarray:
    image, mask = (cv2.imread(str(folder / row[column]), cv2.IMREAD_COLOR_RGB) for column in ("image", "mask"))
    if image is None or mask is None:
        sys.exit(f"Cannot read {row['image']} or {row['mask']} in {folder}.")
    return cut_patches(image, patch_corners(mask.max(axis=2) > 0))


def real_patches(folder: Path) -> np.ndarray:
    with (folder / "manifest.csv").open(newline="") as manifest:
        return np.concatenate([frame_patches(folder, row) for row in csv.DictReader(manifest)])


def write_fixture() -> None:
    test = runpy.run_path(str(STATISTICS_TEST))
    values, _ = run_peer(test["generated_patches"]())
    lines = (f'  "{name}": {json.dumps([float(f"{value:.9g}") for value in row])}' for name, row in values.items())
    test["FIXTURE"].write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(f"Wrote {test['FIXTURE'].relative_to(ROOT)}")


def compare(folder: Path, count: int) -> bool:
    cv2.setNumThreads(1)
    everything = real_patches(folder)
    patches = np.random.default_rng(0).permutation(everything)[:count]
    palette = fit_palette(everything, seed=0)
    patch_features(patches[:1], palette)

    start = time.process_time()
    features = patch_features(patches, palette)
    seconds = time.process_time() - start
    palette_features(patches, palette)
    palette_seconds = time.process_time() - start - seconds
    values, peer_seconds = run_peer(patches)

    ours, theirs = features[:, [FEATURE_NAMES.index(name) for name in values]], np.array(list(values.values())).T
    errors = (np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1e-6)).max(axis=0)
    share, worst = seconds / peer_seconds, list(values)[errors.argmax()]
    print(f"{len(patches)} of {len(everything)} patches; CPU time a patch, one thread")
    for label, total in (
        (f"pyradiomics, {len(values)} statistics", peer_seconds),
        (f"gbray, {len(FEATURE_NAMES)} features", seconds),
        ("  of which the palette's", palette_seconds),
    ):
        print(f"  {label:<28}{1000 * total / len(patches):7.3f} ms")
    print(f"Ratio: {share:.3f} of pyradiomics' time, {1 / share:.1f}x as fast (target: at most {TARGET_SHARE})")
    print(f"Largest relative difference: {errors.max():.1e}, in {worst} (target: at most {TOLERANCE:.0e})")
    return bool(share <= TARGET_SHARE and errors.max() <= TOLERANCE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--short", action="store_true", help="200 patches in place of 2,000")
    parser.add_argument("--write-fixture", action="store_true", help="store pyradiomics' values for the test suite")
    options = parser.parse_args()
    if options.write_fixture:
        write_fixture()
        return
    folder = Path(os.environ.get("GBRAY_TEST_DATA", "")) / "gallbladder-vascularity"
    if not (folder / "manifest.csv").is_file():
        parser.error("set GBRAY_TEST_DATA to the folder that holds gallbladder-vascularity/manifest.csv")
    if not compare(folder, 200 if options.short else 2000):
        sys.exit("Missed a target.")


if __name__ == "__main__":
    main()
