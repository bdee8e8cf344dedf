"""The hybrid explanation of the paper's CNN against `lime` with its defaults plus pytorch-grad-cam.

`lime` also runs with as few passes as ours. It times the default models' predictions and explanations too.
 The deletion score is the mean fall in the explained probability as
each picture's hottest pixels go, over the same numbers of pixels for both, and with two ways of removing them.
"""

import sys
import tempfile
import time
from statistics import fmean, median

import cv2
import numpy as np
import torch

import gbray
from benchmarks.common import data_folder, in_fresh_process, meets, parse_arguments
from benchmarks.models import images_of, model_folder
from gbray.data.pixels.images import read_image

PASSES = {"its 1,000 passes": 1000, "our 81 passes": 81}
FILLS = {
    "mean": lambda picture: np.full_like(picture, round(picture.mean())),
    "blur": lambda picture: cv2.GaussianBlur(picture, (0, 0), 12),
}


def prepared(model, path):
    return model.predictor.settings.apply(read_image(path.read_bytes()), None)


def explained_class(model, path):
    """The one that the model predicts. After calibration, that need not have the network's largest output."""
    return model.card.classes.names.index(model.predict(path).label)


def probabilities(model, pictures):
    with torch.no_grad():
        return (
            model.predictor.network(torch.from_numpy(np.array(pictures, np.float32))[:, None] / 255).softmax(1).numpy()
        )


def mask_of(name, path):
    return data_folder("gallbladder-vascularity") / "masks" / f"{path.stem}.png" if name == "mil" else None


def ours(name, count, side="test", folder=None):
    model, paths, seconds, maps = gbray.load(model_folder(name)), images_of(name, count, side), [], []
    for path in [paths[0], *paths]:
        started = time.perf_counter()
        explained = model.explain(path, mask_of(name, path))
        explained.png()
        seconds.append(time.perf_counter() - started)
        maps += [one.strength for one in explained.explanations[:1]]
    if folder:
        np.save(f"{folder}/ours", maps[1:])
    return seconds[1:]


def predictions(name, count):
    model, paths, seconds = gbray.load(model_folder(name)), images_of(name, count), []
    for path in [paths[0], *paths]:
        started = time.perf_counter()
        model.predict(path, mask_of(name, path))
        seconds.append(time.perf_counter() - started)
    return seconds[1:]


def peer(count, side, folder, passes):
    from lime.lime_image import LimeImageExplainer
    from pytorch_grad_cam import GradCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    model, seconds, maps = gbray.load(model_folder("paper-cnn")), [], []
    network = model.predictor.network
    for path in images_of("paper-cnn", count, side):
        kind, started = explained_class(model, path), time.perf_counter()
        picture = prepared(model, path)
        with GradCAM(network, [network.body.features[-2]]) as grad_cam:
            inputs = torch.from_numpy(picture / np.float32(255))[None, None].requires_grad_()
            # The first class's logit is a constant zero, so its score is the second's, negated.
            cam = grad_cam(inputs, [lambda logits, kind=kind: ClassifierOutputTarget(1)(logits) * (2 * kind - 1)])[0]
        found = LimeImageExplainer(random_state=0).explain_instance(
            picture, lambda batch: probabilities(model, batch[..., 0]), num_samples=passes
        )
        maps.append((cam + 1e-6) * found.get_image_and_mask(kind)[1])
        seconds.append(time.perf_counter() - started)
    np.save(f"{folder}/peer-{passes}", maps)
    return seconds


def deletion(model, path, heats, fill):
    """For each map. The largest deletion takes as many pixels as the smaller map marks."""
    picture, kind = prepared(model, path), explained_class(model, path)
    area, whole = min(np.count_nonzero(heat) for heat in heats), probabilities(model, [picture])[0, kind]
    scores = []
    for heat in heats:
        rank = np.argsort(np.argsort(-heat, None, "stable")).reshape(heat.shape)
        deleted = [np.where(rank < area * share, fill(picture), picture) for share in (0.25, 0.5, 0.75, 1)]
        scores.append(whole - probabilities(model, deleted)[:, kind].mean())
    return scores


def against_lime(count, side, short):
    model, paths, met = gbray.load(model_folder("paper-cnn")), images_of("paper-cnn", count, side), []
    with tempfile.TemporaryDirectory() as folder:
        shared = {"allocator": False, "count": count, "side": side, "folder": folder}
        own = fmean(in_fresh_process(__spec__.name, "ours", name="paper-cnn", **shared))
        for title, passes in PASSES.items():
            theirs = fmean(in_fresh_process(__spec__.name, "peer", passes=passes, **shared))
            print(f"The paper's CNN: {own:.3f} s against {theirs:.2f} s with {title}")
            met.append(meets("Speed ratio", theirs / own, 20 if passes == max(PASSES.values()) else 2))
            heats = list(zip(np.load(f"{folder}/ours.npy"), np.load(f"{folder}/peer-{passes}.npy"), strict=True))
            for name, fill in () if short else FILLS.items():
                scores = np.array([deletion(model, *pair, fill) for pair in zip(paths, heats, strict=True)])
                (mine, others), error = scores.mean(0), np.diff(scores).std(ddof=1) / count**0.5
                print(f"Deletion by {name}: {mine:.3f} against {others:.3f} (SE {error:.3f})")
                met.append(meets("  Difference", mine - others, 0))
    return met


def main(side="test"):
    short = parse_arguments(__doc__).short
    met = against_lime(3 if short else 60, side, short)
    for name in ("classifier", "busi-classifier", "detector", "mil"):
        for function, limit in (("predictions", 0.15), ("ours", 2)):
            seconds = in_fresh_process(__spec__.name, function, allocator=False, name=name, count=3 if short else 12)
            what = "explains" if function == "ours" else "predicts"
            print(f"The default {name} {what} in {median(seconds):.3f} s at the median, {max(seconds):.3f} s at most")
            met.append(meets(f"  Seconds under {limit}", limit - median(seconds), 0))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
