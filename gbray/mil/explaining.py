"""A bag's verdict as a map of its patches' scores."""

from collections.abc import Callable

import numpy as np

from gbray.explain import RANDOM_DRAWS, Explanation, Faithfulness, Region, normalised

_WHOLE_FRAMES = "This model scores whole frames, so it has no map within one. Each frame of a clip has its own score."


def explain_frames(label: str, shape: tuple[int, ...]) -> Explanation:
    return Explanation(label, "frames", [], None, np.zeros((1, 1)), (0, 0, shape[1], shape[0]), None, (_WHOLE_FRAMES,))


def explain_patches(
    label: str,
    boxes: np.ndarray,
    scores: np.ndarray,
    region: np.ndarray,
    log_odds: Callable[[list[np.ndarray]], np.ndarray],
    count: int,
) -> Explanation:
    """`scores` speak for `label`, and `log_odds` scores bags made of the patches that each array of booleans keeps."""
    height, width = region.shape
    boxes = boxes.clip(0, [width, height] * 2)
    sums, covers = np.zeros((2, height, width), np.float32)
    for (x0, y0, x1, y1), score in zip(boxes, scores, strict=True):
        sums[y0:y1, x0:x1] += score
        covers[y0:y1, x0:x1] += 1
    # A bag cannot be empty, so one patch always stays.
    best = np.argsort(-scores, kind="stable")[: max(1, min(count, len(scores) - 1))]
    best = best[scores[best] > 0]
    removed, random = best[: len(scores) - 1], np.random.default_rng(0)
    removals = [removed[:0], removed, *(random.permutation(len(scores))[: len(removed)] for _ in range(RANDOM_DRAWS))]
    kept = [~np.isin(np.arange(len(scores)), removal) for removal in removals]
    return Explanation(
        label,
        "patches",
        [Region(boxes[patch].astype(float).tolist(), round(float(scores[patch]), 4)) for patch in best],
        Faithfulness.of(log_odds(kept), len(removed) / len(scores)),
        normalised(region * sums / covers.clip(1)),
        (0, 0, width, height),
    )
