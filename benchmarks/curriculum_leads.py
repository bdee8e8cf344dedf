"""Variants of the zoom curriculum against plain training at equal compute, on validation scores alone."""

import time
from statistics import fmean, stdev

import torch

from benchmarks.common import ROOT, data_folder, parse_arguments
from gbray.contract import Job
from gbray.data.splits import Splitter
from gbray.study.document import read_document
from gbray.study.spec import parse_study


def curriculum(size, epochs, full_epochs):
    zooms = [{"view": f"zoom{factor}", "image_size": size, "epochs": epochs} for factor in (2, 3, 4)]
    return {"curriculum": [*zooms, {"view": "full", "epochs": full_epochs}]}


ARMS = {
    "plain": {"epochs": 30},
    "curriculum": curriculum(128, 3, 20),
    "smaller inputs": curriculum(96, 4, 20),
    "smaller inputs, jitter": curriculum(96, 4, 20) | {"jitter": 0.8},
    "smaller inputs, replay": curriculum(96, 4, 20) | {"replay": 0.3},
    "all three": curriculum(96, 4, 20) | {"jitter": 0.8, "replay": 0.3},
}


def main():
    seeds = range(2 if parse_arguments(__doc__).short else 5)
    torch.set_num_threads(1)
    overrides = [f"data={data_folder('breast-lesions-usg')}", "params.image_size=128"]
    study = parse_study(read_document(str(ROOT / "jobs/breast-lesions-usg.yaml"), overrides, {}))
    task = study.method
    dataset = task.load(study.data)
    classes, (split,) = task.classes(dataset, study.positive), Splitter(dataset, study.split, {}).draw([0])
    initial = task.initial(task.origin(task.params_type(**study.params)))
    for name, changes in ARMS.items():
        scores, started = [], time.process_time()
        for seed in seeds:
            parent = None
            for step in task.steps(task.params_type(**study.params | changes)):
                sides = dataset.take(split.train), dataset.take(split.val)
                fitted = task.fit(Job(step, seed, classes, *sides, initial, parent))
                parent = fitted.weights
            scores.append(fitted.val["map50"])
        seconds = (time.process_time() - started) / len(seeds)
        print(f"{name}: val mAP50 {fmean(scores):.3f} (SD {stdev(scores):.3f}), {seconds:.0f} core-seconds", flush=True)


if __name__ == "__main__":
    main()
