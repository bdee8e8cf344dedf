"""What the benchmarks share: the data folder, fresh processes to time in, and the verdict."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from gbray.study.config.document import read_document
from gbray.training.allocator import ALLOCATOR_SETTINGS

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/benchmarks"
BIN = Path(sys.executable).parent
CORES = len(os.sched_getaffinity(0))


def data_folder(name: str) -> Path:
    if "GBRAY_TEST_DATA" not in os.environ:
        sys.exit("Set GBRAY_TEST_DATA to the folder that holds the public data sets. docs/benchmarks.md lists them.")
    return Path(os.environ["GBRAY_TEST_DATA"]).resolve() / name


def breast_study(**settings: Any) -> dict[str, Any]:
    """The study file for breast-lesions-usg, as a mapping."""
    return read_document(
        str(ROOT / "jobs/breast-lesions-usg.yaml"), [f"data={data_folder('breast-lesions-usg')}"], settings
    )


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--short", action="store_true", help="the quick form that `make bench` runs")
    return parser.parse_args()


def plain_environment(device: str | None = None) -> dict[str, str]:
    """A user's, without gbray's allocator settings, and with the GPUs hidden when the device is the CPU."""
    plain = {name: value for name, value in os.environ.items() if name not in ALLOCATOR_SETTINGS}
    return plain | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})


def in_fresh_process(module: str, function: str, allocator: bool, **arguments: Any) -> Any:
    """Call a function alone in a new process, with or without gbray's allocator settings, on all the cores."""
    environment = plain_environment() | (ALLOCATOR_SETTINGS if allocator else {}) | {"OMP_NUM_THREADS": str(CORES)}
    code = f"import json, sys, {module} as m; print(); print(json.dumps(m.{function}(**json.loads(sys.argv[1]))))"
    command = [sys.executable, "-c", code, json.dumps(arguments)]
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout[-2000:] + done.stderr[-4000:])
    return json.loads(done.stdout.splitlines()[-1])


def meets(what: str, value: float, target: float) -> bool:
    print(f"{what}: {value:.3f} (target: at least {target:g}){'' if value >= target else ' MISSED'}", flush=True)
    return value >= target
