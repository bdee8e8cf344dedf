"""The classifier on gallbladder-ultrasound, beside AutoGluon's multimodal predictor.

    python -m venv build/autogluon && build/autogluon/bin/pip install autogluon.multimodal
    python -m benchmarks.classifier build/autogluon/bin/python

The peer gets gbray's test set, and the first inner fold to validate on, so that no patient is on two of its sides.
gbray runs with its defaults, and then for ten minutes. Finished runs are kept in `build/benchmarks/classifier*`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import BUILD, ROOT, data_folder, meets, plain_environment
from benchmarks.studies import run_command
from gbray.data.source import Source
from gbray.data.splits import SplitOptions, Splitter
from gbray.data.tables import to_csv
from gbray.models.tasks import TASKS


def run_peer(python, data):
    file = BUILD / "classifier-peer.json"
    if not file.exists():
        dataset = TASKS["classify"].load(Source(path=str(data)))
        splitter = Splitter(dataset, SplitOptions(), {})
        fold = splitter.inner_folds(splitter.draw([0])[0], 5)[0]
        with tempfile.TemporaryDirectory() as scratch:
            for side in ("train", "val", "test"):
                rows = [(data / one.name, int(one.label == "atresia")) for one in dataset.take(getattr(fold, side))]
                Path(scratch, f"{side}.csv").write_bytes(to_csv(["image", "label"], rows))
            started = time.time()
            subprocess.run(
                [python, ROOT / "benchmarks/classifier_peer.py"], cwd=scratch, env=plain_environment(), check=True
            )
            result = {"seconds": time.time() - started, "auc": float(Path(scratch, "auc").read_text())}
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(result))
    return json.loads(file.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="of a virtual environment that has AutoGluon")
    data, met = data_folder("gallbladder-ultrasound"), []
    peer = run_peer(Path(parser.parse_args().python).absolute(), data)
    print(f"AutoGluon: test AUC {peer['auc']:.3f} in {peer['seconds']:.0f} s", flush=True)
    default = run_command("classifier", "task=classify", f"data={data}")
    met.append(
        meets(f"By default, test AUC in {default['seconds']:.0f} s", default["test"]["auc"]["value"], peer["auc"])
    )
    met.append(meets("  The peer's time over gbray's", peer["seconds"] / default["seconds"], 3))
    longer = run_command("classifier-10m", "task=classify", f"data={data}", "time_limit=10m")
    met.append(
        meets(f"With time_limit=10m, test AUC in {longer['seconds']:.0f} s", longer["test"]["auc"]["value"], 0.97)
    )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
