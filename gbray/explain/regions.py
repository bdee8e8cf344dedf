"""Grad-CAM, LIME and the gallstone paper's hybrid of them, on any score of a picture."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from lime.lime_base import LimeBase
from skimage.segmentation import slic
from sklearn.linear_model import Lasso

from gbray.data.pixels.images import resize
from gbray.data.pixels.viewport import Window
from gbray.explain import RANDOM_DRAWS, ExplainOptions, Explanation, Faithfulness, Region, normalised

_SEGMENTS = 60
_LARGEST_SEGMENTED_SIDE = 128
_CANDIDATES_A_REGION = 3
_SAMPLES_A_CANDIDATE = 4
_KERNEL_WIDTH = 0.25
_LASSO_PENALTY = 0.005
_NO_CAM = "Grad-CAM's map is empty, so the regions come from LIME alone."


Removing = Callable[[list[np.ndarray]], np.ndarray]
"""The log-odds without parts of a picture, for each of some masks of its size."""


@dataclass(frozen=True)
class Subject:
    """One score of one picture."""

    label: str
    picture: np.ndarray
    """uint8, as the network sees it, without padding."""
    window: Window
    log_odds: float
    """What the user is shown."""
    measure: Removing
    """By running the whole model on the changed pixels."""
    estimate: Removing
    """A cheaper guess, for LIME's many samples."""
    grad_cam: Callable[[], np.ndarray]
    """Of the picture's height and width."""


def explain(subject: Subject, options: ExplainOptions) -> Explanation:
    """Randomness is seeded here, so the same request gives the same answer."""
    random, segments = np.random.default_rng(0), _superpixels(subject.picture)
    cam = normalised(subject.grad_cam()) if options.method != "lime" else np.zeros(segments.shape)
    weights = np.bincount(segments.ravel(), cam.ravel()) / np.bincount(segments.ravel()).clip(1)
    is_guided = options.method == "hybrid" and bool(cam.any())
    if options.method != "gradcam":
        picked = _best(weights, _CANDIDATES_A_REGION * options.regions) if is_guided else np.arange(len(weights))
        weights = _surrogate_weights(subject, segments, picked, random)
    chosen = _best(weights, options.regions)
    mask = np.isin(segments, chosen)
    strength = cam if options.method == "gradcam" else mask * (cam if is_guided else weights[segments])
    return Explanation(
        subject.label,
        options.method,
        [Region(_source_box(segments == one, subject.window), round(float(weights[one]), 4)) for one in chosen],
        _faithfulness(subject, mask, random),
        normalised(strength),
        subject.window,
        remarks=(_NO_CAM,) if options.method == "hybrid" and not is_guided else (),
    )


def _superpixels(picture: np.ndarray) -> np.ndarray:
    """Numbered from 0, as LIME needs."""
    height, width = picture.shape[:2]
    scale = min(1, _LARGEST_SEGMENTED_SIDE / max(height, width))
    small = np.atleast_3d(resize(picture, max(1, round(width * scale)), max(1, round(height * scale))))
    # Smoothed, or the borders would follow the speckle.
    segments = slic(small, _SEGMENTS, 0.25, max_num_iter=5, sigma=1.5, convert2lab=False, start_label=0)
    return cv2.resize(segments.astype(np.int32), (width, height), interpolation=cv2.INTER_NEAREST_EXACT).astype(np.intp)


def _best(weights: np.ndarray, count: int) -> np.ndarray:
    order = np.argsort(-weights, kind="stable")[:count]
    return order[weights[order] > 0]


def _surrogate_weights(
    subject: Subject, segments: np.ndarray, picked: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Each segment's weight in a Lasso fit of the score to which of the `picked` ones are present."""
    draws = random.random((_SAMPLES_A_CANDIDATE * max(len(picked), 4) // 2, len(picked))) < 0.5
    # Each draw comes with its opposite, which cancels the interactions between pairs of regions.
    present = np.vstack([np.ones(len(picked), bool), draws, ~draws])
    removals = np.zeros((len(present), segments.max() + 1), bool)
    removals[:, picked] = ~present
    scores, weights = subject.estimate([removal[segments] for removal in removals]), np.zeros(removals.shape[1])
    if scores.std() < 1e-6:
        return weights
    lime = LimeBase(lambda distances: np.exp(-0.5 * (distances / _KERNEL_WIDTH) ** 2))
    distances = 1 - np.sqrt(present.mean(1))  # The cosine distance from the whole picture.
    lasso = Lasso(_LASSO_PENALTY * scores.std())
    fit = lime.explain_instance_with_data(present * 1.0, scores[:, None], distances, 0, len(picked), "none", lasso)
    for position, weight in fit[1]:
        weights[picked[position]] = weight
    return weights


def _faithfulness(subject: Subject, mask: np.ndarray, random: np.random.Generator) -> Faithfulness:
    """The random regions are the same shapes, moved together and wrapped around the picture's edges."""
    moved = [np.roll(mask, random.integers(0, mask.shape), (0, 1)) for _ in range(RANDOM_DRAWS)]
    scores = subject.measure([mask, *moved]) if mask.any() else np.full(1 + RANDOM_DRAWS, subject.log_odds)
    return Faithfulness.of(np.append(subject.log_odds, scores), mask.mean())


def _source_box(mask: np.ndarray, window: Window) -> list[float]:
    x, y, width, height = cv2.boundingRect(mask.astype(np.uint8))
    scale = np.subtract(window[2:], window[:2]) / mask.shape[::-1]
    return (np.array([[x, y], [x + width, y + height]]) * scale + window[:2]).round(1).ravel().tolist()
