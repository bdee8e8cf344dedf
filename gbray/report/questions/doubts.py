"""How strongly a held-out output speaks against an image's label and its marks. docs/questions.md has the rules."""

from dataclasses import dataclass
from functools import singledispatch

import cv2
import numpy as np

from gbray.data.dataset import Sample
from gbray.evaluation.detection import box_iou
from gbray.evaluation.segmentation import dice
from gbray.tasks.outputs import Boxes, Labels, Masks, Output

# Models miss true lesions far more often than they are sure of false ones.
_WEIGHT_OF_A_MISS = 0.5
# Looser than a hit, as two readers' boxes of one lesion often differ this much.
_SAME_PLACE_IOU = 0.3
_LIKELY = 0.5


@dataclass(frozen=True)
class Doubt:
    value: float
    """From 0 to 1."""
    reason: str


@dataclass(frozen=True)
class Doubts:
    """Each is None where the output has nothing to say."""

    label: Doubt | None = None
    marks: Doubt | None = None


def either(first: float, second: float) -> float:
    """Two doubts as one, which is at least the larger."""
    return 1 - (1 - first) * (1 - second)


@singledispatch
def find_doubts(output: Output, sample: Sample) -> Doubts:
    raise NotImplementedError(f"{type(output).__name__} has no rule for doubting its truth.")


@find_doubts.register
def _of_labels(output: Labels, sample: Sample) -> Doubts:
    others = output.probabilities
    own = others.pop(sample.label)
    rival = max(others, key=others.__getitem__)
    reason = f"The models give '{sample.label}' {own:.0%} and '{rival}' {others[rival]:.0%}."
    return Doubts(Doubt(others[rival] / (own + others[rival]), reason))


@find_doubts.register
def _of_boxes(output: Boxes, sample: Sample) -> Doubts:
    marked = np.reshape([mark.box for mark in sample.marks], (-1, 4))
    scores, is_near = output.lesions[:, 4], box_iou(output.lesions, marked) > _SAME_PLACE_IOU
    elsewhere = float(scores[~is_near.any(1)].max(initial=0))
    unmarked = f"The best score of a lesion where none is marked is {elsewhere:.0%}."
    if not sample.marks:
        return Doubts(marks=Doubt(elsewhere, unmarked))
    weakest = float(min(scores[near].max(initial=0) for near in is_near.T))
    reason = f"The models score a marked lesion {weakest:.0%}. {unmarked}"
    marks = Doubt(either(_WEIGHT_OF_A_MISS * (1 - weakest), elsewhere), reason)
    return Doubts(_of_lesion_classes(output, sample, marked), marks)


def _of_lesion_classes(output: Boxes, sample: Sample, marked: np.ndarray) -> Doubt | None:
    """The best score of another class at a marked lesion, or its share where the two scores add up to over 1."""
    doubts = []
    for mark, near in zip(sample.marks, box_iou(marked, output.values) > _SAME_PLACE_IOU, strict=True):
        rows = output.values[near]
        others = {
            name: float(rows[rows[:, 5] == kind, 4].max(initial=0)) for kind, name in enumerate(output.classes.names)
        }
        own = others.pop(mark.label)
        if any(others.values()):
            rival = max(others, key=others.__getitem__)
            reason = f"At a marked lesion, the models give '{mark.label}' {own:.0%} and '{rival}' {others[rival]:.0%}."
            doubts.append(Doubt(others[rival] / max(own + others[rival], 1), reason))
        elif own and others:
            doubts.append(Doubt(0, f"At a marked lesion, the models give only '{mark.label}'."))
    return max(doubts, key=lambda doubt: doubt.value, default=None)


@find_doubts.register
def _of_masks(output: Masks, sample: Sample) -> Doubts:
    each = (_of_mask(name, likely, sample) for name, likely in zip(output.classes.names, output.values, strict=True))
    return Doubts(marks=max(each, key=lambda doubt: doubt.value))


def _of_mask(name: str, likely: np.ndarray, sample: Sample) -> Doubt:
    """On the network's own grid, which is much quicker than the image's."""
    found = likely >= _LIKELY
    score = float(likely[found].mean() if found.any() else likely.max())
    if name not in sample.masks:
        answer = f"outline one with a score of {score:.0%}" if found.any() else "find none"
        return Doubt(score, f"It has no mask of '{name}', and the models {answer}.")
    if not found.any():
        return Doubt(_WEIGHT_OF_A_MISS * (1 - score), f"It has a mask of '{name}', and the models find none.")
    mask = sample.mask_of(name).view(np.uint8)
    overlap = dice(cv2.resize(mask, likely.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0, found)
    reason = f"Its mask of '{name}' and the models' outline have a Dice of about {overlap:.1f}."
    return Doubt((1 - overlap) * score, reason)
