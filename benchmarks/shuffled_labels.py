"""On gallbladder ultrasound with labels shuffled between patients, a search and an ensemble must report chance."""

import csv
import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import gbray
from benchmarks.common import data_folder, parse_arguments
from gbray.data.tables import to_csv

PATIENTS = 200
SEARCH = {
    "lr": {"loguniform": [1e-4, 1e-2]},
    "weight_decay": {"loguniform": [1e-4, 0.5]},
    "batch_size": [16, 32, 64],
    "equalize": ["histogram", "clahe", "none"],
    "augment.rotate": {"uniform": [0, 30]},
}


def main():
    trials, root = 8 if parse_arguments(__doc__).short else 32, data_folder("gallbladder-ultrasound")
    rows, random = list(csv.DictReader((root / "manifest.csv").read_text().splitlines())), np.random.default_rng(0)
    own = {row["patient"]: row["label"] for row in rows}
    patients = random.permutation(sorted(own))[:PATIENTS]
    labels = dict(zip(patients, random.permutation([own[patient] for patient in patients]), strict=True))
    shuffled = [(row["image"], str(labels[row["patient"]]), row["patient"]) for row in rows if row["patient"] in labels]
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"GBRAY_HOME": folder, "MLFLOW_TRACKING_URI": ""}
        Path(folder, "shuffled.csv").write_bytes(to_csv(["image", "label", "patient"], shuffled))
        params = {"model": "mobilenetv3_small_100", "image_size": 64, "epochs": 3}
        data = {"path": f"{folder}/shuffled.csv", "root": str(root)}
        studies = {f"{trials} trials": {"params": params, "search": SEARCH, "trials": trials}}
        studies["time_limit=90s"] = {"time_limit": 90}
        summaries = {title: gbray.run(task="classify", data=data, **own) for title, own in studies.items()}
    for title, summary in summaries.items():
        print(f"The winner of {title} has a validation AUC of {summary.winner.val:.3f}. {summary.verdict}")
    sys.exit(not all(one.test["auc"]["low"] <= 0.5 <= one.test["auc"]["high"] for one in summaries.values()))


if __name__ == "__main__":
    main()
