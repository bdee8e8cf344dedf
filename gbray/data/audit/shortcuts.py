"""Whether something other than the anatomy predicts the label."""

import math
from collections import Counter
from collections.abc import Callable
from functools import partial

import cv2
import numpy as np

from gbray.data.audit.copies import link_patients
from gbray.data.audit.lettering import find_glyphs, tabulate
from gbray.data.dataset import Dataset, Problem
from gbray.data.pixels.images import as_grey, colour_spread

SIZE, _BORDERS, _OVERLAY, _SITE = "image size", "the border", "burned-in calipers and text", "the site"
_TEXT_OUTSIDE, _TEXT_INSIDE = "what is printed outside the scanned area", "what is printed over the scan"
_FIXES = {
    SIZE: "Export and crop all classes in the same way.",
    _BORDERS: "Crop all classes in the same way.",
    _OVERLAY: "Export the images without them, if you can.",
    _TEXT_OUTSIDE: "Set data.crop=auto to cut it off.",
    _TEXT_INSIDE: "Export the images without it, or cut it off with data.crop=[LEFT,TOP,RIGHT,BOTTOM], in pixels.",
    _SITE: "Add the other classes from each site, or test with split.by=site.",
}
_LEAST_AUC = 0.62
_LEAST_STANDARD_ERRORS = 3.3
_FOLDS = 5
_BINS = 6
_EVEN_LINE = 4
_LETTER_BRIGHTNESS, _LETTER_CONTRAST = 200, 110
_TINT = 60
_SHARE_OF_BEST_SIGN = 0.7

Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A score for each image, given which are of the class and how much each counts in fitting the rule."""


def measure_traits(pixels: np.ndarray) -> dict[str, tuple[float, ...]]:
    grey = as_grey(pixels)
    height, width = grey.shape
    even_rows, even_columns = (np.ptp(grey, axis) <= _EVEN_LINE for axis in (1, 0))
    margins = [line.argmin() / len(line) for line in (even_rows, even_rows[::-1], even_columns, even_columns[::-1])]
    top = grey[: height // 8 + 1]
    black_corners = np.mean([top[:, : width // 16 + 1] <= _EVEN_LINE, top[:, -(width // 16) - 1 :] <= _EVEN_LINE])
    outside, inside = find_glyphs(grey)
    return {
        SIZE: (width, height, round(width / height, 2)),
        _BORDERS: (*map(float, margins), round(float(black_corners), 1)),
        _OVERLAY: _overlay(pixels, grey),
        _TEXT_OUTSIDE: outside,
        _TEXT_INSIDE: inside,
    }


def _overlay(pixels: np.ndarray, grey: np.ndarray) -> tuple[float, float]:
    """The pixels in thin white strokes and in colour. In a colour photograph both are the anatomy's, and count as 0."""
    tinted = 0.0
    if pixels.ndim == 3:
        spread = colour_spread(pixels)
        if np.mean(spread > _TINT // 4) > 0.5:
            return 0, 0
        tinted = float(np.sum(spread > _TINT))
    # Echoes are wider than they are tall, so only a stroke is narrow from left to right.
    narrow = cv2.morphologyEx(grey, cv2.MORPH_TOPHAT, np.ones((1, max(5, grey.shape[1] // 160 * 2 + 1)), np.uint8))
    return float(np.sum((narrow > _LETTER_CONTRAST) & (grey > _LETTER_BRIGHTNESS))), tinted


def find_shortcuts(dataset: Dataset) -> list[Problem]:
    """A warning for each trait that tells a class from the others in patients that its rule has not seen."""
    samples = dataset.samples
    labels = np.array([sample.label for sample in samples])
    if len(set(labels)) < 2:
        return []
    groups = link_patients(samples)
    traits = {name: _rules(name, [sample.traits[name] for sample in samples]) for name in samples[0].traits}
    traits[_SITE] = [partial(_by_cell, np.unique([sample.site for sample in samples], return_inverse=True)[1])]
    # Each patient counts once, however many images they have.
    weights = 1 / np.bincount(groups)[groups]
    problems = []
    for trait, rules in traits.items():
        found = [
            (auc, label)
            for label, _ in Counter(labels.tolist()).most_common(20)
            for rule in rules
            if _is_telling(auc := _held_out_auc(rule, labels == label, groups, weights), labels == label, weights)
        ]
        if found:
            auc, label = max(found, key=lambda one: round(one[0], 6))
            cause = f"Shortcut: {trait} alone can tell '{label}' from the rest, with an AUC of {auc:.2f}."
            problems.append(Problem(f"{cause} A model may learn that instead. {_FIXES[trait]}", severity="warning"))
    return problems


def _rules(trait: str, values: list[tuple[float, ...]]) -> list[Rule]:
    if trait in (_TEXT_OUTSIDE, _TEXT_INSIDE):
        signs = tabulate(values)
        return [partial(_by_signs, signs.astype(np.float32))] if signs.size else []
    return [partial(_by_cell, _binned(column)) for column in np.array(values).T]


def _binned(values: np.ndarray) -> np.ndarray:
    """A cell for each common value, such as a scanner's own size, and quantiles of the others."""
    distinct, cells, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_rare = counts[cells] < max(3, len(values) // 20)
    if is_rare.any():
        edges = np.quantile(values[is_rare], np.arange(1, _BINS) / _BINS)
        cells[is_rare] = len(distinct) + np.searchsorted(edges, values[is_rare])
    return np.unique(cells, return_inverse=True)[1]


def _by_cell(cells: np.ndarray, is_class: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How far the class's share in the image's cell is above its usual share."""
    of_class, of_all = (np.bincount(cells, weights * part) for part in (is_class, 1))
    usual = of_class.sum() / max(of_all.sum(), 1)
    return ((of_class - usual * of_all) / (of_all + 2))[cells]


def _by_signs(signs: np.ndarray, is_class: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A vote of the few signs that go most closely with the class, or against it. Most print says nothing of it."""
    shares = (weights / max(weights.sum(), 1)).astype(np.float32)
    usual = shares @ signs
    covariance = (shares * (is_class - shares @ is_class)) @ signs
    strength = covariance / np.sqrt(usual * (1 - usual) + 0.01)
    votes = np.where(np.abs(strength) >= _SHARE_OF_BEST_SIGN * np.abs(strength).max(), strength, 0)
    return signs @ votes - usual @ votes


def _held_out_auc(rule: Rule, is_class: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> float:
    """Each fold is scored by the rule as fitted on the others."""
    scores = np.zeros(len(groups))
    for fold in range(_FOLDS):
        held = groups % _FOLDS == fold
        scores[held] = rule(is_class, weights * ~held)[held]
    ranks = np.unique(scores.round(9), return_inverse=True)[1]
    inside, outside = (np.bincount(ranks, weights * part) for part in (is_class, ~is_class))
    return float(inside @ (outside.cumsum() - outside / 2) / (inside.sum() * outside.sum()))


def _is_telling(auc: float, is_class: np.ndarray, weights: np.ndarray) -> bool:
    inside, outside = weights[is_class].sum(), weights[~is_class].sum()
    by_chance = math.sqrt((inside + outside + 1) / (12 * inside * outside))
    return auc >= max(_LEAST_AUC, 0.5 + _LEAST_STANDARD_ERRORS * by_chance)
