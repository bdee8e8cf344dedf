"""COCO's average precision, FROC, and the figures at one threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gbray.evaluation import Metrics, mean_of_defined, ratio

FROC_RATES = (0.125, 0.25, 0.5, 1, 2, 4)
"""False positives an image."""
_IOU_LEVELS = np.linspace(0.5, 0.95, 10)
_RECALL_LEVELS = np.linspace(0, 1, 101)
SAME_LESION_IOU = 0.5


@dataclass(frozen=True)
class Matches:
    """All the boxes found in some images, best first, each marked as a hit or a false alarm."""

    image: np.ndarray
    score: np.ndarray
    kind: np.ndarray
    hit: np.ndarray
    """(boxes, IoU levels)"""
    lesions: np.ndarray
    """(images, classes): how many true boxes there are."""


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) overlaps of rows that start with x0, y0, x1, y1."""
    sides = np.minimum(first[:, None, 2:4], second[:, 2:4]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(2)
    areas = [(boxes[:, 2:4] - boxes[:, :2]).prod(1) for boxes in (first, second)]
    return ratio(shared, areas[0][:, None] + areas[1] - shared, 0)


def merge_classes(found: np.ndarray) -> np.ndarray:
    """One row a lesion, likeliest first: its best box and that box's class, with a seventh value, the box's own score.

    A lesion has one class, so the chance that it is there is the sum of each class's best score among its boxes.
    """
    overlaps = box_iou(found, found) > SAME_LESION_IOU
    is_free, lesions = np.ones(len(found), bool), []
    for index, best in enumerate(found):
        if is_free[index]:
            members = found[is_free & overlaps[index]]
            _, best_of_class = np.unique(members[:, 5], return_index=True)
            lesions.append((*best[:4], max(best[4], members[best_of_class, 4].sum()), best[5], best[4]))
            is_free &= ~overlaps[index]
    merged = np.reshape(lesions, (-1, 7))
    merged = merged[np.argsort(-merged[:, 4], kind="stable")]
    merged[:, 4] = merged[:, 4].clip(max=1)
    return merged


def fuse_boxes(members: Sequence[np.ndarray], shares: Sequence[float] | None = None) -> np.ndarray:
    """Several models' rows as one's. Each gives its best box of a class at a place, and none counts as a score of 0."""
    owners = np.repeat(np.arange(len(members)), [len(rows) for rows in members])
    rows = np.concatenate(members)
    order = np.argsort(-rows[:, 4], kind="stable")
    rows, owners = rows[order], owners[order]
    weights = np.ones(len(members)) if shares is None else np.array(shares)
    votes = rows[:, 4] * weights[owners] / weights.sum()
    agrees = (box_iou(rows, rows) > SAME_LESION_IOU) & (rows[:, 5:] == rows[:, 5])
    leaders, owner_of = [-1] * len(rows), owners.tolist()
    for index in range(len(rows)):
        if leaders[index] < 0:
            leaders[index], voted = index, {owner_of[index]}
            for other in agrees[index].nonzero()[0].tolist():
                if leaders[other] < 0 and owner_of[other] not in voted:
                    leaders[other] = index
                    voted.add(owner_of[other])
    first, place = np.unique(leaders, return_inverse=True)
    sums = np.zeros((len(first), 5))
    np.add.at(sums, place.astype(int), np.column_stack([rows[:, :4], np.ones(len(rows))]) * (votes[:, None] + 1e-12))
    fused = np.column_stack([sums[:, :4] / sums[:, 4:], sums[:, 4].clip(max=1), rows[first.astype(int), 5]])
    return fused[np.argsort(-fused[:, 4], kind="stable")]


def match(found: Sequence[np.ndarray], truth: Sequence[np.ndarray], classes: int) -> Matches:
    """An image's `found` rows are (x0, y0, x1, y1, score, class), best first. Its `truth` rows lack the score."""
    hits = np.concatenate([_hits(boxes, lesions) for boxes, lesions in zip(found, truth, strict=True)])
    rows = np.concatenate(found)
    image = np.repeat(np.arange(len(found)), [len(boxes) for boxes in found])
    order = np.argsort(-rows[:, 4], kind="stable")
    lesions = np.array([np.bincount(boxes[:, 4].astype(int), minlength=classes) for boxes in truth])
    return Matches(image[order], rows[order, 4], rows[order, 5].astype(int), hits[order], lesions)


def ranking_metrics(matches: Matches, weights: np.ndarray) -> Metrics:
    """mAP over the classes that the images hold."""
    by_class = [
        [_average_precision(matches, weights, kind, level) for level in range(len(_IOU_LEVELS))]
        for kind in range(matches.lesions.shape[1])
    ]
    by_level = mean_of_defined(np.array(by_class))
    return {"map50": by_level[0], "map50_95": by_level.mean(0)}


def class_precisions(matches: Matches, weights: np.ndarray) -> list[np.ndarray]:
    """Each class's average precision at an IoU of 0.5."""
    return [_average_precision(matches, weights, kind, 0) for kind in range(matches.lesions.shape[1])]


def of_class(matches: Matches, kind: int) -> Matches:
    own = matches.kind == kind
    return Matches(
        matches.image[own], matches.score[own], matches.kind[own], matches.hit[own], matches.lesions[:, [kind]]
    )


def threshold_metrics(shown: Matches, weights: np.ndarray) -> Metrics:
    """Counted over all lesions. A hit has the right class and an IoU of at least 0.5.

    Specificity is the share of the lesion-free images on which no box is shown.
    """
    boxes = weights[:, shown.image]
    hits, lesions = boxes @ shown.hit[:, 0], weights @ shown.lesions.sum(1)
    is_clear = shown.lesions.sum(1) == 0
    is_quiet = np.bincount(shown.image, minlength=len(is_clear)) == 0
    return {
        "precision": ratio(hits, boxes.sum(1), 0),
        "recall": ratio(hits, lesions),
        "f1": ratio(2 * hits, boxes.sum(1) + lesions),
        "specificity": ratio(weights @ (is_clear & is_quiet), weights @ is_clear),
        "fp_per_image": ratio(boxes.sum(1) - hits, weights.sum(1)),
    }


def froc_curve(matches: Matches, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(draws, hits): false positives an image, and recall, as the threshold falls past each hit."""
    hit = matches.hit[: np.flatnonzero(matches.hit[:, 0]).max(initial=-1) + 1, 0]
    counts = weights[:, matches.image[: len(hit)]]
    false = (counts * ~hit).cumsum(1)[:, hit] / weights.sum(1, keepdims=True)
    return false, ratio(counts[:, hit].cumsum(1), (weights @ matches.lesions.sum(1))[:, None])


def froc_metrics(matches: Matches, weights: np.ndarray) -> Metrics:
    """The mean recall at the `FROC_RATES`."""
    false, recall = froc_curve(matches, weights)
    reached = [np.where(false <= rate, recall, 0).max(1, initial=0) for rate in FROC_RATES]
    return {"froc": np.where(weights @ matches.lesions.sum(1) > 0, np.mean(reached, 0), np.nan)}


def best_boxes(matches: Matches) -> tuple[np.ndarray, np.ndarray]:
    """(images, classes): the score of each image's best box of each class, 0 without one, and whether it is a hit."""
    scores, hits = np.zeros(matches.lesions.shape), np.zeros(matches.lesions.shape, bool)
    cells, first = np.unique(np.ravel_multi_index((matches.image, matches.kind), scores.shape), return_index=True)
    scores.flat[cells], hits.flat[cells] = matches.score[first], matches.hit[first, 0]
    return scores, hits


def best_threshold(matches: Matches) -> float:
    """The score that gives the highest F2, midway between the last box kept and the first dropped.

    F2 counts a missed lesion as four false boxes.
    """
    if not matches.hit[:, 0].any():
        return 0.5
    f2 = matches.hit[:, 0].cumsum() / (np.arange(1, len(matches.score) + 1) + 4 * matches.lesions.sum())
    following = np.append(matches.score[1:], 0)
    last = int(np.where(following < matches.score, f2, -1).argmax())
    return float(matches.score[last] + following[last]) / 2


def _hits(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each box, best first, takes the free lesion of its class that it overlaps most."""
    overlaps = box_iou(found, truth) * (found[:, 5:6] == truth[:, 4])
    levels = np.arange(len(_IOU_LEVELS))
    hit = np.zeros((len(found), len(levels)), bool)
    free = np.ones((len(levels), len(truth)), bool)
    for index in np.flatnonzero((overlaps >= _IOU_LEVELS[0]).any(1)):
        offered = overlaps[index] * free
        hit[index] = offered.max(1) >= _IOU_LEVELS
        free[levels, offered.argmax(1)] &= ~hit[index]
    return hit


def _average_precision(matches: Matches, weights: np.ndarray, kind: int, level: int) -> np.ndarray:
    lesions = weights @ matches.lesions[:, kind]
    own = matches.kind == kind
    hit = np.flatnonzero(matches.hit[own, level])
    if not len(hit):
        return np.where(lesions > 0, 0.0, np.nan)
    counts = weights[:, matches.image[own][: hit[-1] + 1]]
    hits = counts[:, hit].cumsum(1)
    precision = ratio(hits, counts.cumsum(1)[:, hit], 0)
    envelope = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    reached = np.searchsorted(_RECALL_LEVELS, ratio(hits, lesions[:, None], 0), side="right")
    return np.where(lesions > 0, (np.diff(reached, prepend=0) * envelope).sum(1) / len(_RECALL_LEVELS), np.nan)
