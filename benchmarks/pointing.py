"""How often a map's peak lies in the lesion, on busi's test images, and how Grad-CAM changes with random weights."""

from dataclasses import replace
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

import gbray
from benchmarks.common import parse_arguments
from benchmarks.models import images_of, model_folder
from gbray.data.pixels.images import read_mask
from gbray.tasks.weights import Weights


def lesion_of(path):
    masks = (file for file in path.parent.iterdir() if file.name.startswith(f"{path.stem}_mask"))
    return np.logical_or.reduce([read_mask(mask.read_bytes()) for mask in masks])


def is_hit(explained, lesion):
    """A detector's peak is that of its best box. An empty map misses."""
    heats = [one.heat(lesion.shape) for one in explained.explanations[:1] if not one.empty]
    return any(lesion.flat[heat.argmax()] for heat in heats)


def randomised(model):
    """Each tensor's values in a random order."""
    shuffle = np.random.default_rng(0).permutation
    arrays = {name: shuffle(array.ravel()).reshape(array.shape) for name, array in model.members[0].arrays.items()}
    return replace(model, members=(Weights(model.members[0].settings, arrays),))


def main():
    paths = images_of("busi-classifier", 12 if parse_arguments(__doc__).short else None)
    lesions = {path: lesion for path in paths if (lesion := lesion_of(path)).any()}
    centre = fmean(lesion[len(lesion) // 2, lesion.shape[1] // 2] for lesion in lesions.values())
    print(
        f"{len(lesions)} images. A random pixel: {fmean(map(np.mean, lesions.values())):.2f}; the centre: {centre:.2f}"
    )
    classifier, detector = (gbray.load(model_folder(name)) for name in ("busi-classifier", "detector"))
    for name, model, method in (
        ("classifier", classifier, "gradcam"),
        ("classifier", classifier, "hybrid"),
        ("detector of breast-lesions-usg", detector, "gradcam"),
    ):
        explained = {path: model.explain(path, method=method) for path in lesions}
        hits = fmean(is_hit(explained[path], lesion) for path, lesion in lesions.items())
        sound = fmean(
            any(one.faithfulness.better_than_random for one in all.explanations[:1]) for all in explained.values()
        )
        print(f"The {name}, {method}: peak in the lesion {hits:.2f}; better than random {sound:.2f}", flush=True)
    predictors = classifier.predictor, randomised(classifier).predictor
    pictures = [
        classifier.predictor.settings.apply(predictors[0].read(path.read_bytes()).frames[0], None) for path in lesions
    ]
    maps = [[one.grad_cam(picture, 1).ravel() for one in predictors] for picture in pictures]
    alike = [spearmanr(*pair).statistic for pair in maps if all(map(np.ptp, pair))]
    print(f"Rank correlation of Grad-CAM with trained and with shuffled weights: {fmean(alike):.2f}, over {len(alike)}")


if __name__ == "__main__":
    main()
