"""Time the grid searches of mi-SVM and MI-SVM on MUSK1 beside sawmil, a MIL package, with the same grid and folds.

    GBRAY_TEST_DATA=FOLDER python -m benchmarks.mil_svm [--short]

sawmil has a kernel SVM but neither method, so `mil_svm_peer.py` puts the two published loops around that SVM. The
target, ten times as fast, is against that, with the OSQP solver. The same loops around libsvm are timed for
reference. Times are CPU seconds on one thread. The first run installs sawmil in .venv-mil-peer.
"""

import argparse
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.mil_accuracy import load, outer_folds
from gbray.mil.methods import make_method
from gbray.mil.methods.svm import MAX_ROUNDS
from gbray.mil.search import inner_folds, search_grid

PEER_ENVIRONMENT = Path(__file__).resolve().parents[1] / ".venv-mil-peer"
PEER_REQUIREMENT = "sawmil[osqp]==0.2.1"
GRID = {"C": [1.0, 10.0, 100.0], "gamma": [0.5, 2.0]}
TARGET = 10.0


def peer_python() -> Path:
    """The Python that has sawmil, installed when it is missing."""
    python = PEER_ENVIRONMENT / "bin/python"
    probe = [str(python), "-c", "import sawmil, osqp"]
    if not python.exists() or subprocess.run(probe, capture_output=True).returncode:
        subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", PEER_REQUIREMENT], check=True)
    return python


def run_ours(method: str, folds: list[Any]) -> dict[str, Any]:
    with threadpool_limits(1):
        make_method(method).fit(*folds[0][:2])  # Loads the compiled solver.
        predictions = []
        start = time.process_time()
        for training, labels, testing, _ in folds:
            predictions += (
                search_grid(make_method(method), GRID, training, labels, None).estimator.predict(testing).tolist()
            )
        return {"seconds": time.process_time() - start, "predictions": predictions}


def run_peer(python: Path, method: str, solver: str, folds: list[Any]) -> dict[str, Any]:
    job = {"method": method, "solver": solver, "rounds": MAX_ROUNDS, "grid": GRID, "folds": folds}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "job.pickle"
        path.write_bytes(pickle.dumps(job))
        command = [python, Path(__file__).with_name("mil_svm_peer.py"), path]
        output = subprocess.check_output(
            command, env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        )
    return json.loads(output.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--short", action="store_true", help="one of the five folds")
    outer = list(outer_folds(*load("MUSK1"), folds=5, seed=0))[: 1 if parser.parse_args().short else None]
    folds = [(training, labels, testing, inner_folds(labels, None, 3, 0)) for training, labels, testing, _ in outer]
    truth = np.concatenate([testing_labels for *_, testing_labels in outer])
    python = peer_python()
    missed = False
    print(f"{'method':17}{'solver':13}{'CPU s':>8}{'accuracy':>10}{'ratio':>8}")
    for method in ("mi-svm-instance", "mi-svm-bag"):
        results = {"gbray": run_ours(method, folds)}
        results |= {solver: run_peer(python, method, solver, folds) for solver in ("sawmil", "libsvm")}
        ratios = {solver: result["seconds"] / results["gbray"]["seconds"] for solver, result in results.items()}
        for solver, result in results.items():
            accuracy = np.mean(result["predictions"] == truth)
            print(f"{method:17}{solver:13}{result['seconds']:8.2f}{accuracy:10.3f}{ratios[solver]:7.1f}x", flush=True)
        missed |= ratios["sawmil"] < TARGET
    print(f"Target of {TARGET:.0f}x against sawmil: {'missed' if missed else 'met'}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
