"""Ten MIL folds as Ray tasks, on one core and on two, on gallbladder-vascularity.

    GBRAY_TEST_DATA=FOLDER python -m benchmarks.mil_folds [--short]

The whole `gbray run` is pinned to the cores, with an empty store. The folds' time runs from the start of the first
fold's first stage to the end of the last fold's last stage. The short form fits a quicker method.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import data_folder, meets, parse_arguments


def run_study(cores: list[int], method: str) -> tuple[float, float]:
    """Seconds for the folds, and for the whole command."""
    with tempfile.TemporaryDirectory() as home:
        study = ["task=mil", f"data={data_folder('gallbladder-vascularity')}", "split.folds=10", "resources.cpus=1"]
        study += ["params.features=paper", f"params.method={method}"]
        # Ray counts the machine's cores, not those that the command is pinned to.
        environment = os.environ | {"GBRAY_HOME": home, "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": len(cores)})}
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), str(Path(sys.executable).with_name("gbray"))]
        started = time.perf_counter()
        subprocess.run([*pinned, "run", *study], env=environment, check=True, capture_output=True)
        whole = time.perf_counter() - started
        records = [json.loads(file.read_text())["entry"]["record"] for file in Path(home).glob("stages/*/record.json")]
    # The shared features come before the folds, and the refit after the last of them is tested.
    first = min(record["started"] for record in records if record["started"])
    return max(record["started"] + record["seconds"] for record in records if record["verdicts"]) - first, whole


def main() -> None:
    method = "sil-naive-bayes" if parse_arguments(__doc__).short else "mi-vbgmm"
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("This benchmark needs two cores.")
    (folds_one, whole_one), (folds_two, whole_two) = (run_study(cores[:count], method) for count in (1, 2))
    print(f"{method}, ten folds: {folds_one:.1f} s on one core, {folds_two:.1f} s on two")
    print(f"The whole command: {whole_one:.1f} s and {whole_two:.1f} s, a ratio of {whole_one / whole_two:.2f}")
    sys.exit(not meets("Speed of the folds on two cores", folds_one / folds_two, 1.6))


if __name__ == "__main__":
    main()
