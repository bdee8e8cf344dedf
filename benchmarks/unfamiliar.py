"""The share of each data set that a model of each flags as unfamiliar, pooled over 20 splits by patient.

The measure reads the images and not the network, so no network is trained.
"""

import sys

import numpy as np

from benchmarks.common import breast_study, data_folder, meets, parse_arguments
from gbray.data.dataset import decode
from gbray.data.loading import load_dataset
from gbray.data.source import Source
from gbray.data.splits import SplitOptions, Splitter
from gbray.evaluation.familiarity import appearance, fit_familiarity
from gbray.evaluation.intervals import number_patients

LAPAROSCOPIC = "gallbladder-vascularity"
SOURCES = {
    "breast-lesions-usg": breast_study()["data"],
    "busi": {"patient": "none"},
    "gallbladder-ultrasound": {},
    LAPAROSCOPIC: {},
}


def main():
    seeds = range(5 if parse_arguments(__doc__).short else 20)
    datasets = {name: load_dataset(Source(**{"path": str(data_folder(name))} | own)) for name, own in SOURCES.items()}
    looks = {name: np.array([appearance(one) for one in decode(own.samples)]) for name, own in datasets.items()}
    met = []
    for name, dataset in datasets.items():
        flags = {other: [] for other in datasets}
        # As `mil` does, the laparoscopic set has no validation side.
        for split in Splitter(dataset, SplitOptions(resplit=True), {}, validates=name != LAPAROSCOPIC).draw(seeds):
            train, val, test = (looks[name][list(side)] for side in (split.train, split.val, split.test))
            fitted = fit_familiarity(train, val, number_patients(one.patient for one in dataset.take(split.train)))
            for other in datasets:
                flags[other] += fitted.flags(test if other == name else looks[other]).tolist()
        print(f"A model of {name} flags:", ", ".join(f"{other} {np.mean(own):.3f}" for other, own in flags.items()))
        foreign = min(np.mean(own) for other, own in flags.items() if (other == LAPAROSCOPIC) != (name == LAPAROSCOPIC))
        met += [
            meets("  Own images passed", 1 - np.mean(flags[name]), 0.93),
            meets("  The other modality", foreign, 0.95),
        ]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
