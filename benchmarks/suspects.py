"""With 5% of gallbladder-ultrasound's patients relabelled, at least 70% must be in the top tenth of the suspects.

It runs the default classification study. The stages stay in build/benchmarks/suspects, so a second run trains nothing.
"""

import csv
import subprocess
import sys

import numpy as np

from benchmarks.common import BIN, BUILD, data_folder, meets, parse_arguments, plain_environment
from gbray.data.tables import to_csv

RELABELLED_SHARE, TARGET = 0.05, 0.7


def read_rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def relabel(rows):
    """The rows with some patients given the other label, and those patients."""
    patients = sorted({row["patient"] for row in rows})
    wrong = set(np.random.default_rng(0).choice(patients, round(RELABELLED_SHARE * len(patients)), replace=False))
    first, second = sorted({row["label"] for row in rows})
    other = {first: second, second: first}
    return [row | {"label": other[row["label"]]} if row["patient"] in wrong else row for row in rows], wrong


def top_tenth(ranked):
    return set(ranked[: len(ranked) // 10])


def main():
    parse_arguments(__doc__)
    root, folder = data_folder("gallbladder-ultrasound"), BUILD / "suspects"
    rows, wrong = relabel(read_rows(root / "manifest.csv"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "relabelled.csv").write_bytes(to_csv(list(rows[0]), [list(row.values()) for row in rows]))
    environment = plain_environment() | {"GBRAY_HOME": str(folder / "home"), "MLFLOW_TRACKING_URI": ""}
    study = ["task=classify", f"data.path={folder / 'relabelled.csv'}", f"data.root={root}"]
    subprocess.run([BIN / "gbray", "run", *study, "--out", folder / "out"], env=environment, check=True)

    owners = [row["patient"] for row in read_rows(folder / "out/suspects.csv")]
    patients = list(dict.fromkeys(owners))
    print(f"{len(wrong)} patients were relabelled. The list has {len(owners)} images of {len(patients)} patients.")
    shares = {
        "Relabelled patients with an image in the top tenth of the rows": len(wrong & top_tenth(owners)) / len(wrong),
        "Relabelled patients in the top tenth of the patients": len(wrong & top_tenth(patients)) / len(wrong),
    }
    met = [meets(what, share, TARGET) for what, share in shares.items()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
