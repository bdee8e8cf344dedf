"""How often a map's peak lies in the lesion, on busi's test images, and how Grad-CAM changes with random weights."""

import sys
from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

import gbray
from benchmarks.common import meets, parse_arguments
from benchmarks.models import images_of, model_folder
from gbray.data.pixels.images import read_mask

RUNS = (("busi-classifier", "hybrid"), ("busi-unmasked", "hybrid"), ("detector", "gradcam"))


def lesion_of(path):
    masks = (file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}_mask"))
    return np.logical_or.reduce([read_mask(mask.read_bytes()) for mask in masks])


def lesions_of(name, count):
    return {path: lesion for path in images_of(name, count) if (lesion := lesion_of(path)).any()}


def is_hit(explained, lesion):
    """A detector's peak is that of its best box. An empty map misses."""
    heats = [one.heat(lesion.shape) for one in explained.explanations[:1] if not one.empty]
    return any(lesion.flat[heat.argmax()] for heat in heats)


def randomised(model):
    """Each trained tensor's values in a random order."""
    shuffle = np.random.default_rng(0).permutation
    members = (
        replace(member, arrays={name: shuffle(one.ravel()).reshape(one.shape) for name, one in member.arrays.items()})
        for member in model.members
    )
    return replace(model, members=tuple(members))


def main():
    count = 12 if parse_arguments(__doc__).short else None
    lesions = lesions_of("busi-classifier", count)
    centre = fmean(lesion[len(lesion) // 2, lesion.shape[1] // 2] for lesion in lesions.values())
    print(
        f"{len(lesions)} images. A random pixel: {fmean(map(np.mean, lesions.values())):.2f}; the centre: {centre:.2f}"
    )
    hits = {}
    for name, method in RUNS:
        model, own = gbray.load(model_folder(name)), lesions if name == "detector" else lesions_of(name, count)
        explained = {path: model.explain(path, method=method) for path in own}
        hits[name, method] = fmean(is_hit(explained[path], lesion) for path, lesion in own.items())
        sound = fmean(
            any(one.faithfulness.better_than_random for one in all.explanations[:1]) for all in explained.values()
        )
        print(
            f"{name}, {method}: peak in the lesion {hits[name, method]:.2f}; better than random {sound:.2f}", flush=True
        )
    classifier = gbray.load(model_folder("busi-classifier"))
    models, paths = (classifier, randomised(classifier)), list(lesions)[::10]
    maps = [[one.explain(path, method="gradcam", label="malignant").heat.ravel() for one in models] for path in paths]
    alike = [spearmanr(*pair).statistic for pair in maps if all(map(np.ptp, pair))]
    print(f"Rank correlation of Grad-CAM with trained and with shuffled weights: {fmean(alike):.2f}, over {len(alike)}")
    sys.exit(not meets("The default classifier's peaks in the lesion", hits[RUNS[0]], 0.5))


if __name__ == "__main__":
    main()
